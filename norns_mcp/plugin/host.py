"""What `Context` and `Call` need from the process that runs a plugin. `Hub` provides it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

if TYPE_CHECKING:
    import threading
    from collections.abc import Callable, Iterable, Sequence
    from pathlib import Path

    from norns_mcp.engine.actors import Agent
    from norns_mcp.engine.leases import Place
    from norns_mcp.model.rows import CardRow
    from norns_mcp.model.views.boards import Proposal
    from norns_mcp.model.views.cards import Imported
    from norns_mcp.model.work import CheckOutcome
    from norns_mcp.plugin.connector import Connector
    from norns_mcp.plugin.contracts import Check, Event, Handoff, ImportOptions, LandingMode, Notice
    from norns_mcp.plugin.forge import Forge
    from norns_mcp.store.database import Tx
    from norns_mcp.values import Json

P = ParamSpec("P")
T = TypeVar("T")


class OwnWrite(NamedTuple):
    """The arguments of `context.send`, and who gave them."""

    plugin: str
    card: CardRow
    landing: Place | None
    tool: str
    connector: str | None
    args: Json
    key: str


class Transactions(Protocol):
    """Runs an engine command in one transaction."""

    def read(self, command: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    def write(self, command: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...


class PluginSettings(Protocol):
    """The keys of `hub.toml` that concern plugins."""

    @property
    def public_url(self) -> str | None:
        """The address at which other hosts reach the hub."""

    @property
    def exposed(self) -> bool:
        """Whether this process serves other hosts. `context.exposed` answers for the whole hub."""

    @property
    def check_runner(self) -> list[str]:
        """The command under which a project's code must run, if there is one."""

    @property
    def sandbox_read(self) -> list[str]:
        """Further paths that a sandbox shows."""

    @property
    def sandbox_write(self) -> list[str]:
        """Further paths that a sandbox may change."""

    @property
    def plugins(self) -> dict[str, dict[str, Any]]:
        """Each plugin's own table, by the plugin's name."""


class Redaction(Protocol):
    def text(self, text: str) -> str: ...
    def value(self, value: Any) -> Any: ...


class ConnectorLookup(Protocol):
    @property
    def redactor(self) -> Redaction: ...
    def of_kind(self, kind: str, plugin: str) -> list[Connector]: ...
    def choose(self, kind: str, chosen: str | None, plugin: str) -> Connector: ...


class ToolLookup(Protocol):
    def grants(self, allowlist: Sequence[str], tool: str) -> bool: ...
    def lobby(self, agent: Agent, allowlist: Sequence[str]) -> list[str]: ...


class Host(Transactions, Protocol):
    @property
    def home(self) -> Path: ...
    @property
    def url(self) -> str: ...
    @property
    def settings(self) -> PluginSettings: ...
    @property
    def stopping(self) -> threading.Event: ...
    @property
    def connectors(self) -> ConnectorLookup: ...
    @property
    def catalogue(self) -> ToolLookup: ...
    def redactor(self) -> Redaction: ...
    def now(self) -> float: ...
    def kinds_of(self, plugin: str) -> list[str]: ...
    def landing_mode(self, name: str) -> LandingMode | None: ...
    def forge(self, url: str, connectors: dict[str, str]) -> Forge | None: ...
    def client_files(self) -> list[str]: ...

    # Verbs that involve other plugins or the vault, and so are more than one engine command.
    def notice(self, event: Event) -> Notice | None: ...
    def send(self, write: OwnWrite) -> Any: ...
    def landing_checks(self, plugin: str, handoff: Handoff, workspace: Json | None) -> list[Check]: ...
    def trial_checks(self, plugin: str, place: Place, observed: Json) -> list[Check]: ...
    def run_checks(
        self, checks: Iterable[Check], place: Place | None, on: str | None
    ) -> list[CheckOutcome]: ...
    def propose(
        self, agent: Agent, board: str | None, edit: Callable[[Json], None], reason: str
    ) -> Proposal: ...
    def propose_board(self, agent: Agent, definition: Json, reason: str) -> Proposal: ...
    def import_cards(
        self,
        agent: Agent,
        board: str,
        kind: str,
        connector: str | None,
        query: str,
        limit: int,
        how: ImportOptions,
    ) -> Imported: ...
