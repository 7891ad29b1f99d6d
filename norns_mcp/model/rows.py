"""One record for each table. Times are seconds since 1970, and flags are 0 or 1.

A field's default is what an insert stores when the column is not given.
"""

from typing import Any, Literal, TypeVar

from norns_mcp.model.base import Json, Record
from norns_mcp.model.events import EventKind
from norns_mcp.model.ids import (
    BoardId,
    CardId,
    EffectId,
    HandoffId,
    JobId,
    KeyId,
    RequestId,
    RunId,
    TokenId,
    UserId,
    VisitId,
)
from norns_mcp.model.jobs import Payload
from norns_mcp.model.statuses import (
    CardStatus,
    DependencyKind,
    EffectStatus,
    JobKind,
    Recommendation,
    RequestKind,
    RequestStatus,
    Role,
    RunOutcome,
    VisitOutcome,
    VisitStatus,
)
from norns_mcp.model.subjects import Resolution, Subject, subject_of
from norns_mcp.model.waits import Wait
from norns_mcp.model.watches import WriteBack
from norns_mcp.model.work import (
    CheckOutcome,
    Feedback,
    Finding,
    HandoffContent,
    Instructions,
    Items,
    Observed,
    Spent,
    Submission,
    Usage,
)

P = TypeVar("P", bound=Payload)

REQUIRED: Any = object()
"""Marks a column that has no default.

The store checks the keywords of `find`, `insert` and `update` against a row's constructor. They name only some
of the columns, so every field must look optional to the type checker.
"""


class Row(Record):
    id: int = REQUIRED


class UserRow(Row):
    id: UserId = REQUIRED
    name: str = REQUIRED
    roles: dict[str, Role] = REQUIRED
    """By board, with `*` for every board."""
    failures: int = 0
    locked_until: float = 0.0
    removed_at: float | None = None


class KeyRow(Row):
    id: KeyId = REQUIRED
    user_id: UserId = REQUIRED
    public: str = REQUIRED
    salt: str = REQUIRED
    wrapped: str = REQUIRED
    """The private key's seed, encrypted under the password."""
    created_at: float = REQUIRED
    retired_at: float | None = None


class SessionRow(Row):
    hash: str = REQUIRED
    key_id: KeyId = REQUIRED
    wrapped: str = REQUIRED
    expires_at: float = REQUIRED


class TokenRow(Row):
    id: TokenId = REQUIRED
    name: str = REQUIRED
    hash: str = REQUIRED
    boards: list[str] | None = None
    worker: int = 0
    created_at: float = REQUIRED
    expires_at: float | None = None
    revoked_at: float | None = None
    owner: str = REQUIRED
    """The name of the user who answers for it, and with whom it ends."""
    personal: int = 0
    """Whether it stands for its owner's own IDE and terminal, as `norns setup --url` makes it."""


class BoardRow(Row):
    id: BoardId = REQUIRED
    name: str = REQUIRED
    prefix: str = REQUIRED
    revision: int = REQUIRED
    digest: str = REQUIRED
    last_number: int = 0
    """How many cards it has. After a restore, the newest one's number can be higher: see `engine/numbering.py`."""
    repo: str | None = None
    source: str | None = None
    """The file that the board was applied from."""
    paused: int = 0
    holds: list[str] | None = None


class RevisionRow(Row):
    board_id: BoardId = REQUIRED
    revision: int = REQUIRED
    origin: Literal["file", "edit"] = REQUIRED
    definition: Json = REQUIRED
    needs: dict[str, list[str]] = REQUIRED
    """For each stage, the plugins whose keys it uses."""
    text: str = REQUIRED


class CardRow(Row):
    """A card without its body, which can be large."""

    id: CardId = REQUIRED
    board_id: BoardId = REQUIRED
    key: str = REQUIRED
    """The id that people see, such as `DEL-12`."""
    status: CardStatus = "open"
    version: int = 1
    priority: int = 0
    external_id: str | None = None
    repo: str | None = None
    parent_id: CardId | None = None
    """The card that delegated this one."""
    depth: int = 0
    has_dependencies: int = 0
    rounds: int = 0
    """How often the card has gone back."""
    counted_from: int = 0
    """Visits with a lower id do not count towards `max_visits`."""
    spent: Spent | None = None
    holds: list[str] | None = None
    created_at: float = REQUIRED
    ended_at: float | None = None
    title: str = REQUIRED
    landed: int | None = None
    """None until the card makes a change, then 0, and 1 once the change has landed."""
    text_version: int = 1
    """The `version` that last changed the title, the body or the criteria. A gate is about this one."""
    backlog: int = 0
    is_epic: int = 0
    epic_id: CardId | None = None
    position: float | None = None
    """Orders the cards of one priority. None stands for the card's id."""
    comments: int = 0
    labels: list[str] | None = None
    criteria: list[str] | None = None
    erased: int = 0

    @property
    def queue_position(self) -> float:
        return self.id if self.position is None else self.position


