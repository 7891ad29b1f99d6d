import pytest

from norns_mcp.engine import overrides
from tests.support.boards import auto, board
from tests.support.refusals import refused
from tests.support.tampering import audit

pytestmark = pytest.mark.both_databases


@pytest.fixture
def act(norns):
    norns.board(board(auto("plan"), auto("code", prompt="Code it."), {"name": "ship", "kind": "auto"}))
    yield lambda verb, *arguments: norns.hub.write(verb, norns.human, *arguments)
    assert audit(norns).problems == []


def test_a_hold_shows_the_brief_that_the_agent_then_gets(norns, act):
    held, free = norns.card("Brakes"), norns.card()
    act(overrides.hold_card, held, ["CODE"])
    request = norns.claim(held).submit("The plan.")["request"]
    assert norns.claim(free).submit()["status"] == "ready"
    assert norns.call("stage_claim", card=held)["lease"] is None
    shown = norns.review(request)["shown"]["brief"]
    norns.approve(request)
    lease = norns.claim(held)
    assert lease.brief == shown and "The plan." in shown
    norns.call("stage_release", lease=lease.lease)
    assert norns.tracks(held) == {"code": "ready"}


def test_a_boards_hold_stops_cards_that_are_there_already_but_no_lease(norns, act):
    working, waiting = norns.claim(norns.card()), norns.card()
    act(overrides.hold_board, "b", ["plan"])
    later = norns.card()
    assert [each["card"] for each in norns.inbox()] == [waiting, later]
    assert working.submit()["next"] == ["code"]
    norns.reject("R-1")
    assert norns.call("card_get", card=waiting)["status"] == "cancelled"
    act(overrides.hold_board, "b", [])
    assert norns.tracks(norns.card()) == {"plan": "ready"}
    with refused("not_found", "Did you mean 'plan'"):
        act(overrides.hold_board, "b", ["plna"])


def test_stepping_stops_before_each_later_stage_until_the_holds_are_cleared(norns, act):
    card = norns.card()
    act(overrides.hold_card, card, ["plan"])
    act(overrides.step, "R-1")
    norns.approve(norns.claim(card).submit()["request"], "Go gently.")
    lease = norns.claim(card)
    assert "Go gently." in lease.brief
    request = lease.submit()["request"]
    norns.drain()
    assert norns.tracks(card) == {"ship": "waiting"}
    act(overrides.hold_card, card, [])
    norns.approve(request)
    norns.drain()
    assert norns.call("card_get", card=card)["status"] == "done"


def test_a_hold_whose_brief_has_changed_since_is_shown_again(norns, act):
    card = norns.card()
    act(overrides.hold_card, card, ["code"])
    norns.claim(card).submit()
    norns.board(board(auto("plan"), auto("code", prompt="Code it twice."), {"name": "ship", "kind": "auto"}))
    [request] = norns.inbox()
    assert "Code it twice." in norns.review(request["id"])["shown"]["brief"]


def test_a_paused_board_hands_out_nothing_and_runs_no_stage_but_takes_what_is_under_way(norns, act):
    norns.claim(norns.card()).submit()
    working, waiting = norns.claim("B-1"), norns.card()
    act(overrides.pause, "b", True)
    assert "paused" in norns.call("stage_claim")["reason"]
    assert "paused" in norns.call("stage_claim", card=waiting)["reason"]
    working.submit()
    norns.drain()
    assert norns.tracks("B-1") == {"ship": "waiting"}
    act(overrides.pause, "b", False)
    norns.advance(6)
    norns.drain()
    assert (norns.tracks("B-1"), norns.claim().card) == ({}, waiting)
