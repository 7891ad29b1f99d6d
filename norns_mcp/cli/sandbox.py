"""`norns sandbox`."""

import click

from norns_mcp.cli.session import Session, with_session
from norns_mcp.services import sandboxing
from norns_mcp.worker.profiles import Profiles


@click.command("sandbox")
@click.option(
    "--waive/--require",
    default=None,
    help="Agree that they run with your rights on a machine that has no sandbox, or take that back.",
)
@with_session(human=True)
def sandbox(session: Session, waive: bool | None) -> None:
    """Say whether unattended agents, and the checks on their work, are confined here."""
    if waive is not None:
        sandboxing.set_waived(session.me, waive)
    found = sandboxing.status(session.me)
    unconfined = Profiles(session.hub.settings).unconfined
    session.emit({**found, "unconfined": unconfined}, sandboxing.describe(found, unconfined))
