"""A request as a human reads it in a terminal."""

import re
import shutil
from collections.abc import Iterator
from contextlib import redirect_stdout

import click
import orjson

from norns_mcp.cli import facts, proof
from norns_mcp.cli.session import Session
from norns_mcp.cli.wording import quoted
from norns_mcp.errors import counted
from norns_mcp.machine import findings
from norns_mcp.model import visit_names
from norns_mcp.model.base import present
from norns_mcp.model.views.history import Handoff, current_summary
from norns_mcp.model.views.review import Asked, Review, outcome_of, proof_of, text_under_review
from norns_mcp.model.work import Finding
from norns_mcp.services import diffs
from norns_mcp.services.facts import shown as facts_of
from norns_mcp.services.requests import Decision
from norns_mcp.values import Json, View, numbered, one_line, printable

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def _heading(text: str) -> str:
    return "\n" + click.style(one_line(text), bold=True)


def _line(text: str) -> str:
    return f"  {one_line(text)}"


def _json(value: object) -> str:
    return quoted(orjson.dumps(value, option=orjson.OPT_INDENT_2).decode())


def _outline(value: object, label: str = "") -> Iterator[str]:
    """A handoff's data as indented lines."""
    if isinstance(value, dict) and value:
        lines = [line for key, each in value.items() for line in _outline(each, f"{one_line(key)}:")]
    elif isinstance(value, list) and value:
        lines = [line for each in value for line in _outline(each, "-")]
    else:
        lines = (isinstance(value, str) and value.splitlines()) or [orjson.dumps(value).decode()]
    if not label:
        yield from lines
    elif label == "-" or (len(lines) == 1 and not (value and isinstance(value, dict | list))):
        yield from (f"{label} {lines[0]}", *(f"  {line}" for line in lines[1:]))
    else:
        yield from (label, *(f"  {line}" for line in lines))


def _findings(listed: list[Finding]) -> Iterator[str]:
    for each in listed:
        place = findings.place(each)
        yield quoted(one_line(f"[{each['severity']}] {place} {each['message']}"))


def _diff(text: str) -> str:
    # Else a change of line endings would show as identical lines.
    text = re.sub(r"(?m)^([+-].*)\r$", r"\1␍", text)
    # Not splitlines: to git, a Unicode line separator is part of a line.
    lines = printable(text).removesuffix("\n").split("\n")
    return "\n".join(f"  {click.style(line, fg=_COLOURS.get(line[:1]))}" for line in lines)


def _text_diff(diff: str) -> str:
    """The diff of a text that is no file, so without file names and line numbers."""
    _, *hunks = re.split(r"\n@@ [^\n]*", diff)
    return _diff("\n ...".join(hunks).removeprefix("\n"))


def _preview(write: View) -> Iterator[str]:
    if "summary" in write:
        yield from (_heading("What it would do"), quoted(write["summary"]), _diff(write["diff"]))


def _report(handoff: Handoff) -> Iterator[str]:
    if "amendment" in handoff:
        yield _line(f"As {handoff['amendment']['by']} edited it:")
    yield quoted(current_summary(handoff))
    data = handoff["data"]
    if handoff["findings"]:
        data = {key: value for key, value in data.items() if key != "findings"} or None
    if data is not None:
        yield quoted("\n".join(["", *_outline(data)]))
    yield from _findings(handoff["findings"])
    if handoff["recommendation"]:
        yield f"  Recommends: {handoff['recommendation']}"


def _asked(asked: Asked) -> Iterator[str]:
    request = f", in {asked['request']}" if asked["request"] else ""
    yield _heading(f"What {asked['by']} asked for at {visit_names.stage(asked['stage'])}{request}")
    yield from [quoted(asked["comment"])] if asked["comment"].strip() else ()
    for point in asked["points"]:
        if (
            place := f"{point['file']}:{point['line']}"
            if point["file"]
            else point["quote"] and f'"{point["quote"]}"'
        ):
            yield f"\n{_line(f'On {place}')}"
        yield quoted(point["comment"])
        if "outcome" in point:
            yield _line(outcome_of(point))
        yield from [_diff(point["done"])] if "done" in point else ()


def edits(before: str, after: str, title: str) -> str:
    return "\n".join([_heading(title), _diff(diffs.between(before, after) or "Nothing has changed.")])


