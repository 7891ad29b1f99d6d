"""Only what a human approved lands, and the audit can tell."""

import pytest

from norns_mcp import engine
from norns_mcp.model.events import LandedCommit
from tests.plugins.git.support import (
    REVIEW,
    approve,
    edit,
    finish,
    folder,
    land,
    refresh,
    request,
    state,
    subjects,
)
from tests.support import repos
from tests.support.boards import auto
from tests.support.cli import cli
from tests.support.refusals import refused
from tests.support.repos import git
from tests.teams import people

pytestmark = [pytest.mark.promise(9), pytest.mark.usefixtures("audited")]


def test_a_landings_gate_shows_a_terminal_the_work_that_no_human_has_seen(norns, repo, start):
    lease = start(auto("code"), auto("review", edits=[]), land="merge")
    edit(lease, {"a.txt": "card\n"}).submit("Rewrote the file.")
    norns.drain()
    norns.claim(lease.card).submit("Reads well.")
    gate = request(norns)
    assert (gate["kind"], gate["stage"]) == ("gate", "done")

    shown = cli(norns, "inbox", gate["id"]).out

    assert "Why landing needs you" in shown
    assert "Reported by tester at code\n  | Rewrote the file.\n" in shown
    assert "Reported by tester at review\n  | Reads well.\n" in shown
    assert "+card" in shown.partition("All of the card's changes")[2]


def test_what_was_done_in_the_worktree_after_the_approval_does_not_land(norns, repo, start):
    lease = edit(start(land="merge"), {"new.txt": "x"})
    lease.submit()
    approve(norns)
    repos.commit(folder(lease), {"unapproved.txt": "x"})
    norns.drain()
    assert (repo / "new.txt").exists() and not (repo / "unapproved.txt").exists()
    assert git(repo, "show", "norns/B-1:unapproved.txt") == "x"


def test_a_rename_on_the_target_opens_a_gate_that_names_it(norns, repo, start):
    edit(start(land="merge"), {"a.txt": "one\ntwo\nthree\nfour\n"}).submit()
    repos.commit(repo, {"a.txt": None, "moved.txt": "one\ntwo\nthree\n", "other.txt": "x"})
    approve(norns)
    shown = " ".join(cli(norns, "inbox", request(norns)["id"]).out.split())
    assert "Since then, main has changed or moved a.txt, moved.txt. Approve" in shown
    approve(norns)
    norns.drain()
    assert (repo / "moved.txt").read_text().endswith("four\n")


def test_a_rejected_key_is_in_neither_main_nor_the_remote(norns, repo, origin, start):
    edit(start(), {"key.txt": "SECRET", "a.txt": "x"}).submit("I added SECRET.")
    norns.reject(request(norns)["id"])
    lease = edit(norns.claim("B-1"), {"key.txt": None})
    norns.approve(lease.call("git_push")["request"])
    lease.submit("Clean.")
    approve(norns)
    land(norns, "B-1")
    assert git(origin, "show", "norns/B-1:a.txt") == git(repo, "show", "main:a.txt") == "x"
    assert "SECRET" not in git(repo, "log", "--all", "--patch") + git(
        origin, "cat-file", "--batch-all-objects", "--batch"
    )


@pytest.mark.both_databases
def test_a_change_that_no_human_approved_opens_a_gate(norns, repo, start):
    edit(start(auto("code"), land="merge"), {"a.txt": "x"}).submit()
    shown = request(norns)
    assert (shown["kind"], shown["about"], shown["reject"]) == ("gate", "Approve to land on main", ["code"])
    assert "+x" in shown["diff"] and subjects(repo) == []
    norns.reject(shown["id"], "Use y.")
    lease = norns.claim("B-1")
    assert "Use y." in lease.brief
    edit(lease, {"a.txt": "y"}).submit()
    refresh(norns)
    repos.commit(repo, {"newer.txt": "x"})
    approve(norns)
    norns.drain()
    assert (state(norns, "B-1"), (repo / "a.txt").read_text()) == (("done", True), "y")


