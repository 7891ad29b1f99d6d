import os

import pytest

from tests.plugins.git.support import (
    finish,
)
from tests.support import repos
from tests.support.boards import board


@pytest.fixture(autouse=True)
def _no_git_settings_or_identity(monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_") or name == "EMAIL"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def repo(tmp_path):
    files = {"a.txt": "one\ntwo\nthree\n", "src/b.txt": "b\n", ".gitignore": ".env\n*.log\n"}
    return repos.make(tmp_path / "my café", files)


@pytest.fixture
def origin(repo, tmp_path):
    return repos.add_origin(repo, tmp_path / "origin.git")


@pytest.fixture
def apply(norns, repo):
    """Applies a board on the repository, whose stages have every git tool."""

    def apply(*stages, **keys):
        tables = [{"name": each} if isinstance(each, str) else each for each in stages or ["code"]]
        norns.board(
            board(*({"tools": ["git"], **each} for each in tables), **{"workspace": str(repo), **keys})
        )

    return apply


@pytest.fixture
def start(norns, apply):
    """Applies such a board, and claims a new card."""

    def start(*stages, **keys):
        apply(*stages, **keys)
        return norns.claim(norns.card(board="b"))

    return start


@pytest.fixture
def done(norns, apply):
    apply()
    return finish(norns, {"a.txt": "card\n", "new.txt": "card\n"})
