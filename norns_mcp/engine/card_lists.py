"""Listing and searching cards."""

import re

from norns_mcp.engine import boards, card_fields, lookup, search
from norns_mcp.engine.actors import Agent
from norns_mcp.errors import Refusal, near_miss, quoted
from norns_mcp.model.ids import CardId
from norns_mcp.model.results import CardLine
from norns_mcp.model.rows import BoardRow
from norns_mcp.model.statuses import CARD_STATUSES, TRACK_STATUSES, UNWORKED, TrackStatus
from norns_mcp.model.views.cards import CardPage, ListedCard, Planned
from norns_mcp.store import listing, tables
from norns_mcp.store.database import Tx
from norns_mcp.store.listing import Word
from norns_mcp.values import MAX_RESULT, check_text, fill, offset, size

DEFAULT_PAGE = 20
MAX_PAGE = 200
MAX_QUERY = 2000
STATUSES: tuple[listing.Status, ...] = (*CARD_STATUSES, *TRACK_STATUSES, *UNWORKED)

_TRACK_STATUS: dict[str, TrackStatus] = {each: each for each in TRACK_STATUSES}
_START = 10**15 - 1


def page(
    tx: Tx,
    agent: Agent,
    board: str | None = None,
    stage: str | None = None,
    status: str | None = None,
    query: str | None = None,
    limit: int = DEFAULT_PAGE,
    cursor: str | None = None,
    room: int = MAX_RESULT,
    *,
    label: str | None = None,
    parent: str | None = None,
) -> CardPage:
    """List cards, newest first, after any whose id or external id is the whole query.

    Without `board` or a single default board, list every board that the agent sees.
    """
    if limit < 1:
        raise Refusal("invalid", "limit is at least 1.")
    limit, query = min(limit, MAX_PAGE), check_text(query or "", "query", MAX_QUERY).strip()
    if board:
        among = [boards.named(tx, board, agent)]
    else:
        among = boards.visible(tx, agent) if parent else boards.candidates(tx, agent)
    wanted, tags, words = (
        _status(status),
        _tags(tx, agent, label, parent),
        search.sought(query) if query else [],
    )
    before = offset(cursor) or _START
    named: list[CardLine] = []
    rows: list[CardLine] = []
    for row, at in lookup.stages(tx, among, stage):
        exact = _named(tx, row, query) if query else None
        if exact and not cursor:
            named += _read(tx, row, at, wanted, tags, [], exact, 1, only=True)
        if words or not query:
            # Each card has its board's prefix as a word, and PostgreSQL's index would read them all.
            rest = [word for word in words if word.term != row.prefix.lower()] if exact else words
            found = _read(tx, row, at, wanted, tags, rest or words, before, limit + 1 + bool(exact))
            rows += [each for each in found if each.id != exact] if exact else found
    rows.sort(key=lambda row: -row.id)
    rows = named + rows
    cards = _lines(tx, rows[:limit])
    if size(cards) > room - 60:
        cards = fill(cards, room - 60)
    if len(rows) == len(cards):
        return {"cards": cards}
    return {"cards": cards, "cursor": str(rows[len(cards) - 1].id if len(cards) > len(named) else _START)}


def _status(status: str | None) -> listing.Status | None:
    if not (word := (status or "").strip().lower()):
        return None
    if not (found := next((each for each in STATUSES if each == word), None)):
        hint = near_miss(word, STATUSES) or f" Use one of: {', '.join(STATUSES)}."
        raise Refusal("invalid", f"There is no status {quoted(status)}.{hint}")
    return found


def _tags(tx: Tx, agent: Agent, label: str | None, parent: str | None) -> list[Word]:
    tags = [Word(search.label_tag(card_fields.label(label)))] if label else []
    return [*tags, Word(search.parent_tag(lookup.find(tx, parent, agent).id))] if parent else tags


def _named(tx: Tx, board: BoardRow, query: str) -> CardId | None:
    """The card whose id or external id is this text. An id may also be typed as `shop 12`, `#12` or `12`."""
    typed = re.fullmatch(rf"(?:{board.prefix}[- ]?|#)?0*([0-9]+)", query.upper())
    card = tx.get(tables.cards, key=f"{board.prefix}-{typed[1]}") if typed else None
    if not card or card.key != query.upper():
        card = lookup.with_external_id(tx, board.id, query) or card
    return card.id if card else None


def _read(
    tx: Tx,
    board: BoardRow,
    stage: str | None,
    status: listing.Status | None,
    tags: list[Word],
    words: list[Word],
    before: int,
    limit: int,
    only: bool = False,
) -> list[CardLine]:
    sought = tags + words
    by_index = sought and not only and not _has_few_cards(tx, board, stage, status)
    return tx.all(
        listing.page,
        board=board.id,
        stage=stage,
        status=status,
        indexed=listing.index_query(tx.store.driver.name, tags, words) if by_index else None,
        tag=tags[-1].term if by_index and tags else None,
        needles=tuple(needle for word in sought for needle in word.needles),
        only=only,
        before=before,
        limit=limit,
    )


def _has_few_cards(tx: Tx, board: BoardRow, stage: str | None, status: str | None) -> bool:
    """Whether testing each of the filtered cards beats walking the index for a common word."""
    if not tx.store.local:
        return False  # PostgreSQL's planner chooses.
    if status == "epic":
        return True
    among = board.last_number
    if stage or status:
        counts = boards.counts(tx, board)
        trackless = counts.pop("", {})
        if status in ("done", "cancelled", "backlog"):
            among = trackless.get(status, 0)
        else:
            tracks = [counts.get(stage, {})] if stage else counts.values()
            among = sum(n for each in tracks for name, n in each.items() if status in (None, "open", name))
            among += 0 if stage or status != "open" else trackless.get("backlog", 0)
    # A scan reads `among` cards; the index passes `everywhere / among` matches for each line of the page.
    return among**2 <= 3 * (tx.one(listing.last_card) or 0)


def _lines(tx: Tx, rows: list[CardLine]) -> list[ListedCard]:
    special = [row for row in rows if row.labels or row.backlog or row.is_epic or row.has_dependencies]
    blocked = [row.id for row in special if "/blocked" in (row.tracks or "")]
    planned = lookup.planned_all(tx, special, blocked) if special else {}
    return [_line(row, planned.get(row.id)) for row in rows]


def _line(row: CardLine, planned: Planned | None) -> ListedCard:
    line: ListedCard = {"id": row.key, "title": row.title, "status": row.status}
    if row.tracks:
        line["tracks"] = tracks = []
        for track in dict.fromkeys(row.tracks.split(",")):  # Items in one status are listed once.
            stage, _, status = track.partition("/")
            tracks.append({"stage": stage, "status": _TRACK_STATUS[status]})
    if row.landed is not None:
        line["landed"] = bool(row.landed)
    if row.priority:
        line["priority"] = row.priority
    if row.parent:
        line["parent"] = row.parent
    return {**line, **planned} if planned else line
