"""Stages that an earlier stage's data skips."""

import pytest

from tests.engine.test_flow import status, work
from tests.support.boards import auto, board
from tests.support.refusals import refused
from tests.support.tampering import audit, forge

pytestmark = pytest.mark.usefixtures("audited")

FIX = {"name": "fix", "when": "judge.data.broken"}
REPORT = {"name": "report", "inputs": ["previous", "fix"], "reject": "fix"}


@pytest.fixture
def card(norns):
    norns.board(board(auto("judge"), FIX, REPORT))
    return norns.card()


def test_a_true_value_has_the_stage_worked(norns, card):
    lease = norns.claim(card)
    assert "`data.broken` must be true or false: false skips 'fix'" in lease.brief
    assert lease.submit(data={"broken": True})["next"] == ["fix"]


@pytest.mark.both_databases
def test_a_false_value_skips_it_and_the_next_stage_sees_that(norns, card):
    result = work(norns, card, "judge", "All is well.", data={"broken": False})
    assert (result["status"], result["next"], result["skipped"]) == ("ready", ["report"], ["fix"])
    brief = norns.claim(card).brief
    assert brief.count("## No handoff from fix\nIt was skipped.") == 1 and "All is well." in brief


def test_not_reverses_the_value(norns):
    norns.board(board(auto("judge"), {"name": "fix", "when": "not judge.data.ok"}))
    assert work(norns, norns.card(), "judge", data={"ok": True})["status"] == "done"
    assert work(norns, norns.card(), "judge", data={"ok": False})["next"] == ["fix"]


@pytest.mark.promise(1)
@pytest.mark.parametrize("data", [None, {}, [], {"broken": None}, {"broken": 0}, {"broken": "false"}])
def test_a_missing_or_other_value_refuses_the_submit_and_keeps_the_lease(norns, card, data):
    lease = norns.claim(card)
    with refused("invalid", "`data.broken` must be true or false", "'fix'"):
        lease.submit(data=data)
    assert lease.submit(data={"broken": True})["next"] == ["fix"]


def test_a_human_and_a_stage_with_no_agent_must_give_the_value_too(norns):
    norns.board(board({"name": "judge", "kind": "human"}, FIX))
    card = norns.card()
    with refused("invalid", "It is missing"):
        norns.answer(norns.inbox()[0]["id"], "Fine.")
    assert norns.answer(norns.inbox()[0]["id"], "Fine.", {"broken": False})["card_status"] == "done"
    norns.board(board({"name": "judge", "kind": "auto"}, FIX))
    card = norns.card()
    norns.drain()
    assert norns.tracks(card) == {"judge": "escalated"}


@pytest.mark.promise(1)
def test_a_stage_to_which_the_card_is_sent_back_or_moved_is_worked(norns, card):
    work(norns, card, "judge", data={"broken": False})
    norns.reject(norns.claim(card).submit()["request"], "It is broken after all.")
    assert "It is broken after all." in norns.claim(card, stage="fix").brief
    norns.move(card, "report")
    norns.move(card, "fix")
    assert norns.tracks(card) == {"fix": "ready"}


@pytest.mark.promise(1)
def test_a_gate_is_not_skipped_on_a_value_that_nobody_gave(norns):
    norns.board(board("judge", auto("between"), "fix"))
    older, moved = norns.card(), norns.card()
    request = norns.claim(older).submit()["request"]
    norns.board(board("judge", auto("between"), FIX))
    norns.approve(request)
    norns.claim(moved).submit(data={"broken": False})
    norns.move(moved, "between")
    assert [work(norns, each, "between")["next"] for each in (older, moved)] == [["fix"], ["fix"]]


def test_a_gate_says_what_its_data_will_skip(norns):
    norns.board(board("judge", FIX, {"name": "check", "when": "fix.data.risky"}, "report"))
    card = norns.card()
    request = norns.claim(card).submit(data={"broken": False})["request"]
    assert norns.review(request)["skips"] == ["fix", "check"]
    assert norns.approve(request)["tracks"] == [{"stage": "report", "status": "ready"}]


def test_a_join_does_not_wait_for_a_skipped_branch_and_a_collector_gets_null(norns):
    both = {"name": "both", "kind": "auto", "collect": True, "inputs": ["fix", "docs"]}
    norns.board(board(auto("judge", next=["fix", "docs"]), {**FIX, "next": "both"}, auto("docs"), both))
    card = norns.card()
    work(norns, card, "judge", data={"broken": False})
    assert norns.tracks(card) == {"docs": "ready", "both": "waiting_join"}
    work(norns, card, "docs", "The docs.")
    norns.drain()
    data = norns.history(card)["visits"][-1]["handoff"]["data"]
    assert (status(norns, card), data["fix"], data["docs"]["summary"]) == ("done", None, "The docs.")


def test_a_join_is_not_skipped_over_findings_that_it_has_to_judge(norns):
    branches = auto("judge", next=["a", "b"]), auto("a", next="fix"), auto("b")
    norns.board(board(*branches, FIX))
    card = norns.card()
    work(norns, card, "judge", data={"broken": False})
    work(norns, card, "a", data={"findings": [{"severity": "critical", "message": "It leaks."}]})
    work(norns, card, "b")
    assert "It leaks." in norns.claim(card, stage="fix").brief


def test_the_longest_board_can_be_skipped_at_once(norns):
    norns.board(board(auto("judge"), *({**FIX, "name": f"s{number}"} for number in range(199))))
    result = work(norns, norns.card(), "judge", data={"broken": False})
    assert (result["status"], len(result["skipped"])) == ("done", 199)


def test_a_fork_skips_the_same_stage_unless_it_starts_there(norns, card):
    work(norns, card, "judge", data={"broken": False})
    fork = norns.fork(card, "report")
    assert fork["reused"] == ["judge"] and "It was skipped." in norns.claim(fork["card"]).brief
    assert norns.fork(card, "fix")["tracks"] == [{"stage": "fix", "status": "ready"}]


def test_the_audit_finds_a_forged_skip(norns, card):
    work(norns, card, "judge", data={"broken": True})

    def skip(flow):
        flow.close_skipped(flow.tracks[0], flow.visits[0])
        flow.settle()

    forge(norns, card, skip)
    assert norns.tracks(card) == {"report": "ready"}
    assert ["does not say so" in each["problem"] for each in audit(norns).problems] == [True]
