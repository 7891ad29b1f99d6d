"""A stage's files on another host than the hub's. The plugins fetch them, send them back and remove them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from norns_mcp.errors import Refusal
from norns_mcp.hub import rules
from norns_mcp.hub.remote.calls import Memory, RemoteCall

if TYPE_CHECKING:
    from norns_mcp.engine.actors import Agent
    from norns_mcp.hub.remote.protocol import LeasedStage
    from norns_mcp.plugin.caller import Caller
    from norns_mcp.plugin.contracts import Leftover
    from norns_mcp.values import Json

Hook = Literal["norns_fetch", "norns_share", "norns_unshared", "norns_leave", "norns_guard"]


@dataclass(frozen=True)
class RemoteWorkspace:
    hub: rules.RuleHost
    """This host's own, for its plugins and settings."""
    agent: Agent
    leased: LeasedStage
    memory: Memory

    @property
    def is_remote(self) -> bool:
        """False for a stage that has no files."""
        return bool((self.leased["workspace"] or {}).get("remote"))

    def call(self, plugin: str, caller: Caller | None = None) -> RemoteCall:
        return RemoteCall(self.hub, plugin, self.agent, self.leased, self.memory, caller)

    def ask(self, hook: Hook, **more: Any) -> list[Any]:
        plugins = self.hub.plugins
        asked = plugins.implementing(hook) if self.is_remote else []
        said = (
            plugins.call(each, hook, rules.SECONDS[hook], call=self.call(each.name), **more) for each in asked
        )
        return [each for each in said if each is not None]

    def fetch(self) -> Json:
        """Puts the stage's files on this host, and describes them. A refusal with `retry_after` means not yet."""
        described = {key: value for part in self.ask("norns_fetch") for key, value in part.items()}
        if "path" not in described:
            raise Refusal(
                "unavailable", "No plugin on this host can fetch the stage's files. See `norns plugins`."
            )
        return described

    def share(self, tool: str) -> list[str]:
        """Makes the files visible to the hub, before a call of this tool. Returns warnings about what was left out."""
        return self.ask("norns_share", tool=tool)

    def leave(self) -> list[Leftover]:
        """Removes the card's files, and returns the work that stays."""
        return [each for kept in self.ask("norns_leave") for each in kept]
