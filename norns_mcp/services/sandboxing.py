"""Whether unattended agents are confined on this machine, and a human's agreement where they cannot be."""

from typing import TypedDict

from norns_mcp import engine
from norns_mcp.plugin.helpers import sandbox
from norns_mcp.services.person import Person


class Confinement(TypedDict):
    missing: str | None
    """Why this machine has no sandbox."""
    waived: bool


def status(me: Person) -> Confinement:
    return {"missing": sandbox.why_missing(), "waived": me.hub.read(engine.sandboxing.is_waived)}


def set_waived(me: Person, waived: bool) -> None:
    me.hub.write(engine.sandboxing.set_waived, me.human, waived)


def describe(found: Confinement, unconfined: list[str]) -> str:
    """`unconfined` are the profiles that do not ask for the sandbox."""
    then = "run with your rights, as a human has agreed" if found["waived"] else "do not start"
    said = "Unattended agents and their checks run in a sandbox."
    if found["missing"]:
        said = f"{found['missing']}, so unattended agents and their checks {then}."
    if unconfined:
        names = ", ".join(unconfined)
        said += f" But these profiles in hub.toml lack `sandbox = true`, and run with your rights: {names}."
    return said
