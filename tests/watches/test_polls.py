"""A watch files a tracker's items as cards."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import pytest

from norns_mcp import engine
from norns_mcp.api import Refusal, run_command
from norns_mcp.services import definitions
from norns_mcp.testing import Kit
from tests.support.boards import board
from tests.watches.desk import Desk, cards, period, problems, watch


@pytest.mark.both_databases
def test_each_new_item_becomes_one_card_in_the_backlog_however_many_hubs_poll(norns, desk):
    first, _, _ = desk.add("First"), desk.add(labels=["other"]), desk.add(status="Closed")
    watch(norns)
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        kits = [stack.enter_context(Kit(norns.home, norns.url)) for _ in range(3)]
        for kit in kits:
            kit.install("desk", desk.plugin())
        list(pool.map(period, kits))
        second = desk.add("Second", depends_on=[first])
        list(pool.map(period, kits))
    assert cards(norns) == {first: "B-1", second: "B-2"}
    card = norns.history("B-2")
    assert (card["backlog"], card["depends_on"]) == (True, ["B-1"])
    assert [each["url"] for each in card["links"]] == [desk.items[second].url]
    assert (norns.inbox(), problems(norns)) == ([], [])


def test_with_nothing_changed_a_watch_of_many_items_takes_one_request_for_each_period(norns, desk):
    for _ in range(230):
        desk.add()
    desk.add(labels=["other"])
    watch(norns)
    period(norns)
    assert norns.hub.read(engine.boards.named, "b").last_number == 230
    desk.requests = 0
    period(norns, 70)
    assert desk.requests == 70
    for id in list(desk.items)[:120]:
        desk.edit(id, priority=1)
    desk.edit("D-1", title="Edited before the next hundred")
    for id in list(desk.items)[120:]:
        desk.edit(id, priority=1)
    period(norns, 7)
    assert [each["card"] for each in norns.inbox()] == ["B-1"]
    desk.requests = 0
    period(norns, 5)
    assert desk.requests == 5


def test_quiet_polls_take_no_more_work_on_a_board_with_many_other_cards(tmp_path):
    def steps():
        """Of SQLite's virtual machine, for so many polls that one of them probes."""
        taken, store = [], norns.hub.store

        def counted(tx, command, /, *args, **kwargs):
            tx.cursor.connection.set_progress_handler(lambda: taken.append(1), 1)
            try:
                return command(tx, *args, **kwargs)
            finally:
                tx.cursor.connection.set_progress_handler(None, 0)

        with patch.object(norns.hub, "read", partial(store.read, counted)):
            period(norns, 10)
        return len(taken)

    with Kit(tmp_path) as norns:
        Desk.connected(norns).add()
        watch(norns)
        period(norns)
        few = steps()
        norns.hub.write(
            lambda tx: [engine.cards.create(tx, norns.agent, "More", board="b") for _ in range(300)]
        )
        assert 0 < steps() < few * 1.2


def test_an_item_that_the_search_index_lacks_at_first_is_filed_later(norns, desk):
    watch(norns)
    period(norns)
    slow, slower = desk.add(), desk.add()
    desk.unindexed = {slow, slower}
    period(norns, 3)
    desk.unindexed = {slower}
    period(norns, 3)
    assert list(cards(norns)) == [slow]
    desk.unindexed = set()
    period(norns, 60)
    assert list(cards(norns)) == [slow, slower]


def test_an_imported_card_is_followed_and_an_ended_or_erased_one_never_comes_back(norns, desk):
    imported, cancelled, erased = desk.add("Old"), desk.add(), desk.add()
    norns.board(board("work", lobby=["card_import"]))
    norns.call("card_import", source="desk", query="norns")
    desk.edit(imported, title="Edited before the watch began")
    watch(norns)
    period(norns)
    norns.cancel("B-2")
    norns.hub.write(engine.erasing.erase, norns.human, "B-3", False, ())
    for id in (cancelled, erased):
        desk.edit(id, title="Again")
    period(norns)
    watch(norns, name="renamed")
    period(norns)
    assert len(cards(norns)) == 3
    assert ([each["card"] for each in norns.inbox()], problems(norns)) == (["B-1"], [])


