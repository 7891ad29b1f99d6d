"""A hub in a throwaway home, driven as an agent and as a human would drive it."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from norns_mcp import engine
from norns_mcp.api import CheckResult, Diagnosis, Item
from norns_mcp.engine.actors import Agent, Human
from norns_mcp.engine.users import NewKey
from norns_mcp.hub import boards
from norns_mcp.hub.hub import Hub
from norns_mcp.hub.imports import batches
from norns_mcp.hub.threads import shared_property
from norns_mcp.hub.tools import dispatch
from norns_mcp.model.views.boards import BoardPause
from norns_mcp.model.views.cards import (
    CardHolds,
    CardState,
    Commented,
    ForkReport,
    LandingResult,
    StartedCards,
)
from norns_mcp.model.views.connectors import SavedConnector
from norns_mcp.model.views.history import CardHistory, LoggedEvent, RunDetail
from norns_mcp.model.views.leases import SubmitResult
from norns_mcp.model.views.requests import InboxLine, Settled
from norns_mcp.model.views.review import Review
from norns_mcp.plugin.caller import Caller, Progress
from norns_mcp.services import cards, connectors, doctor, forks, landing, requests
from norns_mcp.services.boards import pause as set_paused
from norns_mcp.services.person import AtTerminal, Person
from norns_mcp.services.requests import Decision
from norns_mcp.testing import repositories
from norns_mcp.testing.repositories import Files, Repository
from norns_mcp.values import Json

PASSWORD = "correct horse"


@cache
def _key() -> NewKey:
    return NewKey.under(PASSWORD)


class Running:
    """A tool call on a thread of its own."""

    progress: list[Progress]
    """What the tool has reported so far, each as `(done, total, message)`."""

    def __init__(self, kit: Kit, name: str, arguments: Json) -> None:
        self.progress = []
        caller = self._caller = Caller(self.progress.append)
        self._future = kit.hub.threads.submit(
            lambda: dispatch.call(kit.hub, kit.agent, name, arguments, caller)
        )

    def cancel(self) -> None:
        """Sets `call.cancelled`, as a client that gives up does."""
        self._caller.cancelled.set()

    def result(self, seconds: float = 60) -> Any:
        """Waits for what the tool returns. A refusal is raised."""
        return self._future.result(seconds)


@dataclass
class Lease:
    """A claimed stage. A refusal is raised as `Refusal`."""

    kit: Kit
    lease: str
    card: str
    stage: str
    brief: str
    tools: list[Json]
    workspace: Json | None

    def call(self, tool: str, /, **arguments: Any) -> Any:
        return self.kit.call("stage_call", lease=self.lease, tool=tool, args=arguments)

    def start(self, tool: str, /, **arguments: Any) -> Running:
        """Like `call`, without waiting: to see a long tool's progress, or to cancel it."""
        return Running(self.kit, "stage_call", {"lease": self.lease, "tool": tool, "args": arguments})

    def write(self, files: Files) -> None:
        """Edits the card's worktree, as the agent's own editor does. None deletes a file."""
        if not (path := (self.workspace or {}).get("path")):
            raise AssertionError(f"{self.card} has no worktree. Call norns.repository() before you file it.")
        repositories.write(path, files)

    def submit(self, summary: str = "Done.", **arguments: Any) -> Json:
        result: Json = self.kit.call("stage_submit", lease=self.lease, summary=summary, **arguments)
        return result

    def wait(self) -> list[Json]:
        """The state of this stage's remote writes."""
        self.kit.drain()
        writes: list[Json] = self.kit.call("stage_wait", lease=self.lease, seconds=0)["writes"]
        return writes


