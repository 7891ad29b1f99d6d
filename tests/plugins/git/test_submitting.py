import os
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from tests.plugins.git.support import approve, edit, folder, observed, refresh, request
from tests.support import repos
from tests.support.refusals import refused
from tests.support.repos import git


def test_changes_outside_edits_are_refused_by_name_even_when_committed_or_renamed(norns, start):
    lease = start({"name": "code", "edits": ["src/**"]})
    git(folder(lease), "mv", "a.txt", "src/a.txt")
    git(folder(lease), "commit", "-m", "Move")
    lease = norns.claim(lease.card, resume=True)
    with refused("not_allowed", "a.txt, extra.txt"):
        edit(lease, {"extra.txt": "x"}).submit()
    edit(lease, {"extra.txt": None, "a.txt": "one\ntwo\nthree\n", "__pycache__/x.pyc": "x"}).submit()
    assert observed(norns)["files"] == ["src/a.txt"]


def test_a_change_made_after_an_approval_does_not_slip_past_a_read_only_stage(norns, start):
    lease = edit(start("code", {"name": "review", "edits": []}), {"a.txt": "x"})
    lease.submit()
    approve(norns)
    edit(lease, {"late.txt": "x"})
    lease = norns.claim(lease.card)
    with refused("not_allowed", "read-only", "changed: late.txt."):
        lease.submit()


def test_a_file_may_replace_a_folder_and_a_nested_repository_is_not_silently_dropped(norns, start):
    lease = edit(start(), {"src/b.txt": None, "a.txt": None})
    (folder(lease) / "src").rmdir()
    edit(lease, {"src": "a file now", "a.txt/inner": "a folder now"})
    nested = repos.make(folder(lease) / "nested")
    with refused("invalid", "nested/"):
        lease.submit()
    (nested / ".git").rename(folder(lease) / "old.log")
    lease.submit()
    assert observed(norns)["files"] == ["a.txt", "a.txt/inner", "nested/README.md", "src", "src/b.txt"]


def test_work_on_another_branch_of_the_worktree_is_still_bound_to_the_cards(norns, repo, start):
    lease = start()
    git(folder(lease), "switch", "-c", "mine")
    repos.commit(folder(lease), {"a.txt": "x"})
    lease.submit()
    assert observed(norns)["commit"] == git(repo, "rev-parse", "norns/B-1") == git(repo, "rev-parse", "mine")


def test_rework_that_changes_neither_files_nor_handoff_is_refused(norns, start):
    edit(start(), {"a.txt": "x"}).submit("Done.")
    norns.reject(request(norns)["id"])
    lease = norns.claim("B-1")
    with refused("invalid", "neither the files nor the handoff"):
        lease.submit("Done. ")
    lease.submit("It is right as it is, because...")
    norns.reject(request(norns)["id"])
    edit(norns.claim("B-1"), {"src/b.txt": "y\n"}).submit("It is right as it is, because...")
    shown = request(norns)
    assert ("a.txt" in shown["diff"], "a.txt" in shown["diff_since_rejection"]) == (True, False)
    assert "+y" in shown["diff_since_rejection"]


def test_a_rejection_that_was_made_good_is_not_compared_with_at_a_later_gate(norns, start):
    edit(start({"name": "first"}, {"name": "second"}), {"a.txt": "x"}).submit("One.")
    norns.reject(request(norns)["id"])
    edit(norns.claim("B-1"), {"a.txt": "y"}).submit("Two.")
    norns.approve(request(norns)["id"])
    edit(norns.claim("B-1"), {"b.txt": "z"}).submit("Three.")
    assert request(norns)["diff_since_rejection"] is None


def test_an_approval_does_not_outlive_the_commit_that_it_covered(norns, repo, start):
    lease = edit(start({"name": "code", "edits": ["a.txt"]}), {"a.txt": "x"})
    lease.submit()
    edit(lease, {"late.txt": "x", "ignored.log": "x"})
    with refused("conflict", "stale", "submit: late.txt.", "norns refresh"):
        approve(norns)
    norns.reject(request(norns)["id"])
    edit(norns.claim("B-1"), {"late.txt": None, "a.txt": "y"}).submit()
    edit(lease, {"by a human.txt": "x"})
    refresh(norns)
    assert observed(norns)["files"] == ["a.txt", "by a human.txt"]
    assert approve(norns)["card_status"] == "done"


def test_attributes_cannot_hide_a_change_from_the_human(norns, start):
    edit(start(), {".gitattributes": "* -diff\n", "a.txt": "hidden\n"}).submit()
    assert "+hidden" in request(norns)["diff"]


def test_an_unchanged_worktree_beside_a_newly_changed_checkout_is_refused_once_if_the_stage_may_edit(
    norns, repo, start
):
    repos.write(repo, {"src/b.txt": "the user's, from before"})
    lease = start()
    repos.write(repo, {"a.txt": "in the wrong place"})
    with refused("conflict", str(folder(lease)), f"checkout {repo} has changed: a.txt."):
        lease.submit()
    assert lease.submit()["status"] == "waiting_approval"
    lease = start({"name": "code", "edits": []})
    repos.write(repo, {"a.txt": "the user saves it again"})
    assert lease.submit()["status"] == "waiting_approval"


