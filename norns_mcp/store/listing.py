"""The statements that list and search a board's cards."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from norns_mcp.model.ids import BoardId
from norns_mcp.model.results import CardLine
from norns_mcp.model.statuses import CARD_STATUSES, CardStatus, TrackStatus, Unworked
from norns_mcp.store.query import BACKLOG, BUSY, EPIC, LIVE, OPEN, REPLAN, Dialect, contains, query
from norns_mcp.store.triggers import PREFIXES, UNINDEXED

Status = CardStatus | TrackStatus | Unworked
_Way = Literal["walk", "index", "unindexed"]

_MOST_INDEXED = 8

_OF_CARD: dict[Status | None, str] = {
    **dict.fromkeys(CARD_STATUSES, "cards.status = :status"),
    "backlog": f"cards.{BACKLOG}",
    "epic": f"cards.{EPIC} AND cards.{OPEN}",
}
# SQLite has no statistics, so to it the index of all the board's cards looks as good as these.
_INDEX: dict[Status | None, str] = {"backlog": "cards_backlog", "epic": "cards_open_epics"}
# A card with several tracks in one status is listed for the first of them only.
_FIRST_TRACK = """NOT EXISTS (
    SELECT 1 FROM visits AS twin
    WHERE twin.card_id = visits.card_id AND twin.status = visits.status AND twin.id < visits.id)"""
# And one with several items at a stage, for the first of those.
_FIRST_ITEM = """(visits.item = 0 OR NOT EXISTS (
    SELECT 1 FROM visits AS twin
    WHERE twin.card_id = visits.card_id AND twin.stage = visits.stage AND twin.{} AND twin.id < visits.id))"""


class Word(NamedTuple):
    """A card matches if one of its terms is `term`, or starts with `start`."""

    term: str
    start: str | None = None

    @property
    def needles(self) -> tuple[str, str]:
        """The two texts to look for in a card's terms, once those have a space at each end."""
        return f" {self.term} ", f" {self.start or f'{self.term} '}"


def index_query(db: Dialect, tags: Sequence[Word], words: Sequence[Word]) -> str:
    """A query of the search index that finds every card with these tags and words, and perhaps more.

    PostgreSQL has a table for the tags, so its query is empty without a word. No term holds a quote or a backslash.
    """
    sought = [*tags, *words] if db == "sqlite" else words
    quote, star, either, both = ('"', "*", " OR ", " AND ") if db == "sqlite" else ("'", ":*", " | ", " & ")

    def one(word: Word) -> str:
        start = word.start
        if start and db == "sqlite":
            start = start[: max(length for length in PREFIXES if length <= len(start))]
        options = [f"{quote}{start}{quote}{star}"] if start else []
        if not (start and word.term.startswith(start)):
            options.append(f"{quote}{word.term}{quote}")
        return f"({either.join(options)})"

    return both.join(map(one, sorted(sought, key=lambda word: -len(word.term))[:_MOST_INDEXED]))


@query(int)
def last_card(db: Dialect) -> str:
    return "SELECT coalesce(max(id), 0) FROM cards"


@query(CardLine)
def page(
    db: Dialect,
    *,
    board: BoardId,
    stage: str | None,
    status: Status | None,
    indexed: str | None,
    tag: str | None,
    needles: tuple[str, ...],
    only: bool,
    before: int,
    limit: int,
) -> str:
    """The cards whose id is below `before`, newest first; with `only`, just the one whose id it is.

    Each card is tested for the `needles` of the words. The cards to test come from the search index if there is an
    `index_query` in `indexed`. PostgreSQL can also take them from the cards that have the `tag`, newest first.
    """
    tagged = bool(tag) and db == "postgresql"
    return _page(db, bool(stage), status, "index" if indexed else "walk", tagged, len(needles), only)


def _on_track(stage: bool, status: Status | None) -> list[str]:
    """The conditions on a card's track, written so that one of the partial indexes applies."""
    if not (stage or status):
        return []
    where = ["visits.board_id = :board", f"visits.{LIVE if stage or status == 'ready' else BUSY}"]
    if stage:
        where.append("visits.stage = :stage")
    if status:
        where.append("visits.status = :status")
    return where


def _has_needles(db: Dialect, count: int) -> list[str]:
    tests = [contains(db, "' ' || cards.terms || ' '", f"needles{index}") for index in range(count)]
    return [f"({term} OR {start})" for term, start in zip(tests[::2], tests[1::2], strict=True)]


@lru_cache(maxsize=500)
def _page(
    db: Dialect, stage: bool, status: Status | None, way: _Way, tagged: bool, needles: int, only: bool
) -> str:
    select = _select(db, stage, status, way, tagged, needles, only)
    if db == "sqlite" and way == "index":
        select = f"{_select(db, stage, status, 'unindexed', tagged, needles, only)} UNION ALL {select}"
    return f"{select} ORDER BY 1 DESC LIMIT :limit {REPLAN if way == 'index' or tagged else ''}"


def _select(
    db: Dialect, stage: bool, status: Status | None, way: _Way, tagged: bool, needles: int, only: bool
) -> str:
    of_card = _OF_CARD.get(status)
    on_track = _on_track(stage, None if of_card else status)
    where = [of_card] if of_card else []
    if way == "index" and db == "sqlite":
        source, order = "cards, search", "search.rowid"
        # The unary plus keeps SQLite from walking the cards and asking the index about each.
        where += ["search.search MATCH :indexed", "cards.id = +search.rowid", "cards.board_id = :board"]
        if on_track:
            # A scalar subquery is evaluated before the card's row is read; EXISTS would be evaluated after.
            track = " AND ".join(["visits.card_id = search.rowid", *on_track])
            where.append(f"(SELECT visits.card_id FROM visits WHERE {track}) IS NOT NULL")
    else:
        if on_track:
            source, order = "cards, visits", "visits.card_id"
            alike = "status = visits.status" if status and not of_card else LIVE
            where += [
                "visits.card_id = cards.id",
                *on_track,
                _FIRST_ITEM.format(alike) if stage else _FIRST_TRACK,
            ]
        else:
            hint = f" INDEXED BY {_INDEX[status]}" if db == "sqlite" and status in _INDEX else ""
            source, order = f"cards{hint}", "cards.id"
            where.append("cards.board_id = :board")
        if way == "index":
            where.append("words(terms) @@ CAST(CAST(:indexed AS TEXT) AS tsquery)")
        elif way == "unindexed":
            where.append(f"{order} >= {UNINDEXED}")
        if tagged:
            source = f"{source}, search"
            where += ["search.tag = :tag", "search.card_id = cards.id"]
    where += _has_needles(db, needles)
    return f"""
        SELECT {order} AS id, cards.key, cards.title, cards.status, cards.priority, cards.landed, cards.backlog,
            cards.is_epic, cards.has_dependencies, cards.labels,
            CASE WHEN coalesce(cards.epic_id, cards.parent_id) IS NOT NULL THEN (
                SELECT above.key FROM cards AS above WHERE above.id = coalesce(cards.epic_id, cards.parent_id)
            ) END AS parent,
            (
                SELECT {"group_concat" if db == "sqlite" else "string_agg"}(own.stage || '/' || own.status, ',')
                FROM visits AS own WHERE own.card_id = cards.id AND own.{LIVE}
            ) AS tracks
        FROM {source} WHERE {" AND ".join(where)} AND {order} {"=" if only else "<"} :before"""
