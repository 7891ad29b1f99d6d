"""The MCP server. It keeps nothing for a connection, and hands every call to the hub."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import mcp_types as types
import orjson
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from norns_mcp import __version__
from norns_mcp.engine.actors import Agent
from norns_mcp.errors import Refusal, quoted
from norns_mcp.hub.hub import Hub
from norns_mcp.hub.tools import dispatch, listing
from norns_mcp.hub.tools.dispatch import Answer
from norns_mcp.hub.tools.relayed import Relayed
from norns_mcp.model.views.tools import ListedTool
from norns_mcp.plugin.caller import Caller
from norns_mcp.server import following, inline
from norns_mcp.server.teaching import INSTRUCTIONS, PROMPTS
from norns_mcp.values import Json

T = TypeVar("T")
Context = ServerRequestContext[Any, Any]

_RESOURCES = {"boards": ("board_get", "board"), "cards": ("card_get", "card")}
_URI = re.compile(r"norns://(boards|cards)/([^?]+)(?:\?cursor=(.*))?")
_JSON = "application/json"


async def on_thread(hub: Hub, function: Callable[[], T]) -> T:
    return await asyncio.wrap_future(hub.threads.submit(function))


def on_loop_if_possible(hub: Hub, function: Callable[[], T]) -> Awaitable[T]:
    """Runs code that waits only for the database: on the event loop if that cannot block, else on a thread."""
    if hub.is_ready and hub.store.driver.reads_never_wait:
        return inline.run(hub.threads, function)
    return on_thread(hub, function)


def _receive(context: Context) -> following.Receive | None:
    return None if context.request is None else context.request.receive


class Handlers:
    def __init__(
        self,
        hub: Hub,
        identify: Callable[[Context], Agent],
        listed: Callable[[], None] = lambda: None,
    ) -> None:
        """`listed` is called once a tool list is ready."""
        self._hub = hub
        self._identify = identify
        self._listed = listed

    def server(self) -> Server[Any]:
        server: Server[Any] = Server(
            "norns",
            version=__version__,
            instructions=INSTRUCTIONS,
            # No argument travels in a header, so the SDK need not list the tools for each HTTP call.
            get_tool_input_schema=lambda name: None,
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
            on_list_resources=self.list_resources,
            on_list_resource_templates=self.list_templates,
            on_read_resource=self.read_resource,
            on_list_prompts=_list_prompts,
            on_get_prompt=_get_prompt,
        )
        # The SDK's tracing would record leases and arguments that nothing has redacted.
        server.middleware.clear()
        return server

    @property
    def is_ready(self) -> bool:
        """False while a call would first have to open the home."""
        return self._hub.is_ready

    def settle_in(self) -> None:
        """Starts the work that a stdio server does between calls."""
        self._hub.jobs.start()

    def tools(self, agent: Agent) -> list[ListedTool]:
        return listing.tools(self._hub, agent)

    async def list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        agent = self._identify(context)
        try:
            tools = await on_thread(self._hub, lambda: self.tools(agent))
        except Refusal as refusal:
            raise _error(refusal.as_json()) from None
        self._listed()
        return types.ListToolsResult.model_validate({"tools": tools})

    async def _answer(self, context: Context, name: str, arguments: Json) -> Answer:
        return await self.dispatch(self._identify(context), name, arguments, None, _receive(context))

    async def dispatch(
        self,
        agent: Agent,
        name: str,
        arguments: Json,
        report: following.Report | None,
        receive: following.Receive | None,
        relayed: Relayed | None = None,
    ) -> Answer:
        hub = self._hub
        first = await on_loop_if_possible(hub, lambda: dispatch.begin(hub, agent, name, arguments, relayed))
        if isinstance(first, dispatch.Answer):
            return first

        async def finish(caller: Caller) -> dispatch.Answer:
            step: dispatch.Answer | dispatch.Rest = first
            while isinstance(step, dispatch.Rest):
                seconds = step.seconds
                try:
                    async with asyncio.timeout(seconds):
                        step = await on_thread(hub, partial(step.work, caller))
                except TimeoutError:
                    caller.cancel()
                    return dispatch.timed_out(hub, agent, dispatch.target(name, arguments), seconds)
            return step

        return await following.follow(finish, report, receive)

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> Any:
        agent, report = self._identify(context), context.session.report_progress
        return await self.result(agent, params, report, _receive(context)) | {"resultType": "complete"}

    async def result(
        self,
        agent: Agent,
        params: types.CallToolRequestParams,
        report: following.Report | None,
        receive: following.Receive | None = None,
    ) -> Json:
        """A `CallToolResult` as the dict that the SDK would turn it into, which is quicker."""
        text, refused, images = await self.dispatch(
            agent, params.name, params.arguments or {}, report, receive
        )
        shown = [
            {"type": "image", "mimeType": each.mime_type, "data": b64encode(each.data).decode()}
            for each in images
        ]
        return {"content": [{"type": "text", "text": text}, *shown], "isError": refused}

    async def board_names(self, context: Context) -> list[str]:
        listed = orjson.loads((await self._answer(context, "board_list", {})).text)
        return [each["name"] for each in listed.get("boards", [])]

    async def list_resources(self, context: Context, _: object) -> types.ListResourcesResult:
        agent, boards = self._identify(context), []
        if not agent.lease and (agent.plugins is None or "board" in agent.plugins):
            boards = await self.board_names(context)
        return types.ListResourcesResult(
            resources=[
                types.Resource(uri=f"norns://boards/{quote(each)}", name=each, mime_type=_JSON)
                for each in boards
            ]
        )

    async def list_templates(self, context: Context, _: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(
            resource_templates=[
                types.ResourceTemplate(
                    uri_template=f"norns://{kind}/{{{key}}}{{?cursor}}", name=key, mime_type=_JSON
                )
                for kind, (_, key) in _RESOURCES.items()
            ]
        )

    async def read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        """Reading a resource calls a tool, so it is authorized like any tool call."""
        uri = _URI.fullmatch(str(params.uri))
        if uri is None:
            raise _error({"error": "not_found", "message": "Read norns://boards/NAME or norns://cards/ID."})
        tool, key = _RESOURCES[uri[1]]
        text, refused, _ = await self._answer(context, tool, {key: unquote(uri[2]), "cursor": uri[3]})
        if refused:
            raise _error(orjson.loads(text))
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=params.uri, mime_type=_JSON, text=text)]
        )


async def _list_prompts(context: Context, _: object) -> types.ListPromptsResult:
    return types.ListPromptsResult(
        prompts=[
            types.Prompt(
                name=name,
                description=prompt.description,
                arguments=[
                    types.PromptArgument(name=key, description=about, required=required)
                    for key, (about, required) in prompt.arguments.items()
                ],
            )
            for name, prompt in PROMPTS.items()
        ]
    )


async def _get_prompt(context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    if (prompt := PROMPTS.get(params.name)) is None:
        raise _error({"error": "not_found", "message": f"There is no prompt {quoted(params.name)}."})
    given = params.arguments or {}
    for key, (_, required) in prompt.arguments.items():
        if required and not given.get(key):
            raise _error({"error": "invalid", "message": f"The prompt needs `{key}`."})
    text = "\n\n".join([prompt.text, *(f"{key}: {given[key]}" for key in prompt.arguments if given.get(key))])
    message = types.PromptMessage(role="user", content=types.TextContent(type="text", text=text))
    return types.GetPromptResult(description=prompt.description, messages=[message])


def _error(refusal: Json) -> MCPError:
    return MCPError(code=types.INVALID_PARAMS, message=refusal["message"], data=refusal)


def create(hub: Hub, identify: Callable[[Context], Agent]) -> Server[Any]:
    return Handlers(hub, identify).server()
