"""A card's change becomes one commit on its target, and the user's files stay as they are."""

import os
import subprocess

import pytest

from tests.plugins.git.support import (
    REVIEW,
    approve,
    edit,
    finish,
    folder,
    land,
    python,
    request,
    state,
    subjects,
)
from tests.support import repos
from tests.support.cli import cli
from tests.support.programs import needs
from tests.support.refusals import refused
from tests.support.repos import git

pytestmark = [pytest.mark.promise(9), pytest.mark.usefixtures("audited")]


@pytest.mark.both_databases
def test_a_card_is_done_only_once_it_has_landed_as_one_commit(norns, repo, apply):
    apply("code", REVIEW, land="merge")
    lease = edit(norns.claim(norns.card("Add \x1b[31mthe\nthing", board="b")), {"a.txt": "1"})
    lease.call("git_commit", message="First try")
    edit(lease, {"a.txt": "2"}).submit("What I did.\x1b[2J")
    approve(norns)
    norns.claim("B-1").submit("Looks right.")
    assert "Norns then lands the change on main" in cli(norns, "inbox", request(norns)["id"]).out
    assert approve(norns)["tracks"] == [{"stage": "done", "status": "landing"}]
    assert state(norns, "B-1") == ("open", False)
    assert [each["id"] for each in norns.call("card_list", status="landing")["cards"]] == ["B-1"]
    norns.drain()
    assert state(norns, "B-1") == ("done", True)
    message = git(repo, "log", "--format=%B", "main", "^main~")
    assert message == "Add \\x1b[31mthe thing\n\nWhat I did.\\x1b[2J\n\nNorns-Card: B-1"
    assert (len(subjects(repo)), (repo / "a.txt").read_text(), git(repo, "status", "--porcelain")) == (
        1,
        "2",
        "",
    )


def test_a_card_that_changed_nothing_is_done_at_once(norns, start):
    start(land="merge").submit()
    assert approve(norns)["card_status"] == "done"
    assert state(norns, "B-1") == ("done", None)
    assert "changed nothing" in land(norns, "B-1")


@pytest.mark.both_databases
def test_everything_says_that_a_done_card_has_yet_to_land(norns, repo, start):
    edit(start(), {"a.txt": "x"}).submit()
    gate = request(norns)["id"]
    assert "still has to land: `norns card land B-1`" in cli(norns, "inbox", gate).out
    assert "`norns card land B-1` lands it" in cli(norns, "approve", gate, password=True).out
    assert norns.call("card_list")["cards"][0]["landed"] is False
    assert all("done, not landed" in cli(norns, "card", *words).out for words in (["list"], ["show", "B-1"]))
    result = cli(norns, "card", "land", "B-1", "-m", "My own words", password=True)
    assert (result.status, "Landed B-1 on main" in result.out) == (0, True)
    assert git(repo, "log", "-1", "--format=%B") == "My own words\n\nNorns-Card: B-1"
    assert "done, landed" in cli(norns, "card", "list").out
    assert "already landed" in land(norns, "B-1")


def test_a_parents_history_says_whether_each_child_has_landed(norns, start):
    parent = start({"name": "code", "tools": ["git", "card_delegate"], "delegates": ["b"]})
    child = finish(norns, {"child.txt": "x"}, parent.call("card_delegate", board="b", title="Child")["id"])

    def children():
        return norns.history(parent.card)["children"]

    assert children() == [{"id": child, "title": "Child", "status": "done", "landed": False}]
    land(norns, child)
    assert children()[0]["landed"] is True


def test_a_landing_that_needs_its_dependency_first_tells_a_terminal_the_command(norns, apply):
    apply()
    first = finish(norns, {"b.txt": "b"})
    apply(land="merge")
    finish(norns, {"c.txt": "c"}, depends_on=[first])
    norns.drain()
    (stopped,) = norns.inbox()
    assert stopped["about"] == "B-2 builds on B-1, which has not landed."
    shown = cli(norns, "inbox", stopped["id"]).out
    assert "Run `norns card land B-2` to land both." in shown and "Land button" not in shown


def test_with_no_server_the_last_approval_sees_the_landing_through(norns, repo, start):
    edit(start({"name": "code", "checks": [python("pass")]}, land="merge"), {"a.txt": "x"}).submit()
    gate = request(norns)["id"]
    repos.commit(repo, {"newer.txt": "x"})
    result = cli(norns, "approve", gate, password=True)
    assert "Landed B-1 on main" in result.out and "B-1: " in result.err
    assert git(repo, "branch") == "* main"


def test_landing_leaves_the_users_other_changes_as_they_are(norns, repo, done):
    repos.commit(repo, {"newer.txt": "x"})
    repos.write(repo, {"src/b.txt": "uncommitted", "staged.txt": "x"})
    git(repo, "add", "staged.txt")
    assert "Landed B-1 on main" in land(norns, done)
    assert git(repo, "status", "--porcelain").splitlines() == [" M src/b.txt", "A  staged.txt"]
    assert git(repo, "show", "--format=", "--name-only", "main").split() == ["a.txt", "new.txt"]


