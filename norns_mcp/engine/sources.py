"""The items that watched cards came from: following one, noticing that it changed, and a human's decision on that."""

from collections.abc import Iterable
from difflib import unified_diff
from typing import NamedTuple

from norns_mcp.engine import (
    card_edits,
    card_fields,
    decisions,
    events,
    jobs,
    links,
    lookup,
    overrides,
    requests,
    write_backs,
)
from norns_mcp.engine.actors import NORNS, Human
from norns_mcp.engine.flow import Flow
from norns_mcp.machine.definition import Watch
from norns_mcp.model.base import ABSENT, present
from norns_mcp.model.events import CardCreated, SourceChanged
from norns_mcp.model.ids import CardId
from norns_mcp.model.rows import BoardRow, CardRow, SourceRow
from norns_mcp.model.statuses import choice_in
from norns_mcp.model.subjects import ChangedSource
from norns_mcp.model.views.requests import Settled
from norns_mcp.store import queries, tables
from norns_mcp.store.database import Tx
from norns_mcp.values import digest, numbered

MAX_COMPARED_LINES = 5000
"""Comparing longer texts line by line could hold the write lock for seconds."""


class Seen(NamedTuple):
    """An item as the tracker has it now, with its texts as a card would hold them."""

    id: str
    url: str | None
    title: str
    body: str
    criteria: list[str] | None
    finished: bool
    status: str

    @property
    def content(self) -> str:
        return card_fields.content(self.title, self.body, self.criteria)


def known(tx: Tx, board: BoardRow, ids: Iterable[str]) -> dict[str, SourceRow]:
    """Those of some items that a watch has followed. They get no second card, even if theirs was erased."""
    wanted = {digest(id): id for id in ids}
    found = tx.all(queries.sources_of, board=board.id, items=list(wanted)) if wanted else []
    return {wanted[each.item]: each for each in found}


def news(tx: Tx, board: BoardRow, watch: Watch, items: list[Seen], matches: bool) -> list[Seen]:
    """The items for which `notice` may have something to do. It only reads."""
    followed = known(tx, board, (each.id for each in items))

    def is_news(seen: Seen) -> bool:
        if (source := followed.get(seen.id)) is None:
            return matches and lookup.with_external_id(tx, board.id, seen.id) is not None
        if (source.watch, source.connector) != (watch.name, watch.connector):
            return matches
        return (source.content, source.finished) != (seen.content, seen.finished)

    return list(filter(is_news, items))


def notice(tx: Tx, board: BoardRow, watch: Watch, seen: Seen, matches: bool, requirement: bool) -> None:
    """Compare an item with what was last seen of it. One that `matches` the query is followed from now on."""
    if (card := lookup.with_external_id(tx, board.id, seen.id)) is None:
        return
    flow = Flow.of(tx, card.id, NORNS)
    if not flow.definition.watch_named(watch.name, watch.connector):
        return  # It was removed while it polled.
    found = write_backs.followed(tx, flow.card, flow.definition)
    if found and found[1].name == watch.name:
        _compare(flow, found[0], seen, requirement)
    elif matches and not found:
        _compare(flow, _follow(flow, watch, seen), seen, requirement)


def _follow(flow: Flow, watch: Watch, seen: Seen) -> SourceRow:
    tx, card = flow.tx, flow.card
    if source := known(tx, flow.board, [seen.id]).get(seen.id):
        if source.card_id != card.id:
            # The first card was erased, and somebody has filed the item again.
            tx.delete(tables.sources, id=source.id)
        else:
            tx.update(tables.sources, source, watch=watch.name, connector=watch.connector)
            return source
    source = tx.insert(
        tables.sources,
        card_id=card.id,
        board_id=card.board_id,
        item=digest(seen.id),
        watch=watch.name,
        connector=watch.connector,
        # The card may be older than the watch. What it was filed with is the last that anybody saw of the item.
        content=events.of_kind(tx, card.key, CardCreated)[0].content,
    )
    links.add(tx, card.id, None, links.SOURCE, seen.id, seen.url, seen.title)
    if card.status == "open" and not seen.finished:
        for track in flow.tracks:
            if track.status not in ("blocked", "waiting_join"):
                write_backs.entered(tx, card, flow.definition, track.stage)
    return source


