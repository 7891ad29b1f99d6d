"""The plain values that pass between Norns and its plugins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from norns_mcp.model.statuses import CaseOutcome
from norns_mcp.values import Json

if TYPE_CHECKING:
    from pydantic import BaseModel

    from norns_mcp.machine.definition import Board

YEAR = 366 * 86400
LANDS = "lands the change on {target}"


@dataclass(frozen=True)
class Card:
    """A card, as hooks and `call.card` give it."""

    id: str
    """Such as `DEL-12`."""
    title: str
    """As it was filed, or last edited."""
    version: int
    """For `update_card`, which refuses an outdated one."""
    status: str
    """Such as `open`, `done` or `cancelled`."""
    repo: str | None
    """The main checkout of the git repository in which the card was created."""
    external_id: str | None
    """What identifies it in the system that it came from."""
    landed: bool | None = None
    """Whether the card's change has landed; None if it has made none."""


@dataclass(frozen=True)
class Track:
    """One visit of a card to a stage."""

    visit: int
    """Identifies this entry of the card into the stage. It outlasts a lease; a rejection ends it."""
    lane: str
    """Empty on the card's main line, else a name that no other working track of the card has."""
    runs: int = 1
    """How many leases this visit has had, counting the present one."""
    item: int = 0
    """At a stage with `each`, the number of the track's item, from 1."""


@dataclass(frozen=True)
class Handoff:
    """What was submitted at a stage, and what became of it."""

    stage: str
    """The stage's name."""
    summary: str
    """The author's report; or if a human approved it with edits, the edited text."""
    data: Any
    """The author's structured result, which fits the stage's `output`; or None."""
    recommendation: str | None
    """`approve` or `reject`, if the author gave one."""
    observed: Json = field(default_factory=dict)
    """What `norns_submit` hooks returned. Norns shows `commit`, `base`, `target`, `files`, `evidence`
    and `warnings`."""
    lane: str = ""
    """The `Track.lane` in which it was submitted."""
    outcome: str | None = None
    """`accepted`, `rejected`, `failed`, `moved` or `cancelled`; None while the visit lasts."""
    current: bool = True
    """False once a backward line has sent the card to do that stage again."""
    refresh: bool = False
    """True when `norns refresh` has an unchanged submission observed again."""
    visit: int = 0
    """The `Track.visit` in which it was submitted."""
    checks: Sequence[Json] = ()
    """The results of its checks: `name`, `key`, `status`, `output` and `seconds`."""
    request: str | None = None
    """The gate at which a human decided it, such as `R-7`. `outcome` is the verdict."""
    approval: Json | None = None
    """If that human approved an observed `fingerprint`: a `statement` with no free text, and its `signature`."""
    item: int = 0
    """The `Track.item` for which it was submitted."""


@dataclass(frozen=True, slots=True)
class Case:
    """One test in one run of a check."""

    id: str
    """The same in every run, such as `test_mul.py::M::test_mul`."""
    outcome: CaseOutcome
    """How the test ended."""
    message: str = ""
    """Why it failed."""


@dataclass(frozen=True)
class Comparison:
    """What a check found out about the base: the code that the card's change is compared with."""

    base: Mapping[str, CaseOutcome] | None = None
    """Each of the base's own tests, by id. None if they are not known; empty if the base has none."""
    new_on_base: Mapping[str, CaseOutcome] = field(default_factory=dict)
    """The card's new tests, run against the base's code. One that cannot even be loaded there has `failed`."""
    unknown: str = ""
    """A sentence on why `base` is None, or why `new_on_base` lacks a new test."""
    configuration: Sequence[str] = ()
    """The files of the check's own configuration that the card changed."""
    not_loaded: Sequence[str] = ()
    """The tests that have `failed` in `new_on_base` without running, as their file could not be loaded or compiled."""


@dataclass(frozen=True)
class CheckResult:
    """What a check found."""

    status: Literal["passed", "failed", "could_not_run"]
    """`failed` sends the track back; `could_not_run` asks a human."""
    output: str = ""
    """Shown at the gate and, after a failure, in the next brief."""
    tests: Sequence[Case] | None = None
    """Every test that the check ran or skipped. None if it has no results for single tests."""
    comparison: Comparison | None = None
    """With `tests`: how they fare on the base."""


