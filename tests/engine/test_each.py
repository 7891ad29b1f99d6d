"""Stages that are worked once for each item of a list."""

import re

import pytest

from norns_mcp import engine
from norns_mcp.machine.definition import MAX_ITEMS
from norns_mcp.model.work import Items
from norns_mcp.services import erasing
from tests.engine.test_flow import status, work
from tests.support.boards import auto, board
from tests.support.cli import cli
from tests.support.refusals import refused
from tests.support.tampering import audit, forge

pytestmark = pytest.mark.usefixtures("audited")

FRUIT = ["apple", "pear", "quince"]
EACH = "list.data.items"


def stages(**keys):
    return auto("list"), auto("peel", **{"each": EACH, **keys}), {"name": "serve", "reject": "peel"}


def start(norns, items=FRUIT, **keys):
    norns.board(board(*stages(**keys)))
    card = norns.card()
    work(norns, card, "list", "Listed.", data={"items": items, "knife": "sharp"})
    return card


def claim_all(norns, card):
    return [norns.claim(card, stage="peel") for _ in FRUIT]


def tracks(norns, card):
    found = norns.call("card_get", card=card)["tracks"]
    return {(each["stage"], each.get("item")): each["status"] for each in found}


def handed_on(brief):
    return re.findall(r"## Handoff from peel, item (\d+)", brief)


@pytest.mark.both_databases
@pytest.mark.promise(8)
def test_each_item_has_a_lease_of_its_own_and_the_next_stage_gets_them_in_order(norns):
    card = start(norns)
    leases = claim_all(norns, card)
    assert norns.call("stage_claim", card=card)["lease"] is None
    for fruit, lease in zip(FRUIT, leases, strict=True):
        assert [each for each in FRUIT if each in lease.brief] == [fruit] and "sharp" in lease.brief
    results = [leases[index].submit(f"Peeled {FRUIT[index]}.")["status"] for index in (2, 0, 1)]
    assert results == ["waiting_join", "waiting_join", "ready"]
    assert re.findall(r"Peeled (\w+)", norns.claim(card).brief) == FRUIT


def test_an_item_sees_the_whole_list_if_its_stage_names_the_source(norns):
    brief = norns.claim(start(norns, inputs=["list"])).brief
    assert all(each in brief for each in FRUIT)


def test_a_submit_points_to_the_items_that_are_left(norns):
    norns.board(board(*stages()[:2]))
    card = norns.card()
    assert work(norns, card, "list", data={"items": FRUIT})["next"] == ["peel"]
    assert work(norns, card, "peel")["status"] == "ready"
    second, third = norns.claim(card), norns.claim(card)
    assert [second.submit()["status"], third.submit()["status"]] == ["waiting_join", "done"]


def test_an_empty_list_goes_straight_on(norns):
    brief = norns.claim(start(norns, []), stage="serve").brief
    assert "## No handoff from peel" in brief and "Listed." in brief


def test_an_item_gets_the_rest_of_the_data_with_no_trace_of_the_list(norns):
    assert 'without the list of items: {"knife":"sharp"}' in norns.claim(start(norns)).brief


@pytest.mark.parametrize(
    ("items", "found"), [(None, "null"), ("apple", "text"), ({}, "an object"), ([0] * 101, "a list of 101")]
)
def test_what_is_no_list_or_too_long_refuses_the_submit(norns, items, found):
    with refused("invalid", "`data.items` must be a list of at most 100 items", f"It is {found}"):
        start(norns, items)
    assert norns.tracks("B-1") == {"list": "claimed"}


@pytest.mark.both_databases
def test_the_longest_list_is_one_line_in_a_list_of_cards(norns):
    card = start(norns, [*range(MAX_ITEMS)])
    assert len(tracks(norns, card)) == MAX_ITEMS
    for only in ({}, {"stage": "peel"}, {"status": "ready"}, {"stage": "peel", "status": "ready"}):
        listed = norns.call("card_list", **only)["cards"]
        assert [each["tracks"] for each in listed] == [[{"stage": "peel", "status": "ready"}]]


