"""The journal of remote writes. A write is sent only while it is `approved`, and only a human can approve it again."""

import secrets
from typing import cast

from norns_mcp.engine import handoffs, jobs, leases, requests
from norns_mcp.engine.actors import NORNS
from norns_mcp.engine.flow import Flow
from norns_mcp.engine.leases import Place
from norns_mcp.errors import Refusal, Way, call_tool
from norns_mcp.machine.definition import DONE
from norns_mcp.model.base import ABSENT, present
from norns_mcp.model.events import WRITE_SETTLED, WriteJournalled, WriteSending
from norns_mcp.model.ids import CardId, EffectId, VisitId
from norns_mcp.model.jobs import WriteJob
from norns_mcp.model.rows import CardRow, EffectRow, JobRow, RequestRow, VisitRow
from norns_mcp.model.statuses import EffectStatus, SendOutcome, Verdict, choice_in
from norns_mcp.model.subjects import HeldWrite, UnknownWrite
from norns_mcp.model.views.writes import WriteState
from norns_mcp.model.waits import WritesWait
from norns_mcp.model.work import Feedback
from norns_mcp.store import tables
from norns_mcp.store.database import Tx
from norns_mcp.values import Json, digests

MAX_WRITES = 200
CHOICES = ("happened", "resend", "drop")


def journal(
    tx: Tx,
    at: Place,
    tool: str,
    connector: str | None,
    args: Json,
    asked: str,
    preview: tuple[str, str] | None,
    insist: bool,
) -> EffectRow:
    """Journal a write, or return the existing entry for the same arguments.

    `asked` is a digest of the call as the agent made it, before its arguments were resolved. `preview` is the
    summary and the diff to show with the request. With `insist`, a human is asked even if the stage does not
    confirm writes.
    """
    flow, visit, run = leases.lock(tx, at)
    _require_no_secret(tx, tool, args)
    fingerprints = digests([tool, connector, args])
    for known in (
        each for earlier in flow.visits for each in flow.writes(earlier) if each.digest in fingerprints
    ):
        if never_arrived(known):
            retire(tx, known)
        elif known.visit_id == visit.id or known.status in ("sending", "unknown"):
            return known
    if visit.writes >= MAX_WRITES:
        raise Refusal(
            "too_large", f"A stage makes at most {MAX_WRITES} remote writes.", call_tool("stage_submit")
        )
    confirm = insist or flow.stage(visit).confirm_writes
    effect = tx.insert(
        tables.effects,
        visit_id=visit.id,
        card_id=flow.card.id,
        run_id=run.id,
        tool=tool,
        connector=connector,
        key=secrets.token_hex(12),
        digest=fingerprints[0],
        asked=asked,
        status="held" if confirm else "approved",
        args=args,
    )
    flow.set(visit, writes=visit.writes + 1)
    flow.log(WriteJournalled(effect=effect.id, tool=tool, digest=effect.digest, held=confirm))
    if confirm:
        summary, diff = preview or (ABSENT, ABSENT)
        held = HeldWrite(
            effect=effect.id, tool=tool, connector=connector, args=args, summary=summary, diff=diff
        )
        tx.update(tables.effects, effect, request_id=flow.ask(visit, held).id)
    else:
        _continue(flow, visit)
    return effect


def _require_no_secret(tx: Tx, tool: str, args: Json) -> None:
    if tx.store.redact(args) != args:
        raise Refusal(
            "not_allowed",
            "The arguments hold one of Norns's secrets.",
            Way(agent=f"Take it out, and call {tool} again.", tool=tool),
        )


def never_arrived(effect: EffectRow) -> bool:
    """Whether a write failed before the other side considered it, so that it may be made again."""
    return effect.status == "failed" and present(effect.result)["error"] == "unavailable"


def own(tx: Tx, card_id: CardId) -> list[EffectRow]:
    """The writes that Norns has made for a card by itself."""
    return tx.find(tables.effects, card_id=card_id, run_id=None)


def own_by_key(tx: Tx, card_id: CardId, asked: str) -> EffectRow | None:
    found = tx.find(tables.effects, card_id=card_id, run_id=None, asked=asked)
    return found[-1] if found and not never_arrived(found[-1]) else None


