"""A small run of `python -m tests.campaign`, and proof that it can fail."""

import pytest

from norns_mcp import engine
from norns_mcp.store.database import Store
from tests.campaign import outside, points, storm, work


@pytest.fixture(autouse=True)
def _notes(monkeypatch, tmp_path):
    monkeypatch.setenv(outside.VARIABLE, str(tmp_path))


@pytest.mark.promise(5)
@pytest.mark.both_databases
def test_what_was_acknowledged_survives_a_kill_and_every_card_moves_again(tmp_path, norns_database_url):
    tally = points.run(tmp_path, norns_database_url, 0, 11)
    assert tally["kills"] == 11 and tally["points"] > 100


@pytest.mark.promise(5)
def test_what_was_acknowledged_survives_a_killed_replica_and_a_crash_of_postgresql(tmp_path, postgres):
    with postgres.database() as url:
        assert storm.run(tmp_path, postgres, url, 2)["writes"] > 10


@pytest.fixture
def current(tmp_path):
    return points.Round(tmp_path, "", work.detours(0))


def test_the_campaign_fails_on_a_point_that_is_never_reached(current):
    with pytest.raises(AssertionError, match="never reached"):
        current.kill_at(("after", "commit of cards.create", 2))


def test_the_campaign_fails_on_a_lost_commit(current, monkeypatch):
    def forgetful(store, cursor, writes):
        lost = cursor.execute("SELECT 1 FROM tokens WHERE name = 'kill 0'").fetchall()
        cursor.execute("ROLLBACK" if lost else "COMMIT")

    monkeypatch.setattr(Store, "_commit", forgetful)
    with pytest.raises(AssertionError, match="After a kill"):
        current.kill_at(("after", "commit of claims.claim", 1))


def test_the_campaign_fails_on_a_write_that_is_sent_again(current, monkeypatch):
    begin = engine.effects.begin
    monkeypatch.setattr(engine.effects, "begin", lambda tx, job: (*begin(tx, job)[:2], True))
    current.kill_at(("after", "outside write", 1))
    with pytest.raises(AssertionError, match=r"Sent too often: Counter\({'B-2"):
        current.verdict()
