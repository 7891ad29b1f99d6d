"""A checkout whose `origin` is on the GitHub stand-in, and a board that lands its cards as pull requests."""

from contextlib import contextmanager
from dataclasses import replace

from norns_git.pulls import FOLLOWED
from norns_git.pulls.record import Record
from norns_mcp.api import Context
from tests.standins import specs
from tests.standins.github_hosting import HostedGitHub
from tests.support import repos
from tests.support.boards import board
from tests.support.plugins import plugin

FILES = {"a.txt": "one\ntwo\nthree\n"}


@contextmanager
def hosted(norns, folder, **options):
    """Yields a `Team`. The traffic must agree with GitHub's OpenAPI document."""
    with HostedGitHub(**options) as github:
        yield Team(norns, github, folder)
    assert specs.problems(specs.GITHUB, github.requests) == []


class Team:
    def __init__(self, norns, github, folder):
        self.norns, self.github, self.repo = norns, github, repos.make(folder / "app", FILES)
        github.serve(self.repo, folder / "origin.git")
        norns.connector("github", **github.settings, writes_per_minute="0")
        self.brief = ""
        """Of the last claim."""

    def board(self, *stages, **keys):
        stages = stages or [{"name": "code", "tools": ["git"], "max_visits": 20}]
        self.norns.board(board(*stages, workspace=str(self.repo), land="pull-request", **keys))

    def submit(self, card, files, summary="Changed it.", **more):
        """Works the card's stage, and returns its gate."""
        lease = self.norns.claim(card)
        self.brief = lease.brief
        repos.write(lease.workspace["path"], files)
        lease.submit(summary, **more)
        self.norns.drain()
        return self.request(card)["id"]

    def work(self, card, files, summary="Changed it.", **more):
        """Works and approves the card's stage, and returns its pull request, if it has one then."""
        self.norns.approve(self.submit(card, files, summary, **more))
        self.norns.drain()
        return self.pull(card)

    def propose(self, files, title="A card", **fields):
        card = self.norns.card(title, board="b", **fields)
        return card, self.work(card, files)

    def copy(self, card, count):
        """More cards whose landings have got as far as this one's, without the seconds that git takes for each."""
        norns, github, repo = self.norns, self.github, str(self.repo)
        facts = norns.history(card)["visits"][0]["handoff"]["observed"]
        norns.install("copies", plugin(submit=lambda: facts))
        norns.board(board({"name": "code", "gate": "auto"}, name="copies", prefix="C", land="pull-request"))
        memory = Context(norns.hub, "git")
        record = Record.load(memory, card, repo)
        for number in range(count):
            # A commit of its own, so that no answer about one pull request serves another.
            head = github.git("commit-tree", "-m", number, "-p", "main", "main^{tree}")
            norns.claim(key := norns.card(board="copies")).submit()
            (github.bare / "refs/heads/norns" / key).write_text(head)
            github.add_run(head, {"test": "success"})
            memory.remember(key, [{**memory.recall(card)[0], "name": key}])
            memory.remember(f"{FOLLOWED}{key}", True)
            own = {
                "number": github.add_pull(f"norns/{key}")["number"],
                "visit": memory.handoffs(key)[0].visit,
            }
            replace(record, **own, commit=head, heads=[head]).save(memory, key, repo)

    def pull(self, card):
        found = [each for each in self.github.pulls() if each["pull"]["head"] == f"norns/{card}"]
        return found[-1] if found else None

    def head(self, card):
        return self.github.tip(f"norns/{card}")

    def ci(self, card, log=None, **jobs):
        """A run on the card's head. Each job has a conclusion, or None while it runs."""
        for job in self.github.add_run(self.head(card), jobs).values():
            if log:
                self.github.add_log(job, log.encode())

    def later(self, seconds=601):
        """By default, long enough for one more look at every pull request."""
        self.norns.advance(seconds)
        self.norns.drain()

    def waits_for(self, card):
        [track] = self.norns.call("card_get", card=card)["tracks"]
        assert (track["stage"], track["status"]) == ("done", "landing"), self.norns.inbox() or track
        return track["waits_for"]

    def request(self, card):
        [found] = [each for each in self.norns.inbox() if each["card"] == card]
        return found

    def reason(self, card):
        """Why the card has escalated."""
        return self.norns.review(self.request(card)["id"])["shown"]["reason"]

    def overrule(self, card):
        self.norns.approve(self.request(card)["id"])
        self.norns.drain()

    def is_done(self, card):
        found = self.norns.call("card_get", card=card)
        return found["status"] == "done" and found["landed"]

    def writes(self):
        """Each write that GitHub has had, as its verb and the part of its path that names what it is."""
        sent = (each for each in self.github.requests if each.method != "GET" and "graphql" not in each.path)
        return [
            f"{each.method} {'merge' if each.method == 'PUT' else each.path.split('/')[4]}" for each in sent
        ]
