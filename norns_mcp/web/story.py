"""What a card's page tells: its way through the machine, what it has used, and its log."""

from markupsafe import Markup

from norns_mcp import engine
from norns_mcp.engine.actors import Agent
from norns_mcp.machine.diagram import graph, svg
from norns_mcp.store.database import Row, Tx
from norns_mcp.values import Json

EVENTS_SHOWN = 300


def tell(tx: Tx, viewer: Agent, key: str) -> Json:
    card = engine.history.card(tx, viewer, key)
    row = engine.boards.named(tx, card["board"])
    earlier = max(engine.events.length(tx, card["id"]) - EVENTS_SHOWN, 0)
    usages = [run["usage"] for visit in card["visits"] for run in visit["runs"] if run["usage"]]
    return {
        "card": card,
        "stages": [stage.name for stage in engine.boards.definition(tx, row).stage],
        "drawing": _drawing(tx, row, card),
        "events": engine.events.page(tx, card["id"], earlier),
        "earlier": earlier,
        "usage": {
            key: sum(each.get(key) or 0 for each in usages)
            for key in ("input_tokens", "output_tokens", "usd")
        },
    }


def _drawing(tx: Tx, board: Row, card: Json) -> Markup:
    if (key := ("drawing", board.digest)) not in tx.store.cache:
        tx.store.cache[key] = svg.render(graph.of(engine.boards.definition(tx, board)))
    states = {visit["stage"]: "visited" if visit["ended_at"] else "current" for visit in card["visits"]}
    return Markup(svg.marked(tx.store.cache[key], states))
