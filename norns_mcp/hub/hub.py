"""Builds one process's parts and connects them. The store and the plugins are opened on first use.

Nothing else in `hub/` imports this module. A part is given the other parts that it uses, and a function that needs
several names them in a protocol, which `Hub` satisfies.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from norns_mcp import engine, paths
from norns_mcp.hub.changes import Changes
from norns_mcp.hub.database import Database
from norns_mcp.hub.jobs.runner import Runner
from norns_mcp.hub.jobs.subscriptions import Subscriptions
from norns_mcp.hub.secrets.connectors import Connectors
from norns_mcp.hub.secrets.vault import Vault
from norns_mcp.hub.threads import Threads, shared_property
from norns_mcp.hub.tools.calllog import CallLog
from norns_mcp.hub.tools.keeper import Keeper

if TYPE_CHECKING:
    from norns_mcp.engine.actors import Agent
    from norns_mcp.engine.leases import Place
    from norns_mcp.hub.catalogue import Catalogue
    from norns_mcp.hub.jobs.periodic import Periodics
    from norns_mcp.hub.plugins import Plugins
    from norns_mcp.hub.rate_limit import RateLimit
    from norns_mcp.hub.secrets.redaction import Redactor
    from norns_mcp.hub.settings import Settings
    from norns_mcp.model.rows import JobRow
    from norns_mcp.model.views.boards import Proposal
    from norns_mcp.model.views.cards import Imported
    from norns_mcp.model.work import CheckOutcome
    from norns_mcp.plugin.contracts import Check, Event, Handoff, ImportOptions, LandingMode, Notice
    from norns_mcp.plugin.forge import Forge
    from norns_mcp.plugin.host import OwnWrite
    from norns_mcp.store.database import Store, Tx
    from norns_mcp.values import Json

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger(__name__)

REFRESH_SECONDS = 0.25
"""How old this process's view of the connectors may be, where asking means a trip to PostgreSQL."""


