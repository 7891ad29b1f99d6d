"""The calls that wait: an agent's for its card or its writes, and a worker's for something to claim."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from norns_mcp import engine
from norns_mcp.errors import TELL_USER, Refusal
from norns_mcp.hub import images, presence
from norns_mcp.hub.tools import stages
from norns_mcp.model.rows import EffectRow, RunRow
from norns_mcp.model.views.cards import Card
from norns_mcp.model.views.leases import ChecksEnded
from norns_mcp.values import MAX_RESULT, Json, View, size

if TYPE_CHECKING:
    from norns_mcp.engine.queue import Wanted
    from norns_mcp.hub.threads import Later
    from norns_mcp.hub.tools.turn import Turn
    from norns_mcp.model.views.writes import WriteState


def for_card(turn: Turn, card: str, seconds: float) -> Json:
    hub, wanted = turn.hub, engine.queue.Wanted(card=card)
    run = hub.read(engine.handoffs.sent_to_checks, turn.agent, card)
    found, news = _wait(
        turn, card, run, lambda: hub.read(engine.claims.has_work, turn.agent, wanted), seconds
    )
    if news:  # Read it again, so that a long body leaves room for the news.
        found = hub.read(engine.claims.outlook, turn.agent, card, MAX_RESULT - size(news))
    return {**_lead(news), **found, **news}


def with_lease(turn: Turn, seconds: float) -> Json:
    """Leaves out the card's text, which the holder of a lease has read in its brief."""
    hub, place = turn.hub, turn.at
    live, wanted = place.run.ended_at is None, engine.queue.Wanted(card=place.card.key)
    for_writes = live or (place.visit.writes and hub.read(engine.effects.outlast, place))

    def writes() -> list[EffectRow]:
        return hub.read(engine.effects.of_lease, place)

    def is_over() -> bool:
        if for_writes:
            return engine.effects.awaited(writes()) in (None, "unknown")
        return hub.read(engine.claims.has_work, turn.agent, wanted)

    run = place.run if engine.handoffs.left_checks(place.run) else None
    found, news = _wait(turn, place.card.key, run, is_over, seconds)
    told = {"writes": _states(turn, writes())} if live or place.visit.writes else {}
    state = {"id": found["id"], "status": found["status"], "tracks": found["tracks"]}
    return {**_lead(news), **state, **news, **told}


def _states(turn: Turn, writes: list[EffectRow]) -> list[WriteState]:
    """Only the last write's images are attached, or each wait would repeat them all."""
    states = list(map(engine.effects.as_json, writes))
    return [*states[:-1], images.restore(turn.hub, writes[-1], states[-1])] if writes else []


def _lead(news: Json) -> Json:
    """What an agent should read first."""
    return {"failing_tests": news["failing_tests"]} if "failing_tests" in news else {}


def _wait(
    turn: Turn, card: str, run: RunRow | None, is_over: Callable[[], bool], seconds: float
) -> tuple[Card, Json]:
    """Returns the card, and what there is to say about `run`'s checks and the open request.

    A submit that left checks to run could name no request. So the wait also ends once the checks have led to one,
    but only the first time: the next wait is for the human.
    """
    hub = turn.hub

    def look() -> tuple[Card, ChecksEnded | None]:
        # In this order, so that the card is at least as new as the result.
        ended = hub.read(engine.handoffs.checks_ended, run) if run else None
        return hub.read(engine.claims.outlook, turn.agent, card), ended

    def has_news() -> bool:
        found, ended = look()
        return ended is not None and "request" in found

    untold = run is not None and run.id not in hub.keeper.reported
    hub.changes.until(lambda: is_over() or (untold and has_news()), seconds)
    found, ended = look()
    news: Json = dict(ended or {})
    if "request" in found:
        asked = [
            hub.read(engine.requests.find, each)
            for each in (found["request"], *found.get("other_requests", ()))
        ]
        news |= {
            "request": found["request"],
            "tell_user": "\n".join(presence.tell_user_about(hub, each) for each in asked[:10]),
        }
        if run and ended and untold:
            hub.keeper.reported.append(run.id)
    return found, news


def for_work(turn: Turn, wanted: Wanted, seconds: float) -> View | Later:
    hub, alike = turn.hub, (turn.agent, repr(wanted))
    hub.changes.in_turn(alike, lambda: hub.read(engine.claims.has_work, turn.agent, wanted), seconds)
    if hub.read(engine.tokens.confined, turn.agent) is None:
        raise Refusal("not_allowed", "The token has been revoked or has expired.", TELL_USER)
    return stages.claim(turn, wanted)
