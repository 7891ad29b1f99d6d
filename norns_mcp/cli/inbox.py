"""`norns inbox`."""

from pathlib import Path

import click

from norns_mcp import engine
from norns_mcp.cli import wording
from norns_mcp.cli.session import Session, with_session
from norns_mcp.errors import Refusal
from norns_mcp.values import Json


@click.command("inbox")
@click.argument("request", required=False)
@click.option("--board", help="Only this board's requests.")
@click.option("--list", "only_list", is_flag=True, help="Print the list, also on a terminal.")
@click.option(
    "--evidence", type=click.Path(file_okay=False, path_type=Path), help="Save REQUEST's evidence here."
)
@with_session(human=True)
def inbox(
    session: Session, request: str | None, board: str | None, only_list: bool, evidence: Path | None
) -> None:
    """Review what waits for a human, one request after another. Without a terminal, list it or show one."""
    hub = session.hub
    interactive = (
        session.on_terminal and session.out.isatty() and not (session.as_json or only_list or evidence)
    )
    if request and not interactive:
        return _show(session, request, evidence)
    waiting: list[Json] = (
        [{"id": request}] if request else hub.read(engine.requests.inbox, session.agent, board)
    )
    if not request:
        rows = [
            (e["id"], e["kind"], e["card"], e["stage"], wording.when(e["opened_at"]), e["about"])
            for e in waiting
        ]
        headers = ["request", "kind", "card", "stage", "since", "about"]
        session.emit(waiting, lambda: session.table(headers, rows, "Nothing waits for you."))
    for each in waiting if interactive else ():
        if not _review(session, each["id"]):
            break


def _show(session: Session, request: str, folder: Path | None) -> None:
    from norns_mcp.cli import review
    from norns_mcp.hub import deciding

    found = deciding.review(session.hub, session.agent, request)
    session.emit(found, lambda: review.show(session, found))
    for file in (found.get("handoff") or {}).get("observed", {}).get("evidence", ()) if folder else ():
        assert folder is not None
        folder.mkdir(parents=True, exist_ok=True)
        name = f"{file['digest'][:8]}-{Path(file['name'].replace(chr(92), '/')).name}"
        (folder / name).write_bytes(session.hub.read(engine.memory.archived, file["digest"]))


def _review(session: Session, request: str) -> bool:
    """Returns whether to go on to the next."""
    from norns_mcp.cli import review
    from norns_mcp.hub import deciding

    found = deciding.review(session.hub, session.agent, request)
    review.show(session, found)
    options = ["answer"] if found["kind"] == "question" else ["approve", "reject"]
    options += {"hold": ["next-only"], "gate": ["update"] if found.get("stale") else []}.get(
        found["kind"], []
    )
    keys = {option[0]: option for option in (*options, "skip", "quit")}
    while found["status"] == "open":
        menu = ", ".join(f"[{key}]{option[1:]}" for key, option in keys.items())
        typed = click.prompt(menu, default="s", show_default=False, err=True).strip().lower()
        choice = keys.get(typed) or (typed if typed in keys.values() else None)
        if choice in ("skip", "quit"):
            return choice == "skip"
        try:
            if choice:
                return _act(session, found, choice)
        except Refusal as refusal:
            session.say(refusal.message)
    return True


def _act(session: Session, found: Json, choice: str) -> bool:
    from norns_mcp.cli.decide import outcome, parse_data
    from norns_mcp.hub import deciding

    hub, request = session.hub, found["id"]
    if choice == "update":
        deciding.refresh(hub, session.human, request)
        hub.jobs.drain(hub.read(engine.requests.find, request).card_id)
        result = hub.read(engine.history.standing, found["visit"])
        session.say(wording.whereabouts(result))
        return _review(session, result["request"]) if result["request"] else True
    if choice == "next-only":
        result = hub.write(engine.overrides.step, session.human, request)
    else:
        needed = choice == "answer" or (choice == "reject" and found["kind"] == "gate")
        label = "Answer" if choice == "answer" else "Comment" if needed else "Comment (optional)"
        comment = click.prompt(label, default=None if needed else "", show_default=False, err=True)
        wants_data = found["shown"].get("handoff") is True and found["shown"]["output"]
        data = parse_data(click.prompt("Data, as JSON", err=True)) if wants_data else None
        result = deciding.decide(
            hub, session.human, request, engine.decisions.Decision(choice, comment, data=data)
        )
    session.say(outcome(result))
    return True
