"""The user goes on working in their own folder. None of it touches a card, and no card touches their files."""

import os

import pytest

from tests.plugins.git.support import (
    approve,
    cancel,
    changed_files,
    edit,
    finish,
    folder,
    land,
    observed,
    python,
    request,
    users_state,
)
from tests.support import repos
from tests.support.cli import cli
from tests.support.refusals import refused
from tests.support.repos import git

pytestmark = pytest.mark.promise(10)

PLAN, REVIEW = {"name": "plan", "edits": []}, {"name": "review", "edits": []}


def objects(repo):
    return git(repo, "cat-file", "--batch-all-objects", "--batch")


def test_untracked_files_reach_no_commit_and_no_remote(norns, repo, origin, start):
    repos.write(repo, {"secrets.txt": "PRIVATE before"})
    start(PLAN, "code").submit()
    approve(norns)
    repos.write(
        repo,
        {
            "more.txt": "PRIVATE between the stages",
            "large.bin": b"PRIVATE" + os.urandom(1 << 20).hex().encode(),
        },
    )
    lease = edit(norns.claim("B-1"), {"a.txt": "x"})
    norns.approve(lease.call("git_push")["request"])
    cancel(norns, "B-1")
    assert git(origin, "show", "norns/B-1:a.txt") == "x"
    assert "PRIVATE" not in objects(repo) + objects(origin)


def test_saving_pulling_and_switching_change_neither_the_diff_nor_what_lands(norns, repo, start):
    lease = edit(start("code", REVIEW, land="merge"), {"a.txt": "card\n", "new.txt": "card\n"})
    repos.write(repo, {"notes.txt": "a note"})
    lease.submit()
    repos.write(repo, {"notes.txt": "saved again"})
    assert not request(norns)["stale"]
    approve(norns)
    review = norns.claim("B-1")
    (repo / "notes.txt").unlink()
    repos.commit(repo, {"teammate.txt": "pulled"})
    git(repo, "switch", "-c", "other")
    repos.commit(repo, {"other.txt": "x"})
    repos.write(repo, {"src/b.txt": "uncommitted"})
    review.submit()
    shown, before = request(norns), users_state(repo)
    assert (changed_files(shown["diff"]), shown["shown"]["target"]) == (["a.txt", "new.txt"], "main")
    approve(norns)
    norns.drain()
    assert git(repo, "show", "--format=", "--name-only", "main").split() == ["a.txt", "new.txt"]
    assert git(repo, "ls-tree", "--name-only", "main", "other.txt", "teammate.txt") == "teammate.txt"
    assert users_state(repo) == before


def test_the_target_is_the_branch_of_the_folder_that_the_agent_has_open(norns, repo, start, tmp_path):
    git(repo, "worktree", "add", "-b", "feature", opened := tmp_path.resolve() / "feature")
    norns.start_in(opened)
    edit(start(), {"a.txt": "x"}).submit()
    approve(norns)
    assert "on feature" in land(norns, "B-1")
    assert ((opened / "a.txt").read_text(), git(opened, "status", "--porcelain")) == ("x", "")


def test_a_card_claimed_in_mid_rebase_targets_the_branch_that_is_being_rebased(norns, repo, start):
    tip = repos.commit(repo, {"newer.txt": "x"})
    with pytest.raises(AssertionError):
        git(repo, "rebase", "--exec", "false", "HEAD~")
    edit(start(), {"a.txt": "x"}).submit()
    assert (observed(norns)["target"], observed(norns)["base"]) == ("main", tip)


@pytest.mark.parametrize("name", [".env", "data.log", "local.ini", "link", ".mcp.json"])
def test_ignored_and_copied_files_are_closed_to_the_file_tools(repo, start, name):
    repos.write(repo, {".env": "PRIVATE", "local.ini": "PRIVATE, and not ignored", ".mcp.json": "PRIVATE"})
    lease = edit(start(copy=[".env", "local.ini"]), {"data.log": "PRIVATE"})
    if name == "link":
        if os.name == "nt":
            pytest.skip("links need a privilege")
        (folder(lease) / "link").symlink_to(".env")
    calls = [("read_file", {}), ("write_file", {"content": "x"}), ("edit_file", {"old": "P", "new": "x"})]
    for tool, more in [*calls, *([] if name == "link" else [("write_file", {"delete": True})])]:
        with refused("not_allowed", "closed to you"):
            lease.call(f"git_{tool}", path=name, **more)
    assert (folder(lease) / name).read_text().startswith("PRIVATE")


