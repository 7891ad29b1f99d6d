"""The tool list, which depends only on how a server was started, on the credential and on the connectors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from norns_mcp import engine
from norns_mcp.hub.catalogue import Entry, entries_of
from norns_mcp.hub.tools import loop

if TYPE_CHECKING:
    from norns_mcp.engine.actors import Agent
    from norns_mcp.hub.tools.turn import ToolHost
    from norns_mcp.model.views.tools import ListedTool

_TEXT = {"type": "string"}


def tools(hub: ToolHost, agent: Agent) -> list[ListedTool]:
    own = [_loop_tool(entry, agent) for entry in loop.tools_for(agent).values()]
    if agent.lease:
        hub.ready()
        place = hub.read(engine.leases.find, agent, agent.lease)
        allowlist = place.stage.allowlist if place.visit.stage in place.definition.position else []
        return [*own, *(_listed(entry, cursor=True) for entry in hub.catalogue.of_stage(agent, allowlist))]
    if agent.plugins is None:
        # Only these plugins, and no database: this is the list that a client waits for at start.
        entries = [entry for plugin in hub.plugins.load(hub.plugins.listed) for entry in entries_of(plugin)]
        return [*own, *(_listed(entry) for entry in entries if entry.always_listed)]
    hub.ready()
    entries = list(filter(hub.catalogue.is_connected, hub.catalogue.entries.values()))
    return [*own, *(_named_tool(entry) for entry in entries if entry.offered_to(agent))]


def _named_tool(entry: Entry) -> ListedTool:
    """The list is the same on every board, so it cannot say what a board's lobby holds."""
    listed = _listed(entry, lease=not entry.tool.lobby, cursor=True)
    if not entry.tool.lobby:
        needs = "Needs a lease." if entry.tool.effect == "remote" else "Needs a lease unless in the lobby."
        listed["description"] = f"{entry.tool.description} {needs}".lstrip()
    return listed


def _loop_tool(entry: Entry, agent: Agent) -> ListedTool:
    if agent.lease or entry.name == "stage_claim":
        return _listed(entry)
    return _listed(entry, lease=entry.name in loop.NEED_A_LEASE)


def _listed(entry: Entry, lease: bool | None = None, cursor: bool = False) -> ListedTool:
    """`lease`: whether that argument is required; None to leave it out."""
    schema = dict(entry.tool.input_schema)
    if lease is not None:
        schema["properties"] = {"lease": _TEXT, **schema["properties"]}
    if lease and (entry.plugin == loop.OWNER or entry.tool.effect == "remote"):
        # Any other tool may turn out to be in a board's lobby, so there the lease stays optional.
        schema["required"] = ["lease", *schema.get("required", ())]
    if cursor and not entry.tool.inline:
        schema["properties"] = {**schema["properties"], "cursor": schema["properties"].get("cursor", _TEXT)}
    listed: ListedTool = {"name": entry.name, "description": entry.tool.description, "inputSchema": schema}
    if entry.tool.effect == "read":
        listed["annotations"] = {"readOnlyHint": True}
    return listed