def _gate(found: Review, handoff: Handoff) -> Iterator[str]:
    earlier = [each for each in found["previous"] if each]
    for each in earlier:
        yield from (
            _heading(f"Reported by {each['author']} at {visit_names.with_item(each['stage'], each['item'])}"),
            *_report(each),
        )
        if listed := facts_of(each["observed"], handoff["observed"]).facts:
            yield from (_heading(f"Observed by Norns at {each['stage']}"), *facts.lines(listed))
    lands = found["stage"] == "done"
    yield _heading(
        "Why landing needs you" if lands else f"Reported by {handoff['author']} at {found['stage']}"
    )
    yield from _report(handoff)
    for asked in reversed(found.get("asked", ())):
        yield from _asked(asked)
    if (before := found.get("summary_before")) is not None:
        yield edits(before, text_under_review(found), "The handoff's changes since it was sent back")
    shown = [finding for each in (*earlier, handoff) for finding in each["findings"]]
    if others := [each for each in found["findings"] if each not in shown]:
        yield from (_heading("Findings reported by earlier stages"), *_findings(others))
    for write in found["writes"]:
        yield from (
            _heading(f"Write {write['tool']}, {write['status']} {write.get('request', '')}"),
            _json(write["args"]),
            *_preview(write if write["status"] == "held" else {}),
        )
    if proved := proof_of(found):
        yield from (_heading("Proof"), *proof.summary(proved))
    if changed := found.get("diff_since_rejection"):
        yield from (_heading("Changed since the last rejection"), _diff(changed))
    if found.get("diff"):
        whose = (
            "Changes with this item, without the other items"
            if found.get("item")
            else "All of the card's changes"
        )
        yield from (_heading(whose), _diff(found["diff"]))


def _files(diff: str, observed: Json, unlisted: object) -> Iterator[str]:
    """Every changed file, also one that the diff leaves out because it is too long."""
    parsed = diffs.by_path(diffs.parse(diff))
    if not (paths := list(dict.fromkeys([*parsed, *observed.get("files", ())]))):
        return
    yield _heading("Changed files")
    for path in paths:
        if not (file := parsed.get(path)):
            yield f"  {'':<12}  {one_line(path)}"
        elif file.path == path:
            status = f"renamed from {one_line(file.renamed_from)}" if file.renamed_from else file.status
            yield f"  {f'+{file.added} -{file.removed}':<12}  {one_line(path)}" + f" ({status})" * bool(
                status
            )
    if isinstance(unlisted, int) and (more := len(observed.get("files", ())) + unlisted - len(paths)) > 0:
        yield f"  And {more:,} more."


def _closing(found: Review, handoff: Handoff) -> Iterator[str]:
    """What must be in sight when the human decides, so it comes after the diff."""
    seen = facts_of(handoff["observed"])
    observed = seen.own
    yield from _files(found.get("diff", ""), observed, handoff["observed"].get("more_files"))
    if (proved := proof_of(found)) and (lists := list(proof.details(proved))):
        yield from (_heading("Criteria and tests" if proved["criteria"] else "Tests"), *lists)
    if handoff["observed"] or found["checks"]:
        yield _heading("Observed by Norns")
    yield from facts.lines(seen.facts)
    if commit := observed.get("commit"):
        target = f", for the branch {observed['target']}" if "target" in observed else ""
        yield _line(f"Commit {commit}{target}")
    signed = seen.identifiers("commit", "target") if commit else seen.identifiers()
    yield from (click.style(line, dim=True) for line in facts.lines(signed))
    for check in found["checks"]:
        at = f" at {check['stage']}" if check.get("stage") and found["stage"] != "done" else ""
        yield _line(f"Check {check['name']}: {check['status']}{at} ({check['seconds']} s)")
    for warning in (*found.get("earlier_warnings", ()), *observed.get("warnings", ())):
        yield click.style(_line(warning), fg="yellow")
    for file in observed.get("evidence", ()):
        yield _line(f"Evidence {file['name']!r}: {counted(file['size'], 'byte')}, sha256 {file['digest']}")
    approved = ", ".join(found.get("leads_to") or found["shown"]["approve"])
    rejected = ", ".join(found.get("reject") or found["shown"]["reject"])
    yield _heading(f"Approving leads to {approved}; rejecting to {rejected}.")
    if skips := found.get("skips"):
        yield _line(f"The data skips {', '.join(skips)}.")
    if promise := found.get("promise"):
        yield _line(f"Norns then {promise.replace('{target}', str(observed.get('target', 'its branch')))}.")
    elif found.get("lands"):
        yield f"  The change then still has to land: `norns card land {present(found['card'])['id']}`."
    yield from (click.style(_line(each), fg="yellow") for each in found.get("source_news", ()))
    if found.get("stale"):
        yield _line(f"Stale: {found['stale']} Run `norns refresh {found['id']}`, or reject it.")


