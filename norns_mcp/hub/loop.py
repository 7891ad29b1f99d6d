"""The loop tools, with which an agent takes, works and hands over a stage."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt

from norns_mcp import engine
from norns_mcp.engine.actors import Agent
from norns_mcp.errors import Refusal
from norns_mcp.hub import presence, stages
from norns_mcp.hub.catalogue import Entry
from norns_mcp.hub.threads import Later
from norns_mcp.hub.tools import Tool, tool
from norns_mcp.values import Json

if TYPE_CHECKING:
    from norns_mcp.hub.authorize import Turn
    from norns_mcp.hub.hub import Hub

OWNER = "stage"
MAX_WAIT = 45


@tool(effect="write", inline=True)
def claim(
    turn: "Turn",
    board: str | None = None,
    card: str | None = None,
    stage: str | None = None,
    resume: bool = False,
) -> Json | Later:
    """Take the next ready stage: returns a lease, its brief and its tools. resume (with card) replaces a
    lease that you lost."""
    return stages.claim(turn, engine.claims.Wanted(board, card, stage, resume))


@tool(effect="write", name="claim", timeout=2 * MAX_WAIT)
def claim_for_worker(
    turn: "Turn",
    board: str | None = None,
    card: str | None = None,
    stage: str | None = None,
    resume: bool = False,
    skip: list[str] | None = None,
    seconds: float = 0,
    remote: bool = False,
) -> Json | Later:
    """Take the next ready stage, leaving those in `skip`, and waiting up to `seconds` for one. `remote` says
    that you do not share the hub's disk."""
    hub, wanted = turn.hub, engine.claims.Wanted(board, card, stage, resume, skip or ())
    turn.agent = replace(turn.agent, remote=remote)
    if seconds > 0 and not resume:
        hub.changes.until(
            lambda: hub.read(engine.claims.has_work, turn.agent, wanted), min(seconds, MAX_WAIT)
        )
        if not hub.read(engine.tokens.still_holds, turn.agent):
            raise Refusal("not_allowed", "The token has been revoked or has expired.")
    return stages.claim(turn, wanted)


@tool(effect="read", inline=True)
def brief(turn: "Turn", cursor: str | None = None) -> Json:
    """Read your brief and your stage's tools again, or their next page."""
    return stages.brief_page(turn, turn.hub.read(engine.leases.brief, turn.at), {}, cursor)


@tool(effect="write", inline=True)
def call(turn: "Turn", tool: str, args: Json | None = None, cursor: str | None = None) -> Json:
    """Run one of your stage's tools; or, with no lease, one that board_get lists under lobby."""
    raise Refusal("invalid", "stage_call cannot call itself. Name the tool that you want.")


@tool(effect="write", inline=True)
def submit(
    turn: "Turn",
    summary: str,
    data: Json | list[Any] | None = None,
    recommendation: Literal["approve", "reject"] | None = None,
) -> Json | Later:
    """Hand over your work and end the lease. Pass tell_user on to the user."""
    return stages.with_plugins(
        turn, lambda: with_advice(turn.hub, stages.submit(turn, summary, data, recommendation))
    )


@tool(effect="write", inline=True)
def ask(turn: "Turn", question: str) -> Json:
    """Ask a human and end the lease. The next brief holds the answer."""
    return with_advice(turn.hub, turn.hub.write(engine.leases.ask, turn.at, question))


@tool(effect="write", inline=True)
def release(turn: "Turn", note: str | None = None) -> Json:
    """Give the stage back unfinished, with a note for the next agent."""
    return turn.hub.write(engine.leases.release, turn.at, note)


@tool(effect="read", timeout=2 * MAX_WAIT)
def wait(turn: "Turn", card: str | None = None, seconds: float = MAX_WAIT) -> Json:
    """Wait up to 45 s until the card is ready or has ended; or, with a lease, for its held writes. Call it
    once, then end your turn."""
    hub, place = turn.hub, turn.place
    if seconds < 0 or (card is None and place is None):
        raise Refusal("invalid", "Call stage_wait with `card` or `lease`, and with `seconds` from 0 to 45.")
    deadline = time.monotonic() + min(seconds, MAX_WAIT)
    key = card or turn.at.card.key
    if place and (place.visit.writes or place.lease.ended_at is None):
        writes = stages.await_writes(hub, place, deadline)
        found = hub.read(engine.catalog.get, turn.agent, key)
        return {"id": found["id"], "status": found["status"], "tracks": found["tracks"], "writes": writes}
    row = hub.read(engine.catalog.find, key, turn.agent)
    hub.changes.until(lambda: _can_go_on(hub.read(engine.catalog.tracks, row)), deadline - time.monotonic())
    return hub.read(engine.catalog.get, turn.agent, key)


def _can_go_on(tracks: list[Json]) -> bool:
    return not tracks or any(track["status"] == "ready" for track in tracks)


class Usage(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    profile: str | None = None
    model: str | None = None
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    usd: NonNegativeFloat | None = None


@tool(effect="write", inline=True)
def report(turn: "Turn", output: str = "", usage: Usage | None = None, failure: str | None = None) -> Json:
    """For workers: add to a run's output, give its usage so far, or end it as failed. Renews the lease."""
    amounts = usage.model_dump(exclude_none=True) if usage else None
    return turn.hub.write(engine.reports.report, turn.agent, turn.at, output, amounts, failure)


def with_advice(hub: "Hub", result: Json) -> Json:
    return {**result, "tell_user": presence.tell_user(hub, result)} if "request" in result else result


def _entries(*tools: Tool) -> dict[str, Entry]:
    return {f"{OWNER}_{each.name}": Entry(f"{OWNER}_{each.name}", OWNER, each) for each in tools}


TOOLS = _entries(claim, brief, call, submit, ask, release, wait)
WORKER_TOOLS = TOOLS | _entries(claim_for_worker, report)
PINNED_TOOLS = _entries(brief, submit, ask, release)
NAMES = WORKER_TOOLS.keys()
NEED_A_LEASE = (*PINNED_TOOLS, "stage_report")
ENDS_AS = {"stage_submit": "submitted", "stage_ask": "asked", "stage_release": "released"}


def tools_for(agent: Agent) -> dict[str, Entry]:
    return PINNED_TOOLS if agent.lease else WORKER_TOOLS if agent.worker else TOOLS
