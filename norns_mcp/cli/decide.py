"""`norns approve`, `reject`, `answer` and `refresh`."""

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click
import orjson

from norns_mcp.cli import land, review, wording
from norns_mcp.cli.session import Session, with_session
from norns_mcp.errors import Refusal, Way
from norns_mcp.model.base import present
from norns_mcp.model.views.requests import Settled
from norns_mcp.paths import DRAFTS
from norns_mcp.services import requests
from norns_mcp.services.requests import Decision
from norns_mcp.values import dumps, one_line

if TYPE_CHECKING:
    from norns_mcp.cli.annotating import Drafts


def outcome(result: Settled) -> str:
    lines = [f"{result['request']} {result['status']}{' with edits' * result.get('amended', False)}."]
    if "board" in result:
        lines[0] += f" Board '{result['board']['name']}' is now at revision {result['board']['revision']}."
    if "card" in result:
        lines[0] += f" {wording.whereabouts(result)}"
    for write in result.get("writes", ()):
        detail = write.get("message") or (dumps(write["result"])[:200] if "result" in write else "")
        lines.append(
            f"  {write.get('request', '')} {write['tool']}: {write['status']} {one_line(detail)}".rstrip()
        )
    return "\n".join(lines)


def require_pushed(session: Session, request: str, decision: Decision) -> None:
    """On a laptop, refuse to approve a gate whose files have changed here since the submit. The hub cannot tell."""
    if not session.attachment or decision.verdict != "approve":
        return
    from norns_mcp.laptop.files import CardFiles

    with closing(CardFiles(session.hub, session.agent, session.attachment)) as files:
        found = requests.review(session.me, request) if files.cards() else None
        if not (found and found["kind"] == "gate" and found["status"] == "open"):
            return
        if changed := files.unshared(present(found["card"])["id"], found["visit"]):
            way = (
                "Undo that, or reject the request: your agent's next claim here then takes those edits along."
            )
            raise Refusal("conflict", f"{' '.join(changed)} They would not land.", Way(terminal=way))


def _look(session: Session, ids: list[str], decision: Decision) -> None:
    """Before asking for the password, refuse what cannot be decided so, and on a terminal show what will be signed."""
    for request in ids:
        require_pushed(session, request, decision)
        if session.password_stdin:
            requests.require_open(session.me, request)
            continue
        requests.require_decidable(session.me, request, decision)
        if session.on_terminal and not session.as_json:
            review.show(session, requests.review(session.me, request), decision)


def _decide(session: Session, ids: list[str], decision: Decision) -> None:
    _look(session, ids, decision)
    with session.me.one_password():
        for request in ids:
            result = requests.decide(session.me, request, decision)
            session.emit(result, outcome(result))
            land.see_through(session, result)


def _decide_in_editor(
    session: Session, ids: list[str], decision: Decision, edit: bool, annotate: bool, discard: bool
) -> None:
    # Reading a gate's diff takes time, which most decisions need not spend.
    may_have_drafts = edit or annotate or any((session.home / DRAFTS).glob("*.md"))
    drafts = list(_drafts(session, ids)) if may_have_drafts else []
    for each in () if discard else drafts:
        each.require_used(edit, annotate)
    if edit or annotate:
        decision = _typed(session, ids, decision, edit, annotate)
    _decide(session, ids, decision)
    for each in drafts:
        each.discard()


def _drafts(session: Session, ids: list[str]) -> Iterator["Drafts"]:
    from norns_mcp.cli.annotating import Drafts

    for found in (requests.review(session.me, each) for each in ids):
        if found["kind"] == "gate" and found["status"] == "open":
            yield Drafts(session.home, found)


def _typed(session: Session, ids: list[str], decision: Decision, edit: bool, annotate: bool) -> Decision:
    if len(ids) != 1:
        raise Refusal("invalid", "--edit and --annotate are for one request at a time.")
    from norns_mcp.cli.annotating import Drafts

    # Refuse a closed or stale request before the user has typed anything.
    requests.require_decidable(session.me, ids[0], Decision(decision.verdict, "A comment."))
    found = requests.review(session.me, ids[0])
    drafts = Drafts(session.home, found)
    decision = drafts.annotate(decision) if annotate else decision
    decision = drafts.amend(decision) if edit else decision
    if edit and decision.amendment is None:
        way = Way(terminal="To approve it as it is, leave out --edit.")
        raise Refusal("invalid", "The text was not changed, so nothing was decided.", way)
    return decision


_ANNOTATE = click.option(
    "--annotate", is_flag=True, help="For a gate: comment on its passages and lines in $EDITOR."
)
_DISCARD = click.option(
    "--discard-draft", is_flag=True, help="Decide without what an earlier --edit or --annotate left unsent."
)


@click.command("approve")
@click.argument("ids", nargs=-1, required=True, metavar="REQUEST...")
@click.option("--message", "-m", default="", help="A comment. The next stage's agent sees it.")
@click.option(
    "--edit", is_flag=True, help="For a gate: edit the handoff in $EDITOR. Later stages get your text."
)
@_ANNOTATE
@_DISCARD
@click.option("--all-writes", is_flag=True, help="Approve every held write of the request's stage instead.")
@click.option("--step", is_flag=True, help="For a hold: stop again before each later stage.")
@with_session(human=True)
def approve(
    session: Session,
    ids: tuple[str, ...],
    message: str,
    edit: bool,
    annotate: bool,
    discard_draft: bool,
    all_writes: bool,
    step: bool,
) -> None:
    """Approve requests, in the order given."""
    chosen = (
        [each for request in ids for each in requests.held_writes(session.me, request)] if all_writes else ids
    )
    decision = Decision("step" if step else "approve", message)
    _decide_in_editor(session, list(dict.fromkeys(chosen)), decision, edit, annotate, discard_draft)


@click.command("reject")
@click.argument("request")
@click.option("--message", "-m", default="", help="What to change. A gate needs it; the agent sees it.")
@_ANNOTATE
@_DISCARD
@with_session(human=True)
def reject(session: Session, request: str, message: str, annotate: bool, discard_draft: bool) -> None:
    """Reject a request. Rejecting an escalation or a hold cancels the card."""
    _decide_in_editor(session, [request], Decision("reject", message), False, annotate, discard_draft)


def parse_data(text: str | None) -> Any:
    try:
        return orjson.loads(text) if text else None
    except orjson.JSONDecodeError as error:
        raise Refusal("invalid", f'The data is not JSON: {error}. Write it like {{"go": true}}.') from None


@click.command("answer")
@click.argument("request")
@click.argument("text")
@click.option("--data", metavar="JSON", help="For a stage that a person works: the handoff's data.")
@with_session(human=True)
def answer(session: Session, request: str, text: str, data: str | None) -> None:
    """Answer a question. For a write of unknown outcome, TEXT is happened, resend or drop.

    For a changed source, it is take, keep or cancel.
    """
    _decide(session, [request], Decision("answer", text, data=parse_data(data)))


@click.command("refresh")
@click.argument("request")
@with_session(human=True)
def refresh(session: Session, request: str) -> None:
    """Snapshot and check a submission again, under a new request."""
    result = requests.refresh_and_wait(session.me, request)
    next_step = f" Review it with `norns inbox {result['request']}`." if result["request"] else ""
    session.emit(result, wording.whereabouts(result) + next_step)
