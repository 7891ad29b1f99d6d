"""A card's full history, which only humans see."""

from typing import Any, NotRequired, TypedDict

from norns_mcp.model.base import Json
from norns_mcp.model.ids import RunId, VisitId
from norns_mcp.model.statuses import (
    CheckStatus,
    Recommendation,
    RequestKind,
    RequestStatus,
    RunOutcome,
    VisitOutcome,
    VisitStatus,
)
from norns_mcp.model.views.cards import Card, CardHead
from norns_mcp.model.views.writes import WriteDetail
from norns_mcp.model.work import Finding


class CheckResult(TypedDict):
    name: str
    status: CheckStatus
    output: str
    seconds: float
    key: NotRequired[str]
    stage: NotRequired[str]
    """The earlier stage that the check belongs to, if it is not this one's."""
    tests: NotRequired[Json]
    """How many `passed`, `failed` and were `skipped`, and the digests under which the rest is stored."""
    configuration: NotRequired[list[str]]


class Usage(TypedDict, total=False):
    profile: str | None
    model: str | None
    input_tokens: int
    output_tokens: int
    usd: float | None


class Amendment(TypedDict):
    """A summary as a human edited it when approving. Later stages get it in place of the handoff's own."""

    by: str
    summary: str


class Handoff(TypedDict):
    """Norns established `observed` and `checks`. The author reported the rest."""

    stage: str
    item: int
    """At a stage with `each`, the number of its item; else 0."""
    author: str
    at: float
    summary: str
    data: Any
    recommendation: Recommendation | None
    observed: Json
    digest: str
    checks: list[CheckResult]
    findings: list[Finding]
    amendment: NotRequired[Amendment]


def current_summary(handoff: Handoff) -> str:
    return handoff["amendment"]["summary"] if "amendment" in handoff else handoff["summary"]


class Request(TypedDict):
    id: str
    about: str
    kind: RequestKind
    status: RequestStatus
    stage: str | None
    opened_by: str
    opened_at: float
    closed_at: float | None
    shown: Json
    decision: Json | None


class Item(TypedDict):
    number: int
    of: int
    value: Any


class VisitAsked(TypedDict, total=False):
    """The visit that a request is about. A request that concerns no track has none of these keys."""

    visit: VisitId
    handoff: Handoff | None
    checks: list[CheckResult]
    findings: list[Finding]
    item: Item | None
    previous: list[Handoff | None]
    writes: list[WriteDetail]


class RequestDetail(Request, VisitAsked):
    board: str | None
    card: Card | None


class Run(TypedDict):
    id: RunId
    agent: str
    started_at: float
    ended_at: float | None
    outcome: RunOutcome | None
    note: str | None
    usage: Usage | None
    workspace: Json | None


class ToolCall(TypedDict):
    tool: str
    args: str
    outcome: str
    message: str | None
    at: float
    seconds: float


class Output(TypedDict):
    id: int
    text: str


class RunDetail(Run):
    card: str
    stage: str
    brief: str | None
    prompt: str | None
    """The brief within a worker's own instructions, if a worker gave it to the agent."""
    calls: list[ToolCall]
    output: list[Output]


class Visit(TypedDict):
    id: VisitId
    stage: str
    status: VisitStatus
    lane: str
    item: int
    entered_at: float
    ended_at: float | None
    outcome: VisitOutcome | None
    went: list[str] | None
    wait: Json | None
    feedback: Json | None
    superseded: int
    back_from: VisitId | None
    checks: list[CheckResult] | None
    handoff: Handoff | None
    runs: list[Run]
    requests: list[Request]
    writes: list[WriteDetail]
    """Each has `status` and `tool`, beside whatever the tool returned."""


class Link(TypedDict):
    """Something elsewhere that a card came from, or that its work created."""

    kind: str
    ref: str
    url: str | None
    title: str


class DatedLink(Link):
    stage: str | None
    at: float


class Folder(TypedDict):
    stage: str
    path: str


class CardFolder(Folder):
    card: str


class CardHistory(Card):
    repo: str | None
    created_at: float
    ended_at: float | None
    rounds: int
    holds: list[str] | None
    board: str
    folders: list[Folder]
    visits: list[Visit]
    source_requests: list[Request]
    source_troubles: list[str]
    """What keeps the card and its watched source from being in step."""
    links: list[DatedLink]
    children: list[CardHead]


class LoggedEvent(TypedDict):
    seq: int
    at: float
    kind: str
    actor: str
    data: Json
