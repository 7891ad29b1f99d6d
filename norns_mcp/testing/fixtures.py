"""The fixtures that pytest finds through Norns's entry point."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from norns_mcp.testing.kit import Kit


@pytest.fixture
def norns_database_url() -> str:
    """Override this to give each test a PostgreSQL database. Empty means SQLite."""
    return ""


@pytest.fixture
def norns(tmp_path_factory: pytest.TempPathFactory, norns_database_url: str) -> Iterator[Kit]:
    """A throwaway hub with every installed plugin, a human, and a clock that the test moves."""
    from norns_mcp.testing.kit import Kit

    with Kit(tmp_path_factory.mktemp("norns"), norns_database_url) as kit:
        yield kit
