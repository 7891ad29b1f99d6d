"""What a hub tells another host. The requests are JSON-RPC methods under `norns/`, sent to `/mcp` with a token."""

from typing import Literal, NotRequired, TypedDict

from norns_mcp.values import Json

PREFIX = "norns/"
VERSION = 1
"""Rises when a host and a hub of different releases can no longer work together."""
HEARTBEAT_SECONDS = 10
"""While a hub works on a request, it sends something this often. So silence means that it has gone."""

Step = Literal["run", "share"]
"""What the hub leaves to a laptop: to run the tool there, or to push the stage's files and send the call again."""


class LeasedStage(TypedDict):
    """All that a plugin's `Call` says about a lease."""

    lease_hash: str
    is_own: bool
    """Whether the process that asks holds the lease, perhaps since this call."""
    card: Json
    filed_at: NotRequired[float]
    """Tells the card from an earlier one with the same id."""
    board: Json
    stage: str
    track: Json
    workspace: Json | None
    confined: bool


class CallAnswer(TypedDict):
    text: str
    refused: bool
    images: list[str]
    """In base64."""
    step: NotRequired[Step]
    stage: NotRequired[LeasedStage]
    """With a `step`, after a claim, and when the lease has moved to this process."""


class Report(TypedDict):
    """What there is to tell a chat about a lease that it has had."""

    text: str
    """Empty while there is nothing."""
    is_last: bool
    marks: list[str]
    """What to pass as `told`, once the chat has heard this."""
