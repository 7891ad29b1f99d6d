"""The jobs that a hub repeats by itself: watches, looks at pull requests, and schedules.

They run in this process, on a clock that is moved. The time in which a stand-in was answering is taken off.
"""

import itertools
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from norns_git.pulls import following
from norns_mcp import engine
from norns_mcp.hub.watches import polls
from norns_mcp.services import definitions
from tests.bench import growth, timing, trackers
from tests.bench.clients import Home
from tests.bench.tracker_cases import TEXT
from tests.standins.github_hosting import HostedGitHub
from tests.standins.polarion_data import html, uri
from tests.support.pulls import Team

FEW, MANY = timing.scaled((10, 500), (4, 6))
PULL_REQUESTS = timing.scaled(50, 2)
EDITED = 3
PERIOD = 61
PACE = {"calls": 3, "rounds": 3}


def _add_github(github, title, number):
    return github.add_issue(title, TEXT, created_at=github.now(number))


def _edit_github(github, issue, text, number):
    issue.update(body=text, updated_at=github.now(number))


def _add_jira(jira, title, _):
    return jira.edit(jira.add_issue(title, TEXT))


def _edit_jira(jira, issue, text, _):
    jira.edit(issue, description=text)


def _add_polarion(polarion, title, _):
    return polarion.add_item(title, f"<p>{TEXT}</p>")


def _edit_polarion(polarion, id, text, _):
    polarion.updateWorkItem({"_uri": uri(polarion.project, id), "description": html(f"<p>{text}</p>")})


class Tracker(NamedTuple):
    name: str
    query: str
    status: str
    """What is written back when a card is started."""
    add: Callable
    edit: Callable
    """Both get a rising number, for a tracker whose times are whole seconds."""


TRACKERS = {
    "github": Tracker("GitHub", "is:open", "label:doing", _add_github, _edit_github),
    "jira": Tracker("Jira", "project = PROJ", "In Progress", _add_jira, _edit_jira),
    "polarion": Tracker("Polarion", "type:requirement", "inprogress", _add_polarion, _edit_polarion),
}


class Hub(Home):
    def __init__(self, *given):
        super().__init__(*given)
        self._board = definitions.export(self.kit.me, "default", "toml")[1]

    def revise(self, addition=""):
        """Gives the seeded board these tables, in place of the last ones."""
        self.kit.board(f"{self._board}\n{addition}")

    def run(self, kind, seconds, standin=None):
        """Moves the clock, and gives the milliseconds that the due jobs of one kind then take."""
        self.kit.advance(seconds)
        if standin:
            standin.requests, standin.busy = [], 0.0
        taken = timing.elapsed(lambda: self.kit.hub.jobs.drain(only=[kind]))
        assert not standin or standin.requests, f"no {kind} job has asked the stand-in"
        return taken - (standin.busy * 1000 if standin else 0)

    def last_card(self):
        return self.kit.hub.read(engine.boards.named, "default").last_number


class Watch:
    """One watch on the seeded board, which files its items in the backlog."""

    def __init__(self, stack, hub, kind):
        self.hub, self.tracker, self.items, self._numbers = hub, TRACKERS[kind], [], itertools.count()
        self.standin = stack.enter_context(trackers.connected(hub.kit, kind))
        self._unstarted = itertools.count(hub.last_card() + 1)
        stack.callback(hub.revise)
        query, status = self.tracker.query, self.tracker.status
        hub.revise(f'[[watch]]\nconnector = "{kind}"\nquery = "{query}"\nstatus.plan = "{status}"')

    def poll(self, seconds=PERIOD):
        return self.hub.run("periodic", seconds, self.standin)

    def file(self, count):
        before = self.hub.last_card()
        for _ in range(count):
            self.items.append(self.tracker.add(self.standin, self.hub.text.title(), next(self._numbers)))
        taken = self.poll()
        assert self.hub.last_card() == before + count
        return taken

    def settle(self):
        """After a change, a watch reads the same items twice more."""
        self.poll()
        self.poll(polls.LAG_SECONDS)

    def quiet(self):
        """The mean of so many polls that one of them looks for a card whose item to probe, and finds none."""
        count = timing.scaled(polls.POLLS_FOR_EACH_PROBE, 1)
        return sum(self.poll() for _ in range(count)) / count

    def sweep(self):
        taken = self.poll(polls.LONG_SWEEP_SECONDS)
        self.poll()
        return taken

    def edited(self):
        self.settle()
        for item in self.items[:EDITED]:
            number = next(self._numbers)
            self.tracker.edit(self.standin, item, f"{TEXT} Edit {number}.", number)
        return self.poll()

    def new(self):
        self.settle()
        return self.file(1)

    def write_back(self):
        self.hub.kit.start(f"CARD-{next(self._unstarted)}")
        return self.hub.run("write_back", 0, self.standin)


