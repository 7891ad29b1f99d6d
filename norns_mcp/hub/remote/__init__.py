"""What plugins for outside systems share: safe exchanges, bounded pages and edits that lose nothing."""

from norns_mcp.hub.remote.clients import Pace, Pool, check_token, check_url
from norns_mcp.hub.remote.exchange import TIMEOUT, Reply, Service, retry_after
from norns_mcp.hub.remote.pages import ROOM, Rows, Text, clip, compact, page, page_size, piece, walk
from norns_mcp.hub.remote.priorities import PRIORITIES
from norns_mcp.hub.remote.texts import check_length, check_replaceable, edit, edited, plan_edit

__all__ = [
    "PRIORITIES",
    "ROOM",
    "TIMEOUT",
    "Pace",
    "Pool",
    "Reply",
    "Rows",
    "Service",
    "Text",
    "check_length",
    "check_replaceable",
    "check_token",
    "check_url",
    "clip",
    "compact",
    "edit",
    "edited",
    "page",
    "page_size",
    "piece",
    "plan_edit",
    "retry_after",
    "walk",
]
