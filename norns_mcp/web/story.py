"""What a card's page tells: its way through the machine, what it has used, and its log."""

from markupsafe import Markup

from norns_mcp import engine
from norns_mcp.engine.actors import Agent
from norns_mcp.machine.definition import Board
from norns_mcp.machine.diagram import graph, svg
from norns_mcp.store.database import Tx
from norns_mcp.values import Json

EVENTS_SHOWN = 300


def tell(tx: Tx, viewer: Agent, key: str) -> Json:
    card = engine.history.card(tx, viewer, key)
    board = engine.boards.definition(tx, engine.boards.named(tx, card["board"]))
    earlier = max(engine.events.length(tx, card["id"]) - EVENTS_SHOWN, 0)
    usages = [run["usage"] for visit in card["visits"] for run in visit["runs"] if run["usage"]]
    return {
        "card": card,
        "stages": [stage.name for stage in board.stage],
        "drawing": _drawing(board, card),
        "events": engine.events.page(tx, card["id"], earlier),
        "earlier": earlier,
        "usage": {
            key: sum(each.get(key) or 0 for each in usages)
            for key in ("input_tokens", "output_tokens", "usd")
        },
    }


def _drawing(board: Board, card: Json) -> Markup:
    states = {visit["stage"]: "visited" if visit["ended_at"] else "current" for visit in card["visits"]}
    return Markup(svg.render(graph.of(board), states))