def _rows(scenes, named):
    """`named` has the method that each row times, and `scenes` an object for each size."""
    samplers = {
        size: {name: getattr(scene, method) for name, method in named.items()}
        for size, scene in scenes.items()
    }
    return growth.rows(samplers, **PACE)


def _watches(hubs, kind):
    name = TRACKERS[kind].name
    with ExitStack() as stack:
        watches = {size: Watch(stack, hub, kind) for size, hub in hubs.items()}
        for count in (FEW, MANY):
            for watch in watches.values():
                watch.file(count - len(watch.items))
                watch.settle()
            start = f"{name} watch of {count} items"
            yield from _rows(watches, {f"{start}, quiet": "quiet", f"{start}, {EDITED} edited": "edited"})
        named = {
            f"{start}, whole query": "sweep",
            f"{start}, 1 new": "new",
            f"{name} write-back": "write_back",
        }
        yield from _rows(watches, named)


class Pulls:
    """Pull requests whose CI has passed, and which wait for a review."""

    def __init__(self, stack, hub):
        self.hub, self.github = hub, stack.enter_context(HostedGitHub())
        self.team = Team(hub.kit, self.github, hub.folder)
        self.team.board()
        self.card, self.pull = self.team.propose({"b.txt": "b"})
        self.team.ci(self.card, test="success")

    def _look(self, seconds):
        return self.hub.run("landing", seconds, self.github)

    def changed(self):
        self.github.review(self.pull, "reviewer", "COMMENTED")
        return self._look(2 * following.SOONEST)

    def recent(self):
        """Soon after a change, each look reads CI and the reviews again."""
        self.changed()
        return self._look(2 * following.SOONEST)

    def age(self):
        self._look(following.LATEST)
        self._look(following.REREAD)
        assert "a review and the merge" in self.team.waits_for(self.card)

    def quiet(self):
        return self._look(following.LATEST + 1)

    def rework(self):
        self.hub.kit.move(self.card, "code")
        self.hub.kit.drain()

    def reworked(self):
        return self.hub.run("periodic", 2 * PERIOD, self.github)


def _pull_requests(hubs):
    with ExitStack() as stack:
        scenes = {size: Pulls(stack, hub) for size, hub in hubs.items()}
        yield from _rows(scenes, {"1 pull request, changed": "changed", "1 pull request, recent": "recent"})
        for scene in scenes.values():
            scene.age()
        yield from _rows(scenes, {"1 pull request, quiet": "quiet"})
        for scene in scenes.values():
            scene.team.copy(scene.card, PULL_REQUESTS - 1)
            scene.age()
        yield from _rows(scenes, {f"{PULL_REQUESTS} pull requests, quiet": "quiet"})
        for scene in scenes.values():
            scene.rework()
        yield from _rows(scenes, {f"{PULL_REQUESTS} pull requests, 1 in rework": "reworked"})


class Schedule:
    def __init__(self, hub):
        self.hub = hub
        hub.revise('[[schedule]]\nname = "hourly"\ncron = "0 * * * *"\ntitle = "Round of {date}"')

    def fire(self):
        before, taken = self.hub.last_card(), self.hub.run("schedule", 3600)
        assert self.hub.last_card() == before + 1
        return taken


@timing.on_one_core()
def main(homes):
    with ExitStack() as stack:
        hubs = {}
        for size, home in homes.copies(stack, homes.among(1000, homes.sizes[-1])).items():
            # One look at a time. Otherwise a stand-in's time would include some of another look's.
            (home / "hub.toml").write_text("max_checks = 1\n")
            hubs[size] = Hub(stack, home, size, homes.seed)
        growth.table("Background jobs, beyond the stand-in's own time", hubs, rows(hubs))


def rows(hubs):
    for kind in TRACKERS:
        yield from _watches(hubs, kind)
    yield from _rows({size: Schedule(hub) for size, hub in hubs.items()}, {"A schedule files a card": "fire"})
    yield from _pull_requests(hubs)
