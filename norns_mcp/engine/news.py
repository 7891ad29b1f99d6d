"""What a chat has yet to hear: what became of a stage that it handed over, and which cards are in flight."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from norns_mcp.engine import boards, leases, lookup
from norns_mcp.engine.actors import NORNS, Agent
from norns_mcp.engine.queue import is_due
from norns_mcp.engine.tracks import Tracks
from norns_mcp.machine.definition import DONE
from norns_mcp.model.rows import CardRow, RequestRow, RunRow, VisitRow
from norns_mcp.model.views.cards import Track
from norns_mcp.model.views.leases import OUT_OF_SIGHT, CardEnd
from norns_mcp.store import queries, tables
from norns_mcp.store.database import Tx
from norns_mcp.values import View, digest, dumps, fenced

MAX_QUOTE = 1500
"""The brief has the whole text."""


@dataclass(frozen=True)
class News:
    card: str
    events: list[str] = field(default_factory=list)
    """What has happened and the chat has not been told, oldest first, with people's words quoted."""
    ready: list[str] = field(default_factory=list)
    """The stages that can be claimed."""
    ended: str | None = None
    """How the card has ended."""
    opened: list[RequestRow] = field(default_factory=list)
    """The open requests that the chat has not been told of."""

    @property
    def is_last(self) -> bool:
        return bool(self.ready or self.ended)

    @property
    def marks(self) -> list[str]:
        """What to pass to `since` as `told`, once the chat has heard this."""
        return [*(each.label for each in self.opened), *dict.fromkeys(map(digest, self.events))]


def leaves_waiting(result: View) -> bool:
    """Whether the call that ended a lease has left the card waiting for a decision or a result.

    A card that is parked on a timer, or that waits at a join, may stay there for days.
    """
    is_automatic = result.get("status") == "waiting" and "next" in result
    return "request" in result or result.get("status") in ("checking", "landing") or is_automatic


def since(tx: Tx, lease_hash: str, told: Collection[str]) -> News | None:
    """What has happened since a lease ended. None if its chat has nothing to wait for."""
    if (place := leases.by_hash(tx, lease_hash)) is None:
        return None
    run, own = place.run, place.visit
    if run.ended_at is None or not leaves_waiting(run.result or {}):
        return None
    card = Tracks(tx, place.card, place.board, NORNS)
    onward = _onward(card, own)
    if _is_taken(tx, run, onward):
        return None
    ids = {each.id for each in onward}
    asked = [each for each in tx.find(tables.requests, card_id=card.card.id) if each.visit_id in ids]
    known = {*told, (run.result or {}).get("request")}
    decided = [each for each in asked if each.decision and (each.closed_at or 0) >= run.ended_at]
    has_moved = own.ended_at is not None or own.status == "ready"
    # A parallel track counts too if nobody has begun it, since the card cannot go on without it.
    mine = [each for each in card.tracks if each.id in ids or not (each.runs or each.back_from)]
    ready = [each for each in mine if each.status == "ready" and is_due(tx, each)]
    return News(
        card.card.key,
        events=[text for visit in onward for text in _events(visit, decided) if digest(text) not in told],
        ready=list(dict.fromkeys(each.stage for each in ready))
        if has_moved and not place.board.paused
        else [],
        ended=None
        if card.card.status == "open"
        else "has landed"
        if card.card.landed
        else f"is {card.card.status}",
        opened=[each for each in asked if each.status == "open" and each.label not in known],
    )


def _onward(card: Tracks, own: VisitRow) -> list[VisitRow]:
    """The chat's own visit, and those to which it has led. A join's visit may be older than it."""
    found = [own]
    for source in found:
        for visit in card.visits:
            is_later = visit.id > source.id and source.outcome in ("moved", "cancelled")
            is_next = visit.stage in (source.went or ()) and (visit.id > source.id or not visit.superseded)
            if (is_later or is_next or visit.back_from == source.id) and all(
                visit.id != each.id for each in found
            ):
                found.append(visit)
    return found


def _is_taken(tx: Tx, run: RunRow, onward: list[VisitRow]) -> bool:
    """Whether an agent, of this chat or another, has gone on with the card."""
    ids = {each.id for each in onward}
    runs = tx.find(tables.runs, card_id=run.card_id)
    return any(each.id > run.id and each.visit_id in ids and each.holder != NORNS for each in runs)


def _quote(text: str) -> str:
    return fenced(text if len(text) <= MAX_QUOTE else f"{text[:MAX_QUOTE]}…")


def _events(visit: VisitRow, decided: list[RequestRow]) -> Iterator[str]:
    where = "the landing" if visit.stage == DONE else f"stage {visit.stage}"
    if visit.checks and all(each.status == "passed" for each in visit.checks):
        yield f"The checks of {where} passed."
    for request in decided:
        if request.visit_id == visit.id and (decision := request.decision):
            said = f"{decision.by} {request.status} {request.label} at {where}"
            yield f"{said}, and wrote:\n{_quote(decision.comment)}" if decision.comment else f"{said}."
            for note in (decision.lines or ())[:3]:
                place = dumps(note.file) if note.file else "the handoff"
                yield f"On {place}, line {note.line}:\n{_quote(note.comment)}"
            if decision.amendment:
                yield "They edited the handoff's text. Follow the next brief, and not what was submitted."
    if visit.outcome in ("failed", "moved", "cancelled") and visit.feedback and visit.feedback.comment:
        how = "sent back by" if visit.outcome == "failed" else f"{visit.outcome} at"
        yield f"The card was {how} {where}:\n{_quote(visit.feedback.comment)}"


def in_flight(tx: Tx, agent: Agent, limit: int) -> dict[str, list[Track]]:
    """The tracks of the newest open cards, of the agent's board or repository, on which work has begun."""
    found: list[CardRow] = []
    for board in boards.candidates(tx, agent):
        is_here = agent.boards is not None or (agent.repo is not None and board.repo == agent.repo)
        if is_here or agent.repo:
            ids = tx.all(
                queries.begun_cards, board=board.id, repo=None if is_here else agent.repo, limit=limit
            )
            found += (tx.row(tables.cards, each) for each in ids)
    newest = sorted(found, key=lambda card: -card.id)[:limit]
    return {card.key: lookup.tracks(tx, card) for card in newest}


def ended(tx: Tx, agent: Agent, keys: list[str]) -> dict[str, CardEnd]:
    """Those of these cards that have ended, or that are out of the agent's sight."""
    found: dict[str, CardEnd] = {}
    for key in keys:
        card = tx.get(tables.cards, key=key)
        if card is None or not agent.sees(tx.row(tables.boards, card.board_id).name):
            found[key] = OUT_OF_SIGHT
        elif card.status != "open":
            found[key] = {"status": card.status, "landed": None if card.landed is None else bool(card.landed)}
    return found
