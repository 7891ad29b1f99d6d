"""The checks that `norns doctor` runs on a home. Each row that is not ok says how to fix it."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from norns_mcp import engine
from norns_mcp.engine.actors import NORNS
from norns_mcp.errors import Refusal, counted
from norns_mcp.hub import boards
from norns_mcp.hub.hub import Hub
from norns_mcp.installation import Package, install_command
from norns_mcp.model.rows import BoardRow
from norns_mcp.plugin.context import Context
from norns_mcp.plugin.contracts import Diagnosis
from norns_mcp.services import connectors, jobs
from norns_mcp.services.lost_plugins import LostPlugins
from norns_mcp.services.person import Person
from norns_mcp.store.drivers import SQLite
from norns_mcp.values import digest

Rows = Iterator[Diagnosis]
PLUGIN_SECONDS = 20


def attempt(name: str, fix: str, look: Callable[[], Iterable[Diagnosis]]) -> list[Diagnosis]:
    """Run one check. A refusal becomes a failed row, so that the other checks still run."""
    try:
        return list(look())
    except Refusal as refusal:
        return [Diagnosis(name, "failed", refusal.worded("terminal"), fix)]


def basics(hub: Hub, is_attached: bool = False) -> list[Diagnosis]:
    """Check the settings and the database, which every other check needs."""
    settings = attempt("settings", "Correct hub.toml, or move it away.", lambda: _settings(hub))
    fix = "Check --home and NORNS_DATABASE_URL, or restore a backup."
    database = attempt("database", fix, lambda: _database(hub))
    return [*settings, *(each for each in database if each.status == "failed" or not is_attached)]


def is_shared(me: Person) -> bool:
    """Whether this home is a team's hub, whose agents run on other hosts."""
    return Context(me.hub, NORNS).exposed


def examine(me: Person, offline: bool, is_attached: bool = False) -> Rows:
    """`is_attached` is for a repository on a shared hub, whose people and boards are not this home's."""
    me.require("admin")
    hub = me.hub
    hub.ready()
    yield from _home(hub)
    if hub.connectors.rows or not is_attached:
        yield from attempt("key", "Restore the key, or add each connector again.", lambda: _key(hub))
    yield from () if is_attached else _humans(hub)
    yield from _plugins(hub)
    yield from (lost := LostPlugins(hub)).rows()
    if stalled := jobs.stalled(me):
        yield Diagnosis("background work", "warning", stalled.message, stalled.advice("terminal"))
    yield from hub.periodics.diagnose()
    tests = {name: hub.threads.submit(partial(_connector, me, name, offline)) for name in hub.connectors.rows}
    yield from (lost.blamed(f"connector {name}") or test.result() for name, test in tests.items())
    for row in () if is_attached else hub.read(engine.boards.visible):
        yield from [blamed] if (blamed := lost.blamed(f"board {row.name}")) else _board(hub, row)
    for plugin in hub.plugins.implementing("norns_doctor"):
        look = partial(_plugin_rows, hub, plugin.name)
        yield from attempt(f"plugin {plugin.name}", "Update the plugin, or tell its author.", look)


def _settings(hub: Hub) -> Rows:
    changed = ", ".join(sorted(hub.settings.model_fields_set))
    yield Diagnosis("settings", "ok", f"Set: {changed}." if changed else "The defaults.")


def _database(hub: Hub) -> Rows:
    count, driver = len(hub.read(engine.boards.visible)), hub.store.driver
    yield Diagnosis(
        "database", "ok", f"{'SQLite' if hub.store.local else 'PostgreSQL'}, with {counted(count, 'board')}."
    )
    if isinstance(driver, SQLite):
        version = driver.dbapi.sqlite_version
        if driver.wal_is_safe:
            yield Diagnosis("sqlite", "ok", f"Version {version}, in WAL mode.")
        else:
            detail = f"Version {version} can lose commits in WAL mode, so a slower journal is used."
            command = install_command(plugins=[Package("pysqlite3")])
            fix = f"Use a Python with SQLite 3.51.3 or later, or run `{command}`."
            yield Diagnosis("sqlite", "warning", detail, fix)


def _home(hub: Hub) -> Rows:
    own = [hub.home / name for name in ("hub.db", "hub.key")]
    if os.name == "posix" and hub.home.stat().st_mode & 0o011:
        for path in (each for each in own if each.exists() and each.stat().st_mode & 0o066):
            yield Diagnosis(
                "home", "failed", f"Others can read {path}.", f"chmod 600 {shlex.quote(str(path))}"
            )
    if not os.access(hub.home, os.W_OK):
        yield Diagnosis(
            "home", "failed", f"{hub.home} is read-only.", "Correct its owner or its permissions."
        )
    elif (free := shutil.disk_usage(hub.home).free) < 100 << 20:
        yield Diagnosis("home", "warning", f"{hub.home} has {free >> 20} MiB left.", "Free some space.")
    else:
        yield Diagnosis("home", "ok", str(hub.home))


