"""A card's full history, for humans. Nothing here is ever given to an agent."""

from typing import cast

from norns_mcp.engine import boards, effects, events, lineage, links, lookup, readings, requests, watches
from norns_mcp.engine.actors import Agent
from norns_mcp.errors import Refusal, run_command
from norns_mcp.machine import findings
from norns_mcp.machine.definition import DONE
from norns_mcp.model.base import pick, plain
from norns_mcp.model.ids import RunId, VisitId
from norns_mcp.model.rows import CardRow, EffectRow, LinkRow, RequestRow, RunRow, VisitRow
from norns_mcp.model.subjects import HeldWrite
from norns_mcp.model.views.cards import Standing, landed
from norns_mcp.model.views.history import (
    CardHistory,
    DatedLink,
    Folder,
    Handoff,
    Link,
    Request,
    RequestDetail,
    Run,
    RunDetail,
    Visit,
    VisitAsked,
)
from norns_mcp.model.views.writes import WriteDetail
from norns_mcp.store import queries, tables
from norns_mcp.store.database import Tx
from norns_mcp.values import MAX_MESSAGE, digest

WHOLE = 2 * MAX_MESSAGE


def visits(tx: Tx, card: CardRow) -> list[VisitRow]:
    return tx.find(tables.visits, card_id=card.id)


def handoff(tx: Tx, visit: VisitRow) -> Handoff | None:
    """Describe a visit's handoff."""
    if not visit.handoff_id:
        return None
    row = tx.row(tables.handoffs, visit.handoff_id)
    found: Handoff = {
        "stage": row.stage,
        "item": visit.item,
        "author": row.author,
        "at": row.at,
        "summary": row.summary,
        "data": row.data,
        "recommendation": row.recommendation,
        "observed": plain(row.observed),
        "digest": row.digest,
        "checks": plain(visit.checks or []),
        "findings": findings.of(row.data),
    }
    if (said := visit.feedback) and said.by and said.amendment:
        found["amendment"] = {"by": said.by, "summary": said.amendment}
    return found


def _request(row: RequestRow) -> Request:
    return {
        "id": row.label,
        "about": requests.headline(row),
        "kind": row.kind,
        "status": row.status,
        "stage": row.stage,
        "opened_by": row.opened_by,
        "opened_at": row.opened_at,
        "closed_at": row.closed_at,
        "shown": row.shown,
        "decision": plain(row.decision),
    }


def _write(tx: Tx, effect: EffectRow) -> WriteDetail:
    subject = tx.row(tables.requests, effect.request_id).subject if effect.request_id else None
    preview = pick(subject, "summary", "diff") if isinstance(subject, HeldWrite) else {}
    sent = pick(effect, "connector", "args", "sent_at")
    return cast(WriteDetail, {**effects.as_json(effect), **sent, **preview})


def _stay_during(stays: list[VisitRow], effect: EffectRow) -> VisitRow | None:
    """The visit under which the history shows a write that belongs to none."""
    begun = [each for each in stays if effect.sent_at is None or each.entered_at <= effect.sent_at]
    return begun[-1] if begun else next(iter(stays), None)


def _run(row: RunRow) -> Run:
    return {
        "id": row.id,
        "agent": row.agent,
        "started_at": row.started_at,
        "ended_at": row.ended_at,
        "outcome": row.outcome,
        "note": row.note,
        "usage": plain(row.usage),
        "workspace": row.workspace,
    }


def describe_link(row: LinkRow) -> Link:
    return {"kind": row.kind, "ref": row.ref, "url": row.url, "title": row.title}


def links_of(tx: Tx, row: CardRow) -> list[Link]:
    return [describe_link(each) for each in tx.find(tables.links, card_id=row.id)]


def folders(tx: Tx, row: CardRow) -> list[Folder]:
    """Where a card was last worked on the hub's machine: the `stage` and the `path` of each track."""
    entries = visits(tx, row)
    lanes = {visit.lane for visit in entries if visit.ended_at is None} or {""}
    by_id = {visit.id: visit for visit in entries}
    found: dict[str, Folder] = {}
    for each in tx.find(tables.runs, card_id=row.id):
        if isinstance(path := (each.workspace or {}).get("path"), str):
            found[by_id[each.visit_id].lane] = {"stage": by_id[each.visit_id].stage, "path": path}
    current = [found[lane] for lane in found if lane in lanes]
    return current or [found[lane] for lane in found if not lane]


def is_landed_commit(link: DatedLink) -> bool:
    return (link["stage"], link["kind"]) == (DONE, links.COMMIT)


def target(card: CardHistory) -> str | None:
    """The branch that a card is to land on. Once it has landed: the branch on which a commit was reported, if any."""
    if card.get("landed"):
        titles = (each["title"] for each in reversed(card["links"]) if is_landed_commit(each))
        return next((each.removeprefix(links.LANDED_ON) for each in titles), None)
    targets = (
        each["handoff"]["observed"].get("target") for each in reversed(card["visits"]) if each["handoff"]
    )
    return next(filter(None, targets), None)


def fingerprint(tx: Tx, card: CardRow) -> str:
    """A digest that changes whenever the card's history does. It is much cheaper to read than the history."""
    tracks = tx.find(tables.visits, card_id=card.id, ended_at=None)
    return digest(
        [
            events.length(tx, card.key),
            plain(card.spent),
            watches.troubles(tx, card),
            [pick(each, "stage", "status", "wait") for each in tracks],
            tx.row(tables.boards, card.board_id).revision,
        ]
    )


