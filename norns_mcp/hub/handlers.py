"""What each kind of job does. Any of them may be run again after a crash, or an outage of the database."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from norns_mcp import engine
from norns_mcp.engine.actors import NORNS, Agent
from norns_mcp.errors import Refusal
from norns_mcp.hub import encoding, polling, rules
from norns_mcp.hub.jobs import landing, subscriptions, write_back, writes
from norns_mcp.hub.tools import dispatch, stages
from norns_mcp.hub.tools.authorize import authorize
from norns_mcp.hub.tools.turn import Turn
from norns_mcp.machine import automation
from norns_mcp.model.jobs import AutoJob, ChecksJob
from norns_mcp.model.rows import JobRow
from norns_mcp.model.statuses import JobKind
from norns_mcp.model.work import CheckOutcome
from norns_mcp.plugin import views
from norns_mcp.plugin.contracts import NotYet
from norns_mcp.values import Json

if TYPE_CHECKING:
    from norns_mcp.hub.tools.turn import ToolHost


MAX_CHECK_TRIES = 10


def run_checks(hub: ToolHost, job: JobRow) -> None:
    payload = job.payload_as(ChecksJob)
    place = hub.read(engine.leases.of_job, payload)
    handoff = hub.read(views.handoff, place.visit)
    if place.visit.status != "checking" or place.visit.handoff_id != payload.handoff or handoff is None:
        return
    try:
        if job.attempts > MAX_CHECK_TRIES:
            raise Refusal("unavailable", f"The checks were cut off {MAX_CHECK_TRIES} times.")
        rules.require_plugins(hub, place, fresh=True)
        found = hub.run_checks(rules.checks_to_run(hub, place, handoff), place, str(payload.handoff))
    except polling.Waiting as waiting:
        return hub.write(engine.polling.wait, job, place, payload, waiting.wait)
    except Refusal as refusal:
        if refusal.is_outage or hub.stopping.is_set():
            raise
        found = [CheckOutcome(name="checks", status="could_not_run", output=refusal.for_record(), seconds=0)]
    hub.write(engine.handoffs.checked, job, place.board.revision, found)


def run_auto_stage(hub: ToolHost, job: JobRow) -> None:
    """Norns works the stage as an agent would: under a lease, through `authorize`, up to the same gate."""
    if (claimed := hub.write(engine.polling.claim_auto, job)) is None:
        return
    taken, inputs = claimed
    stage, payload = taken.place.stage, job.payload_as(AutoJob)
    turn = Turn(hub, Agent(NORNS, NORNS), stage.tool or "", taken.lease, taken.place)
    try:
        if not (is_again := payload.run == taken.place.run.id):
            stages.prepare(turn, taken)
        handoff = _call_tool(turn, inputs, is_again) if stage.tool else automation.handoff(stage, inputs)
        if isinstance(handoff, NotYet):
            payload.run = taken.place.run.id
            hub.write(
                engine.polling.wait, job, taken.place, payload, polling.next_wait(hub, handoff, payload.wait)
            )
        elif handoff is None:
            hub.write(engine.effects.await_writes, taken.place)
        else:
            stages.submit(turn, handoff["summary"], handoff["data"], None)
    except Refusal as refusal:
        if refusal.is_outage:
            raise
        if refusal.code != "lease_lost":
            hub.write(
                engine.leases.escalate,
                taken.place,
                "auto",
                encoding.message_of(hub.connectors.redactor, refusal),
                ways=refusal.ways,
            )


def _call_tool(turn: Turn, inputs: Json, is_again: bool) -> Json | NotYet | None:
    """None while the tool's remote write is unsettled."""
    hub, place, started = turn.hub, turn.at, time.perf_counter()
    args = automation.fill(place.stage.args, inputs)
    entry, refusal, result = None, None, None
    try:
        entry = found = authorize(turn)
        result = hub.plugins.guard(
            found.plugin, found.name, 2 * found.tool.timeout, lambda: dispatch.run(turn, found, args)
        )
    except Refusal as error:
        refusal = error
    # The log keeps the first and the last call of a wait, which may have thousands.
    if not (is_again and isinstance(result, NotYet)):
        hub.calls.add(turn, entry, args, refusal, time.perf_counter() - started)
    if isinstance(result, NotYet):
        return result
    if isinstance(result, writes.Pending) or (
        refusal and refusal.code == "outcome_unknown" and "request" in refusal.details
    ):
        return None
    if refusal:
        raise refusal
    data = encoding.plain(hub.connectors.redactor, turn.name, result)
    return {
        "summary": f"Called {turn.name}.",
        "data": data if isinstance(data, dict | list) else {"value": data},
    }


HANDLERS: dict[JobKind, Callable[[ToolHost, JobRow], None]] = {
    "checks": run_checks,
    "landing": landing.work,
    "write": writes.send,
    "auto": run_auto_stage,
    "event": subscriptions.deliver,
    "timer": lambda hub, job: hub.write(engine.parking.wake, job),
    "schedule": lambda hub, job: hub.write(engine.schedules.fire, job),
    "periodic": lambda hub, job: hub.periodics.run(job),
    "write_back": write_back.send,
}