def test_no_longer_ignoring_a_copied_file_does_not_open_it(repo, start):
    repos.write(repo, {".env": "PRIVATE"})
    lease = start(copy=[".env", "a.txt"])
    lease.call("git_write_file", path=".gitignore", content="")
    with refused("not_allowed", "closed to you"):
        lease.call("git_read_file", path=".env")
    assert lease.call("git_search", query="PRIVATE")["matches"] == []
    assert "PRIVATE" not in lease.call("git_diff")["diff"]
    assert ".env" not in lease.call("git_list_files")["files"]
    assert lease.call("git_write_file", path="a.txt", content="tracked") == {"path": "a.txt", "bytes": 7}


def test_landing_never_overwrites_an_ignored_file_that_the_card_adds(norns, repo, apply):
    repos.commit(repo, {".gitignore": "settings.json\n"})
    repos.write(repo, {"settings.json": "the user's only copy"})
    apply(land="merge")
    finish(norns, {".gitignore": "", "settings.json": "the card's"})
    assert "settings.json" in request(norns)["shown"]["reason"]
    assert (repo / "settings.json").read_text() == "the user's only copy"
    (repo / "settings.json").rename(repo / "mine.json")
    approve(norns)
    norns.drain()
    assert (repo / "settings.json").read_text() == "the card's"


def test_ignored_files_that_the_agent_made_are_named_and_outlast_the_worktree(norns, repo, start):
    repos.commit(repo, {".gitignore": "lib/\nnode_modules\n.pytest_cache\n*.pyc\n"})
    made = [
        "web/lib/util.js",
        "web/page.js",
        "node_modules/a/i.js",
        ".pytest_cache/x",
        ".ruff_cache/x",
        "lib/__pycache__/a.pyc",
    ]
    lease = edit(start(land="merge"), dict.fromkeys(made, "x"))
    edit(lease, {".ruff_cache/.gitignore": "*"})
    assert {"path": "web/lib/util.js", "status": "ignored"} in lease.call("git_status")["changes"]
    (warning,) = lease.submit()["warnings"]
    assert warning.endswith("will not land: web/lib/util.js.")
    assert warning in cli(norns, "inbox", request(norns)["id"]).out
    approve(norns)
    norns.drain()
    assert not folder(lease).exists()
    assert (repo / ".norns/kept/B-1/web/lib/util.js").read_text() == "x"
    assert git(repo, "status", "--porcelain") == ""


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_a_flag_in_the_index_hides_no_change(norns, start, flag):
    lease = start()
    git(folder(lease), "update-index", flag, "a.txt")
    assert "+hidden" in edit(lease, {"a.txt": "hidden\n"}).call("git_diff")["diff"]
    git(folder(lease), "update-index", flag, "a.txt")
    lease.submit()
    assert "+hidden" in request(norns)["diff"]


def test_a_setting_that_flags_every_file_hides_no_change(norns, repo, start):
    git(repo, "config", "core.ignoreStat", "true")
    edit(start(), {"a.txt": "hidden\n"}).submit()
    assert "+hidden" in request(norns)["diff"]


def test_a_check_cannot_import_the_users_uncommitted_module(norns, repo, start, monkeypatch):
    repos.write(repo, {"helper.py": "", "tools/adder": "#!/bin/sh\n"})
    (repo / "tools/adder").chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", str(repo))
    monkeypatch.setenv("PATH", f"{repo / 'tools'}{os.pathsep}{os.environ['PATH']}")
    checks = [python("import helper"), {"name": "tool", "argv": ["adder"]}]
    found = start({"name": "code", "checks": checks}).call("git_run_check")["checks"]
    assert [each["status"] for each in found] == ["failed", "could_not_run"]


def test_a_clients_settings_that_the_agent_commits_leave_the_branch_and_stay_usable(norns, repo, start):
    repos.write(repo, {".mcp.json": '{"mcpServers": {}}'})
    lease = edit(start(), {"a.txt": "x"})
    repos.git(folder(lease), "add", "-A")
    repos.git(folder(lease), "commit", "-m", "All of it")
    lease.submit()
    assert repos.git(repo, "log", "--name-only", "--format=", "main..norns/B-1").split() == ["a.txt"]
    assert (folder(lease) / ".mcp.json").exists()


def test_an_agent_that_is_started_in_a_worktree_works_that_card(norns, repo, start):
    repos.write(repo, {".mcp.json": '{"mcpServers": {}}'})
    first = start()
    second = norns.claim(norns.card(board="b"))
    for lease in (first, second):
        norns.call("stage_release", lease=lease.lease)
    path = cli(norns, "card", "path", "B-2").out.strip()
    assert path == str(folder(second)) and (folder(second) / ".mcp.json").exists()
    norns.start_in(folder(second) / "src")
    lease = norns.claim()
    assert lease.card == "B-2"
    edit(lease, {"a.txt": "x"}).submit()
    assert (observed(norns)["files"], observed(norns)["target"]) == (["a.txt"], "main")
    assert "next claim" in cli(norns, "card", "path", norns.card(board="b")).err
