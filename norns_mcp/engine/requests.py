"""Opening, finding and closing requests. Everything that waits for a human is a request."""

import re

from norns_mcp.engine import boards, events, lookup, numbering
from norns_mcp.engine.actors import Agent
from norns_mcp.errors import Refusal, quoted, run_command
from norns_mcp.machine.definition import DONE
from norns_mcp.model.base import ABSENT, plain, redacted
from norns_mcp.model.events import Decided, Replied, Requested, Withdrawn
from norns_mcp.model.ids import BoardId, CardId, RequestId
from norns_mcp.model.results import OpenRequests
from norns_mcp.model.rows import BoardRow, CardRow, RequestRow, VisitRow
from norns_mcp.model.statuses import STATUS_AFTER
from norns_mcp.model.subjects import (
    ChangedSource,
    Escalation,
    Gate,
    HeldWrite,
    Hold,
    HumanHandoff,
    Proposal,
    Question,
    Resolution,
    Subject,
    UnknownWrite,
)
from norns_mcp.model.views.requests import InboxLine
from norns_mcp.store import control_room, queries, tables
from norns_mcp.store.database import Tx
from norns_mcp.values import check_text, digest


def find(tx: Tx, request_id: str) -> RequestRow:
    number = re.fullmatch(r"(?:R-?)?([0-9]{1,15})", request_id.strip().upper())
    found = tx.get(tables.requests, id=RequestId(int(number[1]))) if number else None
    if not found:
        hint = "" if number else " A request's id looks like R-7, and is not its card's."
        raise Refusal(
            "not_found",
            f"There is no request {quoted(request_id)}.{hint}",
            run_command("norns inbox", "to see the open ones", page="The inbox lists the open ones."),
        )
    return found


def open_on_card(tx: Tx, card_id: CardId) -> list[str]:
    return [each.label for each in lookup.open_requests(tx, card_id)]


def about_source(tx: Tx, card: CardRow) -> RequestRow | None:
    """The open request about a change of the card's source. There is at most one."""
    return tx.get(tables.requests, card_id=card.id, kind="source", closed_at=None)


def decided_gate(tx: Tx, visit: VisitRow) -> RequestRow | None:
    """The gate at which a human approved or rejected a visit's handoff."""
    gates = (
        tx.find(tables.requests, card_id=visit.card_id, visit_id=visit.id, kind="gate") if visit.gated else []
    )
    return next((each for each in gates if each.decision), None)


def overruled(tx: Tx, visit: VisitRow) -> list[str]:
    """`norns card land` withdraws a landing's escalation, which is as good as approving it."""
    asked = tx.find(tables.requests, card_id=visit.card_id, visit_id=visit.id, kind="escalation")
    return [
        subject.reason
        for each in asked
        if each.status in ("approved", "withdrawn") and isinstance(subject := each.subject, Escalation)
    ]


def _open(
    tx: Tx,
    stream: str,
    actor: str,
    subject: Subject,
    board_id: BoardId | None,
    card_id: CardId | None = None,
    visit: VisitRow | None = None,
) -> RequestRow:
    request = tx.insert(
        tables.requests,
        kind=subject.kind,
        board_id=board_id,
        card_id=card_id,
        visit_id=visit.id if visit else None,
        stage=visit.stage if visit else None,
        opened_by=actor,
        opened_at=tx.now,
        shown=plain(redacted(subject, tx.store.redact)),
    )
    numbering.renumber(tx, request)
    requested = Requested(
        request=request.label,
        of=request.kind,
        shown=digest(request.shown),
        visit=request.visit_id or ABSENT,
        stage=request.stage or ABSENT,
    )
    events.log(tx, stream, actor, requested)
    return request


def open_for_card(tx: Tx, card: CardRow, visit: VisitRow | None, actor: str, subject: Subject) -> RequestRow:
    return _open(tx, card.key, actor, subject, card.board_id, card.id, visit)


def open_for_hub(tx: Tx, actor: str, subject: Subject, board: BoardRow | None = None) -> RequestRow:
    return _open(tx, stream_of(board), actor, subject, board.id if board else None)


def stream_of(board: BoardRow | None) -> str:
    """Where a request that concerns no card is logged."""
    return events.board_stream(board.name) if board else events.HUB


def close(tx: Tx, request: RequestRow, event: Decided | Replied, by: str) -> None:
    """Store the decision that has just been logged."""
    decision = Resolution.from_json({**plain(event), "by": by})
    tx.update(
        tables.requests, request, status=STATUS_AFTER[event.verdict], closed_at=tx.now, decision=decision
    )


def withdraw(tx: Tx, card: CardRow, request: RequestRow, actor: str) -> None:
    tx.update(tables.requests, request, status="withdrawn", closed_at=tx.now)
    events.log(tx, card.key, actor, Withdrawn(request=request.label))


def inbox(
    tx: Tx,
    viewer: Agent,
    board: str | None = None,
    after: int = 0,
    limit: int = 10**9,
    kind: str | None = None,
) -> list[InboxLine]:
    """The open requests, oldest first, without their subjects."""
    names = {row.id: row.name for row in boards.visible(tx, viewer)}
    only = [boards.named(tx, board, viewer).id] if board else None if viewer.boards is None else list(names)
    return [
        {
            "id": row.label,
            "kind": row.kind,
            "card": row.card,
            "stage": row.stage,
            "board": names.get(row.board_id) if row.board_id else None,
            "title": row.title,
            "about": headline(row),
            "opened_at": row.opened_at,
        }
        for row in tx.all(
            queries.inbox,
            boards=only,
            kind=kind and check_text(kind, "kind"),
            after=after,
            limit=limit,
        )
    ]


def open_counts(tx: Tx) -> list[OpenRequests]:
    return tx.all(control_room.open_requests)


def open_proposals(tx: Tx, board: BoardRow) -> list[tuple[RequestRow, Proposal]]:
    found = tx.find(tables.requests, status="open", card_id=None)
    return [
        (each, subject)
        for each in found
        if each.board_id == board.id and isinstance(subject := each.subject, Proposal)
    ]


def headline(request: RequestRow) -> str:
    """One line that says what a request asks."""
    match request.subject:
        case Gate() as gate if request.stage == DONE:
            text = f"Approve to land on {gate.target}"
        case Gate() as gate:
            item = f" item {gate.item}" if gate.item else ""
            onward = gate.leads_to or gate.approve
            effect = "finish the work" if onward == [DONE] else f"go to {' and '.join(onward)}"
            text = f"Approve{item} to {effect}"
        case HeldWrite() as write:
            text = f"Send {write.tool}"
        case Proposal() as proposal:
            text = f"{'Change' if proposal.revision else 'Create'} board {proposal.board}"
        case Hold():
            text = f"Let the card into {request.stage}"
        case Escalation() as escalation:
            text = escalation.reason
        case Question() | HumanHandoff() | UnknownWrite() | ChangedSource() as asked:
            text = asked.question
    line = " ".join(text[:1000].split())
    return line if len(line) <= 200 else f"{line[:200].rpartition(' ')[0] or line[:199]}…"
