"""Finding a lease, renewing it, and the ways in which it ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from norns_mcp import liveness
from norns_mcp.engine import boards
from norns_mcp.engine.actors import NORNS, Agent, hashed
from norns_mcp.engine.flow import Flow
from norns_mcp.errors import TELL_USER, Refusal, Way, call_tool
from norns_mcp.model.base import ABSENT, present
from norns_mcp.model.events import LEASE_ENDED, Briefed
from norns_mcp.model.ids import RunId, VisitId
from norns_mcp.model.jobs import Polling, Polls
from norns_mcp.model.rows import BoardRow, CardRow, RunRow, VisitRow
from norns_mcp.model.statuses import Cause, LeaseEnding, RunOutcome
from norns_mcp.model.subjects import Question
from norns_mcp.model.views.leases import Asked, Escalated, TrackLeft
from norns_mcp.model.work import CheckOutcome
from norns_mcp.store import queries, tables
from norns_mcp.store.database import Tx
from norns_mcp.values import Json, check_text, digest

if TYPE_CHECKING:
    from norns_mcp.machine.definition import Board, Stage

_CLAIM = call_tool("stage_claim")
_ENDED: dict[RunOutcome | None, tuple[str, Way]] = {
    "submitted": ("Its handoff was submitted.", call_tool("stage_wait")),
    "asked": ("Its question is with a human.", call_tool("stage_wait")),
    "replaced": (
        "Somebody has claimed the track since.",
        Way(agent="Stop work on this card, and call stage_claim.", tool="stage_claim"),
    ),
    "cancelled": (
        "The card was cancelled, or has left this stage.",
        Way(agent="Stop work on this card, and tell the user."),
    ),
}


@dataclass(frozen=True)
class Place:
    """A card at a stage, as read at one moment."""

    last_run: RunRow | None
    visit: VisitRow
    card: CardRow
    board: BoardRow
    definition: Board
    needs: list[str]
    after_checks: Callable[[list[CheckOutcome]], None] | None = field(default=None, compare=False)
    """Gets the results of each `call.run_checks` here, before the plugin does. It may refuse."""
    polls: Polls = field(default_factory=Polls.empty, compare=False)
    """How far those checks have got, for the job's next try if one of them is not ready."""
    other_workspace: Json | None = field(default=None, compare=False)
    """Takes the place of the run's workspace when a landing has this visit's checks judge other files."""

    @property
    def stage(self) -> Stage:
        return self.definition[self.visit.stage]

    @property
    def run(self) -> RunRow:
        """The run, for a place that is known to have one, such as a lease's."""
        return present(self.last_run)


def place(tx: Tx, run: RunRow | None, visit: VisitRow, card: CardRow, board: BoardRow) -> Place:
    return Place(
        run, visit, card, board, boards.definition(tx, board), boards.needs(tx, board).get(visit.stage, [])
    )


def of_visit(tx: Tx, visit_id: VisitId) -> Place:
    """A visit's place, with its last run whether or not that has ended."""
    visit = tx.row(tables.visits, visit_id)
    runs = tx.find(tables.runs, card_id=visit.card_id, visit_id=visit.id)
    card = tx.row(tables.cards, visit.card_id)
    return place(tx, runs[-1] if runs else None, visit, card, tx.row(tables.boards, visit.board_id))


def of_job(tx: Tx, payload: Polling) -> Place:
    """The place of a job's visit, with what the job's earlier tries have found."""
    found = of_visit(tx, payload.visit)
    return replace(found, polls=payload.polls) if payload.polls else found


def of_run(tx: Tx, run_id: RunId) -> Place:
    if (found := tx.one(queries.lease_by_run, run=run_id)) is None:
        raise Refusal("lease_lost", "That lease is gone.", _CLAIM)
    return place(tx, found.run, found.visit, found.card, found.board)


def by_hash(tx: Tx, lease_hash: str) -> Place | None:
    found = tx.one(queries.lease_by_hash, lease_hash=lease_hash)
    return place(tx, found.run, found.visit, found.card, found.board) if found else None


def find(tx: Tx, agent: Agent, lease: str) -> Place:
    """The place of a lease, which may have ended."""
    found = by_hash(tx, hashed(lease))
    if found is None:
        raise Refusal(
            "lease_lost",
            "That is not a lease.",
            call_tool("stage_claim", "(with resume: true if you lost yours)"),
        )
    if not agent.sees(found.board.name):
        raise boards.outside(agent)
    return found


def lost(run: RunRow) -> Refusal:
    how, way = _ENDED.get(run.outcome, (f"It was {run.outcome}.", _CLAIM))
    if run.outcome == "revoked" and (why := (run.result or {}).get("why")):
        how, way = f"It was revoked: {why}", TELL_USER
    return Refusal("lease_lost", f"That lease has ended. {how}", way)


class Repeated(Exception):
    """The call that ended a lease was made again. `result` is what it returned the first time."""

    def __init__(self, result: Json) -> None:
        self.result = result


