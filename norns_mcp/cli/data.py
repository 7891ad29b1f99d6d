"""`norns backup`, `norns export` and `norns import`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import click

from norns_mcp.cli.session import Session, with_session
from norns_mcp.errors import Refusal, counted
from norns_mcp.model.views.admin import Restored, Setbacks
from norns_mcp.services import home
from norns_mcp.values import printable

_PATH = click.Path(path_type=Path)


def _warn(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line), err=True)


def _about_access(found: Restored) -> Iterator[str]:
    if found["withdrawn"]:
        yield f"Withdrawn again, as before the restore: {', '.join(found['withdrawn'])}."
    if found["old_passwords"]:
        names = ", ".join(found["old_passwords"])
        yield f"An earlier password works again for {names}. Run `norns user password` for each."
    if not found["access_checked"] and (found["tokens"] or found["users"][1:]):
        tokens = f", and so do these tokens: {', '.join(found['tokens'])}" if found["tokens"] else ""
        yield (
            f"These users have access{tokens}. If any was withdrawn after the data was saved, this home cannot know: "
            "run `norns user remove` or `norns token revoke` before you start the hub."
        )


def _about_cards(found: Setbacks) -> Iterator[str]:
    if landed := ", ".join(found["landed"]):
        yield (
            f"Landed since the backup, but not landed in this data: {landed}. "
            "Cancel any that is open, or agents will work on it again."
        )
    if reopened := ", ".join(found["reopened"]):
        yield f"Ended since the backup, and now open again: {reopened}."
    if missing := ", ".join(found["missing"]):
        yield f"Filed since the backup, and now gone: {missing}."


@click.command("backup")
@click.argument("folder", type=_PATH, required=False)
@with_session()
def backup(session: Session, folder: Path | None) -> None:
    """Save the data, hub.toml and hub.key as FOLDER, or in it if it exists. Default: backups/ in the home."""
    saved = home.back_up(session.me, folder and folder.expanduser().absolute())
    key = (saved / "hub.key").exists()
    about = "It holds the encryption key: keep it private." if key else "It holds no encryption key."
    session.emit({"path": str(saved), "key": key}, f"Saved {saved}\n{about}")


@click.command("export")
@click.argument("file", type=_PATH, required=False)
@with_session()
def export(session: Session, file: Path | None) -> None:
    """Write all data to a new FILE, or to stdout. Secrets stay encrypted, and the key stays here."""
    if not file and session.out.isatty():
        raise Refusal("invalid", "Say where to: `norns export FILE`.")
    _warn(home.pack(session.me))
    if file and str(file) != "-":
        home.export_to(session.me, file := file.expanduser().absolute())
        return session.emit({"path": str(file)}, f"Exported to {file}")
    try:
        with closing(home.export_lines(session.me)) as lines:
            session.out.buffer.writelines(lines)
        session.out.flush()
    except OSError as error:
        raise Refusal("unavailable", f"The export is incomplete: {error.strerror}.") from None


@click.command("import")
@click.argument("source", type=_PATH)
@with_session(human=True)
def restore(session: Session, source: Path) -> None:
    """Fill an empty home from an export, a backup or another SQLite home. Its users replace this home's."""
    found = home.restore(session.hub, source.expanduser(), session)
    totals = f"Imported {counted(found['cards'], 'card')} on {counted(found['boards'], 'board')}."
    session.emit(found, f"{totals} Users: {', '.join(found['users'])}.")
    _warn([*_about_access(found), *_about_cards(found["setbacks"]), *found["left_behind"]])
    if locked := found["locked_connectors"]:
        advice = f"Copy the old home's hub.key to {session.home}, or put it in NORNS_ENCRYPTION_KEY."
        click.echo(f"The secrets of {', '.join(locked)} need the key that encrypted them. {advice}", err=True)
