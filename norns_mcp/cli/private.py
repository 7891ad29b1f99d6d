"""`norns private`."""

import click

from norns_mcp import engine
from norns_mcp.cli.session import Session, with_session
from norns_mcp.errors import Refusal


@click.command("private")
@with_session(human=True)
def private(session: Session) -> None:
    """Declare that this hub no longer serves other hosts, so that checks need no `check_runner`.

    The next start with a public URL undoes it.
    """
    hub = session.hub
    if hub.settings.exposed:
        raise Refusal(
            "conflict",
            "This hub has a public URL. Remove it from hub.toml or NORNS_PUBLIC_URL, and run this again.",
        )
    session.human.require("admin")
    hub.write(engine.memory.remember, "norns", "exposed", None)
    session.emit({"private": True}, "This hub is private. Without a `check_runner`, checks run as your user.")