def require_live(run: RunRow, repeatable: RunOutcome | None = None) -> None:
    if run.ended_at is not None:
        raise Repeated(present(run.result)) if repeatable and run.outcome == repeatable else lost(run)


def lock(tx: Tx, at: Place, repeatable: RunOutcome | None = None) -> tuple[Flow, VisitRow, RunRow]:
    """Lock a lease's card, and refuse if the lease has ended. Returns the flow, the visit and the run."""
    tx.hold(tables.cards, at.card.id)
    now = present(tx.one(queries.lease_by_run, run=at.run.id))
    require_live(now.run, repeatable)
    flow = Flow(tx, now.card, now.board, now.run.agent)
    return flow, flow.visit(now.visit.id), now.run


def needs_renewal(at: Place, now: float) -> bool:
    return at.visit.due - now < at.stage.lease_seconds * 0.9


def renew(tx: Tx, at: Place) -> None:
    flow, visit, _ = lock(tx, at)
    flow.set(visit, due=tx.now + flow.stage(visit).lease_seconds)


def pass_to(tx: Tx, at: Place, agent: Agent) -> None:
    """Record that another process now serves a lease."""
    tx.update(tables.runs, lock(tx, at)[2], holder=agent.holder)


def is_abandoned(tx: Tx, run: RunRow, agent: Agent) -> bool:
    """Whether it is certain that the process which holds a live lease has died, to `agent` or to this host."""
    return run.holder in agent.ended or liveness.state(tx.store.home, run.holder) == liveness.DEAD


def brief(tx: Tx, run: RunRow) -> str:
    return present(tx.one(queries.brief, run=run.id))


def amend(tx: Tx, at: Place, text: str, workspace: Json | None) -> None:
    """Store the brief and the workspace after plugins have added to a claim."""
    flow, _, run = lock(tx, at)
    tx.update(tables.runs, run, brief=text, workspace=workspace)
    flow.log(Briefed(run=run.id, saw=digest(text)))


def _note(tx: Tx, note: str | None) -> str | None:
    return tx.store.redact(check_text(note or "", "note").strip()) or None


def give_up(
    flow: Flow, visit: VisitRow, run: RunRow, outcome: LeaseEnding, note: str | None, result: Json
) -> None:
    flow.end_run(run, outcome, note=_note(flow.tx, note), result=result)
    until = result.get("until", ABSENT)
    flow.log(LEASE_ENDED[outcome](run=run.id, visit=visit.id, stage=visit.stage, until=until))


def release(tx: Tx, at: Place, note: str | None) -> TrackLeft:
    flow, visit, run = lock(tx, at, "released")
    result: TrackLeft = {"card": flow.card.key, "status": "ready"}
    give_up(flow, visit, run, "released", note, dict(result))
    flow.admit(visit)
    return result


def take_away(tx: Tx, run: RunRow, actor: str, why: str | None = None) -> None:
    """`why` is for the agent that held the lease."""
    flow = Flow.of(tx, run.card_id, actor)
    run = tx.row(tables.runs, run.id)
    if run.ended_at is None:
        give_up(flow, flow.visit(run.visit_id), run, "revoked", None, {"why": why} if why else {})
        flow.admit(flow.visit(run.visit_id))


def ask(tx: Tx, at: Place, question: str) -> Asked:
    if not check_text(question, "question").strip():
        raise Refusal("invalid", "question is blank. Say what you need to know.")
    flow, visit, run = lock(tx, at, "asked")
    request = flow.ask(visit, Question(question=question), status="waiting_answer", due=0.0)
    result: Asked = {"status": "waiting_answer", "request": request.label}
    give_up(flow, visit, run, "asked", None, dict(result))
    return result


def escalate(
    tx: Tx, at: Place, cause: Cause, reason: str, note: str | None = None, ways: Sequence[Way] = ()
) -> Escalated:
    """End a lease because Norns cannot go on, and ask a human."""
    flow, visit, run = lock(tx, at)
    flow.actor = NORNS
    request = flow.escalate(visit, cause, reason, ways)
    result: Escalated = {
        "card": flow.card.key,
        "status": "escalated",
        "request": request.label,
        "reason": reason,
    }
    tx.update(tables.runs, run, note=tx.store.redact(note), result=dict(result))
    return result


def require_grant(flow: Flow, granted: Place | None, tool: str, otherwise: Way) -> None:
    """Once work on a card has begun, an agent changes it only with a live lease on it that grants the tool."""
    if not flow.worked:
        return
    own = granted.last_run if granted and granted.card.id == flow.card.id else None
    if not own:
        raise Refusal(
            "not_allowed",
            f"Work on {flow.card.key} has begun, so only the lease of a stage that grants {tool} may change it.",
            otherwise,
        )
    if flow.tx.row(tables.runs, own.id).ended_at is not None:
        raise Refusal("lease_lost", "That lease has ended.", call_tool("stage_claim"))