def journal_own(
    tx: Tx, card_id: CardId, landing: VisitId | None, tool: str, connector: str | None, args: Json, asked: str
) -> EffectRow:
    """Journal a write that a gate or the board has confirmed, or return the entry with the same `asked`.

    A landing's write is withdrawn if the card stops landing before it is sent. Any other belongs to no visit, so it
    neither holds up an agent's work nor is shown to one.
    """
    flow = Flow.of(tx, card_id, NORNS)
    if known := own_by_key(tx, card_id, asked):
        return known
    visit = flow.visit(landing) if landing else None
    if visit and visit.status != "landing":
        raise Refusal("lease_lost", f"{flow.card.key} is no longer landing.")
    if flow.card.erased:
        raise Refusal("not_allowed", f"{flow.card.key} has been erased, so nothing is sent for it.")
    _require_no_secret(tx, tool, args)
    fingerprint, key = digests([tool, connector, args])[0], secrets.token_hex(12)
    effect = tx.insert(
        tables.effects,
        visit_id=landing,
        card_id=card_id,
        tool=tool,
        connector=connector,
        key=key,
        # Its caller's key tells a repeat. Equal arguments under another key are another write.
        digest=f"{fingerprint}:{key}",
        asked=asked,
        status="approved",
        args=args,
    )
    if visit:
        flow.set(visit, writes=visit.writes + 1)
    flow.log(WriteJournalled(effect=effect.id, tool=tool, digest=fingerprint, held=False))
    _after(flow, effect)
    return effect


def retire(tx: Tx, effect: EffectRow) -> None:
    """Change what identifies a write that did not happen, so that the same write can be journalled again."""
    asked = effect.asked if effect.run_id else f"{effect.asked[:64]}:{effect.id}"
    tx.update(tables.effects, effect, digest=f"{effect.digest[:64]}:{effect.id}", asked=asked)


def allow_again(flow: Flow, visit: VisitRow) -> None:
    """A human has told a track to try again, which includes its writes that failed or were dropped."""
    for effect in own(flow.tx, flow.card.id) if visit.stage == DONE else flow.writes(visit):
        if effect.visit_id and effect.status in ("failed", "dropped"):
            retire(flow.tx, effect)


def _drop_later(flow: Flow, effect: EffectRow, why: str) -> list[EffectRow]:
    writes = flow.writes(flow.visit(effect.visit_id)) if effect.visit_id else []
    later = [each for each in writes if each.id > effect.id and each.status in ("held", "approved")]
    for each in later:
        flow.drop_write(each, f"It came after {effect.tool}, which {why}.")
    return later


def decided(flow: Flow, request: RequestRow, effect_id: EffectId, verdict: Verdict, comment: str) -> None:
    tx = flow.tx
    effect = tx.row(tables.effects, effect_id)
    choice = choice_in(comment) if verdict == "answer" else verdict
    if choice not in (CHOICES if verdict == "answer" else ("approve", "reject")):
        raise Refusal("invalid", f"Answer {request.label} with one of: {', '.join(CHOICES)}.")
    if choice in ("approve", "resend"):
        tx.update(tables.effects, effect, status="approved")
    elif choice == "happened":
        tx.update(tables.effects, effect, status="done", result={"result": {"status": "happened"}})
    else:
        flow.drop_write(effect, tx.store.redact(comment) if verdict == "reject" else "A human dropped it.")
        _drop_later(flow, effect, "was dropped")
    _after(flow, effect)
    if effect.run_id is None:
        jobs.hasten(tx, "landing", flow.card.id)


def _queue(flow: Flow, effect: EffectRow) -> None:
    jobs.add(flow.tx, f"{effect.id}:{effect.request_id}", WriteJob(effect=effect.id), card=flow.card)


def _after(flow: Flow, effect: EffectRow) -> None:
    """Do what follows from a change of a write's status."""
    if effect.visit_id:
        _continue(flow, flow.visit(effect.visit_id))
    elif effect.status == "approved":
        _queue(flow, effect)


def _continue(flow: Flow, visit: VisitRow) -> None:
    """Queue the next write in order. When none is left, resume a track that was waiting for them."""
    pending = handoffs.unsettled(flow, visit)
    if pending and pending[0].status == "approved":
        _queue(flow, pending[0])
    elif not pending and visit.wait == WritesWait(writes="judge"):
        handoffs.judge(flow, visit, flow.handoff(visit))
    elif not pending and visit.wait == WritesWait(writes="admit"):
        flow.admit(visit)


def begin(tx: Tx, job: JobRow) -> tuple[EffectRow, Place | None, bool] | None:
    """Start a write's job. Returns the write, its place, and whether to send it.

    If it is not to be sent, an earlier try may have sent it, and the caller looks for its result instead.
    """
    flow = Flow.of(tx, present(job.card_id), NORNS)
    effect = tx.row(tables.effects, job.payload_as(WriteJob).effect)
    if effect.status not in ("approved", "sending"):
        return None
    send = effect.status == "approved"
    if send:
        tx.update(tables.effects, effect, status="sending", sent_at=tx.now)
        flow.log(WriteSending(effect=effect.id, tool=effect.tool))
    if effect.run_id:
        return effect, leases.of_run(tx, effect.run_id), send
    return effect, leases.of_visit(tx, effect.visit_id) if effect.visit_id else None, send