class CardWithBody(CardRow):
    body: str = REQUIRED


class FiledCard(CardRow):
    """A card with what a later call of `card_create_many` knows it by."""

    plan_number: int | None = None
    """For a card that was filed with others: the number of that plan's first card."""
    entry: str | None = None
    """The digest of the ref and the title that it had in the plan."""
    filing: dict[str, str] | None = None
    """The digest of each field as it was filed."""


class FullCardRow(CardWithBody, FiledCard):
    terms: str = REQUIRED
    """The words that search finds the card by."""


class DependencyRow(Row):
    card_id: CardId = REQUIRED
    on_id: CardId = REQUIRED
    kind: DependencyKind = "own"


class CommentRow(Row):
    card_id: CardId = REQUIRED
    author: str = REQUIRED
    human: int = REQUIRED
    at: float = REQUIRED
    salt: str = REQUIRED
    """Part of the digest in the log, so that the text cannot be guessed from it."""
    text: str = REQUIRED


class VisitRow(Row):
    """One entry of a card into a stage. A visit that has not ended is a track."""

    id: VisitId = REQUIRED
    card_id: CardId = REQUIRED
    board_id: BoardId = REQUIRED
    stage: str = REQUIRED
    status: VisitStatus = REQUIRED
    rank: int = REQUIRED
    """The card's priority, negated so that the queue's index ascends."""
    repo: str | None = None
    lane: str = ""
    due: float = 0.0
    """When the track can next be claimed. For a claimed track, that is when its lease runs out."""
    entered_at: float = REQUIRED
    ended_at: float | None = None
    outcome: VisitOutcome | None = None
    superseded: int = 0
    """1 once the card was sent back to do this stage again."""
    handoff_id: HandoffId | None = None
    back_from: VisitId | None = None
    """The visit that sent the card back here."""
    runs: int = 0
    writes: int = 0
    failures: int = 0
    admitted: int = 0
    """1 once a human has lifted the hold."""
    gated: int = 0
    """1 once a gate was opened."""
    went: list[str] | None = None
    """The stages that the card went on to, if it went forward."""
    wait: Wait | None = None
    findings: list[Finding] | None = None
    feedback: Feedback | None = None
    checks: list[CheckOutcome] | None = None
    position: float = REQUIRED
    """The card's `queue_position`."""
    item: int = 0
    """At a stage with `each`, the number of the item that this visit works, from 1."""
    items: Items | None = None
    """The list over which this visit was split."""


class RunRow(Row):
    """One lease, without its brief, which can be large."""

    id: RunId = REQUIRED
    visit_id: VisitId = REQUIRED
    card_id: CardId = REQUIRED
    lease_hash: str = REQUIRED
    agent: str = REQUIRED
    holder: str = REQUIRED
    author: str = REQUIRED
    """Whom `separate_from` keeps apart."""
    revision: int = REQUIRED
    started_at: float = REQUIRED
    ended_at: float | None = None
    outcome: RunOutcome | None = None
    result: Json | None = None
    """What the call that ended the lease returned, so that a repeat of it gets the same answer."""
    workspace: Json | None = None
    usage: Usage | None = None
    note: str | None = None
    instructions: Instructions | None = None


class FullRunRow(RunRow):
    brief: str = REQUIRED


class HandoffRow(Row):
    id: HandoffId = REQUIRED
    visit_id: VisitId = REQUIRED
    run_id: RunId | None = None
    stage: str = REQUIRED
    revision: int = REQUIRED
    author: str = REQUIRED
    at: float = REQUIRED
    digest: str = REQUIRED
    recommendation: Recommendation | None = None
    summary: str = REQUIRED
    data: Any = None
    observed: Observed = REQUIRED

    def summary_after(self, visit: VisitRow) -> str:
        """The summary that later work builds on: a human's amendment, if the visit was approved with one."""
        return (visit.feedback and visit.feedback.amendment) or self.summary

    @property
    def submission(self) -> Submission:
        return Submission(summary=self.summary, data=self.data, recommendation=self.recommendation)

    @property
    def content(self) -> HandoffContent:
        return HandoffContent(
            stage=self.stage,
            summary=self.summary,
            data=self.data,
            recommendation=self.recommendation,
            observed=self.observed,
        )


