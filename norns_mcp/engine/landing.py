"""Landing a card's change. A track that is landing is a visit to `done`, which a job works on."""

from collections.abc import Iterator, Sequence

from norns_mcp.engine import effects, events, handoffs, jobs, links, lookup, proofs
from norns_mcp.engine.actors import NORNS, Human
from norns_mcp.engine.flow import Flow
from norns_mcp.errors import Reader, Refusal, Way
from norns_mcp.machine.definition import DONE
from norns_mcp.model.base import ABSENT, plain, present
from norns_mcp.model.events import Delivered, Landed, LandedCommit, LandRequested
from norns_mcp.model.ids import CardId
from norns_mcp.model.jobs import LandingJob
from norns_mcp.model.results import Dependency
from norns_mcp.model.rows import CardRow, HandoffRow, JobRow, VisitRow
from norns_mcp.model.subjects import Escalation
from norns_mcp.model.views.cards import LandingNews, LandingProgress
from norns_mcp.model.waits import LandingWait, OutsideWait
from norns_mcp.model.work import CheckOutcome, Feedback, Observation, Observed, Submission
from norns_mcp.store import queries, tables
from norns_mcp.store.database import Tx
from norns_mcp.values import check_text

MAX_MESSAGE = 100_000


def unlanded_dependencies(tx: Tx, card: CardRow) -> list[CardRow]:
    """The cards whose changes a card builds on and that have yet to land, each after its own dependencies."""
    seen: set[CardId] = set()
    found: list[CardRow] = []
    stack: list[tuple[CardRow | Dependency, Iterator[Dependency]]] = [(card, _dependencies(tx, card))]
    while stack:
        current, others = stack[-1]
        if (other := next(others, None)) is None:
            stack.pop()
            if stack and current.landed == 0:
                found.append(tx.row(tables.cards, current.id))
        elif other.id not in seen and other.landed != 1 and other.status != "cancelled":
            seen.add(other.id)
            stack.append((other, _dependencies(tx, other)))
    return found


def _dependencies(tx: Tx, card: CardRow | Dependency) -> Iterator[Dependency]:
    return iter(tx.all(queries.dependencies_of, card=card.id) if card.has_dependencies else ())


def request(tx: Tx, human: Human, card: str, message: str = "") -> list[CardRow]:
    """Start to land a card, or restart a landing that has stopped. Returns the cards in landing order.

    An epic has no change of its own, and stands for its children's.
    """
    row = lookup.find(tx, card)
    check_text(message, "The message", MAX_MESSAGE)
    order = [*(unlanded_dependencies(tx, row) if row.landed == 0 or row.is_epic else ()), row]
    for each in order:
        flow = Flow.of(tx, each.id, human.name)
        human.require("approver", flow.board.name)
        _request(flow, human, message if each is row else "", row.key)
    return order[:-1] if row.is_epic and len(order) > 1 else order


def _request(flow: Flow, human: Human, message: str, wanted: str) -> None:
    tx, card = flow.tx, flow.card
    track = next((each for each in flow.tracks if each.stage == DONE), None)
    if card.status != "done" and track is None:
        who = card.key if card.key == wanted else f"{wanted} depends on {card.key}, which"
        where = f"at {', '.join(each.stage for each in flow.tracks)}" if flow.tracks else card.status
        raise Refusal("conflict", f"{who} is {where}. Only a card that has passed its last gate can land.")
    if card.landed != 0:
        return
    events.log_signed(tx, card.key, human, LandRequested(message=message))
    if track:
        effects.allow_again(flow, track)
    if track is None:
        tx.update(tables.cards, card, status="open", ended_at=None)
        flow.start_landing()
    elif track.status == "escalated":
        flow.interrupt(track, "cancelled")
        flow.admit(track)
    else:
        if isinstance(track.wait, OutsideWait):
            flow.set(track, wait=None)
        jobs.hasten(tx, "landing", card.id)