def _body(session: Session, found: Review) -> Iterator[str]:
    shown = found["shown"]
    if found["kind"] == "gate" and found["handoff"]:
        if criteria := present(found["card"]).get("criteria"):
            yield from (_heading("Acceptance criteria"), quoted(numbered(criteria)))
        yield from _gate(found, found["handoff"])
    elif found["kind"] == "proposal":
        yield from (
            _heading(f"Proposed by {found['opened_by']}"),
            quoted(shown["reason"]),
            _diff(shown["diff"]),
            *(click.style(_line(each), fg="yellow") for each in shown.get("confirms", ())),
        )
        if found["weakened"]:
            yield from (_heading("This weakens a human gate:"), *map(_line, found["weakened"]))
        if found["outdated"] and found["status"] == "open":
            yield _heading("The board has changed since this was proposed, so it can only be rejected.")
    elif found["kind"] == "source":
        yield from (_heading(shown["question"]), _line(shown["url"] or ""))
        if shown["diff"]:
            yield from (_heading("From the card's text to the source's"), _text_diff(shown["diff"]))
    elif found["kind"] == "escalation" and found["card"]:
        from norns_mcp.services import escalation

        yield "\n" + printable(escalation.markdown(escalation.report(session.me, found["id"])))
    else:
        if text := shown.get("question") or shown.get("reason"):
            yield from (_heading(f"From {found['opened_by']}"), quoted(text))
        if "args" in shown:
            through = f" through {shown['connector']}" if shown["connector"] else ""
            yield from (
                _heading(f"{shown['tool']}{through}, with exactly these arguments"),
                _json(shown["args"]),
                *_preview(shown),
            )
        if "brief" in shown:
            yield from (_heading("The brief"), quoted(shown["brief"]))
        if shown.get("output"):
            yield from (_heading("Your --data must match this schema"), _json(shown["output"]))
    if shown.get("choices") and found["status"] == "open":
        yield _heading(f"Answer with `norns answer {found['id']} {'|'.join(shown['choices'])}`.")


def typed(found: Review, decision: Decision) -> Iterator[str]:
    """What the user has written in their editor, which they are about to sign."""
    for note in decision.lines:
        yield from (
            _heading(f"Your comment on {note['file'] or 'the handoff'}, line {note['line']}"),
            quoted(note["comment"]),
        )
    if decision.amendment:
        yield edits(text_under_review(found), decision.amendment, "Your edits, which later stages get")


def show(session: Session, found: Review, decision: Decision | None = None) -> None:
    card = found["card"]
    at = f" at {visit_names.stage(found['stage'])}" if found["stage"] else ""
    about = f"{card['id']}{at}: {card['title']}" if card else found["about"]
    state = "" if found["status"] == "open" else f", {found['status']}"
    title = _heading(f"{found['id']} ({found['kind']}{state})  {about}")
    item = found.get("item")
    own = [_heading(f"Item {item['number']} of {item['of']}"), _json(item["value"])] if item else []
    if withdrawal := found.get("withdrawal"):
        said = f"Withdrawn by {withdrawal['by']}. {withdrawal['why']} {withdrawal['comment']}"
        own.insert(0, _line(said.strip()))
    body = "\n".join([title, *own, *_body(session, found)])
    handoff = found["handoff"] if found["kind"] == "gate" else None
    closing = list(_closing(found, handoff)) if handoff else []
    is_long = body.count("\n") > 3 * shutil.get_terminal_size().lines
    if is_long and session.on_terminal and session.out.isatty():
        with redirect_stdout(session.out):
            click.echo_via_pager(body)
        body = title
    click.echo("\n".join([body, *closing, *(typed(found, decision) if decision else ()), ""]), session.out)
