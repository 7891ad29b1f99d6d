"""One poll of a watch.

It reads the tracker's most recently changed items, newest first, back to the last one that it has dealt with. So it
compares only the tracker's own times with each other, and no clock, time zone or date syntax matters. Its position is
saved last, and each step can be repeated, so a poll that is cut off loses nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from math import inf
from typing import TYPE_CHECKING

from norns_mcp import engine
from norns_mcp.engine.actors import NORNS, Agent
from norns_mcp.engine.sources import Seen
from norns_mcp.errors import Refusal
from norns_mcp.hub.imports import batches, cards
from norns_mcp.hub.threads import require_running
from norns_mcp.hub.watches import connectors
from norns_mcp.model.base import present
from norns_mcp.model.watches import Recheck, WatchState
from norns_mcp.plugin.contracts import ImportOptions, Item
from norns_mcp.store.scratch import Scratch
from norns_mcp.values import digest

if TYPE_CHECKING:
    from norns_mcp.hub.rules import RuleHost
    from norns_mcp.machine.definition import Watch
    from norns_mcp.model.rows import BoardRow
    from norns_mcp.store.database import Tx

HEAD = 20
"""This many items are always read. They are on the first page, and show a change that has the cursor's own time."""
LAG_SECONDS = 300
"""How far a tracker's search index may be behind. A later change is found by the next sweep."""
MANY = 500
"""After this many changes the whole query is run, because a tracker may cut a long search short."""
ONE_PAGE = 100
SWEEP_SECONDS = 3600
LONG_SWEEP_SECONDS = 86400
POLLS_FOR_EACH_SWEEP = 12
POLLS_FOR_EACH_PROBE = 10


