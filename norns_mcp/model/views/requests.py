"""The inbox, and what deciding a request returns."""

from typing import Literal, TypedDict

from norns_mcp.model.statuses import CardStatus, RequestKind, RequestStatus
from norns_mcp.model.views.boards import Revised
from norns_mcp.model.views.cards import Landed, Lands, Track
from norns_mcp.model.views.writes import WriteState


class InboxLine(TypedDict):
    id: str
    kind: RequestKind
    card: str | None
    stage: str | None
    board: str | None
    title: str | None
    about: str
    opened_at: float


class InboxNews(TypedDict):
    inbox: int
    last: int
    """The number of the newest request."""


class GateOutlook(TypedDict):
    """What deciding an open gate would do now."""

    approve: list[str]
    reject: list[str]
    rejects_onward: bool
    """Whether a rejection leads to a later stage."""
    skips: list[str]
    """The later stages that `when` and `each` will skip after an approval."""
    leads_to: list[str]
    """`approve`, with each skipped stage replaced by those that follow it."""
    stale: str | None
    """Why approval would be refused."""
    lands: Lands | None


class _Consequences(Landed, total=False):
    card: str
    card_status: CardStatus
    tracks: list[Track]
    board: Revised
    """After a proposal was approved."""
    writes: list[WriteState]
    """After a remote write was decided."""
    amended: bool
    """After a gate was approved with edits."""


class Settled(_Consequences):
    request: str
    kind: RequestKind
    status: RequestStatus


class Answered(TypedDict):
    request: str
    status: Literal["answered"]
    card: str


class LinkedQuestion(TypedDict):
    """What a reply link shows."""

    request: str
    card: str
    title: str
    question: str
