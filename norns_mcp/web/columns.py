"""What a board's columns show. The work depends on how much is shown, not on how many cards there are."""

from dataclasses import dataclass, field

from norns_mcp import engine
from norns_mcp.engine.actors import Agent
from norns_mcp.machine.definition import DONE, Stage
from norns_mcp.store import control_room
from norns_mcp.store.database import Row, Tx

NEEDS_HUMAN = ("escalated", "waiting_approval", "waiting_answer")
ORDER = (*NEEDS_HUMAN, "claimed", "checking", "waiting", "waiting_join", "ready", "blocked")
"""From the top of a column down."""
FILTERS = {
    "": (*ORDER, DONE),
    "human": NEEDS_HUMAN,
    **{each: (each,) for each in (*ORDER, DONE, "cancelled")},
}


@dataclass
class Column:
    name: str
    stage: Stage | None
    total: int = 0
    tracks: list[Row] = field(default_factory=list)


@dataclass
class View:
    row: Row
    columns: list[Column]
    now: float
    capped: bool = False
    """Whether a search found more than it shows."""


def view(tx: Tx, viewer: Agent, name: str, query: str, status: str, limit: int) -> View:
    row = engine.boards.named(tx, name, viewer)
    stages = [Column(stage.name, stage) for stage in engine.boards.definition(tx, row).stage]
    found = View(row, [*stages, Column("cancelled" if status == "cancelled" else DONE, None)], tx.now)
    if query.strip():
        _search(tx, viewer, found, query, status)
    else:
        counts = engine.boards.counts(tx, row)
        for column in found.columns:
            _fill(tx, row, column, counts, FILTERS[status], limit)
    return found


def _fill(
    tx: Tx, row: Row, column: Column, counts: dict[str, dict[str, int]], wanted: tuple[str, ...], limit: int
) -> None:
    own = counts.get(column.name if column.stage else "", {})
    for status in filter(own.get, wanted):
        column.total += own[status]
        if (room := limit - len(column.tracks)) <= 0:
            continue
        if column.stage is None:
            statement = control_room.ended_cards
        elif status == "ready":
            statement = control_room.column("queue")
        else:
            alike = sum(each.get(status, 0) for each in counts.values())
            statement = control_room.column("status" if alike <= sum(own.values()) else "stage")
        column.tracks += tx.all(statement, board_id=row.id, stage=column.name, status=status, limit=room)


def _search(tx: Tx, viewer: Agent, found: View, query: str, status: str) -> None:
    by_stage = {column.name: column for column in found.columns[:-1]}
    for only in FILTERS[status] if status else (None,):
        page = engine.catalog.page(
            tx, viewer, found.row.name, None, only, query, engine.catalog.MAX_PAGE, room=engine.history.WHOLE
        )
        found.capped |= "cursor" in page
        for card in page["cards"]:
            if card["status"] != "open":
                ended = Row(key=card["id"], title=card["title"], priority=0, status=card["status"])
                found.columns[-1].tracks.append(ended)
                continue
            for track in tx.all(control_room.tracks_of_card, key=card["id"]):
                if only in (None, track.status) and track.stage in by_stage:
                    by_stage[track.stage].tracks.append(track)
    for column in found.columns:
        column.total = len(column.tracks)