def settle(tx: Tx, job: JobRow, sent: EffectRow, status: SendOutcome, result: Json | None) -> None:
    """Record the outcome of the try that began at `sent.sent_at`."""
    flow = Flow.of(tx, sent.card_id, NORNS)
    effect = tx.row(tables.effects, sent.id)
    visit = flow.visit(effect.visit_id) if effect.visit_id else None
    jobs.finish(tx, job)
    if (
        effect.sent_at != sent.sent_at
        or effect.status not in ("sending", "unknown")
        or effect.status == status
    ):
        return
    if effect.status == "unknown" and effect.request_id:
        # The sender was only slow. Its result is known now, so the human need not answer.
        requests.withdraw(tx, flow.card, tx.row(tables.requests, effect.request_id), NORNS)
    tx.update(tables.effects, effect, status=status, result=tx.store.redact(result))
    flow.log(WRITE_SETTLED[status](effect=effect.id, tool=effect.tool))
    if status == "unknown":
        _ask_about(flow, effect)
    elif status == "failed":
        for dropped in _drop_later(flow, effect, "failed"):
            retire(tx, dropped)
        if visit and visit.wait == WritesWait(writes="judge") and flow.stage(visit).kind == "agent":
            # The agent submitted before the write failed, and no human will review it. Send it back.
            flow.follow(
                visit, "failed", [visit.stage], Feedback(comment=f"{effect.tool} failed after you submitted.")
            )
    _after(flow, effect)


def _ask_about(flow: Flow, effect: EffectRow) -> None:
    """Ask a human what became of a write. A request needs a visit, which a card in the backlog does not have yet."""
    if not flow.visits:
        return
    subject = UnknownWrite(
        effect=effect.id,
        tool=effect.tool,
        connector=effect.connector,
        args=effect.args,
        question=f"Norns cannot tell whether {effect.tool} went through. Look in the outside system before you decide.",
        choices=list(CHOICES),
    )
    request = flow.ask(flow.visit(effect.visit_id) if effect.visit_id else flow.visits[-1], subject)
    flow.tx.update(tables.effects, effect, request_id=request.id)


def ask_if_unasked(tx: Tx, unknown: EffectRow) -> EffectRow:
    flow = Flow.of(tx, unknown.card_id, NORNS)
    if (effect := get(tx, unknown.id)).status == "unknown" and not effect.request_id and flow.visits:
        flow.log(WRITE_SETTLED["unknown"](effect=effect.id, tool=effect.tool))
        _ask_about(flow, effect)
    return effect


def get(tx: Tx, effect_id: EffectId) -> EffectRow:
    return tx.row(tables.effects, effect_id)


def card_of(tx: Tx, effect: EffectRow) -> CardRow:
    return tx.row(tables.cards, effect.card_id)


def of_visit(tx: Tx, visit_id: VisitId) -> list[EffectRow]:
    return tx.find(tables.effects, visit_id=visit_id)


def around(tx: Tx, request: RequestRow) -> list[EffectRow]:
    """The writes of a request's visit; or the one that it asks about, if that belongs to no visit."""
    if (
        isinstance(subject := request.subject, UnknownWrite)
        and not (lone := get(tx, subject.effect)).visit_id
    ):
        return [lone]
    return of_visit(tx, present(request.visit_id))


def awaited(effects: list[EffectRow]) -> EffectStatus | None:
    """The status of the first unsettled write, which holds up the later ones."""
    return next((each.status for each in effects if each.status in handoffs.UNSETTLED), None)


def of_lease(tx: Tx, at: Place) -> list[EffectRow]:
    """The writes of a lease and of the visit's earlier leases."""
    return [each for each in of_visit(tx, at.visit.id) if each.run_id and each.run_id <= at.run.id]


def outlast(tx: Tx, at: Place) -> bool:
    """Whether a lease ended before its writes were settled, so that its agent has not seen their results."""
    writes = of_lease(tx, at)
    decided = (tx.row(tables.requests, each.request_id).closed_at for each in writes if each.request_id)
    return awaited(writes) is not None or any(
        present(moment) >= present(at.run.ended_at) for moment in decided
    )


def as_json(effect: EffectRow) -> WriteState:
    status = {"unknown": "outcome_unknown", "approved": "queued"}.get(effect.status, effect.status)
    request = {"request": f"R-{effect.request_id}"} if effect.request_id else {}
    return cast(WriteState, {"status": status, **request, "tool": effect.tool, **(effect.result or {})})


def await_writes(tx: Tx, at: Place) -> None:
    """Park a stage with no agent until its write is settled."""
    flow, visit, run = leases.lock(tx, at)
    leases.give_up(flow, visit, run, "parked", None, {})
    flow.set(visit, status="waiting", due=0.0, wait=WritesWait(writes="admit"))
    _continue(flow, visit)
