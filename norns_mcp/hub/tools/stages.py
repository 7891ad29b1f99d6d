"""Claiming and submitting, with the plugins' hooks around the engine's transactions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from norns_mcp import engine
from norns_mcp.errors import Reader, Refusal, call_tool
from norns_mcp.hub import presence, rules
from norns_mcp.hub.plugins import PluginFault
from norns_mcp.hub.threads import Later
from norns_mcp.model.statuses import Recommendation
from norns_mcp.model.views.leases import Escalated, SubmitResult
from norns_mcp.values import MAX_RESULT, Json, View, dumps, fill, fit, offset, size

if TYPE_CHECKING:
    from norns_mcp.engine.claims import Claim
    from norns_mcp.engine.leases import Place
    from norns_mcp.engine.queue import Wanted
    from norns_mcp.hub.tools.turn import Turn
    from norns_mcp.model.views.leases import WorkerFacts
    from norns_mcp.model.views.tools import OfferedTool


def claim(turn: Turn, wanted: Wanted) -> View | Later:
    hub = turn.hub
    hub.keeper.show_alive(turn.agent)
    if turn.relayed:
        taken = hub.write(engine.claims.claim_once, turn.relayed.attempt("claim"), turn.agent, wanted)
    else:
        taken = hub.write(engine.claims.claim, turn.agent, wanted)
    if isinstance(taken, Refusal):
        return {"lease": None, "reason": taken.worded(turn.reader)}
    place = turn.place = taken.place
    hub.keeper.adopt(turn.agent, place)
    return with_plugins(turn, lambda: _hand_over(turn, taken))


def with_plugins(turn: Turn, work: Callable[[], View]) -> View | Later:
    """Runs `work` now if no plugin's hook applies to the stage; else returns it to be run on a thread."""
    return (
        Later(work, rules.WORKSPACE_SECONDS + 60)
        if rules.concerns_any(turn.hub, turn.agent, turn.at)
        else work()
    )


def _hand_over(turn: Turn, taken: Claim) -> Json:
    hub, place = turn.hub, taken.place
    try:
        text = prepare(turn, taken)
    except Refusal as refusal:
        if refusal.code == "lease_lost" or refusal.is_outage:
            raise
        if "retry_after" in refusal.details:
            hub.write(engine.leases.release, place, None)
            hub.keeper.forget(place)
            return still_running(place.card.key, refusal, turn.reader)
        parked = hub.write(engine.leases.escalate, place, "plugin", refusal.message, ways=refusal.ways)
        reason = f"{place.card.key} is escalated at '{place.visit.stage}': {refusal.message}"
        # The tie hook reads the ended lease, so that this chat is woken when the request is decided.
        answer = {"lease": None, "ended": taken.lease, "reason": reason, "request": parked["request"]}
        return presence.advised(hub, answer)
    head = {
        "lease": taken.lease,
        "card": place.card.key,
        "stage": place.visit.stage,
        "workspace": place.run.workspace,
        **({"item": place.visit.item} if place.visit.item else {}),
    }
    return brief_page(turn, text, {**head, **_for_worker(place)} if turn.agent.worker else head, None)


def still_running(card: str, refusal: Refusal, reader: Reader) -> Json:
    """The answer to a claim whose workspace is not ready yet."""
    seconds = refusal.details["retry_after"]
    how = f"again with card {card}" + (f" in {seconds:g} seconds" if seconds else "")
    again = Refusal(refusal.code, refusal.message, call_tool("stage_claim", how))
    answer = {"lease": None, "reason": again.worded(reader), "card": card, "running": True}
    return {**answer, "retry_after": seconds} if seconds else answer


def prepare(turn: Turn, taken: Claim) -> str:
    """Has the plugins prepare the workspace and add to the brief. Returns the whole brief."""
    hub, place = turn.hub, taken.place
    workspace = place.run.workspace = rules.workspace(hub, turn.agent, place)
    added = rules.brief_additions(hub, turn.agent, place)
    text = "\n\n".join([taken.brief, *added])
    if workspace or added:
        hub.write(engine.leases.amend, place, text, workspace)
    return text


def _for_worker(place: Place) -> WorkerFacts:
    return {
        "run": place.run.id,
        "board": place.board.name,
        "title": place.card.title[:200],
        "profile": place.stage.profile or place.definition.profile,
        "read_only": place.stage.edits == [],
        "failures": place.visit.failures,
        "lease_seconds": place.stage.lease_seconds,
    }


def brief_page(turn: Turn, text: str, head: Json, cursor: str | None) -> Json:
    """The cursor counts the brief's characters, and then goes on to count tools."""
    start, room = offset(cursor), MAX_RESULT - size(head) - 60
    part = fit(text[start:], max(room, 1000))
    end = start + len(part)
    offered = turn.hub.catalogue.of_stage(turn.agent, turn.at.stage.allowlist)
    tools: list[OfferedTool] = []
    if end >= len(text):
        room -= size(part)
        tools = fill(
            (turn.hub.catalogue.describe(turn.agent, entry) for entry in offered[end - len(text) :]), room
        )
        if (part or head) and size(tools) > room:
            tools = []
    end += len(tools)
    more = {"cursor": str(end)} if end < len(text) + len(offered) else {}
    return {**head, "brief": part, "tools": tools, **more}


def submit(
    turn: Turn, summary: str, data: Any, recommendation: Recommendation | None
) -> SubmitResult | Escalated:
    hub, place = turn.hub, turn.at
    submission = engine.handoffs.validate(
        place.definition, place.stage, place.card, summary, data, recommendation
    )
    try:
        seen = rules.observe(hub, turn.agent, place, rules.handoff_of(place, submission))
    except PluginFault as fault:
        note = summary if data is None else f"{summary}\n\nData: {dumps(data)}"
        return hub.write(engine.leases.escalate, place, "plugin", fault.message, note, fault.ways)
    result = hub.write(engine.handoffs.submit, place, submission, seen)
    hub.keeper.forget(place)
    return result
