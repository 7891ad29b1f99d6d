"""Kills a process before and after each commit and each outside call, in turn."""

import json
import threading
from collections import Counter
from contextlib import contextmanager

from norns_mcp import engine
from norns_mcp.store.database import Store
from norns_mcp.testing.kit import Kit
from tests.campaign import forks, outside, verdict, work

WRITES = ("post", "mail", "announce")
UNTIMELY = "jobs.keep"
"""It commits by the wall clock, so no run is sure to reach it. The kills under load may."""
ERA = 100_000
"""Seconds from one process's clock to the next one's: every lease of the dead has run out."""


def watch(at_point):
    """For the rest of this process, calls `at_point(when, what, count)` at each point."""
    seen, lock, current = Counter(), threading.Lock(), threading.local()
    write, commit, reach = Store.write, Store._commit, outside.reach

    def around(what, act):
        with lock:
            seen[what] += 1
            count = seen[what]
        at_point("before", what, count)
        act()
        at_point("after", what, count)

    def named_write(store, command, /, *args, **kwargs):
        current.name = f"{command.__module__.rpartition('.')[2]}.{command.__name__}"
        return write(store, command, *args, **kwargs)

    def watched_commit(store, cursor, writes):
        if writes and current.name != UNTIMELY:
            return around(f"commit of {current.name}", lambda: commit(store, cursor, writes))
        return commit(store, cursor, writes)

    Store.write, Store._commit = named_write, watched_commit
    outside.reach = lambda kind, text: around(f"outside {kind}", lambda: reach(kind, text))


class Round:
    """One home, which lives through every kill of the round. Each kill interrupts a card of its own."""

    def __init__(self, folder, url, detours):
        self.folder, self.url, self.detours = folder, url, detours
        self.era, self.human = 0, None
        with self._opened() as kit:
            self.human = kit.human
            kit.board(work.BOARD)
            # So that every fork finds the modules imported.
            work.Errand(kit, "warm-up", detours).run()

    @contextmanager
    def _opened(self):
        with Kit(self.folder / "home", self.url) as kit:
            kit.install("outside", outside)
            kit.advance(self.era * ERA)
            if self.human:
                kit.human = self.human
            yield kit

    def _fork(self, function, *arguments):
        self.era += 1
        return forks.killed(forks.start(function, *arguments))

    def _errand(self, name, at_point):
        with self._opened() as kit:
            watch(at_point)
            work.Errand(kit, name, self.detours).run()

    def _recover(self, name, facts):
        with self._opened() as kit:
            # First, because doing the work again would hide a loss.
            verdict.require_stored(kit, facts)
            work.Errand(kit, name, self.detours).run()

    def points(self):
        assert not self._fork(self._errand, "survey", lambda *point: outside.note("points", *point))
        return outside.notes("points")

    def kill_at(self, point):
        name, journal = f"kill {self.era}", self.folder / "acknowledged"
        start = journal.stat().st_size
        killed = self._fork(self._errand, name, lambda *reached: reached == point and forks.die())
        assert killed, f"The point {point} was never reached."
        facts = [json.loads(line) for line in journal.read_bytes()[start:].splitlines()]
        try:
            assert not self._fork(self._recover, name, facts)
        except AssertionError as error:
            raise AssertionError(f"After a kill at {point}: {error}") from None

    def verdict(self):
        self.era += 1
        with self._opened() as kit:
            assert not kit.hub.read(engine.jobs.due, [], None), "A job is left over."
            return verdict.require_all_well(kit, WRITES)


def run(folder, url, number, most):
    """Kills at every point of a round; or at `most` of them, evenly spread."""
    current = Round(folder, url, work.detours(number))
    points = current.points()
    kills = min(most, len(points))
    for index in range(kills):
        current.kill_at(points[index * len(points) // kills])
    return current.verdict() + Counter(kills=kills, points=len(points))
