"""The record of tool calls."""

from collections.abc import Sequence

from norns_mcp.engine import events
from norns_mcp.store import tables
from norns_mcp.store.database import Row, Tx
from norns_mcp.values import Json


def record(tx: Tx, calls: Sequence[Json]) -> None:
    for call in calls:
        tx.insert(tables.calls, **call)


def record_refusal(tx: Tx, calls: Sequence[Json], card: Row | None) -> None:
    """The last of `calls` was refused by `authorize` or by a rule, which also goes into the chained log."""
    call = calls[-1]
    if card:
        tx.hold(tables.cards, card.id)
    record(tx, calls)
    facts = {
        "tool": call["tool"],
        "error": call["outcome"],
        "message": call["message"],
        "run": call["run_id"],
    }
    events.log(tx, card.key if card else events.HUB, "refused", call["agent"], **facts)
