"""The trail from where a card came from to what it made. For humans: it holds handoffs."""

from collections.abc import Iterator
from itertools import islice

from norns_mcp.engine import boards, forks, history, lineage, links, lookup, numbering, proofs, watches
from norns_mcp.engine.actors import NORNS, Agent
from norns_mcp.engine.write_backs import PULL_REQUEST as PULL_REQUEST
from norns_mcp.machine.definition import DONE
from norns_mcp.model import visit_names
from norns_mcp.model.base import present
from norns_mcp.model.rows import CardRow, HandoffRow, VisitRow
from norns_mcp.model.views.cards import landed
from norns_mcp.model.views.history import CardHistory, Link, Request, Visit, current_summary
from norns_mcp.model.views.trace import Approval, Decision, MatrixLine, ProvedTrail, RelatedCard, Step, Trail
from norns_mcp.model.work import Observed
from norns_mcp.store import tables
from norns_mcp.store.database import Tx

_ORIGINS = (links.SOURCE, forks.FORKED_FROM)


def _link(link: Link) -> Link:
    """Drop the keys that a `DatedLink` adds."""
    return {"kind": link["kind"], "ref": link["ref"], "url": link["url"], "title": link["title"]}


def _related(tx: Tx, viewer: Agent, relation: str, row: CardRow) -> RelatedCard:
    """Describe a related card. If the viewer cannot see its board, give only its id."""
    if not viewer.sees(tx.row(tables.boards, row.board_id).name):
        return {"relation": relation, "id": row.key, "title": "", "status": "hidden", "links": []}
    found = tx.find(tables.links, card_id=row.id)
    shown = [history.describe_link(each) for each in found if each.kind in (links.SOURCE, PULL_REQUEST)]
    return {
        "relation": relation,
        "id": row.key,
        "title": row.title,
        "status": row.status,
        **landed(row.landed),
        "links": shown,
    }


def _decision(request: Request) -> Decision:
    decision = request["decision"] or {}
    return {
        "request": request["id"],
        "kind": request["kind"],
        "status": request["status"],
        "about": request["about"],
        "by": decision.get("by"),
        "at": request["closed_at"],
        "comment": decision.get("comment", ""),
        "signed": "signature" in decision,
    }


def _step(card: CardHistory, visit: Visit) -> Step:
    # A landing's handoff holds no work. It only says why the landing stopped.
    work, stop = (None, visit["handoff"]) if visit["stage"] == DONE else (visit["handoff"], None)
    observed = Observed.from_json(work["observed"] if work else {})
    return {
        "stage": visit_names.stage(visit["stage"]),
        "item": visit["item"],
        "status": visit_names.status(card, visit),
        "reason": stop["summary"] if stop else None,
        "superseded": bool(visit["superseded"]),
        "entered_at": visit["entered_at"],
        "author": work["author"] if work else None,
        "summary": current_summary(work) if work else None,
        "commit": observed.commit if observed.commit != observed.base else None,
        "checks": [{"name": each["name"], "status": each["status"]} for each in visit["checks"] or ()],
        "decisions": [_decision(each) for each in visit["requests"] if each["status"] != "withdrawn"],
        "writes": [{"tool": each["tool"], "status": each["status"]} for each in visit["writes"]],
        "moved_by": present(visit["feedback"])["by"] if visit["outcome"] == "moved" else None,
        "links": [],
        "landed_commits": [],
    }


def card(tx: Tx, viewer: Agent, key: str) -> Trail:
    found = history.card(tx, viewer, key)
    steps = [_step(found, visit) for visit in found["visits"]]
    for link in found["links"]:
        if at_stage := [
            step
            for step, visit in zip(steps, found["visits"], strict=True)
            if visit["stage"] == link["stage"]
        ]:
            begun = [step for step in at_stage if step["entered_at"] <= link["at"]]
            (begun or at_stage)[-1]["landed_commits" if history.is_landed_commit(link) else "links"].append(
                _link(link)
            )
    named = [
        *(("parent", each) for each in filter(None, [found.get("parent")])),
        *(("depends_on", each) for each in found.get("depends_on", ())),
        *(("child", each["id"]) for each in found["children"]),
    ]
    related = [_related(tx, viewer, relation, lookup.find(tx, other)) for relation, other in named]
    _mark_suspects(tx, found["id"], related, steps)
    return {
        "id": found["id"],
        "title": found["title"],
        "board": found["board"],
        "status": found["status"],
        **landed(found.get("landed")),
        "sources": [_link(each) for each in found["links"] if each["kind"] in _ORIGINS] or _filed_for(found),
        "related": related,
        "steps": steps,
    }


