"""A board as a picture."""

from norns_mcp.errors import Refusal, quoted
from norns_mcp.machine.definition import Board
from norns_mcp.machine.diagram import graph, notations, svg

FORMATS = {"plantuml": notations.plantuml, "mermaid": notations.mermaid, "svg": svg.render}


def render(board: Board, format: str) -> str:
    if format not in FORMATS:
        raise Refusal("invalid", f"There is no format {quoted(format)}. The formats: {', '.join(FORMATS)}.")
    return FORMATS[format](graph.of(board))
