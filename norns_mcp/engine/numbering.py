"""The numbers of new cards and requests. After a restore they skip those that the replaced data had given out."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from norns_mcp.engine import memory
from norns_mcp.engine.actors import NORNS
from norns_mcp.model.base import present
from norns_mcp.model.rows import RequestRow
from norns_mcp.store import queries, tables
from norns_mcp.store.database import Tx

_CARDS = "skipped cards "
"""Followed by a prefix. It holds a pair for each gap: how many cards come before it, and how many numbers it has."""
_REQUESTS = "skipped requests"
"""It holds the highest id that was given out, until a newer request exists."""


@dataclass(frozen=True)
class Highest:
    """The highest numbers that have been given out."""

    cards: dict[str, int]
    """By prefix, also of boards that an earlier restore has removed."""
    request: int


def _gaps(tx: Tx, prefix: str) -> list[list[int]]:
    return memory.recall(tx, NORNS, _CARDS + prefix) or []


def _number(gaps: list[list[int]], nth: int) -> int:
    return nth + sum(size for before, size in gaps if before < nth)


def card_key(tx: Tx, prefix: str, nth: int) -> str:
    """The id of a board's `nth` card, counted from 1."""
    return f"{prefix}-{_number(_gaps(tx, prefix), nth)}"


def card_keys(tx: Tx, prefix: str) -> Iterator[str]:
    """The ids of a board's cards in order, without end."""
    gaps = _gaps(tx, prefix)
    return (f"{prefix}-{_number(gaps, nth)}" for nth in count(1))


def renumber(tx: Tx, request: RequestRow) -> None:
    """Move a request that was just inserted past the skipped ids. The database numbers later ones from there."""
    if memory.recall(tx, NORNS, _REQUESTS) is None:
        return
    tx.serialize(_REQUESTS)
    # Another transaction may have moved its own request meanwhile, and then there is no floor.
    floor = memory.recall(tx, NORNS, _REQUESTS) or 0
    new = present(tx.one(queries.next_request, floor=floor))
    tx.run(queries.renumber_request, old=request.id, new=new)
    request.id = new
    memory.remember(tx, NORNS, _REQUESTS, None)


def _filed(tx: Tx) -> dict[str, int]:
    return {board.prefix: board.last_number for board in tx.find(tables.boards)}


def highest(tx: Tx) -> Highest:
    filed = {key.removeprefix(_CARDS): 0 for key in memory.keys(tx, NORNS, _CARDS)} | _filed(tx)
    cards = {prefix: _number(_gaps(tx, prefix), last + 1) - 1 for prefix, last in filed.items()}
    return Highest(cards, max(tx.one(queries.last_request) or 0, memory.recall(tx, NORNS, _REQUESTS) or 0))


def skip_past(tx: Tx, used: Highest) -> None:
    own, filed = highest(tx), _filed(tx)
    for prefix, number in used.cards.items():
        if (size := number - own.cards.get(prefix, 0)) > 0:
            memory.remember(tx, NORNS, _CARDS + prefix, [*_gaps(tx, prefix), [filed.get(prefix, 0), size]])
    if used.request > own.request:
        memory.remember(tx, NORNS, _REQUESTS, used.request)
