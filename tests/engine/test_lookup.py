"""Listing and searching give the same cards whichever way the database is asked."""

import itertools
import random

import pytest

from norns_mcp import engine
from norns_mcp.store.triggers import BATCH
from norns_mcp.testing import Kit
from tests.support.boards import auto, board

WORDS = ["pay", "payout", "out", "größe", "漢", "x1"]
STAGES = [None, "fork", "left", "right"]
STATUSES = [None, "open", "done", "cancelled", "ready", "claimed", "waiting_approval"]


def scatter(norns, count):
    """Cards on two boards, in every state. The words of those on `b`, newest first."""
    draw, cards = random.Random(1), {}
    norns.board(board(auto("fork", next=["left", "right"]), {"name": "left", "next": ["done"]}, "right"))
    for _ in range(count):
        words = draw.sample(WORDS, 3)
        norns.card(" ".join(words), board="default")
        cards[card := norns.card(words[0], body=" ".join(words[1:]), board="b")] = set(words)
        steps = draw.choice([0, 1, 1, 2, 3, 3])
        for _ in range(steps):
            if draw.random() < 0.1:
                norns.claim(card)
                break
            norns.claim(card).submit()
        if (roll := draw.random()) < 0.15:
            norns.cancel(card)
        elif roll < 0.3:
            norns.move(card, "done")
    return dict(reversed(cards.items()))


def listed(norns, **filters):
    page = {"cursor": None}
    while "cursor" in page:
        page = norns.call("card_list", board="b", limit=7, cursor=page["cursor"], **filters)
        yield from (card["id"] for card in page["cards"])


def has(words, query):
    return all(any(word.startswith(start) for word in words) for start in query.split())


def is_at(card, stage, status):
    here = [track["status"] for track in card["tracks"] if stage in (None, track["stage"])]
    return (bool(here) or not stage) and status in (None, card["status"], *here)


@pytest.mark.both_databases
@pytest.mark.parametrize("scan", [False, True])
def test_every_filter_finds_exactly_its_cards(norns, monkeypatch, scan):
    monkeypatch.setattr(engine.card_lists, "_has_few_cards", lambda *_: scan)
    words = scatter(norns, 40)
    cards = {card: norns.call("card_get", card=card) for card in words}
    nonempty = set()
    for stage, status, query in itertools.product(STAGES, STATUSES, ["", *WORDS, "pay out"]):
        expected = [card for card in words if is_at(cards[card], stage, status) and has(words[card], query)]
        assert list(listed(norns, stage=stage, status=status, query=query)) == expected, (
            stage,
            status,
            query,
        )
        nonempty |= {stage, status, query} if expected else set()
    assert nonempty == {*STAGES, *STATUSES, "", *WORDS, "pay out"}


def test_a_search_in_a_small_stage_does_not_read_the_rest_of_the_board(tmp_path):
    def steps(tx):
        counted = itertools.count()
        tx.cursor.connection.set_progress_handler(lambda: next(counted) < 0, 10)
        assert len(engine.card_lists.page(tx, norns.agent, stage="review", query="common")["cards"]) == 1
        return next(counted)

    def grow(tx):
        for _ in range(300):
            engine.cards.create(tx, norns.agent, "common")

    with Kit(tmp_path) as norns:
        norns.move(norns.card("common"), "review")
        few = max(norns.hub.read(steps) for _ in range(2))
        norns.hub.write(grow)
        assert norns.hub.read(steps) < few * 2


def file_more(norns):
    """Enough cards that SQLite has indexed the earlier ones."""
    norns.call("card_create_many", cards=[{"title": f"x{number}"} for number in range(BATCH)])


def found(norns, query, **filters):
    return [card["id"] for card in norns.call("card_list", query=query, **filters)["cards"]]


