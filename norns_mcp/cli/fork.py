"""`norns card fork`."""

import subprocess

import click

from norns_mcp import engine
from norns_mcp.cli import wording
from norns_mcp.cli.session import Session, with_session
from norns_mcp.values import Json


@click.command("fork")
@click.argument("key", metavar="CARD")
@click.option("--at", "stage", required=True, metavar="STAGE", help="The first stage to do anew.")
@with_session(human=True)
def fork(session: Session, key: str, stage: str) -> None:
    """Start a new card at a stage, reusing the accepted handoffs that lead there."""
    result = session.hub.write(engine.forks.fork, session.human, key, stage)
    reused = ", ".join(result["reused"]) or "nothing"
    lines = [f"{wording.whereabouts(result)} It reuses {reused} from {result['forked_from']}."]
    result["drift"] = _drift(result["repo"], result["base"]) if result["base"] else None
    if drift := result["drift"]:
        lines.append(_describe(result["base"][:12], drift))
    session.emit(result, "\n".join(lines))


def _drift(repo: str | None, base: str) -> Json | None:
    """How far the checkout has moved from the commit on which the reused work began. None if it has not."""

    def git(*arguments: str) -> list[str]:
        command = ["git", "-C", str(repo), *arguments]
        return subprocess.run(command, capture_output=True, check=True, text=True, timeout=60).stdout.split()

    unknown = {"head": None, "gained": None, "lost": None}
    try:
        head = git("rev-parse", "HEAD")[0] if repo else None
        if head in (None, base):
            return None if head else unknown
        lost, gained = git("rev-list", "--left-right", "--count", "--end-of-options", f"{base}...{head}")
    except (OSError, subprocess.SubprocessError):
        return unknown
    return {"head": head, "gained": int(gained), "lost": int(lost)}


def _describe(base: str, drift: Json) -> str:
    if drift["head"] is None:
        return f"The reused work began on {base}. Its checkout is not here, so any drift since is unknown."
    lost = f" and lost {drift['lost']}" if drift["lost"] else ""
    head = drift["head"][:12]
    return f"The base has drifted: it has gained {drift['gained']} commit(s){lost}. See `git log {base}...{head}`."
