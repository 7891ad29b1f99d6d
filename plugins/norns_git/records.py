"""What the database holds about a card's work in a repository, so that any process can go on with it."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from norns_git.folder import Checkout, Folder
from norns_git.keys import copies
from norns_git.repository import Repository
from norns_git.worktree import Worktree
from norns_mcp.api import Call, Context, Handoff, Refusal, digest


@dataclass(frozen=True)
class Origin:
    """Where a card began in one repository."""

    repository: str
    name: str
    """The card's id, with a number if another home's card has left branches under it."""
    base: str
    head: str
    """Differs from `base` when that is a snapshot of a checkout with uncommitted changes."""
    target: str | None
    """The branch to land on."""
    landed: str | None = None

    def lane_name(self, lane: str) -> str:
        plain = re.sub(r"[^a-z0-9_]+", "-", lane.lower()).strip("-")
        suffix = plain if plain == lane else f"{plain}-{digest(lane)[:6]}".lstrip("-")
        return f"{self.name}-{suffix}" if lane else self.name

    def branch(self, lane: str) -> str:
        return f"norns/{self.lane_name(lane)}"

    def save(self, context: Context, card: str) -> None:
        others = [each for each in origins(context, card) if each.repository != self.repository]
        context.remember(card, [asdict(each) for each in (*others, self)])


def origins(context: Context, card: str) -> list[Origin]:
    return [Origin(**each) for each in context.recall(card) or ()]


@dataclass
class Visit:
    """A lane's latest visit."""

    id: int
    stage: str
    start: str
    """The commit from which the stage's changes are measured."""
    conflicts: list[str] = field(default_factory=list)
    carry: bool = True
    """Whether what the lane holds beyond `start` belongs to this visit."""
    checkout: str | None = None
    handed: str | None = None
    """The commit that was handed on, if the files had changed since and so `start` is another."""
    remote: bool = False


def visit_of(context: Context, card: str, repository: str, lane: str) -> Visit | None:
    found = context.recall(f"{card} {lane} {repository}")
    return Visit(**found) if found else None


class Work:
    """A track in its repository."""

    def __init__(self, call: Call, repository: str | None = None) -> None:
        workspace = repository or call.stage.workspace or call.board.workspace or call.card.repo
        if not workspace:
            raise Refusal(
                "not_found",
                f"{call.card.id} has no git workspace: its board names none, and it was not created in a repository.",
                then="Go on without the git tools, or call stage_ask.",
            )
        self.call = call
        self.card = call.card.id
        self.lane = call.track.lane
        self.repo = Repository(call, workspace)

    def find_origin(self) -> Origin | None:
        return next((each for each in origins(self.call, self.card) if each.repository == self.repo.id), None)

    def _unprepared(self) -> Refusal:
        return Refusal(
            "conflict",
            f"This stage has no workspace in {self.repo.id} yet. Call stage_release, then stage_claim.",
        )

    @cached_property
    def origin(self) -> Origin:
        if found := self.find_origin():
            return found
        raise self._unprepared()

    @cached_property
    def visit(self) -> Visit:
        found = visit_of(self.call, self.card, self.repo.id, self.lane)
        if found and found.id == self.call.track.visit:
            return found
        raise self._unprepared()

    def save(self, visit: Visit) -> None:
        self.visit = visit
        self.call.remember(f"{self.card} {self.lane} {self.repo.id}", asdict(visit))

    @cached_property
    def handoffs(self) -> list[Handoff]:
        return [each for each in self.call.handoffs(self.card) if self.is_here(each)]

    def is_here(self, handoff: Handoff) -> bool:
        return handoff.observed.get("repository") == self.repo.id

    @property
    def name(self) -> str:
        return self.origin.lane_name(self.lane)

    @property
    def branch(self) -> str:
        return self.origin.branch(self.lane)

    @cached_property
    def worktree(self) -> Worktree:
        return Worktree(self.repo, self.name)

    def checkout(self, path: str | Path) -> Checkout:
        return Checkout(self.repo, Path(path), copies(self.call.board.extra))

    @property
    def folder(self) -> Folder:
        """Where the agent's files are."""
        if self.visit.remote:
            raise Refusal(
                "not_allowed",
                "Your files are in your own clone, not on the hub. Use git there, then call stage_submit.",
            )
        if self.visit.checkout:
            return self.checkout(self.visit.checkout)
        if not self.worktree.exists:
            raise Refusal(
                "not_found",
                f"The worktree {self.worktree.path} is gone. Call stage_release, then stage_claim.",
            )
        return self.worktree

    def message(self, what: str) -> str:
        return f"{self.card}: {' '.join(self.call.card.title.split())[:100]}\n\n{what}"
