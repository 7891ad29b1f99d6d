"""Writes to a remote system."""

from typing import Any, NotRequired, TypedDict

from norns_mcp.model.base import Json


class WriteState(TypedDict):
    """One that has failed also has the details of its refusal."""

    status: str
    request: NotRequired[str]
    tool: str
    result: NotRequired[Any]
    """What the tool returned."""
    error: NotRequired[str]
    message: NotRequired[str]
    comment: NotRequired[str]
    """Why it was dropped."""


class WriteDetail(WriteState):
    """As a human sees it."""

    connector: str | None
    args: Json
    sent_at: float | None
    summary: NotRequired[str]
    """With `diff`: what the tool said that it would do."""
    diff: NotRequired[str]
