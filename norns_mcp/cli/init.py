"""`norns init`."""

import getpass

import click

from norns_mcp import engine
from norns_mcp.cli.session import Session, with_session
from norns_mcp.engine.actors import NORNS, Human
from norns_mcp.errors import Refusal


def default_name() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        return "admin"
    return "admin" if name.casefold() == NORNS else name


def create_first_human(session: Session) -> Human:
    name = session.user or default_name()
    key = engine.users.NewKey.under(session.password(f"Choose a Norns password for {name}", new=True))
    return session.hub.write(engine.users.create_first, name, key)


@click.command("init")
@click.option(
    "--force", is_flag=True, help="Save a backup, then start afresh. You keep your name and password."
)
@with_session(human=True)
def init(session: Session, force: bool) -> None:
    """Create the first human, who chooses the password that decisions need."""
    hub, backup = session.hub, None
    known = hub.read(engine.users.everyone)
    if known and not force:
        fixes = "`norns user reset` replaces a forgotten password; --force starts afresh."
        raise Refusal("conflict", f"{hub.home} is set up already. {fixes}")
    if known:
        name = hub.read(engine.users.find, session.user).name
        password = session.password(f"Norns password for {name}")
        engine.users.unlock(hub.store, name, password).require("admin")
    if force:
        from norns_mcp.hub.data import start_afresh

        backup = str(start_afresh(hub))
    if known:
        human = hub.write(engine.users.create_first, name, engine.users.NewKey.under(password))
    else:
        human = create_first_human(session)
    saved = f" What was there is saved in {backup}." if backup else ""
    text = f"{hub.home} is ready, and {human.name} decides there.{saved} Next, in a repository: norns setup claude"
    session.emit({"home": str(hub.home), "user": human.name, "backup": backup}, text)
