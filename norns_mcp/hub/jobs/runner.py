"""Takes due jobs and runs them. Every process has one; whichever is alive does the work."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import TYPE_CHECKING, get_args

from norns_mcp import engine
from norns_mcp.errors import Refusal
from norns_mcp.model.ids import CardId
from norns_mcp.model.rows import JobRow
from norns_mcp.model.statuses import JobKind

if TYPE_CHECKING:
    from norns_mcp.hub.database import Database
    from norns_mcp.hub.threads import Threads


log = logging.getLogger(__name__)

AT_ONCE: dict[JobKind, int] = {
    "write": 4,
    "auto": 4,
    "event": 4,
    "timer": 2,
    "schedule": 1,
    "periodic": 8,
    "write_back": 2,
}
"""The slow kinds have a setting instead."""
KINDS: tuple[JobKind, ...] = get_args(JobKind)
TICK_SECONDS = 0.5
KEEP_SECONDS = 2.0
MAX_PAUSE = 3600
CLOSE_SECONDS = 10


class Runner:
    def __init__(
        self,
        database: Database,
        threads: Threads,
        stopping: threading.Event,
        *,
        ready: Callable[[], None],
        handle: Callable[[JobRow], None],
        upkeep: Callable[[], None],
        periodic: Callable[[], list[str]],
        max_checks: Callable[[], int],
    ) -> None:
        """`ready` runs before jobs are taken, `handle` does one job, and `upkeep` runs on a server's every tick.

        `periodic` gives the keys of the periodic jobs that this process can run.
        """
        self._periodic, self._max_checks = periodic, max_checks
        self._database, self._threads, self._stopping = database, threads, stopping
        self._ready, self._handle, self._upkeep = ready, handle, upkeep
        self._running: dict[Future[None], JobRow] = {}
        self._lock = threading.RLock()
        self._wake = threading.Event()
        self._loop: Future[None] | None = None
        self._kept_at = 0.0
        self.kick = self._wake.set
        self.added = False
        """Whether this process has added a job, which a command should then run before it exits."""

    def on_added(self) -> None:
        self.added = True
        self.kick()

    def start(self) -> None:
        """For a server: keeps running jobs, renewing leases and storing the call log."""
        self._loop = self._loop or self._threads.submit(self._serve)

    def _serve(self) -> None:
        was_ready = False
        while not self._stopping.is_set():
            self._wake.clear()
            try:
                self._ready()
                was_ready = True
                self.step(KINDS, None)
                self._upkeep()
            except Exception as error:
                log.error("Background work is held up: %s", error, exc_info=not isinstance(error, Refusal))
                self._stopping.wait(2 if was_ready else 30)
            self._wake.wait(TICK_SECONDS)

    def drain(self, card_id: CardId | None = None, only: Sequence[JobKind] = KINDS) -> None:
        """Runs the jobs that are due, of one card or of all, until none is left."""
        self._ready()
        while not self._stopping.is_set():
            self.step(only, card_id)
            with self._lock:
                mine = [
                    f
                    for f, job in self._running.items()
                    if job.kind in only and card_id in (None, job.card_id)
                ]
            if not mine:
                return
            wait(mine, KEEP_SECONDS, "FIRST_COMPLETED")

    def step(self, only: Sequence[JobKind], card_id: CardId | None) -> None:
        """Starts the jobs that are due, and renews the leases of running ones. Call it at least every few seconds."""
        periodic = self._periodic() if "periodic" in only and card_id is None else []
        with self._lock:
            self._running = {future: job for future, job in self._running.items() if not future.done()}
            if self._running and time.monotonic() - self._kept_at > KEEP_SECONDS:
                self._kept_at = time.monotonic()
                self._database.store.write(engine.jobs.keep, list(self._running.values()))
            while not self._stopping.is_set():
                busy = [job.kind for job in self._running.values()]
                full = [kind for kind, most in AT_ONCE.items() if busy.count(kind) >= most]
                skip = [kind for kind in KINDS if kind not in only or kind in full]
                limits = engine.jobs.Limits(
                    periodic, {kind: self._crowding(kind) for kind in engine.jobs.SLOW}
                )
                # Reading first spares an idle process the write lock.
                job = self._database.store.read(
                    engine.jobs.due, skip, card_id, limits
                ) and self._database.store.write(engine.jobs.take, skip, card_id, limits)
                if not job:
                    return
                future = self._threads.submit(partial(self._run, job))
                self._running[future] = job
                future.add_done_callback(lambda _: self.kick())

    def _crowding(self, kind: JobKind) -> list[CardId]:
        """The cards of this kind's running jobs, if they are as many as the setting allows."""
        cards = [job.card_id for job in self._running.values() if job.kind == kind and job.card_id]
        return cards if cards and len(cards) >= self._max_checks() else []

    def _run(self, job: JobRow) -> None:
        try:
            self._handle(job)
        except Exception as error:
            asked = error.details.get("retry_after") if isinstance(error, Refusal) else None
            pause = min(2 ** min(job.attempts, 12), MAX_PAUSE) if asked is None else asked
            if asked is None:
                log.warning(
                    "Job %s failed; next try in %g s: %s",
                    job.key,
                    pause,
                    error,
                    exc_info=not isinstance(error, Refusal),
                )
            self._database.store.write(engine.jobs.postpone, job, pause)
        else:
            # A job that repeats has already given up its row, and needs no further write.
            if self._database.store.read(engine.jobs.is_held, job, lock=False):
                self._database.store.write(engine.jobs.finish, job)

    def close(self) -> None:
        """Waits briefly for running jobs to finish or to postpone themselves."""
        self.kick()
        wait([*self._running, *([self._loop] if self._loop else [])], CLOSE_SECONDS)