@pytest.mark.promise(1)
def test_each_item_has_its_own_gate_and_a_rejection_redoes_only_that_item(norns):
    card = start(norns, gate="human")
    requests = [lease.submit()["request"] for lease in claim_all(norns, card)]
    assert norns.review(requests[1])["item"] == {"number": 2, "of": 3, "value": "pear"}
    norns.approve(requests[0])
    norns.reject(requests[1], "Too thick.")
    assert tracks(norns, card) == {
        ("peel", 2): "ready",
        ("peel", 3): "waiting_approval",
        ("serve", None): "waiting_join",
    }
    norns.reject(requests[2], "Too thin.")
    again = norns.claim(card)
    assert "pear" in again.brief and "Too thick." in again.brief and "Too thin." not in again.brief
    work(norns, card, "peel")
    norns.approve(again.submit()["request"])
    assert handed_on(norns.claim(card).brief) == ["1", "2", "3"]


def test_max_visits_counts_for_each_item_and_retries_are_no_rounds(norns):
    card = start(norns, max_visits=2)
    for _ in range(2):
        for lease in claim_all(norns, card):
            lease.submit(recommendation="reject")
    assert list(tracks(norns, card).values()) == ["escalated"] * 3 and norns.history(card)["rounds"] == 0
    norns.approve(norns.inbox()[0]["id"])
    assert sorted(tracks(norns, card).values()) == ["escalated", "escalated", "ready"]


def test_a_rejection_to_an_earlier_stage_cancels_the_other_items(norns):
    card = start(norns, reject="list")
    first, second, third = claim_all(norns, card)
    first.submit("Peeled apple.")
    second.submit("That is no fruit.", recommendation="reject")
    with refused("lease_lost"):
        third.submit()
    work(norns, card, "list", data={"items": ["fig"]})
    work(norns, card, "peel", "Peeled fig.")
    assert re.findall(r"Peeled (\w+)", norns.claim(card).brief) == ["fig"]


def test_a_later_rejection_has_every_item_worked_again(norns):
    card = start(norns)
    for lease in claim_all(norns, card):
        lease.submit()
    norns.reject(norns.claim(card).submit()["request"], "Slice them too.")
    assert all("Slice them too." in lease.brief for lease in claim_all(norns, card))


def test_a_question_stops_only_its_item_and_the_answer_reaches_only_that(norns):
    card = start(norns)
    asked = norns.call("stage_ask", lease=norns.claim(card).lease, question="Core it?")
    norns.answer(asked["request"], "Leave the core.")
    assert ["Leave the core." in lease.brief for lease in claim_all(norns, card)] == [True, False, False]


def test_a_hold_stops_the_stage_once(norns):
    card = start(norns, hold=True)
    [hold] = norns.inbox()
    norns.approve(hold["id"])
    assert list(tracks(norns, card).values()) == ["ready"] * 3


def test_a_stage_with_no_agent_runs_for_each_item_and_the_next_gets_a_list(norns):
    gather = {"name": "gather", "kind": "auto", "inputs": ["peel"], "pick": "peel"}
    norns.board(board(*stages(kind="auto", pick="item")[:2], gather))
    for items in (FRUIT, []):
        card = norns.card()
        work(norns, card, "list", data={"items": items})
        norns.drain()
        data = norns.history(card)["visits"][-1]["handoff"]["data"]
        assert status(norns, card) == "done" and [each["data"]["value"] for each in data] == items


@pytest.mark.promise(8)
def test_stages_over_one_list_see_and_decide_item_by_item(norns):
    mend = auto("mend", each=EACH, when="peel.data.bruised", inputs=["peel"])
    norns.board(board(*stages()[:2], mend, {"name": "serve", "inputs": ["mend"]}))
    card = norns.card()
    work(norns, card, "list", data={"items": FRUIT})
    for fruit, lease in zip(FRUIT, claim_all(norns, card), strict=True):
        lease.submit(f"Peeled {fruit}.", data={"bruised": fruit == "pear"})
    lease = norns.claim(card)
    assert handed_on(lease.brief) == ["2"] and "apple" not in lease.brief
    lease.submit("Mended.")
    for each in (card, norns.fork(card, "serve")["card"]):
        headings = re.findall(r"## (.*) from mend, item", norns.claim(each).brief)
        assert headings == ["No handoff", "Handoff", "No handoff"]


