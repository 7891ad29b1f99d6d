"""Worktrees, checks and landings of cards whose stages are skipped or worked for each item."""

import pytest

from tests.plugins.git.support import edit, folder, python
from tests.support.boards import auto
from tests.support.cli import cli
from tests.support.repos import git

pytestmark = [pytest.mark.promise(9), pytest.mark.usefixtures("audited")]

NO_BAD_FILE = python("import os, sys; sys.exit(os.path.exists('bad.txt'))", "clean")


def submit(norns, card, files, **handoff):
    lease = norns.claim(card)
    edit(lease, files)
    result = lease.submit(**handoff)
    norns.drain()
    return result


def test_a_change_whose_only_gate_was_skipped_waits_for_a_human_at_its_landing(norns, apply, repo):
    review = {"name": "review", "when": "code.data.risky", "edits": []}
    apply(auto("code"), review, land="merge")
    card = norns.card()
    submit(norns, card, {"new.txt": "card\n"}, data={"risky": False})
    assert norns.tracks(card) == {"done": "waiting_approval"} and not (repo / "new.txt").exists()
    norns.approve(norns.inbox()[0]["id"])
    norns.drain()
    assert (repo / "new.txt").exists()


def test_a_gate_before_a_skipped_last_stage_says_that_approval_lands(norns, apply):
    apply({"name": "code"}, {"name": "security", "when": "code.data.risky"}, land="merge")
    request = submit(norns, norns.card(), {"new.txt": "card\n"}, data={"risky": False})["request"]
    assert (norns.review(request)["skips"], norns.review(request)["lands"]) == (["security"], "now")


def test_a_branch_that_ends_in_a_skipped_stage_keeps_its_work(norns, apply):
    polish = auto("polish", when="a.data.rough", next="review")
    apply(
        auto("plan", next=["a", "b"]),
        auto("a", next="polish"),
        auto("b", next="review"),
        polish,
        {"name": "review"},
    )
    card = norns.card()
    for files in ({}, {"from-a": "a"}, {"from-b": "b"}):
        submit(norns, card, files, data={"rough": False})
    assert len([*folder(norns.claim(card, stage="review")).glob("from-*")]) == 2


def test_items_have_worktrees_and_checks_of_their_own_and_land_as_one_change(norns, apply, repo):
    port = auto("port", each="list.data", checks=[NO_BAD_FILE])
    apply(auto("list"), port, {"name": "review", "edits": []}, land="merge")
    card = norns.card()
    submit(norns, card, {}, data=["one", "two"])
    one, two = norns.claim(card), norns.claim(card)
    edit(one, {"one.txt": "1\n", "bad.txt": "x\n"})
    edit(two, {"two.txt": "2\n"})
    one.submit()
    two.submit()
    norns.drain()
    again = norns.claim(card)
    assert "Failed checks: clean" in again.brief and '"one"' in again.brief
    assert folder(again) == folder(one) and not (folder(again) / "two.txt").exists()
    (folder(again) / "bad.txt").unlink()
    again.submit()
    norns.drain()
    norns.approve(submit(norns, card, {})["request"])
    norns.drain()
    assert [(repo / f"{name}.txt").exists() for name in ("one", "two", "bad")] == [True, True, False]
    assert not folder(one).exists() and not folder(two).exists()


def test_the_approvals_of_single_items_do_not_land_their_sum(norns, apply, repo):
    apply(auto("list"), {"name": "port", "each": "list.data"}, land="merge")
    card = norns.card()
    submit(norns, card, {}, data=["one", "two"])
    for name in ("one", "two"):
        norns.approve(submit(norns, card, {f"{name}.txt": "x\n"})["request"])
    norns.drain()
    [gate] = norns.inbox()
    assert norns.review(gate["id"])["handoff"]["observed"]["files"] == ["one.txt", "two.txt"]
    assert not (repo / "one.txt").exists()


def landed_message(norns, repo):
    norns.drain()
    norns.approve(norns.inbox()[0]["id"])
    norns.drain()
    return git(repo, "log", "-1", "--format=%b").split("\n\n")[:-1]


def test_the_commit_holds_the_latest_summary_of_every_item_in_order(norns, apply, repo):
    apply(auto("list"), {"name": "port", "each": "list.data"}, land="merge")
    card = norns.card()
    submit(norns, card, {}, data=["one", "two"])
    first, second = (submit(norns, card, {name: "x"}, summary=f"Port {name}.") for name in ("one", "two"))
    norns.reject(first["request"], "Again.")
    norns.approve(second["request"])
    again = norns.claim(card)
    assert "describe this item's whole change" in again.brief
    norns.approve(edit(again, {"one": "y"}).submit("Port one well.")["request"])
    assert landed_message(norns, repo) == ["Port one well.", "Port two."]


def test_long_summaries_of_parallel_branches_share_the_message(norns, apply, repo):
    branches = auto("a", next="review"), auto("b", next="review")
    apply(auto("plan", next=["a", "b"]), *branches, {"name": "review", "edits": []}, land="merge")
    card = norns.card()
    submit(norns, card, {})
    for name in "ba":
        edit(norns.claim(card, stage=name), {name: "x"}).submit(name * 7000)
    submit(norns, card, {}, summary="Fine.")
    assert landed_message(norns, repo) == ["a" * 4997 + "…", "b" * 4997 + "…"]


def test_a_gate_names_its_item_and_the_stage_that_will_really_follow(norns, apply):
    apply(
        auto("list"),
        {"name": "port", "each": "list.data.all"},
        auto("scan", when="list.data.risky"),
        "review",
    )
    card = norns.card()
    submit(norns, card, {}, data={"all": ["one", "two"], "risky": False})
    first, _ = (submit(norns, card, {name: "x"})["request"] for name in ("one", "two"))
    assert [each["about"] for each in norns.inbox()] == [f"Approve item {n} to go to review" for n in (1, 2)]
    shown = cli(norns, "inbox", first).out
    assert "Approving leads to review;" in shown and "without the other items" in shown
    assert "B-1 is at port (waiting_approval)." in cli(norns, "approve", first, password=True).out
