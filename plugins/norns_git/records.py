"""The database's records of a card's work in a repository, with which any process can continue that work."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from norns_git import locating
from norns_git.facts import observed
from norns_git.repository import Repository
from norns_git.worktree import Worktree
from norns_mcp.api import Call, Card, Context, Handoff, Json, Refusal, Way, digest, printable

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

LANDING = "done"
"""The stage of a track that is landing."""

_CARD = re.compile(r"[A-Z][A-Z0-9]*-\d+")
CLAIM_AGAIN = Way(agent="Call stage_release, then stage_claim.", tool="stage_release")


@dataclass(frozen=True)
class Origin:
    """Where a card began in one repository, and where it will land."""

    repository: str
    name: str
    """The card's id, plus a number if a card of another Norns home has left branches under that id."""
    target: str | None
    """The branch to land on."""
    base: str
    """The commit at which the card began."""
    landing: tuple[int, str] | None = None
    """The card's last visit, and the commit that a landing made from it.

    The card has landed if the target contains it.
    """

    def lane_name(self, lane: str) -> str:
        plain = re.sub(r"[^a-z0-9_]+", "-", lane.lower()).strip("-")
        suffix = plain if plain == lane else f"{plain}-{digest(lane)[:6]}".lstrip("-")
        return f"{self.name}-{suffix}" if lane else self.name

    def owns(self, name: str) -> bool:
        return name == self.name or name.startswith(f"{self.name}-")

    @property
    def held_refs(self) -> str:
        """The prefix of the refs that keep alive the commits which a request shows but no branch contains."""
        return f"refs/norns/held/{self.name}"

    def save(self, context: Context, card: str) -> None:
        others = [each for each in origins(context, card) if each.repository != self.repository]
        context.remember(card, [asdict(each) for each in (*others, self)])


@dataclass(frozen=True)
class Visit:
    """A lane's latest visit."""

    id: int
    stage: str
    base: str
    start: str
    """The commit from which the stage's changes are measured."""
    conflicts: list[str] = field(default_factory=list)
    pending: str | None = None
    """The commit that a claim is checking out. If that claim was interrupted, this commit holds the lane's work."""
    remote: bool = False
    exchange: str | None = None
    """For a remote worker: the branch on the remote, and in `handed` the commit that Norns put there."""
    handed: str | None = None
    handed_start: str | None = None
    """The commit in the history of `handed` that has the files of `start`."""
    shared: str | None = None
    """On that other host: a commit of the files as the hub last had them."""
    person: str | None = None
    """Whose agent has the lease, if it has their own token."""
    inherited: str | None = None
    """The tree with which that lease began, if earlier leases had left unfinished work."""
    editors: list[str] = field(default_factory=list)
    """`Name <address>` of the people whose agents did that work, the latest last."""
    warned: bool = False
    """Whether a submit has been refused for changes in the user's checkout."""
    checkout: str | None = None
    """Only in a record of Norns 0.1.0: the user's folder, if the visit worked there."""


Stored = TypeVar("Stored", bound="DataclassInstance")


def from_stored(kind: type[Stored], stored: Json) -> Stored:
    """Build a record from stored JSON, ignoring the extra keys that Norns 0.1.0 stored."""
    return kind(**{each.name: stored[each.name] for each in fields(kind) if each.name in stored})


def known_cards(context: Context) -> list[Card]:
    """List the cards for which the plugin has a record."""
    cards = (context.find_card(key) for key in context.remembered() if _CARD.fullmatch(key))
    return [card for card in cards if card]


def origins(context: Context, card: str) -> list[Origin]:
    return [from_stored(Origin, each) for each in context.recall(card) or ()]


def visit_of(context: Context, card: str, origin: Origin, lane: str) -> Visit | None:
    found = context.recall(f"{card} {lane} {origin.repository}")
    return from_stored(Visit, {"base": origin.base, **found}) if found else None


def repository_key(call: Call) -> str:
    """On another host than the hub's: the key of the clone that holds a visit's worktree."""
    return f"{call.card.id} clone {call.track.visit}"


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


