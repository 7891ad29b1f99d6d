"""The way of every tool call: authorize, parse, ask the plugins' rules, run, redact, page, log."""

from __future__ import annotations

import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from norns_mcp import engine
from norns_mcp.errors import Refusal
from norns_mcp.hub import loop, results, rules, writes
from norns_mcp.hub.authorize import Turn, authorize
from norns_mcp.hub.call import Call
from norns_mcp.hub.catalogue import Entry
from norns_mcp.values import Json, dumps

if TYPE_CHECKING:
    from norns_mcp.engine.actors import Agent
    from norns_mcp.hub.hub import Hub

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    text: str
    refused: bool = False


def target(name: str, arguments: Json) -> str:
    """The tool that a call is really for."""
    inner = arguments.get("tool") if name == "stage_call" else None
    return inner.strip() if isinstance(inner, str) else name


def time_limit(hub: Hub, name: str, arguments: Json) -> float | None:
    """How long a server should wait for a call on a thread; None if it is quick enough to need no thread."""
    if not hub.is_ready:
        return rules.WORKSPACE_SECONDS
    name = target(name, arguments)
    entry = loop.WORKER_TOOLS.get(name) or hub.catalogue.entries.get(name)
    if entry is None:
        return 120
    if entry.tool.inline and hub.store.local and not hub.plugins.implementing("norns_before_call"):
        return None
    return entry.tool.timeout * (2 if entry.tool.effect == "remote" else 1)


def answer(hub: Hub, agent: Agent, name: str, arguments: Json) -> Answer:
    """Never raises."""
    started = time.perf_counter()
    turn = Turn(hub, agent, target(name, arguments), arguments.get("lease"))
    entry = refusal = None
    try:
        hub.ready()
        entry = authorize(turn)
        given = _arguments(entry, name, arguments)
        cursor = given.get("cursor")
        if results.is_page(cursor):
            text = results.page(turn, str(cursor))
        else:
            text = results.render(turn, run(turn, entry, given))
    except Refusal as error:
        refusal = error
    except Exception as error:
        if isinstance(error, engine.leases.Repeated):
            text = results.render(turn, loop.with_advice(hub, error.result))
        else:
            log.exception("%s failed", turn.name)
            refusal = Refusal(
                "unavailable", f"{turn.name} failed: {hub.plugins.explain(error)}. Tell the user."
            )
    if hub.is_ready:
        hub.calls.add(turn, entry, arguments, refusal, time.perf_counter() - started)
    return Answer(results.refusal_text(hub, refusal), True) if refusal else Answer(text)


def _arguments(entry: Entry, called: str, arguments: Json) -> Json:
    if called != "stage_call" or entry.name == "stage_call":
        return {key: value for key, value in arguments.items() if key != "lease"}
    envelope = loop.call.bind(
        loop.call.parse({key: value for key, value in arguments.items() if key != "lease"})
    )
    return {**(envelope["args"] or {}), **({"cursor": envelope["cursor"]} if envelope["cursor"] else {})}


def run(turn: Turn, entry: Entry, given: Json) -> Any:
    hub, place, tool = turn.hub, turn.place, entry.tool
    if place and place.lease.ended_at is None and turn.name not in loop.ENDS_AS:
        hub.keeper.touch(place)
    parsed = tool.parse(given)
    bound = tool.bind(parsed)
    if entry.plugin == loop.OWNER:
        return tool(turn, **bound)
    rules.before_call(turn, parsed)
    call = Call(hub, entry.plugin, turn.agent, place, kind=entry.kind, connector=entry.connector)
    if tool.effect == "remote":
        return writes.request(turn, entry, call, parsed)
    try:
        return tool(call, **bound)
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(repr(error)) from error


def call(hub: Hub, agent: Agent, name: str, arguments: Json) -> Any:
    """For callers in this process: the result as a value, or the refusal raised."""
    text, refused = answer(hub, agent, name, arguments)
    if refused:
        raise Refusal.from_json(orjson.loads(text))
    return orjson.loads(text)


def timed_out(name: str, seconds: float) -> Answer:
    message = f"{name} gave no answer within {seconds:g} s, and may still be running. Look before you call it again."
    return Answer(dumps(Refusal("unavailable", message).as_json()), True)


def warm_up(hub: Hub) -> None:
    """If the hub cannot get ready, each call says why."""
    with suppress(Refusal):
        hub.ready()
