"""What a card's log says of its visits, runs and writes."""

from dataclasses import dataclass, field

from norns_mcp.values import Json


@dataclass(slots=True)
class Visit:
    stage: str
    revision: int
    joins: bool
    """It came by a forward line, and so waits for the tracks that can still reach it."""
    phase: str = "unclaimed"
    """Or `claimed`, `parked` or `submitted`."""
    author: str | None = None
    feedback: str | None = None
    """The digest of what a human said as the card left."""
    outcome: str | None = None
    to: list[str] = field(default_factory=list)
    owes: list[str] = field(default_factory=list)
    superseded: bool | None = False
    """None where that depends on lanes, which the log does not hold."""
    handoff: int | None = None
    checks: list[Json] | None = None
    gated: bool = False
    answered: bool = False
    warrant: tuple[str, list[str]] | None = None
    """The outcome and the line that a human signed for."""
    due_by: float = 0
    """The latest time from which it may be claimable while it is ready."""
    until: float | None = None
    """When its timer wakes it."""
    run: int | None = None
    """Its last lease."""


@dataclass(slots=True)
class Run:
    visit: int
    agent: str
    saw: str | None
    """The digest of its brief."""


@dataclass(slots=True)
class Write:
    digest: str
    allowed: bool
    """Whether it may be sent now."""
