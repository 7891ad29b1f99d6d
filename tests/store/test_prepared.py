from contextlib import closing

import pytest

psycopg = pytest.importorskip("psycopg")

from norns_mcp.store import prepared  # noqa: E402

VALUES = [None, 0, -(2**63), 2**15, 0.1 + 0.2, 1e18, True, "", "100% '$1' %s \\ 😀", bytes(range(256))]


@pytest.fixture
def cursor(postgres):
    with closing(psycopg.connect(postgres.url("postgres"), autocommit=True)) as connection:
        yield prepared.Cursor(connection)


def test_values_come_back_as_they_were_given_also_after_a_rollback(cursor):
    for _ in range(2):
        cursor.execute("BEGIN")
        for value in VALUES:
            found = cursor.execute("SELECT %(v)s, '5%%', %(v)s", {"v": value, "unused": 1}).fetchall()
            assert found == [(value, "5%", value)]
        cursor.connection.rollback()


def test_a_commit_that_saved_nothing_is_an_error(cursor):
    with pytest.raises(psycopg.DataError):
        cursor.execute("BEGIN; SELECT 1 / 0")
    with pytest.raises(psycopg.Error, match="nothing was saved"):
        cursor.execute("COMMIT")
    assert cursor.execute("BEGIN").execute("COMMIT").execute("SELECT 1").fetchone() == (1,)


def test_text_is_never_cut_at_a_nul(cursor):
    with pytest.raises(psycopg.DataError):
        cursor.execute("SELECT %s", ["a\0b"])


def test_a_connection_keeps_only_so_many_statements(cursor, monkeypatch):
    monkeypatch.setattr(prepared, "MAX_PREPARED", 3)
    assert [cursor.execute(f"SELECT %s + {n}", [1]).fetchone()[0] for n in (0, 1, 2, 3, 4, 3)] == [
        1,
        2,
        3,
        4,
        5,
        4,
    ]
    assert cursor.execute("SELECT count(*) FROM pg_prepared_statements").fetchone() == (3,)