@pytest.mark.both_databases
@pytest.mark.parametrize("scan", [False, True])
def test_any_start_of_a_word_finds_it(norns, monkeypatch, scan):
    monkeypatch.setattr(engine.card_lists, "_has_few_cards", lambda *_: scan)
    card = norns.card(
        "Authentication", body="Running on PostgreSQL", criteria=["Idempotent"], labels=["backend"]
    )
    norns.card("Post a run of 1234 or less, authentically")
    file_more(norns)
    for word in ("authentication", "postgresql", "running", "idempotent", "backend"):
        assert all(found(norns, word[:end])[-1] == card for end in range(3, len(word) + 1)), word
    assert found(norns, "authenticati") == [card]
    assert found(norns, "postgres") == found(norns, "runn") == found(norns, "idempotently auth") == [card]
    assert found(norns, "au") == found(norns, "123") == found(norns, "thentic") == []


@pytest.mark.both_databases
def test_an_exact_id_comes_first_and_once(norns):
    norns.board(board("one"))
    card = norns.card(external_id="J-7")
    others = [norns.card(f"See {card} and J-7") for _ in range(9)]
    for query in ("b-1", "J-7"):
        assert list(listed(norns, query=query)) == [card, *others[::-1]]
    page = norns.call("card_list", query=card, limit=1)
    assert found(norns, card, cursor=page["cursor"]) == others[::-1]
    assert found(norns, card, status="done") == []
    for query in ("b 1", "B1", "B-001", "#1", "1"):
        assert found(norns, query)[0] == card, query
    imported = norns.card(external_id="#1")
    assert (found(norns, "#1")[0], found(norns, "1")[0]) == (imported, card)


@pytest.mark.both_databases
def test_a_card_is_found_by_what_it_says_now_whether_or_not_it_is_indexed_yet(norns, monkeypatch):
    monkeypatch.setattr(engine.card_lists, "_has_few_cards", lambda *_: False)
    draw, cards = random.Random(2), {}
    for _ in range(120):
        word, label = draw.choice(WORDS[:3]), draw.choice(["red", "green", None])
        given = {"title": word, "labels": [label] if label else []}
        if cards and draw.random() < 0.35:
            card = draw.choice(list(cards))
            norns.call(
                "card_update", card=card, version=norns.call("card_get", card=card)["version"], **given
            )
        else:
            card = norns.card(**given)
        cards[card] = word, label
        for query, only in (("pay", None), ("", "red"), ("out", "green")):
            fit = [
                key for key, (text, has) in cards.items() if text.startswith(query) and only in (None, has)
            ]
            assert found(norns, query, label=only, limit=200) == fit[::-1]


@pytest.mark.both_databases
def test_the_longest_query_finds_its_card(norns):
    text = "".join(map(chr, range(0x4E00, 0x4E00 + engine.card_lists.MAX_QUERY // 3)))
    cards = [norns.card(body=text), norns.card(body=text[:-1])]
    file_more(norns)
    assert found(norns, text) == cards[:1]


@pytest.mark.parametrize(
    "only",
    [{"label": "rare"}, {"parent": "CARD-1"}, {"status": "backlog"}, {"status": "epic"}, {"query": "seld"}],
)
def test_a_filter_for_old_cards_does_not_read_the_newer_ones(tmp_path, only):
    def steps(tx):
        counted = itertools.count()
        tx.cursor.connection.set_progress_handler(lambda: next(counted) < 0, 10)
        assert len(engine.card_lists.page(tx, norns.agent, **only)["cards"]) == 1
        return next(counted)

    with Kit(tmp_path) as norns:
        norns.card("seldom", parent=norns.card(), labels=["rare"], backlog=True)
        counts = []
        for _ in range(2):
            for _ in range(2):
                norns.call(
                    "card_create_many",
                    cards=[{"title": str(random.random())}] * (BATCH, 6 * BATCH)[len(counts)],
                )
            counts.append(min(norns.hub.read(steps) for _ in range(2)))
        assert counts[1] < counts[0] * 2
