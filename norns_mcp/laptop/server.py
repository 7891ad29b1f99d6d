"""`norns mcp` in a repository that is attached to a shared hub. A client sees the same server as on one machine."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from norns_mcp.hub.threads import shared_property
from norns_mcp.server import app, following

if TYPE_CHECKING:
    from norns_mcp.attachment import Attachment
    from norns_mcp.engine.actors import Agent
    from norns_mcp.hub.guarding import HumansCommand
    from norns_mcp.hub.hub import Hub
    from norns_mcp.hub.tools.dispatch import Answer
    from norns_mcp.hub.tools.relayed import Relayed
    from norns_mcp.laptop.relay import Relay
    from norns_mcp.model.views.tools import ListedTool
    from norns_mcp.plugin.caller import Caller
    from norns_mcp.values import Json


class Handlers(app.Handlers):
    def __init__(
        self,
        agent: Agent,
        attached: Attachment,
        humans_command: HumansCommand,
        hub: Hub,
        identify: Callable[[app.Context], Agent],
        listed: Callable[[], None],
    ) -> None:
        super().__init__(hub, identify, listed)
        self._given = agent, attached, humans_command

    @shared_property
    def _relay(self) -> Relay:
        from norns_mcp.laptop.relay import Relay

        return Relay(self._hub, *self._given)

    @property
    def is_ready(self) -> bool:
        return True

    def settle_in(self) -> None:
        self._relay.keep_up()

    def tools(self, agent: Agent) -> list[ListedTool]:
        """The default list needs no hub, so a client starts as quickly as on one machine, and also offline."""
        if agent.plugins is None:
            return super().tools(agent)
        found: list[ListedTool] = self._relay.link.ask("tools", {})
        return found

    async def board_names(self, context: app.Context) -> list[str]:
        """Without the hub too, because a client lists the resources as it starts."""
        agent, attached, _ = self._given
        return sorted(agent.boards or [attached.board])

    async def dispatch(
        self,
        agent: Agent,
        name: str,
        arguments: Json,
        report: following.Report | None,
        receive: following.Receive | None,
        relayed: Relayed | None = None,
    ) -> Answer:
        call = partial(self._relay.call, name, arguments)

        async def on_thread(caller: Caller) -> Answer:
            return await app.on_thread(self._hub, partial(call, caller))

        return await following.follow(on_thread, report, receive)