def card(tx: Tx, viewer: Agent, key: str) -> CardHistory:
    row = lookup.find(tx, key, viewer)
    runs, asked = tx.find(tables.runs, card_id=row.id), tx.find(tables.requests, card_id=row.id)
    stays = visits(tx, row)
    own = [(_stay_during(stays, each), each) for each in effects.own(tx, row.id) if not each.visit_id]
    entries: list[Visit] = [
        {
            "id": visit.id,
            "stage": visit.stage,
            "status": visit.status,
            "lane": visit.lane,
            "item": visit.item,
            "entered_at": visit.entered_at,
            "ended_at": visit.ended_at,
            "outcome": visit.outcome,
            "went": visit.went,
            "wait": plain(visit.wait),
            "feedback": plain(visit.feedback),
            "superseded": visit.superseded,
            "back_from": visit.back_from,
            "checks": plain(visit.checks),
            "handoff": handoff(tx, visit),
            "runs": [_run(run) for run in runs if run.visit_id == visit.id],
            "requests": [_request(each) for each in asked if each.visit_id == visit.id],
            "writes": [_write(tx, each) for each in (effects.of_visit(tx, visit.id) if visit.writes else ())]
            + [_write(tx, each) for during, each in own if during is visit],
        }
        for visit in stays
    ]
    return {
        **lookup.get(tx, viewer, key, room=WHOLE),
        "priority": row.priority,
        "repo": row.repo,
        "created_at": row.created_at,
        "ended_at": row.ended_at,
        "rounds": row.rounds,
        "holds": row.holds,
        "board": tx.row(tables.boards, row.board_id).name,
        "folders": folders(tx, row),
        "visits": entries,
        "source_requests": [_request(each) for each in asked if each.kind == "source"],
        "source_troubles": watches.troubles(tx, row),
        "links": [
            {**describe_link(each), "stage": each.stage, "at": each.at}
            for each in tx.find(tables.links, card_id=row.id)
        ],
        "children": [
            {"id": each.key, "title": each.title, "status": each.status, **landed(each.landed)}
            for each in lookup.children(tx, row)
        ],
    }


def run(tx: Tx, viewer: Agent, run_id: int, output_after: int = 0) -> RunDetail:
    """One run's exact brief, its calls, and the pieces of its output after a given one."""
    row = tx.get(tables.runs, id=RunId(run_id))
    if row is None:
        raise Refusal(
            "not_found",
            f"There is no run {run_id}.",
            run_command("norns card log CARD", "to see a card's runs", page="A card's page lists its runs."),
        )
    key = lookup.find(tx, tx.row(tables.cards, row.card_id).key, viewer).key
    # A worker's reports are its heartbeat, and no call of the agent's.
    calls = [
        each
        for each in tx.find(tables.calls, run_id=row.id)
        if (each.tool, each.outcome) != ("stage_report", "ok")
    ]
    brief, told = tx.one(queries.brief, run=row.id), row.instructions
    return {
        **_run(row),
        "card": key,
        "stage": tx.row(tables.visits, row.visit_id).stage,
        "brief": brief,
        "prompt": f"{told.before}{brief}{told.after}" if told else None,
        "calls": [
            {
                "tool": each.tool,
                "args": each.args,
                "outcome": each.outcome,
                "message": each.message,
                "at": each.at,
                "seconds": each.seconds,
            }
            for each in calls
        ],
        "output": [
            {"id": each.id, "text": each.text}
            for each in tx.find(tables.outputs, run_id=row.id)
            if each.id > output_after
        ],
    }


def visible_request(tx: Tx, viewer: Agent, request_id: str) -> tuple[RequestRow, str | None]:
    """Find a request that the viewer may see, and the name of its board."""
    row = requests.find(tx, request_id)
    board = tx.row(tables.boards, row.board_id).name if row.board_id else None
    if not (viewer.sees(board) if board else viewer.boards is None):
        raise boards.outside(viewer)
    return row, board


def request(tx: Tx, viewer: Agent, request_id: str) -> RequestDetail:
    """Everything that a human needs to decide a request, except the diff, which plugins supply."""
    row, board = visible_request(tx, viewer, request_id)
    key = tx.row(tables.cards, row.card_id).key if row.card_id else None
    found = lookup.get(tx, viewer, key, room=WHOLE) if key else None
    return {**_request(row), "board": board, "card": found, **_visit_asked(tx, row)}


def _visit_asked(tx: Tx, row: RequestRow) -> VisitAsked:
    if not (row.card_id and row.visit_id):
        return {}
    entries = tx.find(tables.visits, card_id=row.card_id)
    visit = next(each for each in entries if each.id == row.visit_id)
    return {
        "visit": visit.id,
        "item": readings.item(tx, entries, visit) if visit.item else None,
        "handoff": handoff(tx, visit),
        "checks": plain(visit.checks or []),
        "findings": visit.findings or [],
        "previous": [handoff(tx, each) for each in lineage.previous(entries, visit) if each.handoff_id],
        "writes": [_write(tx, each) for each in effects.around(tx, row)],
    }


def standing(tx: Tx, visit_id: VisitId) -> Standing:
    """Where a visit's card is, and the request that the visit waits on."""
    visit = tx.row(tables.visits, visit_id)
    row = tx.row(tables.cards, visit.card_id)
    waiting = tx.find(tables.requests, card_id=row.id, visit_id=visit_id, status="open")
    return {
        "status": visit.outcome or visit.status,
        "request": waiting[-1].label if waiting else None,
        "reason": visit.feedback.comment if visit.feedback else None,
        "card": row.key,
        "card_status": row.status,
        "tracks": lookup.tracks(tx, row),
        **landed(row.landed),
    }