@dataclass(frozen=True)
class NotYet:
    """The answer of a check, a landing mode or the tool of a stage with no agent that waits for the outside.

    Norns asks again later, from any process, so keep what the next call needs with `call.remember`.
    """

    message: str
    """One line for the board on what is awaited."""
    seconds: float = 30
    """When to ask again. Less than 1 counts as 1."""
    timeout: float = 86400
    """The deadline, in seconds from the first such answer. If the answer is the same then, a human is asked."""
    status: Literal["not_yet"] = field(default="not_yet", kw_only=True, repr=False)
    """Lets code treat it like a `CheckResult` or a `Landing`."""

    def __post_init__(self) -> None:
        if not (isinstance(self.message, str) and self.message.strip()):
            raise ValueError("NotYet needs a message that says what is awaited")
        if not (0 <= self.seconds <= YEAR and 0 <= self.timeout <= YEAR):
            raise ValueError("the seconds and the timeout of NotYet are from 0 to a year")


@dataclass(frozen=True)
class Check:
    """Something that a handoff must pass, for `norns_checks`."""

    name: str
    """Shown to the agent and the human."""
    run: Callable[[], CheckResult | NotYet]
    """Bounds its own time and output, and gives up soon after `call.stopping` is set."""
    key: str = ""
    """Changes when the check's definition does, so that a result from before does not count for an approval."""
    stage: str | None = None
    """The earlier stage that the check belongs to, if it is not this one's. A failure goes back there."""
    passed: Json | None = None
    """One of an earlier handoff's `checks`, if that result still holds. The check is then not run again."""
    plugin: str = ""
    """The plugin that it came from. Norns sets this."""
    at_landing: bool | None = None
    """Whether it runs again if the files that land are not those on which it passed. By default it does.

    Give False if it holds only at its own stage, or can judge only a commit that has been pushed. Unless the plugin's
    manifest has `api = 2`, the default leaves out a stage after which another has edited the files.
    """
    trial: bool = False
    """Whether an agent may try it before it submits, with `git_run_check`. Give True if it judges only the files,
    answers without `NotYet`, and changes nothing elsewhere. It needs `api = 2` in the plugin's manifest."""


@dataclass(frozen=True)
class Landing:
    """How far a `LandingMode` has got. Here `not_yet` is a pause of a few seconds; for longer, return `NotYet`."""

    status: Literal["landed", "unchanged", "not_yet", "needs_approval", "send_back"]
    """What is to happen to the card."""
    message: str
    """What was done, or why it could not be."""
    observed: Json = field(default_factory=dict)
    """For `needs_approval` and `send_back`: the facts of a handoff. `editor` is the stage to go back to, by default
    the last that changed a file."""
    checks: Sequence[Json] = ()
    """With `observed`: results as `call.run_checks` gives them."""
    commits: Sequence[Json] = ()
    """For `landed`: each `commit`, its `target`, and the `request` at which a human approved its change."""


@dataclass(frozen=True)
class LandingMode:
    """A value for a board's `land`, and how it delivers the change of a card that has passed its last gate."""

    name: str
    """As in `land = "NAME"`."""
    land: Callable[[Any, str, Callable[..., None]], Landing | NotYet | None]
    """Takes `call`, `message` and `step`. It has no time limit, and may be cut off and called again. A `Refusal` asks
    a human, and its detail `approving` may say in a few words what approving does. None means that the card has no
    change for this mode.

    `message` is a human's commit message, or empty. `step(text)` shows progress, and refuses if the landing has been
    stopped; call `step(text, last=True)` just before what cannot be undone.
    """
    promise: str | Callable[[Board], str] = LANDS
    """What the last gate says that approving does, after "Norns then". `{target}` stands for the branch.

    If that depends on the board's keys, give a function of the board.
    """
    manual: bool = False
    """Whether it also serves `norns card land` on a board with `land = "manual"`."""
    remote_base: bool = False
    """Whether cards start from the target's tip on `origin`, so that no unpushed commit is ever under their work."""
    immediate: bool = False
    """Whether it never waits for a human after the last gate. A board can then leave this mode without a warning."""


@dataclass(frozen=True)
class CommitProof:
    """What `norns_range` found out about one commit."""

    commit: str
    """Its full id."""
    subject: str
    """The first line of its message."""
    status: Literal["approved", "clean_merge", "not_approved"]
    """`clean_merge` is a merge that adds nothing of its own."""
    approvals: Sequence[Json] = ()
    """The signed statements that cover it, for Norns to verify."""
    reason: str = ""
    """Why it is not approved."""


@dataclass(frozen=True)
class Preview:
    """What a remote write would do, where its arguments alone do not show that."""

    summary: str
    """A few lines for the human who decides."""
    diff: str = ""
    """A unified diff of what would change."""
    insist: bool = False
    """Ask a human even in a stage with `confirm_writes = false`."""


class ShellCommand(list[str]):
    """One command of a shell's line: its words, of which the first is the program's bare name."""

    folder: str | None
    """Where it runs, if that is known."""

    def __init__(self, words: Sequence[str], folder: str | None = None) -> None:
        super().__init__(words)
        self.folder = folder