def test_a_changed_query_is_run_in_full_and_a_removed_or_paused_watch_asks_nothing(norns, desk):
    other = desk.add(labels=["other"])
    watch(norns)
    period(norns)
    watch(norns, query="other", backlog=False)
    period(norns)
    assert (cards(norns), norns.tracks("B-1")) == ({other: "B-1"}, {"work": "ready"})
    desk.requests = 0
    norns.pause("b")
    period(norns)
    norns.resume("b")
    norns.board(board("work"))
    period(norns)
    assert desk.requests == 0 and "watch b/default" not in norns.doctor()


def test_an_outage_shows_on_the_card_and_in_doctor_and_loses_nothing(norns, desk):
    first = desk.add()
    watch(norns)
    period(norns)
    way = run_command("norns connector test desk", page="Test it in Settings.")
    desk.failure, desk.requests = Refusal("unavailable", "Too many requests.", way, retry_after=600), 0
    second = desk.add()
    desk.edit(first, body="More")
    period(norns, 5)
    row = norns.doctor()["watch b/default"]
    assert (desk.requests, row.status) == (1, "failed") and "Too many requests." in row.detail
    assert (
        "Too many requests. In the Control Room: Test it in Settings."
        in norns.history("B-1")["source_troubles"][0]
    )
    desk.failure = None
    period(norns, 8)
    assert (list(cards(norns)), len(norns.inbox())) == ([first, second], 1)
    assert (norns.doctor()["watch b/default"].status, norns.history("B-1")["source_troubles"]) == ("ok", [])


def test_a_poll_that_is_cut_off_after_filing_is_finished_by_the_next(norns, desk, monkeypatch):
    watch(norns, backlog=False, status={"work": "Doing"})
    period(norns)
    item = desk.add()
    with monkeypatch.context() as patch:
        patch.setattr(engine.sources, "notice", lambda *_: 1 / 0)
        period(norns)
    assert (cards(norns), desk.writes) == ({item: "B-1"}, [])
    period(norns)
    assert (cards(norns), desk.writes) == ({item: "B-1"}, [(item, "Doing")])


def test_a_source_that_only_imports_can_be_watched_but_not_written_to(norns):
    desk = Desk.connected(norns, watching=False)
    with pytest.raises(Refusal, match="'desk' cannot set a status"):
        watch(norns, status={"work": "Doing"})
    watch(norns)
    item = desk.add()
    period(norns)
    desk.edit(item, body="More")
    period(norns)
    assert (desk.requests, [each["card"] for each in norns.inbox()]) == (2, ["B-1"])


def test_a_watch_with_a_mistake_is_refused_with_its_key_and_a_hint(norns, desk):
    for keys, message in (
        ({"connector": "dsk"}, r"'watch.0.connector'.*'dsk'.*'desk'"),
        ({"status": {"wrok": "Doing"}}, r"'watch.0.status'.*neither a stage nor an ending.*'work'"),
        ({"status": {"work": "Doign"}}, r"'watch.0.status.work'.*no status 'Doign'"),
        ({"status": {"work": {"via": "x"}}}, r"'watch.0.status.work': name the status"),
        ({"status": {"work": 3}}, r"'watch.0.status.work': a status is text, or a table[^;]*$"),
        ({"secods": 60}, r"unknown key.*'seconds'"),
        ({"seconds": 1}, r"'watch.0.seconds'"),
    ):
        with pytest.raises(Refusal, match=message):
            watch(norns, **keys)
    with pytest.raises(Refusal, match="a name of its own"):
        norns.board(board("work", watch=[{"connector": "desk", "query": each} for each in "ab"]))
    watch(norns, status={"done": {"to": "Closed"}})
    assert "[[watch]]" in definitions.export(norns.me, "b", "toml")[1]
