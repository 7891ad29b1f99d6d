import pytest

from tests.plugins.upstream.support import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "tiny")


@pytest.fixture
def connect(norns, folder):
    """Adds an upstream `up`, by default the tiny one with `save` and `crash` as writes, and claims a stage."""

    def connect(*, confirm=False, secrets=None, **settings):
        where = {} if "url" in settings else {"command": folder.command()}
        norns.connector("mcp", "up", secrets, **{**where, "read_only": "[aefhpr]*, s[hp]*", **settings})
        norns.board(tools=["up"], confirm_writes=confirm)
        return norns.claim(norns.card())

    return connect
