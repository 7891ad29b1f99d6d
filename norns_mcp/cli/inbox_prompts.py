"""On a terminal: shows a request, and asks what to do with it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, cast

import click

from norns_mcp.cli import decide, keyboard, review, wording
from norns_mcp.cli.annotating import Drafts
from norns_mcp.cli.session import Session
from norns_mcp.errors import Refusal
from norns_mcp.model.statuses import Verdict
from norns_mcp.model.views.requests import Settled
from norns_mcp.model.views.review import Review
from norns_mcp.services import requests
from norns_mcp.services.requests import Decision
from norns_mcp.values import one_line

Outcome = Settled | Literal["skip", "quit", "closed"]
"""`closed`: somebody else has decided the request, or it was withdrawn."""
Read = Callable[[str], str]


def ask(session: Session, request: str, *, may_skip: bool = True) -> Outcome:
    """Show one request and act on the user's choice. The prompt ends if the request is decided elsewhere."""
    found = requests.review(session.me, request)
    review.show(session, found)
    keyboard.discard()

    def wanted() -> bool:
        return not session.is_stopping and requests.is_open(session.me, request)

    read = partial(keyboard.read, wanted=wanted)
    choices = {choice[0]: choice for choice in (*_verbs(found), *["skip"] * may_skip, "quit")}
    menu = ", ".join(f"[{key}]{choice[1:]}" for key, choice in choices.items())
    drafts = Drafts(session.home, found) if "comment" in choices.values() else None
    draft = drafts.saved() if drafts else Decision("approve")
    if draft.comment or draft.lines or draft.amendment:
        session.say("What you typed earlier goes with your decision.")
        whole = [wording.quoted(draft.comment)] if draft.comment else []
        click.echo("\n".join([*whole, *review.typed(found, draft), ""]), session.out)
    while wanted():
        try:
            typed = read(menu).lower() or "s"
            if (choice := choices.get(typed, typed)) not in choices.values():
                continue
            if choice in ("skip", "quit"):
                return "skip" if choice == "skip" else "quit"
            if drafts and choice in ("comment", "edit"):
                draft = (
                    drafts.amend(draft) if choice == "edit" else drafts.annotate(replace(draft, comment=""))
                )
                click.echo("\n".join([*review.typed(found, draft), ""]), session.out)
                continue
            if choice != "update":
                result = _decide(session, found, choice, read, draft)
                if drafts:
                    drafts.discard()
                return result
            now = requests.refresh_and_wait(session.me, found["id"])
            session.say(wording.whereabouts(now))
            return ask(session, now["request"], may_skip=may_skip) if now["request"] else "skip"
        except keyboard.Withdrawn:
            break
        except Refusal as refusal:
            session.say(one_line(refusal.worded("terminal")))
            if refusal.details.get("stale"):
                return ask(session, request, may_skip=may_skip)
    return "quit" if session.is_stopping else "closed"


def _verbs(found: Review) -> list[str]:
    if found["kind"] == "question":
        return ["answer"]
    if found["kind"] == "source":
        return list(found["shown"]["choices"])
    if found.get("outdated"):
        return ["reject"]
    if found.get("stale"):
        return ["update", "reject"]
    if found["kind"] == "gate":
        return ["comment", *["edit"] * (found["stage"] != "done"), "approve", "reject"]
    return ["approve", "reject", *["next-only"] * (found["kind"] == "hold")]


def _decide(session: Session, found: Review, choice: str, read: Read, draft: Decision) -> Settled:
    if found["kind"] == "source":
        decision = Decision("answer", choice)
    else:
        decision = (
            Decision("step")
            if choice == "next-only"
            else _decision(found, cast(Verdict, choice), read, draft)
        )
    decide.require_pushed(session, found["id"], decision)
    if not session.me.is_unlocked:
        requests.require_decidable(session.me, found["id"], decision)
    result = requests.decide(session.me, found["id"], decision)
    session.say(decide.outcome(result))
    return result


def _decision(found: Review, verdict: Verdict, read: Read, draft: Decision) -> Decision:
    """`draft` holds what the user has written in their editor."""
    if (
        verdict == "reject"
        and draft.amendment
        and read("Reject, and drop your edits? [y/N]").lower() not in ("y", "yes")
    ):
        raise Refusal("invalid", "Nothing was decided. Edits go only with an approval.")
    needed = verdict == "answer" or (
        verdict == "reject" and found["kind"] == "gate" and not (draft.comment or draft.lines)
    )
    label = "Answer" if verdict == "answer" else "Comment" if needed else "Comment (optional)"
    while not (comment := read(label)) and needed:
        pass
    wants_data = found["shown"].get("handoff") is True and found["shown"]["output"]
    return Decision(
        verdict,
        "\n\n".join(filter(None, [draft.comment, comment])),
        draft.lines,
        decide.parse_data(read("Data, as JSON")) if wants_data else None,
        draft.amendment if verdict == "approve" else None,
        draft.amends,
    )
