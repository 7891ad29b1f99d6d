import tracemalloc

from norns_mcp import engine
from tests.support.boards import EXAMPLE
from tests.support.tampering import audit


def test_memory_does_not_grow_with_the_log(norns):
    norns.board(EXAMPLE)

    def peak_with(more):
        norns.hub.write(lambda tx: [engine.cards.create(tx, norns.agent, "A card") for _ in range(more)])
        tracemalloc.start()
        try:
            assert audit(norns).ok
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_with(1)
    few = peak_with(1100)
    assert peak_with(1500) < few * 1.2