class Work:
    """The git side of one track: its repository, records, branch and worktree."""

    def __init__(self, call: Call, repository: str | None = None) -> None:
        if call.on_hub:
            workspace = repository or call.stage.workspace or call.board.workspace or call.card.repo
        elif not (workspace := repository or call.recall(repository_key(call))):
            raise Refusal("conflict", "This stage has no worktree on this computer.", CLAIM_AGAIN)
        if not workspace:
            raise Refusal(
                "not_found",
                f"{call.card.id} has no git workspace: its board names none, and it was not created in a repository.",
                then="Go on without the git tools, or call stage_ask.",
            )
        self.call = call
        self.card = call.card.id
        self.lane = call.track.lane
        self.repo = Repository(call, locating.successor(call, call.board, workspace))

    def lock(self) -> AbstractContextManager[None]:
        return self.repo.lock(self.card)

    def origin_of(self, card: str) -> Origin | None:
        return next((each for each in origins(self.call, card) if self.repo.is_named(each.repository)), None)

    def _unprepared(self) -> Refusal:
        return Refusal(
            "conflict",
            f"This stage has no worktree in {self.repo.id} yet.",
            CLAIM_AGAIN,
        )

    @cached_property
    def origin(self) -> Origin:
        if found := self.origin_of(self.card):
            return found
        raise self._unprepared()

    @cached_property
    def last_visit(self) -> Visit | None:
        return visit_of(self.call, self.card, self.origin, self.lane)

    @cached_property
    def visit(self) -> Visit:
        found = self.last_visit
        if found and found.id == self.call.track.visit and not (found.checkout or found.pending):
            return found
        raise self._unprepared()

    def save(self, visit: Visit) -> None:
        self.visit = visit
        self.call.remember(f"{self.card} {self.lane} {self.origin.repository}", asdict(visit))

    def handoffs_of(self, card: str) -> list[Handoff]:
        return [each for each in self.call.handoffs(card) if self.is_here(each)]

    @cached_property
    def handoffs(self) -> list[Handoff]:
        return self.handoffs_of(self.card)

    def is_here(self, handoff: Handoff) -> bool:
        repository = observed(handoff).repository
        return bool(repository) and self.repo.is_named(repository)

    @cached_property
    def follows_remote(self) -> bool:
        """Whether the card's target is a branch on the remote, and not one of the user's own."""
        return bool(self.repo.url or ((mode := self.call.landing_mode) and mode.remote_base))

    @property
    def may_edit(self) -> bool:
        return self.call.stage.kind == "agent" and self.call.stage.edits != []

    @property
    def name(self) -> str:
        return self.origin.lane_name(self.lane)

    @property
    def branch(self) -> str:
        return f"norns/{self.name}"

    @property
    def push_key(self) -> str:
        """Where the last commit that Norns pushed to `branch` is recorded."""
        return f"pushed {self.branch} {self.origin.repository}"

    @cached_property
    def worktree(self) -> Worktree:
        return Worktree.named(self.repo, self.name)

    @property
    def folder(self) -> Worktree:
        """The worktree that holds the agent's files. Refuses if it is gone, or the agent works on another host."""
        if self.visit.remote:
            raise Refusal(
                "not_allowed",
                "Your files are in your own clone, not on the hub.",
                Way(agent="Use git there, then call stage_submit.", tool="stage_submit"),
            )
        if not self.worktree.exists:
            raise Refusal(
                "not_found",
                f"The worktree {self.worktree.path} is gone.",
                CLAIM_AGAIN,
            )
        return self.worktree

    def message(self, what: str) -> str:
        """Write the message for a commit that stays on the card's own branch."""
        return f"{self.card}: {one_line(self.call.card.title)[:100]}\n\n{what}"


def on_this_host(call: Call) -> Iterator[Work]:
    """On another host than the hub's: each lane of the card that has had files there."""
    for where, lane in call.recall(f"{call.card.id} lanes") or ():
        work = Work(call, where)
        work.lane = lane
        yield work
