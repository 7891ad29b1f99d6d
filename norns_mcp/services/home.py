"""Backing up, exporting, restoring and emptying a home."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from norns_mcp import engine
from norns_mcp.engine import access, numbering, setbacks
from norns_mcp.errors import Refusal, Way, run_command
from norns_mcp.files import write_private
from norns_mcp.hub.boards import create_starter
from norns_mcp.hub.secrets.vault import Vault
from norns_mcp.plugin.context import Context
from norns_mcp.services import users
from norns_mcp.services.person import Person
from norns_mcp.store import backups, exports

if TYPE_CHECKING:
    from norns_mcp.engine.actors import Human
    from norns_mcp.hub.hub import Hub
    from norns_mcp.model.views.admin import Restored, Setbacks
    from norns_mcp.store.database import Store, Tx

PACK_SECONDS = 1800


def _existing_store(me: Person) -> Store:
    """Refuse a home with no data: a mistyped path would otherwise give an empty copy that looks fine."""
    me.require("admin")
    if not me.hub.url and not (me.hub.home / "hub.db").exists():
        way = Way(terminal="Check --home and NORNS_DATABASE_URL.")
        raise Refusal("not_found", f"There is no data in {me.hub.home}.", way)
    return me.hub.store


def back_up(me: Person, folder: Path | None) -> Path:
    return backups.save(_existing_store(me), folder)


def pack(me: Person) -> list[str]:
    """Before an export: have the plugins store what another host needs. Returns their lines about what stays behind."""
    _existing_store(me)
    return _pack(me.hub)


def _pack(hub: Hub) -> list[str]:
    lines: list[str] = []
    for plugin in hub.plugins.implementing("norns_pack"):
        try:
            context = Context(hub, plugin.name)
            lines += hub.plugins.call(plugin, "norns_pack", PACK_SECONDS, context=context) or ()
        except Refusal as refusal:
            lines.append(refusal.message)
    return lines


def export_to(me: Person, file: Path) -> None:
    exports.save(_existing_store(me), file)


def export_lines(me: Person) -> Generator[bytes, None, None]:
    return exports.lines(_existing_store(me))


def reinitialize(hub: Hub, prompts: users.Prompts) -> tuple[str, Path]:
    """`start_afresh` for an admin, who keeps their name and password. Returns the name and the backup."""
    name, password = users.credentials(hub.store, prompts)
    engine.users.unlock(hub.store, name, password).require("admin")
    return name, start_afresh(hub, name, password)


def start_afresh(hub: Hub, name: str, password: str) -> Path:
    """Save a backup, then atomically replace all data with the starter board and one user. Returns the backup."""
    key = engine.users.NewKey.under(password)

    def fill(tx: Tx) -> None:
        create_starter(tx)
        engine.users.create_first(tx, name, key)

    return backups.start_afresh(hub.store, fill)


def restore(hub: Hub, source: Path, prompts: users.Prompts) -> Restored:
    """Fill an unused home. It asks for the password of its user or, if it has none, of an admin in `source`."""
    first = hub.read(engine.homes.require_unused)
    given = users.credentials(hub.store, prompts) if first else None
    human = engine.users.unlock(hub.store, *given) if given else None
    with exports.opened(source, hub.home) as staged:
        admin = None
        if not human:
            if not staged.read(engine.users.everyone):
                raise Refusal(
                    "not_found",
                    f"Neither this home nor {source} has a human.",
                    run_command("norns init", "first"),
                )
            (admin := users.unlock(staged, prompts)).require("admin")
        gone, set_back = _catch_up(hub, staged)
        if gone:
            signer = (admin or _admin_of(staged, given, prompts)) if gone.needs_signature else None
            staged.write(access.withdraw, signer, gone)

        def before(tx: Tx) -> None:
            if engine.homes.require_unused(tx) != first:
                raise Refusal("conflict", "This home's human has changed just now. Import again.")
            _adopt_keys(hub.vault, Vault(source))

        staged.write(engine.invitations.drop_all)
        backups.restore(hub.store, staged, before, lambda tx: engine.homes.keep_human(tx, human, first))
    return {
        **hub.read(engine.homes.inventory),
        "locked_connectors": _locked_connectors(hub),
        "tokens": [each["name"] for each in hub.read(engine.tokens.listing) if not each["expired"]],
        "access_checked": gone is not None,
        "withdrawn": _phrases(gone) if gone else [],
        "old_passwords": gone.passwords if gone else [],
        "setbacks": set_back,
        "left_behind": _pack(hub) if source.is_dir() else [],
    }


def _catch_up(hub: Hub, staged: Store) -> tuple[access.Withdrawn | None, Setbacks]:
    """Compare the data with the last state of the same hub that `norns init --force` saved in this home.

    The ids that the hub has given out meanwhile are marked as used in `staged`.
    """
    earlier = staged.read(access.now)
    for folder in sorted((hub.home / "backups").glob("*-before-init*"), reverse=True):
        with suppress(Refusal), exports.opened(folder, hub.home) as saved:
            later = saved.read(access.now)
            if later.hub != earlier.hub:
                continue
            staged.write(numbering.skip_past, saved.read(numbering.highest))
            if later.changed_at >= earlier.changed_at:
                cards = setbacks.between(staged.read(setbacks.progress), saved.read(setbacks.progress))
                return access.withdrawn(earlier, later), cards
    return None, setbacks.between({}, {})


def _admin_of(staged: Store, given: tuple[str, str] | None, prompts: users.Prompts) -> Human:
    """Unlock an admin's key in the data, if possible with the password that was already typed."""
    with suppress(Refusal):
        if given and (same := engine.users.unlock(staged, *given)).may("admin"):
            return same
    try:
        (admin := users.unlock(staged, prompts)).require("admin")
    except Refusal as refusal:
        raise Refusal(
            refusal.code,
            "This data holds access that has since been withdrawn. Withdrawing it again takes the password that an "
            f"admin had then. {refusal.message}",
            Way(terminal="If nobody knows one, run `norns user reset NAME --home BACKUP` first."),
        ) from None
    return admin


def _phrases(gone: access.Withdrawn) -> list[str]:
    return [
        *(f"the token {name}" for name in gone.tokens),
        *(f"the user {name}" for name in gone.users),
        *(f"roles of {name}" for name in gone.roles),
    ]


def _adopt_keys(own: Vault, brought: Vault) -> None:
    """Add a backup's encryption keys to this home's own."""
    if not own.from_environment and brought.path.is_file():
        write_private(own.path, "\n".join(dict.fromkeys([*brought.keys(), *own.keys()])))


def _locked_connectors(hub: Hub) -> list[str]:
    locked = []
    for row in hub.read(engine.connectors.rows):
        try:
            hub.vault.open(row.secrets)
        except Refusal:
            locked.append(row.name)
    return locked