class Hub:
    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        url: str | None = None,
        plugins: Mapping[str, object] | None = None,
        clock: Callable[[], float] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """`url` defaults to NORNS_DATABASE_URL; "" is SQLite. `plugins` are added to the installed ones."""
        self.home = paths.home_path(home)
        self.url = os.environ.get("NORNS_DATABASE_URL", "") if url is None else url
        self.stopping = threading.Event()
        self.closing = ExitStack()
        self.threads = Threads()
        self.vault = Vault(self.home)
        database = self._database = Database(self.home, self.url, clock, self._prepare)
        self.connectors = Connectors(database, self.vault, self.threads, lambda name: self.plugins.kind(name))
        self.changes = Changes(database, self.threads, self.stopping)
        self.calls = CallLog(database, self.connectors.redactor)
        self.keeper = Keeper(database)
        self.jobs = Runner(
            database,
            self.threads,
            self.stopping,
            ready=self.ready,
            handle=self._handle,
            upkeep=self._upkeep,
            periodic=lambda: self.periodics.keys(),
            max_checks=lambda: self.settings.max_checks,
        )
        self.closing.callback(self.keeper.close)
        self.closing.callback(self.connectors.close)
        self.is_ready = False
        self.before_link: Callable[[], None] = lambda: None
        """A process that can serve the Control Room sets this, to start listening before it gives a link."""
        self.enforcers: set[str] = set()
        self._subscriptions = Subscriptions()
        self._given, self._overrides = plugins or {}, settings or {}
        self._as_installed = plugins is None and not settings
        self._can_write = False
        self._opening = threading.RLock()
        self._refreshed = self._flushed = 0.0

    @shared_property
    def settings(self) -> Settings:
        from norns_mcp.hub.settings import load

        return load(self.home, **self._overrides)

    @shared_property
    def rate_limit(self) -> RateLimit:
        from norns_mcp.hub.rate_limit import RateLimit

        return RateLimit(self.settings.rate_limit)

    @cached_property
    def _home_flag(self) -> list[str]:
        return paths.home_flag(self.home)

    def command(self, *words: str) -> str:
        """A `norns` command on this home, for a person to paste."""
        return paths.command_line(["norns", *words, *self._home_flag])

    @shared_property
    def plugins(self) -> Plugins:
        from norns_mcp.hub.plugins import Plugins

        return Plugins(self.threads, self._given, self.connectors.redactor.text)

    @shared_property
    def catalogue(self) -> Catalogue:
        from norns_mcp.hub.catalogue import Catalogue

        return Catalogue(self.plugins, self.connectors)

    @shared_property
    def periodics(self) -> Periodics:
        from norns_mcp.hub.jobs.periodic import Periodics

        return Periodics(self)

    @property
    def store(self) -> Store:
        return self._database.store

    def _prepare(self, store: Store) -> None:
        store.redact, store.on_jobs = self.connectors.redactor.value, self.jobs.on_added
        store.on_event = self._subscriptions.on_event
        if len(password := getattr(store.driver, "password", "")) >= 12:
            # A shorter one is likely a word such as "postgres" or "norns", which masking would take out of cards.
            self.connectors.redactor.add(password)
        if not store.read(engine.boards.visible):
            from norns_mcp.hub.boards import create_starter

            store.write(create_starter)
            if store.local:
                self.vault.create()

    def ready(self) -> None:
        """Loads the plugins, once, and catches up with connectors that other processes have changed."""
        if not self.is_ready:
            from norns_mcp.hub import origins
            from norns_mcp.hub.rules import note_enforcers

            with self._opening:
                if not self.is_ready:
                    if self.settings.exposed and not self.store.read(engine.homes.was_exposed):
                        self.store.write(engine.homes.mark_exposed)
                    self.connectors.refresh()
                    self.enforcers = note_enforcers(self.store, self.plugins)
                    origins.remember(self.home, self.plugins.working())
                    self.is_ready = True
        elif self.store.local or time.monotonic() - self._refreshed > REFRESH_SECONDS:
            self._refreshed = time.monotonic()
            self.connectors.refresh()
        self._subscriptions.refresh(self)

    def redactor(self) -> Redactor:
        self.connectors.refresh()
        return self.connectors.redactor

    def read(self, command: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.store.read(command, *args, **kwargs)

    def write(self, command: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        if not (self.is_ready or self._can_write):
            self._prepare_to_write()
        return self.store.write(command, *args, **kwargs)

    def _prepare_to_write(self) -> None:
        """A write needs the secrets to redact and the plugins' subscriptions. Saved ones spare loading them."""
        from norns_mcp.hub.jobs.saved_subscriptions import SavedSubscriptions

        if not self._as_installed:
            return self.ready()
        with self._opening:
            if self.is_ready or self._can_write:
                return
            self.connectors.refresh()
            stamps = self.connectors.stamp
            saved = SavedSubscriptions(self.store, stamps)
            if (wanted := saved.load()) is not None:
                self._subscriptions.wanted, self._can_write = wanted, True
                return
            self.ready()
            if stamps == self.connectors.stamp:
                saved.save(self._subscriptions, self.plugins.found.values())

    def now(self) -> float:
        return self.store.now()

    def _handle(self, job: JobRow) -> None:
        from norns_mcp.hub.handlers import HANDLERS

        HANDLERS[job.kind](self, job)

    def _upkeep(self) -> None:
        self.keeper.tick()
        if time.monotonic() - self._flushed > 1:
            self._flushed = time.monotonic()
            self.calls.flush()

    # The rest of `plugin.host.Host`. These modules load on first use, because most commands need none of them.

    def kinds_of(self, plugin: str) -> list[str]:
        return [kind for each in self.plugins.load([plugin]) for kind in each.kinds]

    def client_files(self) -> list[str]:
        from norns_mcp.clients.facts import project_files

        return project_files()

    def notice(self, event: Event) -> Notice | None:
        from norns_mcp.hub.notices import notice

        return notice(self, event)

    def landing_mode(self, name: str) -> LandingMode | None:
        owned = self.plugins.landing_modes().get(name)
        return owned[1] if owned else None

    def forge(self, url: str, connectors: dict[str, str]) -> Forge | None:
        from norns_mcp.plugin.context import Context

        found = (
            self.plugins.call(
                each, "norns_forge", 20, context=Context(self, each.name), url=url, connectors=connectors
            )
            for each in self.plugins.implementing("norns_forge")
        )
        return next(filter(None, found), None)

    def send(self, write: OwnWrite) -> Any:
        from norns_mcp.hub.jobs.writes import send_own

        return send_own(self, write)

    def landing_checks(self, plugin: str, handoff: Handoff, workspace: Json | None) -> list[Check]:
        from norns_mcp.hub.rules import landing_checks

        return landing_checks(self, plugin, handoff, workspace)

    def trial_checks(self, plugin: str, place: Place, observed: Json) -> list[Check]:
        from norns_mcp.hub.rules import trial_checks

        return trial_checks(self, plugin, place, observed)

    def run_checks(self, checks: Iterable[Check], place: Place | None, on: str | None) -> list[CheckOutcome]:
        from norns_mcp.hub.checks import run

        return run(checks, self, place, on)

    def propose(self, agent: Agent, board: str | None, edit: Callable[[Json], None], reason: str) -> Proposal:
        from norns_mcp.hub.boards import propose

        return propose(self, agent, board, edit, reason)

    def propose_board(self, agent: Agent, definition: Json, reason: str) -> Proposal:
        from norns_mcp.hub.boards import propose_new

        return propose_new(self, agent, definition, reason)

    def import_cards(
        self,
        agent: Agent,
        board: str,
        kind: str,
        connector: str | None,
        query: str,
        limit: int,
        how: ImportOptions,
    ) -> Imported:
        from norns_mcp.hub.imports.batches import create_some, search

        return create_some(self, agent, board, kind, search(self, kind, connector, query), limit, how)

    def close(self) -> None:
        self.stopping.set()
        self.jobs.close()
        self.changes.close()
        try:
            self.closing.close()
            self.calls.flush()
        except Exception:
            log.exception("The hub did not close cleanly")
        self._database.close()
        self.threads.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
