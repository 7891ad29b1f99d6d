"""Asks the plugins at each step of a stage. A rule that cannot be asked is never skipped."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from norns_mcp import engine
from norns_mcp.errors import Refusal
from norns_mcp.hub import results
from norns_mcp.hub.call import Call
from norns_mcp.hub.contracts import Check, CheckResult, Handoff
from norns_mcp.hub.plugins import PluginFault
from norns_mcp.values import Json

if TYPE_CHECKING:
    from norns_mcp.engine.actors import Agent
    from norns_mcp.engine.leases import Place
    from norns_mcp.hub.authorize import Turn
    from norns_mcp.hub.hub import Hub

QUICK_SECONDS = 20
SLOW_SECONDS = 120
WORKSPACE_SECONDS = 1800
"""Long enough to install a project's dependencies."""
_OF_A_STAGE = ("norns_workspace", "norns_brief", "norns_submit", "norns_checks")


def note_enforcers(hub: Hub) -> set[str]:
    """The plugins known to enforce rules. Remembered, because one that fails to import cannot say so."""
    known = set(hub.store.read(engine.memory.recall, "norns", "enforcers") or ())
    for plugin in hub.plugins.load():
        if plugin.name in known:
            plugin.loaded.wait(QUICK_SECONDS)
    working = hub.plugins.working()
    now = known - {plugin.name for plugin in working} | {
        plugin.name for plugin in working if plugin.has_rules
    }
    if now != known:
        hub.store.write(engine.memory.remember, "norns", "enforcers", sorted(now))
    return now


def require_plugins(hub: Hub, place: Place) -> None:
    found = hub.plugins.found
    for name in (*place.needs, *(each for each in hub.enforcers if each in found)):
        if name not in found:
            raise PluginFault(name, f"is not installed, and stage '{place.visit.stage}' uses its keys")
        if found[name].error:
            raise PluginFault(name, f"has rules for this stage, but failed to load: {found[name].error}")


def ask(
    hub: Hub, hook: str, seconds: float, agent: Agent, place: Place | None, /, **more: Any
) -> Iterator[Any]:
    """What each plugin with the hook says, leaving out None."""
    for plugin in hub.plugins.implementing(hook):
        call = Call(hub, plugin.name, agent, place)
        if hook in _OF_A_STAGE and hub.plugins.declines(plugin, call):
            continue
        if (said := hub.plugins.call(plugin, hook, seconds, call=call, **more)) is not None:
            yield said


def concerns_any(turn: Turn) -> bool:
    plugins = turn.hub.plugins
    hooked = (each for each in plugins.found.values() if not each.hooks.keys().isdisjoint(_OF_A_STAGE))
    try:
        return not all(
            plugins.declines(each, Call(turn.hub, each.name, turn.agent, turn.at)) for each in hooked
        )
    except PluginFault:
        return True


def _stored(hub: Hub, hook: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise PluginFault(hook, f"returned a {type(value).__name__}, not a {kind.__name__}")
    return results.plain(hub, hook, value)


def before_call(turn: Turn, args: Json) -> None:
    if turn.place:
        require_plugins(turn.hub, turn.place)
    list(ask(turn.hub, "norns_before_call", QUICK_SECONDS, turn.agent, turn.place, tool=turn.name, args=args))


def workspace(hub: Hub, agent: Agent, place: Place) -> Json | None:
    require_plugins(hub, place)
    merged: Json = {}
    for part in ask(hub, "norns_workspace", WORKSPACE_SECONDS, agent, place):
        merged |= _stored(hub, "norns_workspace", part, dict)
    return merged or None


def brief_additions(hub: Hub, agent: Agent, place: Place) -> list[str]:
    added = ask(hub, "norns_brief", QUICK_SECONDS, agent, place)
    return [_stored(hub, "norns_brief", text, str).replace("\0", "") for text in added if text]


def observe(hub: Hub, agent: Agent, place: Place, handoff: Handoff) -> tuple[Json, bool]:
    """What the plugins observe about a submission that they accept, and whether it has checks to pass."""
    require_plugins(hub, place)
    observed: Json = {}
    for facts in ask(hub, "norns_submit", SLOW_SECONDS, agent, place, handoff=handoff):
        observed |= _stored(hub, "norns_submit", facts, dict)
    return observed, bool(checks(hub, agent, place, replace(handoff, observed=observed)))


def checks(hub: Hub, agent: Agent, place: Place, handoff: Handoff) -> list[Check]:
    found = [
        check
        for some in ask(hub, "norns_checks", SLOW_SECONDS, agent, place, handoff=handoff)
        for check in some
    ]
    if place.stage.checks and not found:
        why = "The stage asks for checks, but none was found to run. It needs a git workspace, or `checks` as a list."
        return [Check("checks", lambda: CheckResult("could_not_run", why))]
    return found


def verify(hub: Hub, agent: Agent, place: Place, handoff: Handoff) -> None:
    require_plugins(hub, place)
    list(ask(hub, "norns_verify", SLOW_SECONDS, agent, place, handoff=handoff))


def land(hub: Hub, agent: Agent, place: Place) -> list[str]:
    if not (said := list(ask(hub, "norns_land", WORKSPACE_SECONDS, agent, place))):
        raise Refusal("conflict", f"{place.card.key} has no workspace, so there is nothing to land.")
    return said
