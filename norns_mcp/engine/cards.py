"""Creating one card."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict, Unpack

from norns_mcp import engine
from norns_mcp.engine import boards, card_fields, dependencies, events, lookup, numbering, search
from norns_mcp.engine.actors import Agent
from norns_mcp.engine.card_fields import RESERVED as RESERVED
from norns_mcp.engine.flow import Flow
from norns_mcp.model.base import ABSENT
from norns_mcp.model.events import CardCreated
from norns_mcp.model.ids import CardId
from norns_mcp.model.planning import Extras, NewCard
from norns_mcp.model.rows import BoardRow, CardRow
from norns_mcp.model.views.cards import Created
from norns_mcp.store import tables
from norns_mcp.store.database import Tx
from norns_mcp.values import check_text, digest


class CardFields(TypedDict, total=False):
    """The optional columns of a new card."""

    priority: int
    external_id: str | None
    repo: str | None
    parent_id: CardId
    depth: int
    backlog: int
    labels: list[str] | None
    criteria: list[str] | None
    plan_number: int
    entry: str
    filing: dict[str, str]


def checked(tx: Tx, agent: Agent, new: NewCard) -> CardFields:
    """The columns for a card that an agent or a person asks for."""
    return {
        "priority": card_fields.priority(new.priority or 0),
        "external_id": card_fields.external_id(new.external_id),
        "repo": agent.repo,
        "labels": card_fields.labels(tx.store.redact(list(new.labels))) if new.labels else None,
        "criteria": card_fields.criteria(tx.store.redact(list(new.criteria))) if new.criteria else None,
    }


def create(
    tx: Tx,
    agent: Agent,
    title: str,
    body: str = "",
    board: str | None = None,
    priority: int | None = None,
    depends_on: Sequence[str] = (),
    external_id: str | None = None,
    *,
    by_agent: bool = False,
    **extras: Unpack[Extras],
) -> Created:
    """File a card. With `by_agent`, the same agent may withdraw it."""
    new = NewCard(title=title, priority=priority, external_id=external_id, **extras)
    row, fields = lock(tx, boards.choose(tx, agent, board)), checked(tx, agent, new)
    awaited = dependencies.find(tx, agent, depends_on) if depends_on else []
    if known := _known(tx, row, fields):
        return {"id": known.key, "existing": True}
    epic = engine.epics.prepare(tx, agent, row, new.parent) if new.parent else None
    fields |= within(epic, new)
    flow = add(tx, agent.name, row, title, body, epic, by_agent, **fields)
    if awaited or epic:
        dependencies.add(tx, flow.card, awaited, dependencies.handed_down(tx, epic))
    if epic:
        engine.epics.require_room(tx, epic, 0)
        engine.epics.adopt(tx, epic, flow.card)
    flow.start()
    return {"id": flow.card.key}


def within(epic: CardRow | None, new: NewCard) -> CardFields:
    """The columns that a new card takes from its epic, unless it has its own."""
    backlog, priority = (epic.backlog, epic.priority) if epic else (0, 0)
    return {
        "backlog": backlog if new.backlog is None else int(new.backlog),
        "priority": priority if new.priority is None else new.priority,
    }


def insert(
    tx: Tx, actor: str, board: BoardRow, title: str, body: str, **fields: Unpack[CardFields]
) -> tuple[CardRow, Flow | None]:
    """Create and start a card that Norns itself files. For a known `external_id`, return its card and None."""
    board = lock(tx, board)
    if known := _known(tx, board, fields):
        return known, None
    flow = add(tx, actor, board, title, body, **fields)
    flow.start()
    return flow.card, flow


def lock(tx: Tx, board: BoardRow) -> BoardRow:
    """Wait for everybody else who is filing on this board."""
    return board if tx.store.local else tx.row(tables.boards, board.id, lock=True)


def _known(tx: Tx, board: BoardRow, fields: CardFields) -> CardRow | None:
    external_id = fields.get("external_id")
    return lookup.with_external_id(tx, board.id, external_id) if external_id else None


def add(
    tx: Tx,
    actor: str,
    board: BoardRow,
    title: str,
    body: str,
    epic: CardRow | None = None,
    by_agent: bool = False,
    **fields: Unpack[CardFields],
) -> Flow:
    """Store a card on a board that the caller has locked. The caller then starts it."""
    title, body = tx.store.redact([card_fields.title(title), check_text(body, "body")])
    tx.update(tables.boards, board, last_number=board.last_number + 1)
    key = numbering.card_key(tx, board.prefix, board.last_number)
    draft = CardRow(board_id=board.id, key=key, title=title, epic_id=epic.id if epic else None)
    vars(draft).update(fields)
    card = tx.insert(
        tables.cards, body=body, terms=search.of_card(draft, body), created_at=tx.now, **vars(draft)
    )
    if card.backlog:
        # The backlog is read in order from an index, which has no use for None.
        tx.update(tables.cards, card, position=card.id)
    tx.heads[key] = (0, "")
    created = CardCreated(
        board=board.name,
        version=1,
        content=card_fields.content(title, body, card.criteria),
        labels=digest(card.labels) if card.labels else ABSENT,
        epic=epic.key if epic else ABSENT,
        backlog=True if card.backlog else ABSENT,
        by_agent=by_agent or ABSENT,
    )
    events.log(tx, key, actor, created)
    return Flow(tx, card, board, actor, [])
