"""Homes with many cards and their histories, made through the engine."""

import shutil

from norns_mcp import engine
from norns_mcp.engine.claims import Wanted
from norns_mcp.engine.decisions import Decision
from norns_mcp.testing import Kit
from tests.bench.corpus import Corpus

BATCH = 250


def _work(tx, kit, corpus, card, verdict):
    claim = engine.claims.claim(tx, kit.agent, Wanted(card=card))
    authored = {"summary": corpus.words(60), "data": None, "recommendation": None}
    request = engine.handoffs.submit(tx, claim.place, authored, {}, False)["request"]
    if verdict:
        engine.decisions.decide(tx, kit.human, request, Decision(verdict, corpus.words(8)))


def _fill(tx, kit, corpus, count):
    """Of each hundred cards 30 are done, 9 are on their way, 1 is at a gate and 60 are new."""
    for _ in range(count):
        card = engine.cards.create(tx, kit.agent, corpus.title(), corpus.body())["id"]
        roll = corpus.random.random()
        verdicts = (
            ["approve"] * 3 if roll < 0.3 else ["approve"] if roll < 0.39 else [None] if roll < 0.4 else []
        )
        for verdict in ["reject"] * (roll < 0.08) + verdicts:
            _work(tx, kit, corpus, card, verdict)


def seeded(folder, sizes, seed):
    """A home for each size, on the default board. Each grows from the one before."""
    corpus, homes, made = Corpus(seed), {}, 0
    with Kit(folder / "growing") as kit:
        assert kit.human
        for size in sorted(sizes):
            while made < size:
                kit.hub.write(_fill, kit, corpus, count := min(BATCH, size - made))
                made += count
            kit.restart()
            homes[size] = shutil.copytree(kit.home, folder / f"home-{size}")
    shutil.rmtree(folder / "growing")
    return homes
