"""The job that lands a card, and the functions that request a landing and wait for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from norns_mcp import engine
from norns_mcp.engine.actors import NORNS, Agent
from norns_mcp.errors import Reader, Refusal, run_command
from norns_mcp.hub import encoding, polling, rules
from norns_mcp.hub.plugins import PluginFault
from norns_mcp.machine.definition import MANUAL
from norns_mcp.model.base import plain, present
from norns_mcp.model.events import LandedCommit
from norns_mcp.model.ids import CardId
from norns_mcp.model.jobs import LandingJob
from norns_mcp.model.rows import CardRow, JobRow
from norns_mcp.model.work import CheckOutcome, Observation, Observed
from norns_mcp.plugin import views
from norns_mcp.plugin.call import Call
from norns_mcp.plugin.contracts import Landing, LandingMode, NotYet
from norns_mcp.values import Json, storable

if TYPE_CHECKING:
    from norns_mcp.engine.actors import Human
    from norns_mcp.engine.leases import Place
    from norns_mcp.hub.jobs.host import JobHost
    from norns_mcp.model.views.cards import LandingProgress, LandingResult


RETRY_SECONDS = 3
DEPENDENCY_SECONDS = 60
"""A landing that waits is also tried again at once whenever another one ends."""
FOREVER = 1e9
_STATUSES = ("landed", "unchanged", "not_yet", "needs_approval", "send_back")


def work(hub: JobHost, job: JobRow) -> None:
    payload = job.payload_as(LandingJob)
    place = hub.read(engine.leases.of_job, payload)
    try:
        if isinstance(answer := _attempt(hub, job, place), NotYet):
            hub.write(engine.polling.wait, job, place, payload, polling.next_wait(hub, answer, payload.wait))
        else:
            _record(hub, job, place, answer)
    except polling.Waiting as waiting:
        hub.write(engine.polling.wait, job, place, payload, waiting.wait)
    except Refusal as refusal:
        if refusal.code == "lease_lost":
            return
        if "retry_after" in refusal.details or refusal.is_outage or hub.stopping.is_set():
            raise
        hub.write(
            engine.landing.stop,
            job,
            encoding.message_of(hub.connectors.redactor, refusal),
            refusal.ways,
            refusal.details.get("approving"),
        )


def _attempt(hub: JobHost, job: JobRow, place: Place) -> Landing | NotYet:
    card = place.card.key
    gates: list[Landing] = []
    checked: list[CheckOutcome] = []

    def require_losses_seen() -> None:
        if gate := _gate_for_lost_tests(hub, job, place, checked):
            gates.append(gate)
            raise Refusal("conflict", gate.message)

    def after_checks(results: list[CheckOutcome]) -> None:
        checked.extend(results)
        if all(each.status == "passed" for each in checked):
            require_losses_seen()

    def step(text: str, last: bool = False) -> None:
        if last:
            require_losses_seen()
        hub.write(engine.landing.step, job, place.board.revision, storable(text)[:300], last)

    for other in hub.read(engine.landing.unlanded_dependencies, place.card):
        if other.status == "done":
            raise Refusal(
                "conflict",
                f"{card} builds on {other.key}, which has not landed.",
                run_command(
                    f"norns card land {card}",
                    "to land both",
                    page=f"The Land button on the page of {card} lands them in order.",
                ),
            )
        step(text := f"Waits for {other.key} to land.")
        raise Refusal("unavailable", text, retry_after=DEPENDENCY_SECONDS)
    modes = _modes(hub, place)
    rules.require_plugins(hub, place, fresh=True)
    # Not left to the mode: a plugin may count on the board's gates.
    if modes and (
        gate := _gate_for_new_text(hub, place)
        or _gate_for_skipped(hub, job, place)
        or _gate_for_lost_tests(hub, job, place, [])
    ):
        return gate
    place = replace(place, after_checks=after_checks)
    message = hub.read(engine.landing.message_for, place.card)
    try:
        answers = (_ask(hub, plugin, mode, place, message, step) for plugin, mode in modes)
        first = partial(next, filter(None, answers), Landing("unchanged", ""))
        answer: Landing | NotYet = polling.ask(first, job.payload_as(LandingJob).wait)
    except Refusal:
        if not gates:
            raise
        answer = gates[0]
    if isinstance(answer, Landing) and answer.status == "not_yet":
        step(answer.message)
        raise Refusal("unavailable", answer.message, retry_after=RETRY_SECONDS)
    return answer


def _modes(hub: JobHost, place: Place) -> list[tuple[str, LandingMode]]:
    """The modes to ask in turn, each with its plugin."""
    hub.ready()
    name, known = place.definition.land, hub.plugins.landing_modes()
    if name == MANUAL:
        return [(plugin, mode) for plugin, mode in known.values() if mode.manual]
    if name not in known:
        owner = f"Plugin '{place.needs[0]}'" if place.needs else "Its plugin"
        raise Refusal(
            "unavailable",
            f"Board '{place.board.name}' has land = \"{name}\". {owner} is missing or broken, or has no such mode.",
            run_command(
                "norns doctor", "to see how to get it back", page="On the hub's host, run `norns doctor`."
            ),
        )
    return [known[name]]


def _ask(
    hub: JobHost, plugin: str, mode: LandingMode, place: Place, message: str, step: Callable[..., None]
) -> Landing | NotYet | None:
    what, call = f"its landing mode '{mode.name}'", Call(hub, plugin, Agent(NORNS), place, may_send=True)
    answer = hub.plugins.guard(plugin, what, None, partial(mode.land, call, message, step))
    if answer is None or (isinstance(answer, Landing | NotYet) and answer.status in _STATUSES):
        return answer
    raise PluginFault(plugin, f"gave no Landing with a known status in {what}")


def _changes(hub: JobHost, job: JobRow, place: Place) -> list[Json]:
    """The facts of the card's whole change in each repository, the newest first and empty changes last."""
    found: list[Json] = []
    for visit in hub.read(engine.landing.last_submitted, job):
        handoff = present(hub.read(views.handoff, visit))
        merged = rules.ask(hub, "norns_change", dict, Agent(NORNS), place, handoff=handoff)
        found.append(merged[0] if merged else handoff.observed)
    return sorted(found, key=lambda each: not each.get("files"))