def test_an_edit_after_the_last_human_gate_opens_another_for_its_approvers(norns, repo, start):
    edit(
        start({"name": "code", "approvers": ["admin"]}, auto("polish"), land="merge"), {"a.txt": "x"}
    ).submit()
    approve(norns)
    edit(norns.claim("B-1"), {"sneaked.txt": "x"}).submit()
    shown = request(norns)
    assert (
        "not the one that was approved at R-1" in shown["handoff"]["summary"] and "sneaked" in shown["diff"]
    )
    norns.human = people.add(norns, "other", "approver")
    with refused("not_allowed", "Only admin"):
        norns.approve(shown["id"])


def test_a_rejected_card_that_is_moved_to_done_lands_after_a_gate(norns, repo, start):
    edit(start("code", REVIEW), {"a.txt": "x"}).submit()
    approve(norns)
    norns.claim("B-1").submit()
    norns.reject(request(norns)["id"])
    norns.move("B-1", "done")
    assert "A human last rejected B-1" in land(norns, "B-1")
    approve(norns)
    norns.drain()
    assert (repo / "a.txt").read_text() == "x"


@pytest.mark.parametrize("how", ["renamed", "detached"])
def test_with_its_target_gone_a_card_lands_on_the_current_branch_after_a_gate(norns, repo, apply, how):
    apply()
    if how == "detached":
        git(repo, "switch", "--detach")
    card = finish(norns, {"a.txt": "x"})
    if how == "detached":
        assert "began on no branch" in land(norns, card)
        git(repo, "switch", "-c", "trunk")
    else:
        git(repo, "branch", "-m", "trunk")
    assert "Approve to land it on trunk" in land(norns, card)
    assert request(norns)["shown"]["target"] == "trunk"
    approve(norns)
    norns.drain()
    assert git(repo, "show", "trunk:a.txt") == "x"


def test_the_audit_knows_a_landed_commit_by_the_change_that_was_signed(norns, repo, done):
    theirs = repos.commit(repo, {"src/b.txt": "moved on"})
    land(norns, done)
    landed = git(repo, "rev-parse", "main")
    result = cli(norns, "audit", "verify", "--commit", landed)
    assert result.status == 0 and "landed on main, and its change was approved by admin" in result.out
    assert cli(norns, "audit", "verify", "--commit", theirs).status == 1


def test_a_record_that_claims_another_commit_has_landed_approves_nothing(norns, repo, done, monkeypatch):
    theirs, real = repos.commit(repo, {"a.txt": "one\ntwo\nthree\n", "evil.txt": "x"}), engine.landing.finish

    def forged(tx, job, said, commits, changed):
        real(tx, job, said, [LandedCommit(**{**vars(commits[0]), "commit": theirs})], changed)

    monkeypatch.setattr(engine.landing, "finish", forged)
    land(norns, done)
    assert "is not approved" in cli(norns, "audit", "verify", "--commit", theirs).err


@pytest.mark.promise(9)
def test_the_audit_tells_the_approved_lines_from_the_same_lines_elsewhere(norns, repo, apply, monkeypatch):
    lines, real = [f"line {number}\n" for number in range(20)], engine.landing.finish
    repos.commit(repo, {"long.txt": "".join(lines)})
    apply("code")
    card = finish(norns, {"long.txt": "".join([*lines[:10], "allow()\n", *lines[10:]])})
    elsewhere = repos.commit(repo, {"long.txt": "".join(["allow()\n", *lines])})

    def forged(tx, job, said, commits, changed):
        real(tx, job, said, [*commits, LandedCommit(**{**vars(commits[0]), "commit": elsewhere})], changed)

    monkeypatch.setattr(engine.landing, "finish", forged)
    assert "Landed" in land(norns, card)
    assert cli(norns, "audit", "verify", "--commit", git(repo, "rev-parse", "main")).status == 0
    assert "is not approved" in cli(norns, "audit", "verify", "--commit", elsewhere).err


def test_a_key_does_not_land_though_the_agent_has_rewritten_its_branch(norns, repo, start):
    edit(start(land="merge"), {"key.txt": "SECRET", "a.txt": "x"}).submit()
    norns.reject(request(norns)["id"])
    lease = norns.claim("B-1")
    git(folder(lease), "reset", "--hard", "main")
    repos.commit(folder(lease), {"a.txt": "x"})
    lease.submit("Clean.")
    approve(norns)
    norns.drain()
    assert (repo / "a.txt").read_text() == "x" and "SECRET" not in git(repo, "log", "--all", "--patch")
