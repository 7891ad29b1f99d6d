import pytest


@pytest.fixture
def card(norns):
    """On a board whose one stage, `work`, has a human gate."""
    norns.board()
    return norns.card("Mend the fence", board="test")
