"""What the tools return."""

from typing import Literal, NotRequired, TypedDict


class Paged(TypedDict):
    cursor: NotRequired[str]


class ChangedFile(TypedDict):
    path: str
    status: str


class Status(Paged):
    branch: str | None
    commit: str | None
    changes: list[ChangedFile]


class Diff(Paged):
    diff: str


class LogEntry(TypedDict):
    commit: str
    author: str
    date: str
    subject: str


class Log(Paged):
    commits: list[LogEntry]


class Files(Paged):
    files: list[str]


class Position(TypedDict):
    path: str
    line: int


class Content(Position, Paged):
    content: str


class Match(Position):
    text: str


class Incomplete(TypedDict):
    incomplete: NotRequired[str]


class Matches(Paged, Incomplete):
    matches: list[Match]


class Written(TypedDict):
    path: str
    warning: NotRequired[str]
    bytes: NotRequired[int]
    deleted: NotRequired[bool]
    replaced: NotRequired[int]


class Committed(TypedDict):
    commit: str
    branch: str
    files: list[str]


class Pushed(TypedDict):
    remote: str
    branch: str
    commit: str
    warning: NotRequired[str]


class FailingTest(TypedDict):
    id: str
    message: str
    fails_on_base: NotRequired[bool]


class TriedCheck(TypedDict):
    name: str
    status: Literal["passed", "failed", "could_not_run"]
    failing: NotRequired[list[FailingTest]]
    tests: NotRequired[dict[str, int]]
    """How many have `passed`, `failed` and were `skipped`."""
    output: str


class Trial(TypedDict):
    """The result of `git_run_check`."""

    status: Literal["passed", "failed", "could_not_run", "running"]
    checks: NotRequired[list[TriedCheck]]
    at_submit: NotRequired[list[str]]
    """Plugins' checks that run only after a submit."""
    next: NotRequired[str]
