"""The calls that wait: an agent's for its card or its writes, and a worker's for something to claim."""

from __future__ import annotations

from typing import TYPE_CHECKING

from norns_mcp import engine
from norns_mcp.errors import Refusal
from norns_mcp.hub import stages
from norns_mcp.values import Json

if TYPE_CHECKING:
    from norns_mcp.engine.leases import Place
    from norns_mcp.engine.queue import Wanted
    from norns_mcp.hub.authorize import Turn
    from norns_mcp.hub.hub import Hub
    from norns_mcp.hub.threads import Later
    from norns_mcp.store.database import Row


def for_card(turn: Turn, card: str, seconds: float) -> Json:
    hub, wanted = turn.hub, engine.queue.Wanted(card=card)
    hub.changes.until(lambda: hub.read(engine.claims.has_work, turn.agent, wanted), seconds)
    return hub.read(engine.claims.outlook, turn.agent, card)


def with_lease(turn: Turn, card: str, seconds: float) -> Json:
    """Leaves out the card's text, which the holder of a lease has read in its brief."""
    hub, place = turn.hub, turn.at
    if place.visit.writes or place.lease.ended_at is None:
        writes = {"writes": _for_writes(hub, place, seconds)}
        found = hub.read(engine.claims.outlook, turn.agent, card)
    else:
        writes, found = {}, for_card(turn, card, seconds)
    return {"id": found["id"], "status": found["status"], "tracks": found["tracks"], **writes}


def _for_writes(hub: Hub, place: Place, seconds: float) -> list[Json]:
    def writes() -> list[Row]:
        """Not those of a lease that came after this one."""
        found = hub.read(engine.effects.of_visit, place.visit.id)
        return [each for each in found if each.run_id <= place.lease.id]

    hub.changes.until(lambda: engine.effects.awaited(writes()) in (None, "unknown"), seconds)
    return [engine.effects.as_json(each) for each in writes()]


def for_work(turn: Turn, wanted: Wanted, seconds: float) -> Json | Later:
    hub, alike = turn.hub, (turn.agent, repr(wanted))
    hub.changes.in_turn(alike, lambda: hub.read(engine.claims.has_work, turn.agent, wanted), seconds)
    if hub.read(engine.tokens.confined, turn.agent) is None:
        raise Refusal("not_allowed", "The token has been revoked or has expired. Tell the user.")
    return stages.claim(turn, wanted)