def _gate_for_new_text(hub: JobHost, place: Place) -> Landing | None:
    if why := hub.read(engine.approvals.outdated, place.card):
        return Landing("needs_approval", f"{why} Approve to land it as it is, or reject to have it reworked.")
    return None


def _gate_for_skipped(hub: JobHost, job: JobRow, place: Place) -> Landing | None:
    """A card that has skipped a human gate lands only what a human has approved at another."""
    if not (skipped := hub.read(engine.landing.skipped_gate, job)):
        return None
    why = f"{place.card.key} skipped the gate of '{skipped}', and no human has approved its change."
    for change in _changes(hub, job, place):
        if change.get("files") and not hub.read(engine.landing.is_approved, job, Observed.from_json(change)):
            return Landing("needs_approval", f"{why} Approve to land it.", change)
    return None


def _gate_for_lost_tests(
    hub: JobHost, job: JobRow, place: Place, checked: list[CheckOutcome]
) -> Landing | None:
    """The card may have been moved past its gate. And on top of its target, it may lose tests that it did not there."""
    if not hub.read(engine.landing.has_unseen_losses, job, checked):
        return None
    why = f"{place.card.key} removes or skips tests that no human has seen. Approve to land it all the same."
    return Landing("needs_approval", why, checks=plain(checked))


def _record(hub: JobHost, job: JobRow, place: Place, answer: Landing) -> None:
    if answer.status in ("needs_approval", "send_back") and not answer.observed.get("commit"):
        answer = replace(answer, observed={**next(iter(_changes(hub, job, place)), {}), **answer.observed})
    message, observed, checks, commits = encoding.plain(
        hub.connectors.redactor,
        "The landing mode",
        [answer.message, answer.observed, answer.checks, answer.commits],
    )
    if answer.status == "needs_approval":
        hub.write(engine.landing.ask_approval, job, message, Observation.from_json(observed, checks))
    elif answer.status == "send_back":
        hub.write(engine.landing.send_back, job, message, Observation.from_json(observed, checks))
    else:
        said = rules.ask(hub, "norns_land", str, Agent(NORNS), place)
        changed = answer.status == "landed" or bool(said)
        landed = [LandedCommit.from_json(each) for each in commits]
        hub.write(engine.landing.finish, job, [*filter(None, [message]), *said], landed, changed)


def request(hub: JobHost, human: Human, card: str, message: str) -> list[str] | LandingResult:
    """Starts landing a card after its dependencies, and returns them all in order. With no change, the result."""
    hub.ready()
    order = hub.write(engine.landing.request, human, card, message)
    return _without_a_change(hub, human, order[-1]) if order[-1].landed != 0 else [each.key for each in order]


def _without_a_change(hub: JobHost, human: Human, card: CardRow) -> LandingResult:
    said = [f"{card.key} has already landed."]
    if card.is_epic:
        said = [f"No child of {card.key} has a change left to land."]
    elif card.landed is None:
        place = hub.read(engine.leases.of_visit, hub.read(engine.history.visits, card)[-1].id)
        if said := rules.ask(hub, "norns_land", str, human.as_agent(), place):
            hub.write(engine.landing.delivered_by_plugins, human, card.key, said)
    nothing = [f"{card.key} changed nothing, so there is nothing to land."]
    return {"card": card.key, "card_status": card.status, "tracks": [], "landed": said or nothing}


def follow(
    hub: JobHost, card_id: CardId, seconds: float, show: Callable[[str], object], reader: Reader = "terminal"
) -> LandingProgress:
    """Waits while a card is landing, and does the work unless another process does. `show` gets each step."""
    state: LandingProgress | None = None

    def has_stopped() -> bool:
        nonlocal state
        hub.jobs.step(["landing"], card_id)
        before = state.get("doing") if state else None
        state = hub.read(engine.landing.progress, card_id, reader)
        if state.get("doing") not in (before, "", None):
            show(f"{state['card']}: {state['doing']}")
        return "doing" not in state

    hub.changes.until(has_stopped, seconds)
    return present(state)