def message_for(tx: Tx, card: CardRow) -> str:
    """The commit message that a human last gave with `norns card land -m`, or nothing."""
    asked = events.of_kind(tx, card.key, LandRequested)
    return next(filter(None, (each.message for each in reversed(asked))), "")


def _track(tx: Tx, job: JobRow, lock: bool = True) -> tuple[Flow, VisitRow]:
    """The flow and the visit of a landing job. Refuses if the card has moved or another process has taken the job.

    A question needs no `lock`, because whatever acts on its answer comes here again. On PostgreSQL a lock is a write.
    """
    card = present(job.card_id)
    flow = Flow.of(tx, card, NORNS) if lock else Flow.unlocked(tx, tx.row(tables.cards, card))
    visit = flow.visit(job.payload_as(LandingJob).visit)
    if visit.status != "landing" or not jobs.is_held(tx, job, lock):
        raise Refusal("lease_lost", f"{flow.card.key} is no longer landing here.")
    return flow, visit


def step(tx: Tx, job: JobRow, revision: int, text: str, last: bool) -> None:
    """Record what the landing is doing. Once the `last` step has begun, no human can stop it."""
    flow, visit = _track(tx, job)
    handoffs.require_revision(flow, revision)
    flow.set(visit, wait=LandingWait(landing=tx.store.redact(text), last=last or ABSENT))


def stop(tx: Tx, job: JobRow, reason: str, ways: Sequence[Way] = (), approving: object = None) -> None:
    flow, visit = _track(tx, job)
    said = tx.store.redact(approving) if isinstance(approving, str) else None
    flow.escalate(visit, "landing", reason, ways, said)


def _record(flow: Flow, visit: VisitRow, summary: str, seen: Observation) -> HandoffRow:
    handoff = handoffs.record(flow, visit, Submission(summary=summary), seen.facts, NORNS)
    handoffs.keep_checks(flow, visit, handoff, seen.checks or [])
    return handoff


def ask_approval(tx: Tx, job: JobRow, reason: str, seen: Observation) -> None:
    flow, visit = _track(tx, job)
    handoff = _record(flow, visit, reason, _completed(flow, seen))
    proofs.record(flow, visit, handoff)
    handoffs.open_gate(flow, visit, handoff)


def has_unseen_losses(tx: Tx, job: JobRow, checks: list[CheckOutcome]) -> bool:
    """Whether the card would land with removed or newly skipped tests that no human has seen."""
    flow, visit = _track(tx, job, lock=False)
    return bool(proofs.unseen_losses(flow, visit, checks, None))


def skipped_gate(tx: Tx, job: JobRow) -> str | None:
    """A stage with a human gate that the card has skipped."""
    flow, _ = _track(tx, job, lock=False)
    board = flow.definition
    skipped = (each.stage for each in flow.visits if each.outcome == "skipped" and not each.superseded)
    return next((each for each in skipped if each not in board.position or board[each].human_gate), None)


def is_approved(tx: Tx, job: JobRow, change: Observed) -> bool:
    """Whether a human has approved this change at a gate, and the card has not gone back past that gate since."""
    flow, _ = _track(tx, job, lock=False)
    passed = (
        each for each in flow.visits if each.gated and each.outcome == "accepted" and not each.superseded
    )
    return _identity(change) in {_identity(flow.handoff(each).observed) for each in passed}


def _identity(change: Observed) -> str | None:
    return change.fingerprint or change.commit


def last_submitted(tx: Tx, job: JobRow) -> list[VisitRow]:
    """The last visit that gave a commit in each of the card's repositories, newest first."""
    flow, _ = _track(tx, job, lock=False)
    found: dict[str | None, VisitRow] = {}
    for visit in _worked(flow):
        if (seen := flow.handoff(visit).observed).commit:
            found.setdefault(seen.repository, visit)
    return list(found.values())