def test_evidence_is_hashed_and_archived_but_not_committed(norns, start):
    lease = start({"name": "code", "evidence": True})
    stale = lease.workspace["evidence"]
    repos.write(stale, {"old.txt": "from an earlier attempt"})
    lease = norns.claim(lease.card, resume=True)
    with refused("invalid", "needs evidence", lease.workspace["evidence"]):
        lease.submit()
    lease.call("git_write_file", path=f"{lease.workspace['evidence']}/run/out.txt", content="proof")
    lease.submit()
    expected = [{"name": "run/out.txt", "digest": sha256(b"proof").hexdigest(), "size": 5}]
    assert (observed(norns)["evidence"], observed(norns)["files"]) == (expected, [])
    refresh(norns)
    assert observed(norns)["evidence"] == expected


def test_evidence_can_be_required_only_when_some_paths_change(norns, start):
    edit(start({"name": "code", "evidence": ["web/**"]}), {"a.txt": "x"}).submit()
    with refused("invalid", "because the card changes web/page.html"):
        edit(norns.claim(norns.card(board="b")), {"web/page.html": "x"}).submit()


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_evidence_is_only_a_few_regular_files_inside_its_folder(repo, start):
    lease = start({"name": "code", "evidence": True})
    place = Path(lease.workspace["evidence"])
    for code, words, make in [
        ("invalid", "empty", Path.touch),
        ("invalid", "link", lambda path: path.symlink_to(repo / "a.txt")),
        ("invalid", "link", lambda path: path.symlink_to(repo / "src")),
        ("invalid", "link", lambda path: path.hardlink_to(repo / "a.txt")),
        ("invalid", "regular", os.mkfifo),
        ("too_large", "64 MiB", lambda path: (path.touch(), os.truncate(path, (64 << 20) + 1))),
    ]:
        make(place / "x")
        with refused(code, words):
            lease.submit()
        (place / "x").unlink()
    place.rmdir()
    place.symlink_to(repo / "src")
    with refused("not_allowed", "link"):
        lease.submit()
    place.unlink()
    repos.write(place, {f"{number}": "x" for number in range(21)})
    with refused("too_large", "20 files"):
        lease.submit()
    (place / "0").unlink()
    assert lease.submit()["status"] == "waiting_approval"


def test_evidence_is_required_of_a_card_with_no_repository_too(norns):
    norns.board(evidence=True)
    lease = norns.claim(norns.card(board="test"))
    with refused("invalid", "needs evidence"):
        lease.submit()
    repos.write(lease.workspace["evidence"], {"out.txt": "proof"})
    lease.submit()
    assert [each["name"] for each in observed(norns)["evidence"]] == ["out.txt"]
    approve(norns)
    norns.drain()
    assert not Path(lease.workspace["evidence"]).exists()


def test_a_humans_stage_hands_on_what_they_changed(norns, repo, start):
    lease = start(
        {"name": "code", "gate": "auto"}, {"name": "polish", "kind": "human", "tools": []}, "review"
    )
    lease.submit()
    edit(lease, {"a.txt": "by hand"})
    norns.answer(request(norns)["id"], "Polished.")
    assert "a.txt" in norns.claim(lease.card).brief
    assert git(repo, "show", "norns/B-1:a.txt") == "by hand"


def test_a_submit_starts_eight_git_processes_and_an_approval_two(norns, repo, start, tmp_path, monkeypatch):
    git(repo, "config", "user.name", "User")
    git(repo, "config", "user.email", "user@example.com")
    log, counting = tmp_path / "started", tmp_path / "bin/git"
    repos.write(
        tmp_path, {"bin/git": f'#!/bin/sh\necho "$*" >> "{log}"\nexec "{shutil.which("git")}" "$@"\n'}
    )
    counting.chmod(0o755)
    monkeypatch.setenv("PATH", f"{counting.parent}{os.pathsep}{os.environ['PATH']}")
    lease = edit(start("code", "review"), {"a.txt": "one\n", "new.txt": "x"})
    log.unlink()
    asked = lease.submit()["request"]
    assert len(log.read_text().splitlines()) == 8
    log.unlink()
    norns.approve(asked)
    assert len(log.read_text().splitlines()) == 2


@pytest.mark.parametrize("links", [True, False], ids=["hard links", "no hard links"])
def test_the_index_changes_only_when_a_submit_is_taken(norns, start, monkeypatch, links):
    def refuse(*_):
        raise PermissionError

    if not links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    lease = edit(start({"name": "code", "edits": ["src/**"]}), {"a.txt": "x", "src/new.txt": "x"})
    with refused("not_allowed", "a.txt"):
        lease.submit()
    assert not git(folder(lease), "diff", "--cached")
    git(folder(lease), "restore", "a.txt")
    lease.submit()
    assert not git(folder(lease), "status", "--porcelain")
    assert git(folder(lease), "write-tree") == observed(norns)["tree"]
