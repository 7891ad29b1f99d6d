"""The store runs SQL text, so only running each statement shows that it fits the schema."""

import itertools
import pkgutil
import subprocess
import sys
from importlib import import_module
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import pytest

from norns_mcp import store
from norns_mcp.engine import search
from norns_mcp.model.base import Record, fields
from norns_mcp.model.results import LeaseRows
from norns_mcp.store import audit, ddl, listing, queries, tables
from norns_mcp.store.query import Query
from tests.store import history

pytestmark = pytest.mark.both_databases

QUERIES = {
    f"{module.name}.{name}": value
    for module in pkgutil.iter_modules(store.__path__)
    if module.name != "prepared"
    for name, value in vars(import_module(f"{store.__name__}.{module.name}")).items()
    if isinstance(value, Query)
}


def samples(hint):
    """One value for each case that a parameter's type allows."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin is Literal:
        return list(inner)
    if origin in (Union, UnionType):
        return [value for each in inner for value in samples(each)]
    if origin in (list, tuple):
        return [origin(samples(inner[0])[:1] * 2)]
    simple = {bool: [False, True], NoneType: [None], str: ["a"], float: [1.5], int: [1], Any: [1]}
    return simple[getattr(hint, "__supertype__", hint)]


def variants(query, dialect):
    hints = {name: hint for name, hint in get_type_hints(query.sql).items() if name not in ("db", "return")}
    for values in itertools.product(*map(samples, hints.values())):
        given = dict(zip(hints, values, strict=True))
        if query is listing.page:
            given["indexed"] = given["indexed"] and listing.index_query(dialect, [], search.sought("boats 1"))
        yield given


def test_every_variant_of_every_statement_runs_and_selects_its_records_fields(norns, database):
    history.fill(norns)

    def run(tx, query, values):
        tx.run(query, **values)
        if query.result is not NoneType:
            assert all(query.read(row) is not None for row in tx.cursor.fetchall())
        if database == "sqlite" and query.result in records:
            assert [column[0] for column in tx.cursor.description] == list(fields(query.result))

    results = {query.result for query in QUERIES.values()} - {LeaseRows}
    records = {
        each
        for each in results
        if get_origin(each) is None and isinstance(each, type) and issubclass(each, Record)
    }
    assert len(QUERIES) > 40
    for query in QUERIES.values():
        if query is not queries.first_free_card or database == "postgresql":
            for values in variants(query, database):
                norns.hub.store.write(run, query, values)


def test_every_table_returns_the_rows_that_it_was_given(norns):
    history.fill(norns)

    class Undone(Exception):
        pass

    def exercise(tx, table):
        row = tx.find(table)[0]
        assert tx.row(table, row.id, lock=True) == tx.get(table, id=row.id) == row
        tx.update(table, row, **{name: value for name, value in vars(row).items() if name != "id"})
        assert tx.row(table, row.id) == row
        tx.delete(table, id=-1)
        raise Undone

    norns.hub.write(
        lambda tx: tx.insert(tables.connectors, name="a", kind="b", stamp="c", settings={}, pinned={})
    )
    for table in tables.ALL.values():
        with pytest.raises(Undone):
            norns.hub.store.write(exercise, table)


def test_each_record_has_the_columns_of_its_table():
    kinds = {int: "integer", float: "real", str: "text", bytes: "blob"}
    assert tables.ALL.keys() == ddl.metadata.tables.keys() - {"counts"}
    for name, table in tables.ALL.items():
        declared = {
            column: (audit.sqlite_type(hint), hint is Any or NoneType in get_args(hint))
            for column, hint in fields(table.full).items()
        }
        stored = {
            each.name: (kinds[each.type.python_type], each.nullable) for each in ddl.metadata.tables[name].c
        }
        assert declared == stored, name


def test_opening_a_current_home_and_working_in_it_imports_neither_sqlalchemy_nor_alembic(norns):
    norns.card()
    script = """
import sys
from norns_mcp.cli.root import run
from norns_mcp.engine.actors import Agent
from norns_mcp.hub.tools import dispatch
from norns_mcp.hub import hub

with hub.Hub() as opened:
    agent = Agent()
    lease = dispatch.call(opened, agent, "stage_claim", {})["lease"]
    dispatch.call(opened, agent, "stage_submit", {"lease": lease, "summary": "Done."})
for command in ("card add Another", "card list", "inbox", "audit verify", "stats"):
    assert not run(command.split())
print(*sys.modules)
"""
    words = subprocess.check_output([sys.executable, "-c", script], env=norns.env, text=True).split()
    assert "Another" in words
    assert not {"sqlalchemy", "alembic"} & set(words)
