"""What a hub answers to a laptop and to a remote worker, besides MCP. `hub/remote/` is the other end."""

import asyncio
from base64 import b64encode
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Annotated, Any

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from norns_mcp import engine
from norns_mcp.engine.actors import Agent
from norns_mcp.engine.leases import Place
from norns_mcp.errors import Refusal, explain, outage, quoted, run_command
from norns_mcp.hub.hub import Hub
from norns_mcp.hub.remote import protocol
from norns_mcp.hub.remote.protocol import CallAnswer, LeasedStage
from norns_mcp.hub.tools import dispatch, listing
from norns_mcp.hub.tools.relayed import Relayed
from norns_mcp.plugin.call import Call
from norns_mcp.server import app
from norns_mcp.server.replying import Reply
from norns_mcp.services import chats
from norns_mcp.values import Json

MAX_WAIT = 45
Word = Annotated[str, Field(max_length=200)]
Process = Annotated[str, Field(pattern=r"^process_[\w-]{1,40}$")]


class Request(BaseModel):
    """The parameters of every method. Each reads those that it needs."""

    model_config = ConfigDict(defer_build=True)

    version: int = 0
    process: Process = "process_hook"
    ended: list[Process] = Field([], max_length=500)
    """The laptop's earlier processes that have died."""
    board: Word | None = None
    card: Word | None = None
    """The card in whose worktree the process was started."""
    plugins: list[Word] | None = None

    name: str = ""
    arguments: Json = {}
    key: Annotated[str, Field(pattern=r"^[\w-]{0,60}$")] = ""
    shared: bool = False

    lease: Word = ""
    renew: bool = False
    chat: Word = ""
    told: dict[Word, list[Word]] = Field({}, max_length=500)
    seconds: float = Field(0, ge=0, le=MAX_WAIT)
    cards: list[Word] = Field([], max_length=500)


class Methods:
    def __init__(self, hub: Hub, handlers: app.Handlers) -> None:
        self._hub, self._handlers = hub, handlers

    async def answer(self, agent: Agent, method: str, params: object, reply: Reply) -> Json:
        beating = asyncio.get_running_loop().create_task(_beat(reply))
        try:
            request, method = _parse(params), method.removeprefix(protocol.PREFIX)
            if not (agent.worker and not agent.lease and method == "stage"):
                agent = _on_laptop(agent, request)
            if method == "call":
                return {"value": await self._call(agent, request, reply)}
            return {"value": await app.on_thread(self._hub, partial(self._method(method), agent, request))}
        except Refusal as refusal:
            said = self._hub.connectors.redactor.value(refusal.as_json())
            return {"refusal": {**said, "ways": [list(way) for way in refusal.ways]}}
        finally:
            beating.cancel()

    def _method(self, name: str) -> Callable[[Agent, Request], Any]:
        hub = self._hub
        methods: dict[str, Callable[[Agent, Request], Any]] = {
            "tools": lambda agent, _: listing.tools(hub, agent),
            "stage": self._stage,
            "tie": lambda agent, asked: chats.attribute(hub, self._own(agent, asked.lease), asked.chat),
            "news": lambda agent, asked: chats.reports(hub, agent, asked.told, asked.seconds),
            "needed": lambda agent, asked: [
                each for each in chats.of_token(hub, agent, asked.told) if chats.is_needed(hub, each)
            ],
            "boards": lambda agent, _: hub.read(engine.boards.workspaces, agent),
            "in_flight": lambda agent, _: chats.in_flight(hub, agent),
            "ended": lambda agent, asked: hub.read(engine.news.ended, agent, asked.cards),
        }
        if name not in methods:
            raise Refusal("not_found", f"There is no method {quoted(name)}.")
        return methods[name]

    async def _call(self, agent: Agent, request: Request, reply: Reply) -> CallAnswer:
        if not request.key:
            raise Refusal("invalid", "A call needs a key.")
        relayed = Relayed(f"{agent.holder} {request.key}", request.shared)
        text, refused, images = await self._handlers.dispatch(
            agent, request.name, request.arguments, reply.progress, reply.receive, relayed
        )
        if refused and orjson.loads(text).get("outage"):
            raise outage("The hub cannot use its database just now.")
        shown = [b64encode(each.data).decode() for each in images]
        answer: CallAnswer = {"text": text, "refused": refused, "images": shown}
        if relayed.step and not refused:
            answer["step"] = relayed.step
        place, is_claim = relayed.place, dispatch.target(request.name, request.arguments) == "stage_claim"
        if place and place.run.ended_at is None and (relayed.step or request.ended or is_claim):
            answer["stage"] = await app.on_loop_if_possible(self._hub, partial(self._describe, agent, place))
        return answer

    def _own(self, agent: Agent, lease: str) -> Place:
        place = self._hub.read(engine.leases.find, agent, lease)
        if not agent.has_token_of(place.run.holder):
            raise Refusal("not_allowed", "That lease is another token's.")
        engine.leases.require_live(place.run)
        return place

    def _stage(self, agent: Agent, request: Request) -> LeasedStage:
        place = self._own(agent, request.lease)
        if request.renew:
            self._hub.keeper.touch(place)
        return self._describe(agent, place)

    def _describe(self, agent: Agent, place: Place) -> LeasedStage:
        call = Call(self._hub, "", agent, place)
        return {
            "lease_hash": place.run.lease_hash,
            "is_own": place.run.holder in (agent.holder, *agent.ended),
            "card": asdict(call.card),
            "filed_at": place.card.created_at,
            "board": place.definition.given,
            "stage": place.visit.stage,
            "track": asdict(call.track),
            "workspace": call.workspace,
            "confined": call.confined,
        }


async def _beat(reply: Reply) -> None:
    while True:
        await asyncio.sleep(protocol.HEARTBEAT_SECONDS)
        await reply.keep_alive()


def _parse(params: object) -> Request:
    try:
        request = Request.model_validate(params or {})
    except ValidationError as error:
        raise Refusal("invalid", f"{explain(error)}.") from None
    if request.version != protocol.VERSION:
        newer = "The hub" if request.version < protocol.VERSION else "This host"
        raise Refusal("conflict", f"{newer} has a newer release of Norns. Install the same on both.")
    return request


def _on_laptop(agent: Agent, request: Request) -> Agent:
    """Each of a laptop's processes is a holder of its own, as a stdio server is on one machine."""
    if agent.lease or not agent.person:
        again = run_command("norns setup CLIENT --url URL", "to get one")
        raise Refusal("not_allowed", "A laptop needs a person's own token.", again)
    plugins = None if request.plugins is None else frozenset(request.plugins)
    return replace(
        agent,
        holder=f"{agent.holder} {request.process}",
        ended=frozenset(f"{agent.holder} {each}" for each in request.ended),
        boards=frozenset(filter(agent.sees, [request.board])) if request.board else agent.boards,
        plugins=plugins if agent.plugins is None else agent.plugins & (plugins or agent.plugins),
        checkout=None,
        repo=None,
        card=request.card,
        remote=True,
    )
