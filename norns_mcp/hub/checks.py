"""Running checks, and telling whether a submission has passed them."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Protocol

from norns_mcp import engine
from norns_mcp.errors import Refusal
from norns_mcp.hub import cases, polling
from norns_mcp.hub.threads import require_running
from norns_mcp.model.base import ABSENT, plain
from norns_mcp.model.ids import CardId
from norns_mcp.model.jobs import Polls
from norns_mcp.model.waits import OutsideWait
from norns_mcp.model.work import CheckOutcome
from norns_mcp.plugin.contracts import Check, CheckResult, NotYet
from norns_mcp.plugin.host import Host
from norns_mcp.values import Json, digest, storable

if TYPE_CHECKING:
    from norns_mcp.engine.leases import Place
    from norns_mcp.hub.plugins import Plugins

MAX_OUTPUT = 20_000
_STATUSES = ("passed", "failed", "could_not_run")
HIDDEN_FAILURES = "The check reported success, but some of its tests failed."


class CheckHost(Host, Protocol):
    @property
    def plugins(self) -> Plugins: ...


def run(checks: Iterable[Check], hub: CheckHost, place: Place | None, on: str | None) -> list[CheckOutcome]:
    """Raises `Waiting` if a check is not ready, and leaves in `place.polls` what the next try need not do again.

    A failure does not wait: the results then lack the checks that were not ready. A pass is kept only with `on`.
    """
    polls, card = (place.polls, place.card.id) if place else (Polls.empty(), None)
    results: list[CheckOutcome] = []
    waits: list[OutsideWait] = []
    alike: Counter[str] = Counter()
    for check in checks:
        alike[name := digest([on, check.plugin, check.name, check.key, check.stage])] += 1
        name = f"{name[:16]}-{alike[name]}"
        earlier = OutsideWait.from_json(polls.waits.pop(name)) if name in polls.waits else None
        passed = check.passed or polls.passed.get(name)
        found = CheckOutcome.from_json(passed) if passed else _run(check, hub, card, earlier)
        if isinstance(found, OutsideWait):
            polls.waits[name] = plain(found)
            waits.append(found)
            continue
        results.append(found)
        if on is not None and found.status == "passed":
            polls.passed[name] = plain(found)
    require_running(hub.stopping)
    if waits and all(each.status == "passed" for each in results):
        raise polling.Waiting(_together(waits), hub.now())
    return results


def _together(waits: list[OutsideWait]) -> OutsideWait:
    return OutsideWait(
        outside=" ".join(dict.fromkeys(each.outside for each in waits))[: polling.MAX_LINE],
        since=min(each.since for each in waits),
        ask_at=min(each.ask_at for each in waits),
        deadline=min(each.deadline for each in waits),
    )


def _result(check: Check, hub: CheckHost, earlier: OutsideWait | None) -> CheckResult | OutsideWait:
    if earlier and earlier.ask_at > hub.now():
        return earlier
    try:
        run = partial(hub.plugins.guard, check.plugin, f"its check '{check.name}'", None, check.run)
        result = None if hub.stopping.is_set() else polling.ask(run, earlier)
        if isinstance(result, NotYet):
            return polling.next_wait(hub, result, earlier)
    except Refusal as refusal:
        if refusal.is_outage:
            raise
        result = CheckResult("could_not_run", refusal.for_record())
    if not isinstance(result, CheckResult) or result.status not in _STATUSES:
        return CheckResult("could_not_run", "The check gave no result.")
    problem = cases.problem(result)
    return CheckResult("could_not_run", problem) if problem else result


def _run(
    check: Check, hub: CheckHost, card: CardId | None, earlier: OutsideWait | None
) -> CheckOutcome | OutsideWait:
    started = time.monotonic()
    if isinstance(result := _result(check, hub, earlier), OutsideWait):
        return result
    redact, waited = hub.redactor().text, hub.now() - earlier.since if earlier else 0
    status, output, stored = result.status, result.output, None
    if reported := cases.compared(check.name, result, redact):
        stored = hub.write(engine.cases.keep, card, reported.tests, engine.cases.pack(reported.outcomes))
        if status == "passed" and not all(each["on_base"] for each in reported.tests["failures"]):
            status, output = "failed", f"{output.rstrip()}\n{HIDDEN_FAILURES}".lstrip()
    return CheckOutcome(
        name=check.name,
        status=status,
        output=storable(redact(output))[-MAX_OUTPUT:],
        seconds=round(waited or time.monotonic() - started, 2),
        key=check.key or ABSENT,
        stage=check.stage or ABSENT,
        tests=stored or ABSENT,
        configuration=cases.configuration(result, redact) or ABSENT,
    )


def known(checks: Sequence[Check]) -> list[Json] | None:
    """The earlier results, if every check has already passed; else None."""
    passed = [check.passed for check in checks if check.passed]
    return passed if len(passed) == len(checks) else None


def not_passed(checks: Iterable[Check], results: Sequence[Json]) -> list[str]:
    """The names of the checks that `results` has no pass for. A result of Norns 0.1.0 has only its name."""
    passed = [each for each in results if each["status"] == "passed"]
    return [
        check.name
        for check in checks
        if not check.passed
        and not any((each["name"], each.get("key", check.key)) == (check.name, check.key) for each in passed)
    ]
