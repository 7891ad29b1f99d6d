import os
from contextlib import chdir

import pytest
from hypothesis import settings

from tests.support import promises
from tests.support.postgres import Postgres
from tests.support.tampering import audit

settings.register_profile("norns", derandomize=True, database=None, deadline=None)
settings.load_profile("norns")

DATABASES = ("sqlite", "postgresql")


def pytest_addoption(parser):
    parser.addoption("--database", choices=DATABASES, help="Run every test on this database alone.")


def pytest_configure(config):
    promises.pytest_configure(config)


def pytest_generate_tests(metafunc):
    """Tests marked `both_databases` run on each; the others on SQLite."""
    if "database" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("database")
        if metafunc.definition.get_closest_marker("both_databases") and not chosen:
            metafunc.parametrize("database", DATABASES, indirect=True)


@pytest.fixture
def database(request):
    return getattr(request, "param", None) or request.config.getoption("database") or "sqlite"


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def norns_database_url(request, database):
    if database == "sqlite":
        yield ""
    else:
        with request.getfixturevalue("postgres").database() as url:
            yield url


@pytest.fixture(scope="session", autouse=True)
def _outside_this_checkout(tmp_path_factory):
    """A fixture that ran inside it would give its cards worktrees here."""
    with chdir(tmp_path_factory.mktemp("cwd")):
        yield


@pytest.fixture(autouse=True)
def _away_from_the_users_own_things(monkeypatch, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("cwd")
    for name in [name for name in os.environ if name.startswith("NORNS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NORNS_HOME", str(scratch / "home"))
    monkeypatch.chdir(scratch)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def audited(norns, request):
    """The audit must pass after the test, unless its name says that something was forged."""
    yield
    assert "forged" in request.node.name or audit(norns).problems == []
