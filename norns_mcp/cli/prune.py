"""`norns prune`."""

from collections.abc import Callable
from functools import partial

import click

from norns_mcp.attachment import Attachment
from norns_mcp.cli.session import Session, with_session
from norns_mcp.errors import Refusal
from norns_mcp.plugin.contracts import Leftover
from norns_mcp.services import pruning


@click.command("prune")
@click.option(
    "--days",
    type=click.IntRange(0, 36_500),
    default=30,
    show_default=True,
    help="Keep the evidence of cards that ended less than this many days ago.",
)
@click.option("--dry-run", is_flag=True, help="Only list it.")
@with_session(human=True)
def prune(session: Session, days: int, dry_run: bool) -> None:
    """List what ended cards have left behind, and remove it for good. Work that has yet to land stays.

    In a repository that is attached to a shared hub, it is about this computer's files only."""
    lines, remove = _on_laptop(session, session.attachment) if session.attachment else _at_home(session, days)
    if not session.as_json:
        session.say("\n".join(lines) or "There is nothing to remove.")
    removes = bool(lines) and not dry_run
    if removes:
        remove()
    session.emit({"found": lines, "removed": removes}, lambda: session.say("Removed.") if removes else None)


def _at_home(session: Session, days: int) -> tuple[list[str], Callable[[], None]]:
    found = pruning.find(session.me, days)
    return found.lines, partial(pruning.remove, session.me, found)


def _on_laptop(session: Session, attached: Attachment) -> tuple[list[str], Callable[[], None]]:
    from norns_mcp.laptop.files import CardFiles

    files = CardFiles(session.hub, session.agent, attached)
    session.closing.callback(files.close)

    def look() -> list[Leftover]:
        try:
            return files.tidy(again=True)
        except Refusal as refusal:
            if not refusal.details.get("owner_removed"):
                raise
            return files.abandon()

    found = look()

    def remove() -> None:
        for each in found:
            each.remove()
        look()

    return [each.what for each in found], remove