class RequestRow(Row):
    id: RequestId = REQUIRED
    kind: RequestKind = REQUIRED
    status: RequestStatus = "open"
    board_id: BoardId | None = None
    card_id: CardId | None = None
    visit_id: VisitId | None = None
    stage: str | None = None
    opened_by: str = REQUIRED
    opened_at: float = REQUIRED
    closed_at: float | None = None
    shown: Json = REQUIRED
    """The subject as it is stored and hashed. Read its fields through `subject`."""
    decision: Resolution | None = None

    @property
    def label(self) -> str:
        """Its id as people and agents see it, such as `R-7`."""
        return f"R-{self.id}"

    @property
    def subject(self) -> Subject:
        return subject_of(self.kind, self.shown)


class EffectRow(Row):
    """One remote write in the journal."""

    id: EffectId = REQUIRED
    visit_id: VisitId | None = None
    """None for a write that outlives the card's stages, such as a periodic job's."""
    card_id: CardId = REQUIRED
    run_id: RunId | None = None
    """None for a write of Norns's own, which no agent asked for."""
    request_id: RequestId | None = None
    tool: str = REQUIRED
    connector: str | None = None
    key: str = REQUIRED
    digest: str = REQUIRED
    asked: str = REQUIRED
    """A digest of the call as the agent made it, before its arguments were resolved. Of an own write, of its key."""
    status: EffectStatus = REQUIRED
    sent_at: float | None = None
    args: Json = REQUIRED
    result: Json | None = None


class EventRow(Row):
    stream: str = REQUIRED
    seq: int = REQUIRED
    at: float = REQUIRED
    kind: EventKind = REQUIRED
    actor: str = REQUIRED
    data: str = REQUIRED
    """JSON text, exactly as it was hashed."""
    hash: str = REQUIRED
    texts: str | None = None
    """As JSON, a salt and the event's free text. `data` holds their digest, so they can be erased."""


class CallRow(Row):
    run_id: RunId | None = None
    agent: str = REQUIRED
    tool: str = REQUIRED
    args: str = REQUIRED
    outcome: str = REQUIRED
    """`ok`, or the code of the refusal."""
    message: str | None = None
    at: float = REQUIRED
    seconds: float = REQUIRED


class OutputRow(Row):
    run_id: RunId = REQUIRED
    text: str = REQUIRED


class LinkRow(Row):
    card_id: CardId = REQUIRED
    stage: str | None = None
    kind: str = REQUIRED
    ref: str = REQUIRED
    url: str | None = None
    title: str = REQUIRED
    at: float = REQUIRED


class SourceRow(Row):
    """What a watch last saw of the item that a card came from, and what it owes that item."""

    card_id: CardId = REQUIRED
    board_id: BoardId = REQUIRED
    item: str = REQUIRED
    """The digest of the item's id. It outlasts an erasure, so that the watch does not file the item again."""
    watch: str = REQUIRED
    connector: str = REQUIRED
    content: str = REQUIRED
    """The digest of the item's title, body and criteria."""
    finished: int = 0
    step: str | None = None
    """The stage or the ending whose status was last queued."""
    written: str | None = None
    """The status that was last sent."""
    writes: int = 0
    owed: list[WriteBack] | None = None
    trouble: str | None = None
    """Why the next write waits."""


class JobRow(Row):
    id: JobId = REQUIRED
    kind: JobKind = REQUIRED
    key: str = REQUIRED
    card_id: CardId | None = None
    payload: Json = REQUIRED
    due: float = REQUIRED
    holder: str | None = None
    attempts: int = 0

    def payload_as(self, kind: type[P]) -> P:
        assert self.kind == kind.kind
        return kind.from_json(self.payload)


class ConnectorRow(Row):
    name: str = REQUIRED
    kind: str = REQUIRED
    stamp: str = REQUIRED
    """Changes whenever the row does."""
    settings: Json = REQUIRED
    secrets: str | None = None
    pinned: Json = REQUIRED


class MemoryRow(Row):
    plugin: str = REQUIRED
    key: str = REQUIRED
    value: str = REQUIRED


class BlobRow(Row):
    digest: str = REQUIRED
    content: bytes = REQUIRED


class PageRow(Row):
    """The rest of a result that was too long for one answer."""

    handle: str = REQUIRED
    owner: str = REQUIRED
    expires_at: float = REQUIRED
    text: str = REQUIRED