class Kit:
    """Background work, such as checks, runs only in `drain`, `checks` and `land`, and when a write is decided."""

    password = PASSWORD

    def __init__(self, home: Path, url: str = "") -> None:
        self.home, self.url = home, url
        self.agent = Agent("tester")
        self._plugins: dict[str, object] = {}
        self._ahead = 0.0
        self.hub = self._open()

    def _open(self) -> Hub:
        return Hub(self.home, url=self.url, plugins=self._plugins, clock=lambda: time.time() + self._ahead)

    def restart(self) -> None:
        """Ends the hub and opens a new one on the same home."""
        self.hub.close()
        self.hub = self._open()

    def install(self, name: str, plugin: object) -> None:
        """Adds a module or object with hooks, as if an entry point named it."""
        self._plugins[name] = plugin
        self.restart()

    def uninstall(self, name: str) -> None:
        """Removes a plugin for good, as uninstalling it and `norns plugins forget` do."""
        del self._plugins[name]
        self.hub.write(engine.homes.note_enforcers, set(), {name})
        self.restart()

    def plugin_error(self, name: str) -> str | None:
        """Why a plugin was left out, as `norns plugins` says. None if it loaded."""
        return self.hub.plugins.found[name].error or None

    def advance(self, seconds: float) -> None:
        self._ahead += seconds

    def drain(self) -> None:
        self.hub.jobs.drain()

    def doctor(self) -> dict[str, Diagnosis]:
        """The rows of `norns doctor --offline`, by name."""
        return {row.name: row for row in doctor.examine(self.me, offline=True)}

    def command(self, *arguments: str) -> str:
        """Runs `norns` in a new process on this home, and returns what it printed. It has only installed plugins."""
        argv = [sys.executable, "-m", "norns_mcp", *arguments]
        done = subprocess.run(
            argv, env=self.env, input="", capture_output=True, encoding="utf-8", check=False
        )
        if done.returncode:
            raise AssertionError(f"norns ended with {done.returncode}: {done.stderr}")
        return done.stdout

    @shared_property
    def human(self) -> Human:
        """An admin named `admin`, created on first use."""
        return self.hub.write(engine.users.create_first, "admin", _key())

    @property
    def me(self) -> Person:
        """`human`, as the caller of Norns's own services."""
        return AtTerminal(self.hub, Agent(), lambda: self.human)

    @property
    def env(self) -> dict[str, str]:
        """The environment for a `norns` process on this home."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("NORNS_")}
        return {**inherited, "NORNS_HOME": str(self.home), "NORNS_DATABASE_URL": self.url}

    def board(self, text: str | None = None, /, **stage: Any) -> str:
        """Applies a board file's text; or else a board `test` whose one stage, `work`, has these keys."""
        if text is None:
            draft = boards.draft(
                self.hub, {"name": "test", "prefix": "T", "stage": [{"name": "work", **stage}]}
            )
        else:
            draft = boards.from_text(self.hub, text, "the board", self.home)[0]
        name: str = self.hub.write(engine.revisions.apply, self.human, draft)["name"]
        return name

    def connector(
        self, kind: str, name: str | None = None, /, secrets: Json | None = None, **values: str
    ) -> SavedConnector:
        """Adds or replaces a connector. Values for the kind's `SecretStr` fields are stored as secrets."""
        hidden = {each["name"] for each in connectors.kinds(self.hub).get(kind, ()) if each["secret"]}
        settings = {key: value for key, value in values.items() if key not in hidden}
        secrets = {**{key: values[key] for key in hidden & values.keys()}, **(secrets or {})}
        return connectors.add(self.me, kind, name, settings, secrets, replace=True)

    def test_connector(self, name: str) -> str:
        """What `norns connector test` says. A failure is raised as `Refusal`."""
        return connectors.test(self.me, name)

    def items(self, kind: str, query: str = "") -> Iterable[Item]:
        """What a connector kind's `cards` function finds for `norns card import`. No card is made."""
        return batches.search(self.hub, kind, None, query)

    def start_in(self, folder: str | os.PathLike[str]) -> None:
        """Makes the agent act as a server started in this folder does."""
        from norns_mcp.paths import repository

        checkout, main, _, card = repository(folder) or (None, None, None, None)
        self.agent = replace(self.agent, checkout=checkout, repo=main, card=card)

    def repository(self, files: Files | None = None) -> Repository:
        """Makes a git repository on `main`, and starts the agent in it. Each card filed afterwards works there."""
        folder = tempfile.mkdtemp(prefix="repository-", dir=self.home.parent)
        self.start_in(path := repositories.make(folder, files))
        return Repository(path)

    def call(self, name: str, /, **arguments: Any) -> Any:
        """Calls any tool, through the same authorization as a call over MCP."""
        return dispatch.call(self.hub, self.agent, name, arguments)

    def card(self, title: str = "A card", **fields: Any) -> str:
        card: str = self.call("card_create", title=title, **fields)["id"]
        return card

    def claim(self, card: str | None = None, **arguments: Any) -> Lease:
        """Claims a stage, and reads every page of its brief."""
        page = first = self.call("stage_claim", card=card, **arguments)
        if first["lease"] is None:
            raise AssertionError(f"Nothing was claimed: {first['reason']}")
        lease = Lease(
            self, *(first[key] for key in ("lease", "card", "stage", "brief", "tools", "workspace"))
        )
        while "cursor" in page:
            page = self.call("stage_brief", lease=lease.lease, cursor=page["cursor"])
            lease.brief += page["brief"]
            lease.tools += page["tools"]
        return lease

    def tracks(self, card: str) -> dict[str, str]:
        """Each track's status, by stage."""
        return {track["stage"]: track["status"] for track in self.call("card_get", card=card)["tracks"]}

    def checks(self, card: str) -> dict[str, CheckResult]:
        """Runs background work, and returns the card's latest results by name: those of a submit, or of a landing."""
        self.drain()
        ran = [visit["checks"] for visit in self.history(card)["visits"] if visit["checks"]]
        return {
            each["name"]: CheckResult(each["status"], each["output"]) for each in (ran[-1] if ran else ())
        }

    def inbox(self) -> list[InboxLine]:
        return self.hub.read(engine.requests.inbox, Agent())

    def review(self, request: str) -> Review:
        """All that a human is shown about a request."""
        return requests.review(self.me, request)

    def events(self, card: str) -> list[LoggedEvent]:
        return self.hub.read(engine.events.page, card, 0, 100_000)

    def history(self, card: str) -> CardHistory:
        """A card with its `visits`: their handoffs, runs, requests and writes."""
        return cards.history(self.me, card)

    def run(self, run_id: int) -> RunDetail:
        """The `brief`, `calls` and `output` of a run that `history` lists."""
        return cards.run(self.me, run_id)

    def approve(self, request: str, comment: str = "") -> Settled:
        return requests.decide(self.me, request, Decision("approve", comment))

    def reject(self, request: str, comment: str = "No.") -> Settled:
        return requests.decide(self.me, request, Decision("reject", comment))

    def answer(self, request: str, text: str, data: Any = None) -> Settled:
        return requests.decide(self.me, request, Decision("answer", text, data=data))

    def refresh(self, request: str, comment: str = "") -> SubmitResult:
        """Observes a gate's submission again. Its checks run in the next `drain`."""
        return requests.refresh(self.me, request, comment)

    def start(self, *keys: str) -> StartedCards:
        """Takes cards out of the backlog."""
        return cards.start(self.me, keys)

    def comment(self, card: str, text: str) -> Commented:
        """Comments as the human."""
        return cards.comment(self.me, card, text)

    def move(self, card: str, stage: str, comment: str = "") -> CardState:
        return cards.move(self.me, card, stage, comment)

    def cancel(self, card: str, comment: str = "") -> CardState:
        return cards.cancel(self.me, card, comment)

    def release(self, card: str, stage: str | None = None) -> CardState:
        """Revokes a card's leases, or one stage's."""
        return cards.release(self.me, card, stage)

    def hold(self, card: str, stages: list[str]) -> CardHolds:
        """Sets the stages before which a card stops. An empty list clears them."""
        return cards.hold(self.me, card, stages)

    def fork(self, card: str, stage: str) -> ForkReport:
        return forks.fork(self.me, card, stage)

    def pause(self, board: str) -> BoardPause:
        return set_paused(self.me, board, True)

    def resume(self, board: str) -> BoardPause:
        return set_paused(self.me, board, False)

    def land(self, card: str, message: str = "") -> LandingResult:
        """As `norns card land`: says where the card is once it has landed, or its landing has stopped."""
        result = landing.land(self.me, card, message)
        self.drain()
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hub.close()
