"""Starts the server from a client's entry, as that client would, and asks it for its tools and its board."""

import os
import time
from contextlib import closing
from pathlib import Path
from typing import NotRequired, TypedDict

import orjson

from norns_mcp import __version__
from norns_mcp.clients.entries import HUB_VARIABLES, argv_of
from norns_mcp.clients.facts import Client
from norns_mcp.errors import counted
from norns_mcp.plugin.helpers.child import Child, NoAnswer
from norns_mcp.values import Json

SECONDS = 60
_HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "norns setup", "version": __version__},
}


def over_limits(client: Client, tools: list[str]) -> str | None:
    if client.max_tools and len(tools) > client.max_tools:
        return f"it lists {counted(len(tools), 'tool')}, and {client.title} takes {client.max_tools} from all servers"
    if long := [name for name in tools if client.max_name and len(name) > client.max_name]:
        return f"the tool name {long[0]} is too long for {client.title}"
    return None


class Probed(TypedDict):
    ok: bool
    detail: str
    """What worked or went wrong, to show to the user."""
    tools: NotRequired[int]


def probe(client: Client, entry: Json, project: Path, board: str) -> Probed:
    argv, started = argv_of(entry), time.monotonic()
    # A client that can name the open folder may start the server anywhere.
    folder = project.anchor if client.folder in argv else str(project)
    argv = [str(project) if word == client.folder else word for word in argv]
    env = {name: os.environ[name] for name in HUB_VARIABLES if name in os.environ}
    try:
        with closing(Child(client.name, argv, env, folder)) as server:
            _result(server, "initialize", _HELLO)
            server.send({"method": "notifications/initialized"})
            tools = [each["name"] for each in _result(server, "tools/list", {})["tools"]]
            seconds = time.monotonic() - started
            look = {"name": "board_get", "arguments": {"board": board}}
            shown = _result(server, "tools/call", look) if "board_get" in tools else {}
    except (NoAnswer, OSError) as error:
        why = error if isinstance(error, NoAnswer) else f"cannot be started: {error.strerror}"
        return {"ok": False, "detail": f"the server {why}"}
    problem = over_limits(client, tools)
    if shown.get("isError"):
        problem = orjson.loads(shown["content"][0]["text"])["message"]
    detail = problem or f"the server starts in {seconds:.1f} s and lists {counted(len(tools), 'tool')}"
    return {"ok": not problem, "detail": detail, "tools": len(tools)}


def _result(server: Child, method: str, params: Json) -> Json:
    answer = server.request(method, params, SECONDS)
    if "error" in answer:
        raise NoAnswer("ended", f"refuses {method}: {answer['error'].get('message')}")
    result: Json = answer["result"]
    return result