def _key(hub: Hub) -> Rows:
    sealed = [row.secrets for row in hub.connectors.rows.values() if row.secrets]
    if hub.vault.keys():
        hub.vault.seal({"is the key": "usable"})
    for each in sealed:
        hub.vault.open(each)
    yield Diagnosis(
        "key",
        "ok",
        f"It opens the secrets of {counted(len(sealed), 'connector')}." if sealed else "No secrets yet.",
    )


def _humans(hub: Hub) -> Rows:
    if people := hub.read(engine.users.everyone):
        yield Diagnosis("users", "ok", f"{counted(len(people), 'user')}.")
    else:
        yield Diagnosis("users", "warning", "Nobody can decide a gate yet.", "Run `norns init`.")


def _plugins(hub: Hub) -> Rows:
    yield Diagnosis("plugins", "ok", ", ".join(plugin.name for plugin in hub.plugins.working()))
    for plugin in hub.plugins.load():
        if plugin.error:
            fix = f"Install {plugin.source} again, or uninstall it."
            yield Diagnosis(f"plugin {plugin.name}", "failed", f"It failed to load: {plugin.error}", fix)


def _plugin_rows(hub: Hub, name: str) -> list[Diagnosis]:
    plugin, context = hub.plugins.found[name], Context(hub, name)
    return hub.plugins.collect(plugin, "norns_doctor", Diagnosis, PLUGIN_SECONDS, context=context)


def _connector(me: Person, name: str, offline: bool) -> Diagnosis:
    hub = me.hub

    try:
        hub.connectors.named(name).config  # noqa: B018
        if hub.plugins.kind(hub.connectors.row(name).kind)[1].test_sends:
            detail = f"Not contacted. `norns connector test {name}` sends a test message."
        else:
            detail = "Not contacted." if offline else connectors.test(me, name)
    except Refusal as refusal:
        fix = connectors.fix(hub, name, refusal)
        return Diagnosis(f"connector {name}", "failed", refusal.worded("terminal"), fix)
    return Diagnosis(f"connector {name}", "ok", detail)


def _board(hub: Hub, row: BoardRow) -> Rows:
    stored, name = hub.read(engine.boards.revision, row).definition, f"board {row.name}"
    fix = f"Correct it: `norns board export {shlex.quote(row.name)}`, edit, and apply."
    problems = attempt(name, fix, lambda: _validity(hub, stored))
    problems += _lacking_connectors(hub, row)
    if row.source and Path(row.source).is_absolute():
        problems += _drift(hub, row, stored, Path(row.source))
    yield from problems or [Diagnosis(name, "ok", f"Revision {row.revision}.")]


def _validity(hub: Hub, stored: dict[str, object]) -> list[Diagnosis]:
    boards.draft(hub, stored)
    return []


def _lacking_connectors(hub: Hub, row: BoardRow) -> Rows:
    board = hub.read(engine.boards.definition, row)
    lacking: dict[str, tuple[str, str]] = {}
    users = [(each.allowlist, board.connectors | each.connectors) for each in board.stage]
    for allowlist, chosen in [*users, (board.lobby, board.connectors)]:
        for entry in hub.catalogue.granted(allowlist).values():
            if entry.kind and not entry.connector:
                try:
                    hub.connectors.choose(entry.kind, chosen.get(entry.kind), entry.plugin)
                except Refusal as refusal:
                    lacking.setdefault(refusal.message, (entry.name, refusal.advice("terminal")))
    for cause, (tool, fix) in lacking.items():
        yield Diagnosis(
            f"board {row.name}",
            "failed",
            f"{tool} cannot work. {cause}",
            fix or "See the connector's own row.",
        )


def _drift(hub: Hub, row: BoardRow, stored: dict[str, object], path: Path) -> Rows:
    file, board = shlex.quote(str(path)), shlex.quote(row.name)
    export = f"`norns board export {board} > {file}` rewrites the file."
    try:
        if digest(boards.from_file(hub, path)[0].definition) != digest(stored):
            fix = f"`norns board apply {file}` takes the file; {export}"
            yield Diagnosis(
                f"board {row.name}", "warning", f"{path} differs from revision {row.revision}.", fix
            )
    except Refusal as refusal:
        yield Diagnosis(f"board {row.name}", "warning", refusal.worded("terminal"), export)
