"""`norns doctor`."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from norns_mcp.cli import doctor_agents
from norns_mcp.cli.session import Session, with_session
from norns_mcp.errors import Refusal
from norns_mcp.services.doctor import basics, examine
from norns_mcp.values import Json, one_line


@click.command("doctor")
@click.option("--offline", is_flag=True, help="Do not contact the connectors' systems, or a shared hub.")
@with_session()
def doctor(session: Session, offline: bool) -> None:
    """Check the installation, and say how to fix it. Fails if any check does; a warning is no failure."""
    hub, is_attached = session.hub, session.attachment is not None
    found = basics(hub, is_attached)
    if all(each.status != "failed" for each in found):
        found += examine(session.me, offline, is_attached)
        if session.attachment and not offline:
            found += doctor_agents.shared_hub(session.home, session.attachment)
            found += doctor_agents.kept_work(hub, session.agent, session.attachment)
        found += doctor_agents.clients(session.me, Path(session.agent.checkout or os.getcwd()))
        found += doctor_agents.profiles(session.me, is_attached)
    rows = hub.connectors.redactor.value([asdict(each) for each in found])
    session.emit(rows, "\n".join(_lines(rows)))
    if failed := [each["name"] for each in rows if each["status"] == "failed"]:
        raise Refusal(
            "unavailable", f"Failed: {', '.join(dict.fromkeys(failed))}. Each row says how to fix it."
        )


def _lines(rows: list[Json]) -> Iterator[str]:
    """Not a table, which would cut a long line just where it says what to do."""
    width = max(len(each["name"]) for each in rows)
    for each in rows:
        yield f"{each['status']:<7}  {each['name']:<{width}}  {one_line(each['detail'])}"
        if each["fix"] and each["status"] != "ok":
            yield f"{'':<{width + 9}}  Fix: {one_line(each['fix'])}"