def is_edited_after(tx: Tx, visit: VisitRow) -> bool:
    """Whether a later visit has changed the files that this one submitted."""
    repository = tx.row(tables.handoffs, present(visit.handoff_id)).observed.repository
    later = (each for each in tx.find(tables.visits, card_id=visit.card_id) if each.id > visit.id)
    facts = (tx.row(tables.handoffs, each.handoff_id).observed for each in later if each.handoff_id)
    return any(each.edited and each.repository == repository for each in facts)


def _worked(flow: Flow) -> list[VisitRow]:
    return [each for each in reversed(flow.visits) if each.handoff_id and each.stage != DONE]


def _completed(flow: Flow, seen: Observation) -> Observation:
    """A mode that names no `editor` means the last stage that edited."""
    made = [flow.handoff(each) for each in _worked(flow)]
    last = next((each for each in made if each.observed.commit), made[0])
    editor = next((each for each in made if each.observed.edited), last).stage
    return Observation(facts=Observed.from_json({"editor": editor, **plain(seen.facts)}), checks=seen.checks)


def send_back(tx: Tx, job: JobRow, reason: str, seen: Observation) -> None:
    flow, visit = _track(tx, job)
    seen = _completed(flow, seen)
    if not (editor := seen.facts.editor) or editor == DONE or editor not in flow.definition.position:
        flow.escalate(visit, "landing", f"{reason} The board has no stage that could fix this.")
        return
    handoff = _record(flow, visit, reason, seen)
    flow.follow(visit, "failed", [editor], Feedback(comment=handoff.summary), handoff_id=handoff.id)


def finish(tx: Tx, job: JobRow, said: list[str], commits: list[LandedCommit], changed: bool) -> None:
    """Record that the landing has ended, and end the card."""
    flow, visit = _track(tx, job)
    flow.log(Delivered(visit=visit.id, landed=changed, commits=commits, said=said))
    for each in commits:
        links.add(tx, flow.card.id, DONE, links.COMMIT, each.commit, title=links.LANDED_ON + each.target)
    tx.update(tables.cards, flow.card, landed=1 if changed else None)
    flow.follow(visit, "accepted", [DONE])


def delivered_by_plugins(tx: Tx, human: Human, card: str, said: list[str]) -> None:
    """Record what `norns_land` hooks did for a done card that has no change of its own."""
    flow = Flow.named(tx, card, human.name)
    events.log_signed(tx, flow.card.key, human, Landed(said=said))
    tx.update(tables.cards, flow.card, landed=1)


def progress(tx: Tx, card_id: CardId, reader: Reader = "terminal") -> LandingProgress:
    """A card's state, with `doing` while its landing can go on, and with `said` once that has ended or stopped."""
    card = tx.row(tables.cards, card_id)
    flow = Flow.unlocked(tx, card)
    return {**flow.state(), **_news(flow, reader)}


def _news(flow: Flow, reader: Reader) -> LandingNews:
    tx, card = flow.tx, flow.card
    visit = next((each for each in reversed(flow.visits) if each.stage == DONE), None)
    waiting = [each for each in lookup.open_requests(tx, card.id) if each.visit_id]
    if visit and visit.status == "landing":
        if awaited := [each.key for each in unlanded_dependencies(tx, card) if each.status == "open"]:
            return {"said": [f"{card.key} lands after {', '.join(awaited)}."]}
        if isinstance(visit.wait, OutsideWait):
            return {"said": [visit.wait.outside]}
        return {"doing": visit.wait.landing if isinstance(visit.wait, LandingWait) else ""}
    if visit and visit.outcome == "accepted":
        delivered = events.of_kind(tx, card.key, Delivered)
        return {"said": delivered[-1].said if delivered else []}
    said = [subject.worded(reader) for each in waiting if isinstance(subject := each.subject, Escalation)]
    if visit and visit.handoff_id:
        said.insert(0, tx.row(tables.handoffs, visit.handoff_id).summary)
    return {"said": said, "request": waiting[0].label} if waiting else {"said": said}
