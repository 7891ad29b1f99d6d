"""The plain values that pass between Norns and its plugins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from norns_mcp.values import Json

if TYPE_CHECKING:
    from pydantic import BaseModel

    from norns_mcp.hub.connectors import Connector
    from norns_mcp.hub.tools import Tool


@dataclass(frozen=True)
class Card:
    id: str
    title: str
    version: int
    status: str
    repo: str | None
    """The main checkout of the git repository in which the card was created."""
    external_id: str | None


@dataclass(frozen=True)
class Track:
    visit: int
    """Identifies this entry of the card into the stage. It outlasts a lease; a rejection ends it."""
    lane: str
    """Empty on the card's main line, else a name that no other working track of the card has."""


@dataclass(frozen=True)
class Handoff:
    stage: str
    summary: str
    data: Any
    recommendation: str | None
    observed: Json = field(default_factory=dict)
    """What `norns_submit` hooks returned. Norns shows `commit`, `base`, `files` and `evidence`."""
    lane: str = ""
    outcome: str | None = None
    """`accepted`, `rejected`, `failed`, `moved` or `cancelled`; None while the visit lasts."""
    current: bool = True
    """False once a backward line has sent the card to do that stage again."""
    refresh: bool = False
    """True when `norns refresh` has an unchanged submission observed again."""


@dataclass(frozen=True)
class CheckResult:
    status: Literal["passed", "failed", "could_not_run"]
    output: str = ""


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[], CheckResult]
    """Bounds its own time and output, and gives up soon after `call.stopping` is set."""


@dataclass(frozen=True)
class Write:
    """The journal entry of the remote write being sent or reconciled."""

    key: str
    """Random and stable: leave it in what is written, so that `reconcile` can find it."""
    sent_at: float


@dataclass(frozen=True)
class Item:
    """A ticket, issue or requirement that can become a card."""

    external_id: str
    title: str
    body: str = ""
    url: str | None = None
    priority: int = 0


@dataclass(frozen=True)
class ConnectorKind:
    name: str
    settings: type[BaseModel]
    """Validates `--set` and secret values together; all arrive as text. `SecretStr` fields are secrets."""
    test: Callable[[Connector], str]
    """A read-only check against the real system. Says what it found, or raises `Refusal`."""
    cards: Callable[[Connector, str], Iterable[Item]] | None = None
    """The items that a query in the system's own language finds, fetched page by page."""
    pin: Callable[[Connector], Json] | None = None
    """Runs when a human adds or accepts the connector; its result is kept as `connector.pinned`."""
    tools: Callable[[Connector], Iterable[Tool]] | None = None
    """Tools named `<connector>_<tool>`, built from `connector.pinned` without contacting anything."""


@dataclass(frozen=True)
class Keys:
    """Models whose fields are further keys of a board file. Naming a built-in key claims to enforce it."""

    board: type[BaseModel] | None = None
    stage: type[BaseModel] | None = None


@dataclass(frozen=True)
class Event:
    kind: str
    at: float
    actor: str
    card: str | None
    data: Mapping[str, Any]
    id: str
    """The same each time that this event is delivered."""


@dataclass(frozen=True)
class Diagnosis:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""
