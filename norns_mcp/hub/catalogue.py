"""Every tool that plugins and connectors offer, by its full name."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from norns_mcp.errors import Refusal
from norns_mcp.hub.manifests import Manifest
from norns_mcp.hub.plugins import TOOL_NAME, Plugin, Plugins
from norns_mcp.machine.allowlists import allows
from norns_mcp.model.rows import ConnectorRow
from norns_mcp.plugin.connector import Connector
from norns_mcp.plugin.tool import Tool

if TYPE_CHECKING:
    from norns_mcp.engine.actors import Agent
    from norns_mcp.hub.secrets.connectors import Connectors
    from norns_mcp.model.views.tools import OfferedTool


log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    name: str
    plugin: str
    tool: Tool
    connector: str | None = None
    """Set for a tool that a connector brought."""
    kind: str | None = None
    manifest: Manifest = field(default_factory=Manifest)

    @property
    def owners(self) -> tuple[str, ...]:
        """The names that cover this tool in an allowlist, from the widest to the narrowest."""
        return (*self.manifest.groups, self.plugin, *filter(None, [self.connector]))

    @property
    def always_listed(self) -> bool:
        return self.tool.lobby and self.tool.listed and self.manifest.listed and not self.connector

    def offered_to(self, agent: Agent) -> bool:
        return agent.plugins is None or not agent.plugins.isdisjoint(self.owners)


def entries_of(plugin: Plugin, internal: bool = False) -> list[Entry]:
    return [
        Entry(name, plugin.name, tool, kind=tool.connector, manifest=plugin.manifest)
        for name, tool in plugin.tools.items()
        if tool.internal == internal
    ]


class Catalogue:
    def __init__(self, plugins: Plugins, connectors: Connectors) -> None:
        self._plugins, self._connectors = plugins, connectors
        self._built: tuple[object, dict[str, Entry], dict[tuple[str, ...], dict[str, Entry]]] = (None, {}, {})

    def _current(self) -> tuple[dict[str, Entry], dict[tuple[str, ...], dict[str, Entry]]]:
        if self._built[0] != (self._plugins.generation, self._connectors.stamp):
            plugins = self._plugins.working()
            state = (self._plugins.generation, self._connectors.stamp)
            entries = {entry.name: entry for plugin in plugins for entry in entries_of(plugin)}
            for row in self._connectors.rows.values():
                try:
                    entries = {entry.name: entry for entry in self.of_connector(row)} | entries
                except Refusal as refusal:
                    log.warning("Connector %s offers no tools: %s", row.name, refusal)
            self._built = (state, dict(sorted(entries.items())), {})
        return self._built[1:]

    @property
    def entries(self) -> dict[str, Entry]:
        return self._current()[0]

    def sendable(self, name: str) -> Entry | None:
        """A remote write, which may be one that only Norns itself can make."""
        internal = (each for plugin in self._plugins.working() for each in entries_of(plugin, internal=True))
        found = self.entries.get(name) or next((each for each in internal if each.name == name), None)
        return found if found and found.tool.effect == "remote" else None

    def of_connector(self, row: ConnectorRow) -> list[Entry]:
        plugin, kind = self._plugins.kind(row.kind)
        if (build := kind.tools) is None:
            return []
        # Without the secrets, so that a missing key is reported by a call rather than by vanished tools.
        connector = Connector(
            row.name,
            kind.settings,
            row.settings,
            {},
            row.pinned,
            lambda secret: None,
            self._connectors.unsaved(),
        )
        tools = self._plugins.guard(plugin, "listing a connector's tools", 10, lambda: list(build(connector)))
        manifest = self._plugins.found[plugin].manifest
        entries = [
            Entry(f"{row.name}_{tool.name}", plugin, tool, row.name, row.kind, manifest) for tool in tools
        ]
        for entry in entries:
            if not TOOL_NAME.fullmatch(entry.name):
                raise Refusal("invalid", f"The tool name '{entry.name}' is not 1 to 40 of a-z, 0-9 and _.")
        return entries

    def granted(self, allowlist: Sequence[str]) -> dict[str, Entry]:
        entries, known = self._current()
        if (key := tuple(allowlist)) not in known:
            known[key] = {
                name: entry
                for name, entry in entries.items()
                if any(allows(each, name, entry.owners) for each in key)
            }
        return known[key]

    def is_connected(self, entry: Entry) -> bool:
        """False for a tool of a kind of connector that nobody has added."""
        return entry.kind is None or any(row.kind == entry.kind for row in self._connectors.rows.values())

    def describe(self, agent: Agent, entry: Entry) -> OfferedTool:
        """A tool's entry in a claim's result. It is only the name if the agent's tool list already describes it."""
        if agent.lease or (entry.always_listed if agent.plugins is None else self.is_connected(entry)):
            return {"name": entry.name}
        return {
            "name": entry.name,
            "description": f"{entry.tool.signature} {entry.tool.description}".rstrip(),
        }

    def of_stage(self, agent: Agent, allowlist: Sequence[str]) -> list[Entry]:
        return [entry for entry in self.granted(allowlist).values() if entry.offered_to(agent)]

    def grants(self, allowlist: Sequence[str], tool: str) -> bool:
        return tool in self.granted(allowlist)

    def lobby(self, agent: Agent, allowlist: Sequence[str]) -> list[str]:
        """Signatures of the tools that need no lease and are not in the default list."""
        granted = self.granted(allowlist)
        return [
            f"{name} {entry.tool.signature}"
            for name, entry in self.entries.items()
            if entry.offered_to(agent)
            and not entry.always_listed
            and (entry.tool.lobby or (name in granted and entry.tool.effect != "remote"))
        ]
