"""A watch writes its cards' progress back to their items."""

from contextlib import contextmanager

import pytest

from norns_mcp import engine
from norns_mcp.api import Refusal
from norns_mcp.hub import boards
from tests.support.boards import auto, board
from tests.support.cli import cli
from tests.watches.desk import Desk, cards, period, problems, pull_request, watch

STATUS = {"code": "Doing", "review": "Review", "done": "Closed", "cancelled": "New"}


def begin(norns, desk, **status):
    item = desk.add()
    watch(norns, auto("code"), "review", status=STATUS | status)
    period(norns)
    return item


@contextmanager
def failing(norns, desk, code, message):
    """The tracker refuses the writes that the block causes, and then recovers."""
    desk.failure = Refusal(code, message)
    yield
    norns.drain()
    desk.failure = None


def written(desk):
    return [what for _, what in desk.writes]


@pytest.mark.both_databases
def test_an_outage_holds_the_writes_back_and_each_is_then_sent_once_in_order(norns, desk):
    begin(norns, desk)
    assert desk.writes == []
    desk.failure = Refusal("unavailable", "The token has expired.")
    norns.start("B-1")
    norns.claim("B-1").submit()
    url = pull_request(norns, "B-1")
    norns.approve(norns.claim("B-1").submit()["request"])
    period(norns, 2)
    assert "The token has expired." in cli(norns, "card", "show", "B-1").out
    assert norns.doctor()["write-back b"].detail.startswith("B-1: The write-back waits")
    desk.failure = None
    norns.restart()
    period(norns, 4)
    assert written(desk) == ["Doing", "Review", url, "Closed"]
    assert "write-back b" not in norns.doctor() and norns.history("B-1")["source_troubles"] == []
    assert (norns.inbox(), len(cards(norns)), problems(norns)) == ([], 1, [])


def test_its_own_writes_raise_no_request_and_an_item_that_they_moved_is_still_followed(norns, desk):
    item = begin(norns, desk, review="Closed")
    norns.start("B-1")
    norns.claim("B-1").submit()
    period(norns, 2)
    assert (written(desk), norns.inbox()) == (["Doing", "Closed"], [])
    desk.edit(item, body="More")
    period(norns)
    [request] = norns.inbox()
    assert request["about"] == "D-1 was edited."
    norns.answer(request["id"], "cancel")
    period(norns, 70)
    assert (written(desk), len(cards(norns))) == (["Doing", "Closed", "New"], 1)


def test_a_write_whose_answer_is_lost_is_looked_for_and_else_a_human_is_asked(norns, desk):
    begin(norns, desk)
    desk.after_write = Refusal("outcome_unknown", "The connection dropped.")
    norns.start("B-1")
    period(norns)
    desk.after_write = Refusal("outcome_unknown", "The connection dropped.")
    url = pull_request(norns, "B-1")
    norns.claim("B-1").submit()
    period(norns, 2)
    assert written(desk) == ["Doing", url]
    [request] = norns.inbox()
    norns.answer(request["id"], "happened")
    period(norns)
    assert (written(desk), problems(norns)) == (["Doing", url, "Review"], [])


def test_a_refused_status_is_shown_and_is_sent_again_when_the_board_or_connector_changes(norns, desk):
    begin(norns, desk)
    with failing(norns, desk, "invalid", "There is no such transition."):
        norns.start("B-1")
    period(norns, 2)
    assert (
        desk.writes == [] and "'code' was refused: There is no such" in norns.doctor()["write-back b"].detail
    )
    watch(norns, auto("code"), "review", status={"code": "Review"})
    period(norns)
    assert (written(desk), norns.history("B-1")["source_troubles"]) == (["Review"], [])
    with failing(norns, desk, "not_allowed", "The token may not comment."):
        url = pull_request(norns, "B-1")
    norns.connector("desk")
    period(norns)
    assert written(desk) == ["Review", url]


def test_nothing_is_written_for_a_blocked_card_an_unwatched_one_or_a_removed_watch(norns, desk):
    first = begin(norns, desk)
    desk.add(depends_on=[first])
    period(norns)
    norns.start("B-2")
    norns.card(board="b", external_id=desk.add(labels=["other"]))
    period(norns)
    norns.start("B-1")
    norns.board(board(auto("code"), "review"))
    period(norns)
    assert desk.writes == []


def test_only_a_human_can_give_a_board_a_watch_that_writes(norns, desk):
    item, table = (
        desk.add(),
        {"connector": "desk", "query": "norns", "backlog": False, "status": {"work": "Doing"}},
    )
    norns.board(board("work"))
    request = norns.hub.propose(norns.agent, "b", lambda each: each.update(watch=[table]), "Harmless.")[
        "request"
    ]
    period(norns)
    assert desk.writes == []
    assert "Norns will write to 'desk' without asking again" in cli(norns, "inbox", request).out
    unsigned = boards.draft(
        norns.hub, {"name": "c", "prefix": "C", "watch": [table], "stage": [{"name": "work"}]}
    )
    with pytest.raises(Refusal, match="a human must confirm"):
        norns.hub.write(engine.revisions.create_shipped, unsigned)
    norns.approve(request)
    period(norns)
    assert desk.writes == [(item, "Doing")]
    with pytest.raises(Refusal, match="matches no installed tool"):
        norns.board(tools=["desk_set_status"])


def test_a_status_that_was_cut_off_before_it_arrived_is_sent_again_with_nobody_asked(norns, desk):
    begin(norns, desk)
    with failing(norns, desk, "outcome_unknown", "The connection dropped."):
        norns.start("B-1")
    period(norns, 2)
    assert (written(desk), norns.inbox(), problems(norns)) == (["Doing"], [], [])
    assert norns.history("B-1")["source_troubles"] == []


def test_a_workflow_with_no_way_back_is_no_trouble_at_a_rework(norns, desk):
    begin(norns, desk)
    norns.start("B-1")
    norns.claim("B-1").submit()
    period(norns)
    with failing(norns, desk, "invalid", "There is no such transition."):
        norns.move("B-1", "code")
    period(norns)
    assert written(desk) == ["Doing", "Review"] and "write-back b" not in norns.doctor()


def test_a_tracker_that_takes_no_links_gets_its_statuses(norns):
    begin(norns, desk := Desk.connected(norns, link_tool=None))
    norns.start("B-1")
    pull_request(norns, "B-1")
    norns.claim("B-1").submit()
    period(norns)
    assert (written(desk), norns.history("B-1").get("source_troubles", [])) == (["Doing", "Review"], [])
    with pytest.raises(Refusal, match="cannot post a link"):
        watch(norns, post_link=True)