def _compare(flow: Flow, source: SourceRow, seen: Seen, requirement: bool) -> None:
    tx, card = flow.tx, flow.card
    edited = seen.content != source.content
    if not edited and seen.finished == source.finished:
        return
    if edited and requirement:
        flow.log(SourceChanged(ref=seen.id, was=source.content, now=seen.content))
    is_own = seen.status.casefold() == source.written.casefold() if source.written else False
    closed = seen.finished and not source.finished and not is_own
    tx.update(tables.sources, source, content=seen.content, finished=int(seen.finished))
    if card.status != "open":
        return
    earlier = requests.about_source(tx, card)
    asked = earlier.subject if earlier else None
    if isinstance(asked, ChangedSource):
        edited, closed = edited or asked.edited, closed or (asked.closed and seen.finished)
    diff = _diff(tx, card, seen) if edited else ""
    subject = _subject(seen, diff, closed) if diff or closed else None
    if subject != asked:
        if earlier:
            requests.withdraw(tx, card, earlier, NORNS)
        if subject:
            requests.open_for_card(tx, card, None, NORNS, subject)


def next_to_probe(tx: Tx, board: BoardRow, watch: Watch, after: int) -> CardRow | None:
    """The started cards whose items are thought to be open take turns, in the order of their ids."""
    for start in (after, 0) if after else (0,):
        if card := tx.one(
            queries.next_started_source,
            board=board.id,
            watch=watch.name,
            connector=watch.connector,
            after=start,
        ):
            return tx.row(tables.cards, card)
    return None


def notice_gone(tx: Tx, card_id: CardId) -> None:
    """A deleted item counts as closed, so the request is withdrawn if the item is seen again."""
    card = Flow.of(tx, card_id, NORNS).card
    if card.status != "open" or (source := tx.get(tables.sources, card_id=card.id)) is None:
        return
    tx.update(tables.sources, source, finished=1)
    if earlier := requests.about_source(tx, card):
        requests.withdraw(tx, card, earlier, NORNS)
    question = f"{card.external_id} was deleted, or the connector may no longer see it."
    gone = ChangedSource(
        question=question, url=None, edited=False, closed=True, choices=["keep", "cancel"], diff=""
    )
    requests.open_for_card(tx, card, None, NORNS, gone)


def _subject(seen: Seen, diff: str, closed: bool) -> ChangedSource:
    what = " and ".join(["edited"] * bool(diff) + ["closed"] * closed)
    return ChangedSource(
        question=f"{seen.id} was {what}"
        + (f" ({seen.status})." if closed and seen.status.casefold() not in ("", "closed") else "."),
        url=seen.url,
        edited=bool(diff),
        closed=closed,
        choices=["take"] * bool(diff) + ["keep", "cancel"],
        diff=diff,
        title=seen.title if diff else ABSENT,
        body=seen.body if diff else ABSENT,
        criteria=seen.criteria if diff and seen.criteria else ABSENT,
    )


def _lines(title: str, body: str, criteria: list[str] | None) -> list[str]:
    listed = ["", "Acceptance criteria", *numbered(criteria).split("\n")] if criteria else []
    return [title, "", *body.replace("\r\n", "\n").rstrip().split("\n"), *listed]


def _diff(tx: Tx, card: CardRow, seen: Seen) -> str:
    """What taking the source's text would change. A source with no criteria leaves the card's alone."""
    old = _lines(card.title, lookup.body(tx, card), card.criteria)
    new = _lines(seen.title, seen.body, seen.criteria or card.criteria)
    if old == new or len(old) + len(new) <= MAX_COMPARED_LINES:
        return "\n".join(unified_diff(old, new, "card", "source", lineterm=""))
    head = ["--- card", "+++ source", f"@@ -1,{len(old)} +1,{len(new)} @@"]
    return "\n".join([*head, *(f"-{line}" for line in old), *(f"+{line}" for line in new)])


def decide(tx: Tx, human: Human, request_id: str, decision: decisions.Decision) -> Settled:
    """Take the source's text, keep the card as it is, or cancel it."""
    locked, request = decisions.lock(tx, request_id, human.name)
    decisions.check(request, decision)
    flow, subject = present(locked), request.subject
    assert isinstance(subject, ChangedSource)
    human.require("approver", flow.board.name)
    choice = choice_in(decision.comment)
    decisions.sign(tx, human, flow.card.key, request, decision)
    if choice == "take":
        card_edits.take_text(flow, present(subject.title), subject.body or "", subject.criteria)
    jobs.hasten(tx, "landing", flow.card.id)
    state = overrides.cancel(tx, human, flow.card.key) if choice == "cancel" else flow.state()
    result: Settled = {"request": request.label, "kind": request.kind, "status": "answered"}
    return {**result, "card": state["card"], "card_status": state["card_status"], "tracks": state["tracks"]}
