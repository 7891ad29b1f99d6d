"""Boards, and what changing one returns."""

from typing import Literal, NotRequired, TypedDict

from norns_mcp.model.base import Json


class BoardSummary(TypedDict):
    name: str
    prefix: str
    revision: int
    open: int
    done: NotRequired[int]
    cancelled: NotRequired[int]
    backlog: NotRequired[int]
    paused: NotRequired[bool]


class BoardList(TypedDict):
    """What `board_list` returns."""

    boards: list[BoardSummary]


class StageOptions(TypedDict, total=False):
    """Each key is absent where the stage has the default."""

    kind: Literal["auto", "human"]
    route: list[Json]
    tools: list[str]


class StageDescription(StageOptions):
    name: str
    gate: Literal["human", "auto"]
    next: list[str]
    reject: list[str]
    counts: dict[str, int]
    """Tracks by status."""


class About(TypedDict, total=False):
    description: str


class BoardDescription(BoardSummary, About):
    """What `board_get` returns."""

    stages: list[StageDescription]
    lobby: list[str]


class Revised(TypedDict):
    name: str
    revision: int
    changed: bool


class Saved(Revised):
    weakened: list[str]
    """What the change has taken away from human gates."""


class Proposed(TypedDict):
    status: Literal["proposed"]
    request: str


class Proposal(Proposed):
    """A change of a board that has been put to a human."""

    tell_user: str


class BoardHolds(TypedDict):
    board: str
    holds: list[str]


class BoardPause(TypedDict):
    board: str
    paused: bool


class BoardWorkspace(TypedDict):
    name: str
    workspace: str | None
    """Only if it is a URL, and without any login in it."""