def test_a_conflict_goes_back_to_the_last_editing_stage_and_through_the_gates_again(norns, repo, start):
    edit(start("code", {"name": "review", "reject": "code"}, land="merge"), {"a.txt": "card\n"}).submit(
        "My work."
    )
    approve(norns)
    norns.claim("B-1").submit()
    tip = repos.commit(repo, {"a.txt": "main\n"})
    approve(norns)
    norns.drain()
    lease = norns.claim("B-1")
    assert (lease.stage, lease.workspace["conflicts"]) == ("code", ["a.txt"])
    sent_back = lease.brief.partition("## Sent back by the landing")[2]
    assert sent_back.count("B-1 conflicts with main in a.txt") == 1 and "My work." in sent_back
    edit(lease, {"a.txt": "main\ncard\n"}).submit("Both.")
    approve(norns)
    norns.claim("B-1").submit("Still right.")
    assert git(repo, "rev-parse", "main") == tip
    approve(norns)
    norns.drain()
    assert (repo / "a.txt").read_text() == "main\ncard\n"


@pytest.mark.parametrize(
    ("prepare", "words"),
    [
        (lambda repo: repos.write(repo, {"a.txt": "uncommitted\n"}), "a.txt"),
        (lambda repo: repos.write(repo, {"new.txt": "untracked\n"}), "new.txt"),
        (lambda repo: repos.write(repo, {"new.txt": "ignored\n", ".gitignore": "new.txt"}), "new.txt"),
        (lambda repo: repos.write(repo, {"new.txt/a.log": "ignored\n"}), "new.txt"),
        (lambda repo: git(repo, "bisect", "start"), "in the middle"),
        *(
            (
                lambda repo, flag=flag: (
                    git(repo, "update-index", flag, "a.txt"),
                    repos.write(repo, {"a.txt": "x"}),
                ),
                "a.txt",
            )
            for flag in ("--skip-worktree", "--assume-unchanged")
        ),
    ],
)
@pytest.mark.promise(10)
def test_the_users_files_in_the_way_raise_a_request_and_nothing_changes(norns, repo, done, prepare, words):
    def files():
        found = (path for path in repo.rglob("*") if path.is_file() and ".git" not in path.parts)
        return (
            git(repo, "rev-parse", "HEAD"),
            git(repo, "ls-files", "--stage"),
            {each: each.read_bytes() for each in found},
        )

    norns.drain()
    prepare(repo)
    before = files()
    assert words in land(norns, done)
    assert (request(norns)["kind"], files()) == ("escalation", before)
    norns.reject(request(norns)["id"])
    norns.drain()
    assert (state(norns, done), git(repo, "show", "norns/B-1:a.txt")) == (("done", False), "card")


def test_files_that_already_are_what_lands_are_not_in_the_way(norns, repo, done):
    repos.write(repo, {"a.txt": "card\n", "new.txt": "card\n"})
    assert "Landed" in land(norns, done)
    assert git(repo, "status", "--porcelain") == ""


def test_a_change_that_the_user_has_committed_lands_as_nothing(norns, repo, done):
    repos.commit(repo, {"a.txt": "card\n", "new.txt": "card\n"})
    head = repos.commit(repo, {"a.txt": "changed since\n"})
    assert "already holds" in land(norns, done)
    assert (git(repo, "rev-parse", "HEAD"), state(norns, done)) == (head, ("done", True))


@pytest.mark.both_databases
def test_landing_a_card_lands_its_dependencies_first(norns, repo, apply):
    apply()
    first = finish(norns, {"n.txt": "1\n"}, title="First")
    idle = finish(norns, {}, depends_on=[first])
    second = finish(norns, {"n.txt": "2\n"}, title="Second", depends_on=[idle])
    third = finish(norns, {"n.txt": "3\n"}, title="Third", depends_on=[second])
    assert cli(norns, "card", "land", third, password=True).out.count("Landed") == 3
    assert (subjects(repo), (repo / "n.txt").read_text()) == (["First", "Second", "Third"], "3\n")


def test_a_card_waits_while_its_dependency_is_reworked_and_then_lands_by_itself(norns, repo, apply):
    apply()
    first = finish(norns, {"a.txt": "card\n", "lib.txt": "x"}, title="First")
    second = finish(norns, {"use.txt": "x"}, title="Second", depends_on=[first])
    repos.commit(repo, {"a.txt": "main\n"}, "Theirs")
    assert "B-1 conflicts with main" in land(norns, second)
    assert norns.tracks(second) == {"done": "landing"}
    with refused("conflict", "B-2 depends on B-1, which is at code"):
        norns.land(second)
    finish(norns, {"a.txt": "both\n"}, first)
    norns.drain()
    assert subjects(repo) == ["Theirs", "First", "Second"]


@pytest.mark.skipif(os.name == "nt", reason="needs ssh-keygen")
def test_a_repository_that_signs_gets_a_signed_commit_or_none(norns, repo, done, tmp_path):
    needs("ssh-keygen")
    key = tmp_path / "key"
    for name, value in {"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": key}.items():
        git(repo, "config", name, value)
    assert "commit-tree failed" in land(norns, done)
    assert subjects(repo) == []
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    land(norns, done)
    assert "BEGIN SSH SIGNATURE" in git(repo, "cat-file", "commit", "main")


def test_a_card_lands_though_its_clean_up_has_yet_to_run(norns, repo, start):
    edit(start(), {"a.txt": "card\n"}).submit()
    approve(norns)
    repos.commit(repo, {"a.txt": "main\n"})
    assert "conflicts" in norns.land("B-1")["stopped"]
    assert "card" in (folder(norns.claim("B-1")) / "a.txt").read_text()
