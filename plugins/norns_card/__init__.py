"""Tools for cards: the lobby's, and those that a stage can grant."""

from norns_card import granted, lobby
from norns_mcp.api import Tool, hookimpl


@hookimpl
def norns_tools() -> list[Tool]:
    return [*lobby.TOOLS, *granted.TOOLS]