class Poll:
    def __init__(self, hub: RuleHost, board: str, watch: Watch) -> None:
        self._hub, self._watch, self._now = hub, watch, hub.now()
        self._board = hub.read(engine.boards.named, board)
        self._tracker = connectors.tracker(hub, watch.connector)

    def run(self) -> None:
        hub, watch = self._hub, self._watch
        old = hub.read(engine.watches.state, self._board, watch)
        state = WatchState(**vars(old))
        asked = digest([watch.query, self._tracker.connector.settings])
        if self._tracker.offers.recent is None:
            self._take(self._matches())
        elif asked != state.asked:
            # The cursor is set first, so whatever changes during the sweep comes after it.
            self._catch_up(state, file=False)
            self._sweep(state)
            state.asked, state.probed_at = asked, self._now
        elif hub.read(engine.watches.has_just_resumed, self._board, watch):
            # Merges wait for this poll, so it must be one that reads the changes.
            self._catch_up(state, file=True)
        elif self._is_sweep_due(state):
            self._sweep(state)
        elif not self._probe(state):
            self._catch_up(state, file=True)
        if state != old:
            hub.write(engine.watches.save, self._board, watch, state)

    def _is_sweep_due(self, state: WatchState) -> bool:
        """An item can come to match without changing, as when its sprint starts."""
        pause = SWEEP_SECONDS if state.matches <= ONE_PAGE else LONG_SWEEP_SECONDS
        return self._now - state.swept_at >= max(pause, POLLS_FOR_EACH_SWEEP * self._watch.seconds)

    def _probe(self, state: WatchState) -> bool:
        """A deleted item is in no list. So now and then a quiet period's request asks for one started card's item."""
        hub, watch, (plugin, _, connector, offers) = self._hub, self._watch, self._tracker
        is_due = self._now - state.probed_at >= POLLS_FOR_EACH_PROBE * watch.seconds
        if not (offers.probe and is_due) or state.rechecks:
            return False
        state.probed_at = self._now
        if (card := hub.read(engine.sources.next_to_probe, self._board, watch, state.probed)) is None:
            return False
        state.probed, ask = card.id, partial(offers.probe, connector, present(card.external_id))
        try:
            hub.plugins.guard(plugin, "its probe of an item", connectors.CHECK_SECONDS, ask)
        except Refusal as refusal:
            if refusal.code != "not_found":
                return False  # The usual poll goes ahead, and reports an outage.
            hub.write(engine.sources.notice_gone, card.id)
        return True

    def _sweep(self, state: WatchState) -> None:
        state.matches, state.swept_at = self._take(self._matches()), self._now

    def _matches(self) -> Iterable[Item]:
        return batches.search(self._hub, self._tracker.kind, self._watch.connector, self._watch.query)

    def _catch_up(self, state: WatchState, file: bool) -> None:
        """Compare what has changed with its cards. With `file`, also look for new matches among it."""
        rechecks, cursor = state.rechecks or [], state.cursor
        due = [each.back_to for each in rechecks if each.due <= self._now]
        state.rechecks = [each for each in rechecks if each.due > self._now]
        back_to = None if cursor is None else min([cursor, *due])
        changed = self._recent(False, back_to)
        first = list(islice(changed, HEAD))
        head = digest([[each.external_id, each.updated, each.title, list(each.labels)] for each in first])
        count = unknown = 0
        for batch in _batched(chain(first, changed)):
            self._notice(batch, matches=False)
            late = [each for each in batch if (each.updated or inf) >= (back_to or 0.0) - LAG_SECONDS]
            count, unknown = count + len(batch), unknown + len(self._new(late))
        has_moved = cursor is not None and head != state.head
        state.head, state.cursor = head, max((each.updated or 0.0 for each in first), default=0.0)
        if has_moved:
            state.rechecks += [
                Recheck(due=self._now + wait, back_to=present(cursor) - LAG_SECONDS)
                for wait in (1, LAG_SECONDS)
            ]
        if file and unknown and (has_moved or due):
            if count > MANY:
                self._sweep(state)
            else:
                self._take(reversed(list(self._recent(True, back_to))))

    def _recent(self, matching: bool, back_to: float | None) -> Iterator[Item]:
        """The first items, and then all that changed after a time of the tracker's. It asks for no page beyond."""
        plugin, _, connector, offers = self._tracker
        items = batches.guarded(
            self._hub, plugin, lambda: present(offers.recent)(connector, self._watch.query, matching)
        )
        for count, item in enumerate(items, 1):
            yield item
            if count >= HEAD and (back_to is None or (item.updated is not None and item.updated <= back_to)):
                return

    def _new(self, items: list[Item]) -> list[Item]:
        """The unfinished items that no watch of this board has followed."""
        known = self._hub.read(engine.sources.known, self._board, [*map(cards.id_of, items)])
        return [each for each in items if not each.finished and cards.id_of(each) not in known]

    def _take(self, matches: Iterable[Item]) -> int:
        """File the new ones among the query's items, and follow them all. Returns how many there were."""
        hub, count = self._hub, 0
        how, agent = ImportOptions(backlog=self._watch.backlog), Agent(NORNS, NORNS)
        with closing(Scratch[Item]()) as originals:

            def wanted() -> Iterator[Item]:
                nonlocal count
                for batch in _batched(matches):
                    count += len(batch)
                    self._notice(batch, matches=True)
                    for item in self._new(batch):
                        originals.add(item.external_id, item)
                        yield item

            filed = batches.create(hub, agent, self._board.name, self._tracker.kind, wanted(), how)
            for batch in _batched(each.item for each in filed):
                self._notice([originals.get(each.external_id, 1)[0] for each in batch], matches=True)
        return count

    def _notice(self, items: list[Item], matches: bool) -> None:
        hub, board, watch = self._hub, self._board, self._watch
        require_running(hub.stopping)
        # Reading first spares an idle watch the write lock.
        for group in hub.read(_news, board, watch, items, matches):
            hub.write(_notice, board, watch, group, matches, self._tracker.offers.requirements)


def _news(tx: Tx, board: BoardRow, watch: Watch, items: list[Item], matches: bool) -> list[list[Seen]]:
    """The items to look at, for each transaction. On PostgreSQL, one that locked several cards could deadlock."""
    news = engine.sources.news(tx, board, watch, [_seen(tx, item) for item in items], matches)
    return [news] if news and tx.store.local else [[each] for each in news]


def _seen(tx: Tx, item: Item) -> Seen:
    item = cards.fitted(tx, replace(item, labels=()))
    url, status = tx.store.redact([item.url, item.status])
    return Seen(
        cards.id_of(item), url, item.title, item.body, list(item.criteria) or None, item.finished, status
    )


def _notice(
    tx: Tx, board: BoardRow, watch: Watch, news: list[Seen], matches: bool, requirements: bool
) -> None:
    for each in news:
        engine.sources.notice(tx, board, watch, each, matches, requirements)


def _batched(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, batches.BATCH)):
        yield batch
