"""Background jobs. Any live process may lease a due job, by moving its due time ahead."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from norns_mcp.engine.actors import Agent, new_secret
from norns_mcp.model.base import plain
from norns_mcp.model.ids import CardId
from norns_mcp.model.jobs import Payload
from norns_mcp.model.results import OverdueJob
from norns_mcp.model.rows import CardRow, JobRow
from norns_mcp.model.statuses import JobKind
from norns_mcp.store import queries, tables
from norns_mcp.store.database import Tx

LEASE_SECONDS = 8.0
SLOW: tuple[JobKind, ...] = ("checks", "landing")
"""The kinds that run a project's programs. A command leaves them to a server, unless it started a landing."""


class Limits(NamedTuple):
    """What narrows a process's choice of a job, besides its kind."""

    periodic: Sequence[str] = ()
    """The keys of the periodic jobs that this process has the plugins for."""
    crowded: Mapping[JobKind, list[CardId]] = {}
    """For each slow kind that is at its limit, the cards being worked on. Only other boards get another job."""


_NO_LIMITS = Limits()


def add(tx: Tx, key: str, payload: Payload, *, card: CardRow | None = None, due: float | None = None) -> None:
    """Add a job, unless one of this kind and key exists."""
    kind = payload.kind
    if not tx.get(tables.jobs, key=f"{kind}:{key}"):
        when = tx.now if due is None else due
        tx.insert(
            tables.jobs,
            kind=kind,
            key=f"{kind}:{key}",
            payload=plain(payload),
            card_id=card.id if card else None,
            due=when,
        )
        tx.added_jobs = True


def cancel(tx: Tx, kind: JobKind, key: str) -> None:
    tx.delete(tables.jobs, key=f"{kind}:{key}")


def hasten(tx: Tx, kind: JobKind, card: CardId | None = None) -> None:
    """Make the postponed jobs of a kind due now. Of those that wait for the outside, only this card's."""
    for job in tx.find(tables.jobs, kind=kind, holder=None):
        if job.card_id == card or not job.payload.get("wait"):
            tx.update(tables.jobs, job, due=min(job.due, tx.now))
            tx.added_jobs = True


def stalled(tx: Tx, viewer: Agent) -> list[OverdueJob]:
    """The checks and landings that are due and that no process is working on."""
    if any(
        each.kind in SLOW
        for each in tx.all(queries.leased_jobs, now=tx.now, until=tx.now + 2 * LEASE_SECONDS)
    ):
        return []  # A process is alive, and these wait for their turn.
    seen = {row.id for row in tx.find(tables.boards) if viewer.sees(row.name)}
    found = tx.all(queries.overdue_jobs, before=tx.now - 2, kinds=list(SLOW), limit=100)
    return [each for each in found if each.board_id in seen]


def due(
    tx: Tx, skip: Sequence[JobKind], card_id: CardId | None, limits: Limits = _NO_LIMITS, lock: bool = False
) -> JobRow | None:
    return tx.one(
        queries.due_job,
        now=tx.now,
        skip=list(skip),
        card=card_id,
        periodic=list(limits.periodic),
        checks=limits.crowded.get("checks", []),
        landing=limits.crowded.get("landing", []),
        lock=lock,
    )


def take(
    tx: Tx, skip: Sequence[JobKind], card_id: CardId | None, limits: Limits = _NO_LIMITS
) -> JobRow | None:
    if job := due(tx, skip, card_id, limits, lock=True):
        tx.update(
            tables.jobs, job, due=tx.now + LEASE_SECONDS, holder=new_secret("job"), attempts=job.attempts + 1
        )
    return job


def is_held(tx: Tx, job: JobRow, lock: bool = True) -> bool:
    if lock:
        tx.hold(tables.jobs, job.id)
    return tx.get(tables.jobs, id=job.id, holder=job.holder) is not None


def keep(tx: Tx, held: Sequence[JobRow]) -> None:
    for job in held:
        if is_held(tx, job):
            tx.update(tables.jobs, job, due=tx.now + LEASE_SECONDS)


def postpone(tx: Tx, job: JobRow, seconds: float) -> None:
    if is_held(tx, job):
        tx.update(tables.jobs, JobRow(id=job.id), due=tx.now + seconds, holder=None)


def repeat(tx: Tx, job: JobRow, payload: Payload, due: float) -> bool:
    """Have a job that went well run again at a time. Returns False if it is no longer this process's."""
    if held := is_held(tx, job):
        tx.update(tables.jobs, JobRow(id=job.id), payload=plain(payload), due=due, holder=None, attempts=0)
    return held


def finish(tx: Tx, job: JobRow) -> bool:
    """Delete a job. Returns False if it is done already, was cancelled, or now belongs to another process."""
    if held := is_held(tx, job):
        tx.delete(tables.jobs, id=job.id)
    return held