def test_a_revision_leaves_begun_items_alone_and_splits_a_stage_that_nobody_has_begun(norns):
    card = start(norns)
    norns.board(board(auto("list"), auto("peel"), "serve"))
    whole = norns.card()
    work(norns, whole, "list", data={"items": FRUIT})
    assert "quince" in claim_all(norns, card)[2].brief and tracks(norns, whole) == {("peel", None): "ready"}
    norns.board(board(*stages()))
    assert len(tracks(norns, whole)) == len(tracks(norns, card)) == 3


def test_a_move_ends_the_items_and_one_back_splits_again(norns):
    card = start(norns)
    first, second, _ = claim_all(norns, card)
    first.submit()
    norns.move(card, "serve")
    with refused("lease_lost"):
        second.submit()
    assert handed_on(norns.claim(card).brief) == ["1"]
    assert len(norns.move(card, "peel")["tracks"]) == 3


def test_a_card_that_was_moved_past_the_list_is_worked_once(norns):
    norns.board(board(*stages()))
    card = norns.card()
    norns.move(card, "peel")
    lease = norns.claim(card)
    assert "## No item" in lease.brief and lease.submit()["next"] == ["serve"]


def test_cancelling_ends_every_lease_and_request(norns):
    card = start(norns, gate="human")
    first, second, _ = claim_all(norns, card)
    first.submit()
    norns.cancel(card)
    with refused("lease_lost"):
        second.submit()
    assert norns.inbox() == [] and tracks(norns, card) == {}


def test_a_fork_reuses_the_items_only_when_all_are_accepted(norns):
    card = start(norns)
    *others, last = claim_all(norns, card)
    for lease in others:
        lease.submit()
    with refused("conflict", "'peel'", "no accepted handoff"):
        norns.fork(card, "serve")
    assert len(norns.fork(card, "peel")["tracks"]) == 3
    last.submit()
    assert handed_on(norns.claim(norns.fork(card, "serve")["card"]).brief) == ["1", "2", "3"]


def test_an_erased_card_loses_its_items_and_can_still_be_read(norns):
    card = start(norns, gate="human")
    request = norns.claim(card).submit()["request"]
    erasing.erase(norns.me, card)
    assert norns.review(request)["item"] == {"number": 1, "of": 3, "value": "[erased]"}


def test_statistics_count_items_as_visits_and_not_as_rework(norns):
    for lease in claim_all(norns, start(norns)):
        lease.submit()
    found = norns.hub.read(engine.stats.report, norns.me.viewer, "b")
    peel = found["stages"][1]
    assert (peel["visits"], peel["rework"], found["reworked"]) == (3, 0, 0)


def test_the_audit_finds_a_forged_split_that_leaves_an_item_out(norns):
    card = start(norns, hold=True)

    def split(flow):
        flow.interrupt(flow.tracks[0], "cancelled")
        flow.split(flow.tracks[0], Items(handoff=flow.visits[0].handoff_id, path="items", count=2))

    forge(norns, card, split)
    assert ["another number" in each["problem"] for each in audit(norns).problems] == [True]


def test_a_trace_numbers_the_items_and_ends_with_what_was_gathered(norns):
    norns.board(board(*stages()[:2], {"name": "all", "kind": "auto", "inputs": ["peel"], "pick": "peel"}))
    card = norns.card()
    work(norns, card, "list", data={"items": FRUIT})
    for fruit in FRUIT:
        work(norns, card, "peel", f"Peeled {fruit}.")
    norns.drain()
    trace = cli(norns, "card", "trace", card).out
    assert re.findall(r"Stage peel, item (\d)", trace) == ["1", "2", "3"]
    assert trace.endswith("- Result\n" + "".join(f"  - Peeled {fruit}.\n" for fruit in FRUIT))
