from contextlib import contextmanager

import pytest

from norns_mcp.errors import Refusal


@contextmanager
def refused(code, *words):
    """Expects a refusal with this code, whose message holds each of the words."""
    with pytest.raises(Refusal) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message
    for word in words:
        assert word in caught.value.message