def _mark_suspects(tx: Tx, key: str, related: list[RelatedCard], steps: list[Step]) -> None:
    """An approval rests on the card's own requirement, and on those of the cards that it builds on."""
    approvals = [
        each
        for step in steps
        for each in step["decisions"]
        if (each["kind"], each["status"]) == ("gate", "approved")
    ]
    basis = [each["id"] for each in related if each["relation"] != "child" and each["status"] != "hidden"]
    changes = watches.Changes(tx, [key, *basis] if approvals else [])
    for each in approvals:
        if changed := changes.since(present(each["at"])):
            each["suspect"] = changed


def with_proof(tx: Tx, viewer: Agent, key: str) -> ProvedTrail:
    trail, found = card(tx, viewer, key), lookup.find(tx, key, viewer)
    visits = history.visits(tx, found)
    last = (
        lineage.in_order(lineage.arrivals(visits, DONE))
        if found.status == "done" and found.landed is None
        else []
    )
    handoffs = ((tx.row(tables.handoffs, each.handoff_id), each) for each in last if each.handoff_id)
    result = [text for row, each in handoffs for text in _summaries(row, each)]
    return {**trail, **proofs.latest(tx, found, visits), "result": result}


def _summaries(handoff: HandoffRow, visit: VisitRow) -> list[str]:
    """A handoff's summary; or if a stage with no agent has gathered the handoffs of items in it, theirs."""
    items = handoff.data if handoff.author == NORNS and isinstance(handoff.data, list) else []
    found = [
        str(each["summary"])
        for each in items
        if isinstance(each, dict) and {"item", "summary"} <= each.keys()
    ]
    return found or [handoff.summary_after(visit)]


def _filed_for(found: CardHistory) -> list[Link]:
    """The source of a card that an agent filed from a ticket, which has only an `external_id` and no link."""
    ref = found.get("external_id")
    return (
        [{"kind": links.SOURCE, "ref": ref, "url": None, "title": ""}]
        if ref and "parent" not in found
        else []
    )


def _approval(step: Step, given: Decision) -> Approval:
    found: Approval = {
        "stage": step["stage"],
        "request": given["request"],
        "by": given["by"],
        "at": given["at"],
    }
    return {**found, "suspect": given["suspect"]} if "suspect" in given else found


def row(trail: Trail) -> MatrixLine:
    """A card's line in the matrix. Commits, checks and approvals of work that was sent back are left out."""
    current = [
        step
        for step in trail["steps"]
        if not step["superseded"] and step["status"] not in ("cancelled", "given_up")
    ]
    made = [link for step in trail["steps"] for link in step["links"]]
    upstream = [link for each in trail["related"] if each["relation"] != "child" for link in each["links"]]
    return {
        "card": trail["id"],
        "title": trail["title"],
        "status": trail["status"],
        "sources": trail["sources"],
        "builds_on": [link for link in upstream if link["kind"] == links.SOURCE],
        "commits": list(dict.fromkeys(step["commit"] for step in current if step["commit"])),
        "checks": [{"stage": step["stage"], **each} for step in current for each in step["checks"]],
        "approvals": [
            _approval(step, each)
            for step in current
            for each in step["decisions"]
            if (each["kind"], each["status"]) == ("gate", "approved")
        ],
        "pull_requests": [link for link in made if link["kind"] == PULL_REQUEST],
        "links": [link for link in made if link["kind"] != PULL_REQUEST],
        **landed(trail.get("landed")),
        "landed_commits": [link["ref"] for step in trail["steps"] for link in step["landed_commits"]],
    }


def matrix(tx: Tx, viewer: Agent, board: str | None) -> Iterator[MatrixLine]:
    """One line for each card, oldest first, read as it is used."""
    found = boards.choose(tx, viewer, board)
    keys = islice(numbering.card_keys(tx, found.prefix), found.last_number)
    return (row(card(tx, viewer, key)) for key in keys)