@dataclass(frozen=True)
class Leftover:
    """Something that `norns prune` lists and removes."""

    what: str
    """How the list describes it."""
    remove: Callable[[], object]
    """Removes it."""


@dataclass(frozen=True)
class Write:
    """The journal entry of the remote write being sent or reconciled."""

    key: str
    """Random and stable: leave it in what is written, so that `reconcile` can find it."""
    sent_at: float
    """When the sending began, in seconds since 1970."""


@dataclass(frozen=True)
class Item:
    """A ticket, issue or requirement that can become a card."""

    external_id: str
    """What identifies it in its own system. An item that has a card already gets no second one."""
    title: str
    """The card's title."""
    body: str = ""
    """The card's body, in Markdown."""
    url: str | None = None
    """Where people can open it."""
    priority: int = 0
    """The higher goes first."""
    finished: bool = False
    """Done, cancelled or deleted. It is counted and gets no card, unless the user asks for one."""
    backlog: bool = False
    """Its card starts in the backlog."""
    epic: bool = False
    """It only groups other items, and is not worked. An item that turns out to have children becomes one too."""
    labels: Sequence[str] = ()
    """The card's labels."""
    criteria: Sequence[str] = ()
    """The card's acceptance criteria."""
    parent: str | None = None
    """The `external_id` of its epic, which may come later in the same import, or be from an earlier one."""
    depends_on: Sequence[str] = ()
    """The `external_id` of each item that blocks it; likewise."""
    left_out: Sequence[str] = ()
    """What the item has and its card will lack, for the user: "the priority 'Soon'"."""
    updated: float | None = field(default=None, compare=False)
    """For a watch: when it last changed, in seconds since 1970 by its own system's clock."""
    status: str = field(default="", compare=False)
    """For a watch: its status, as a watch's `status` would name it. It tells a closing of Norns's own."""


@dataclass(frozen=True)
class ImportOptions:
    backlog: bool = False
    include_finished: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class Keys:
    """Models whose fields are further keys of a board file. Naming a built-in key claims to enforce it."""

    board: type[BaseModel] | None = None
    """Keys at the top of the file. Their values are in `call.board.extra`."""
    stage: type[BaseModel] | None = None
    """Keys of a `[[stage]]`. Their values are in `call.stage.extra`."""
    weakened: Callable[[Board, Board], Iterable[str]] | None = None
    """Takes a board before and after a change, and gives a sentence for each human's step that these keys remove.
    Whoever makes or accepts the change is shown them first."""


@dataclass(frozen=True)
class Periodic:
    """Work that Norns does once for each period, however many of its processes run."""

    name: str
    """Unique in the plugin. Norns keeps the time of the last run under it."""
    seconds: float
    """The period: at least 1."""
    run: Callable[[Any], object]
    """Takes a `Call` that has no card. What it raises shows in `norns doctor`. A `Refusal` with `retry_after` puts
    the next run off for at least that long."""
    board: str | None = None
    """The only board that its `Call` sees. The job does not run while that board is paused."""
    timeout: float = 600
    """Seconds after which a run counts as failed."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and 0 < len(self.name) <= 200 and self.name.isprintable()):
            raise ValueError("a periodic job's name is one line of 1 to 200 characters")
        if not 1 <= self.seconds <= YEAR:
            raise ValueError(f"the period of '{self.name}' is from 1 second to a year")


@dataclass(frozen=True)
class Event:
    """An entry of Norns's log, as a plugin is told of it."""

    kind: str
    """Such as `requested` or `card_ended`."""
    at: float
    """Seconds since 1970."""
    actor: str
    """The agent or the user who caused it, or `norns`."""
    card: str | None
    """The card's id, if it concerns one."""
    data: Mapping[str, Any]
    """The fields of this kind of event."""
    id: str
    """The same each time that this event is delivered."""


@dataclass(frozen=True)
class Notice:
    """What to tell people about an event."""

    kind: str
    """A request's kind, or `done` or `cancelled`."""
    text: str
    """One line on what is wanted or has happened; of a question, all of its text. An agent may have written it."""
    board: str | None
    """The board's name."""
    card: str | None
    """The card's id."""
    title: str | None
    """The card's title."""
    stage: str | None = None
    """The stage at which the request was opened."""
    request: str | None = None
    """The request's id, such as `R-7`."""
    link: str | None = None
    """To the request or the card, if the Control Room's address is known."""
    reply_link: str | None = None
    """Answers an agent's question, once, without a login."""


@dataclass(frozen=True)
class Diagnosis:
    """One row of `norns doctor`."""

    name: str
    """What was examined."""
    status: Literal["ok", "warning", "failed"]
    """The verdict."""
    detail: str
    """What was found."""
    fix: str = ""
    """What the user can do about it."""
