"""Tools, as an agent is told of them."""

from typing import NotRequired, TypedDict

from norns_mcp.model.base import Json


class ListedTool(TypedDict):
    """An entry of MCP's `tools/list`."""

    name: str
    description: str
    inputSchema: Json
    annotations: NotRequired[dict[str, bool]]


class OfferedTool(TypedDict):
    """One of a stage's tools, in the result of a claim."""

    name: str
    description: NotRequired[str]
