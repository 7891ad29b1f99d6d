"""What the calls that start and end a lease return."""

from typing import Literal, NotRequired, TypedDict

from norns_mcp.model.base import Json
from norns_mcp.model.statuses import CardStatus, VisitStatus
from norns_mcp.model.views.proof import Failure
from norns_mcp.model.views.remarks import CheckStatusOf
from norns_mcp.model.views.tools import OfferedTool


class SubmitResult(TypedDict):
    status: VisitStatus | Literal["done"]
    card: str
    next: NotRequired[list[str]]
    skipped: NotRequired[list[str]]
    request: NotRequired[str]
    reason: NotRequired[str]
    """Why the card was sent back."""
    warnings: NotRequired[list[str]]


class TrackLeft(TypedDict):
    """The track, after its lease was released or parked."""

    card: str
    status: VisitStatus


class Escalated(TrackLeft):
    request: str
    reason: str


class Asked(TypedDict):
    status: Literal["waiting_answer"]
    request: str


class ChildState(TypedDict):
    id: str
    title: str
    status: CardStatus


class Woken(TypedDict):
    """What a stage with no agent hands on after it has waited."""

    status: Literal["woken"]
    children: NotRequired[list[ChildState]]


class WorkerFacts(TypedDict):
    """What a claim tells only a worker."""

    run: int
    board: str
    title: str
    profile: str | None
    read_only: bool
    failures: int
    lease_seconds: float


class WorkerClaim(WorkerFacts):
    lease: str
    card: str
    stage: str
    item: NotRequired[int]
    workspace: Json | None
    brief: str
    tools: list[OfferedTool]
    cursor: NotRequired[str]


class ChecksEnded(TypedDict):
    """What `stage_wait` says after a submit that answered `checking`."""

    failing_tests: NotRequired[list[Failure]]
    more_failing_tests: NotRequired[int]
    checks: list[CheckStatusOf]
    reason: NotRequired[str]
    """Why the card was sent back."""


class CardEnd(TypedDict):
    """What a laptop needs to know before it removes a card's files."""

    status: str
    landed: bool | None


OUT_OF_SIGHT: CardEnd = {"status": "done", "landed": None}
"""The end of a card that the hub does not have, or does not show to this person."""
