"""One transaction, and the statements that are the same for every table."""

from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from norns_mcp.store.drivers import SHAPE_LOCK
from norns_mcp.store.query import Query, Row, columns
from norns_mcp.values import dumps

if TYPE_CHECKING:
    from norns_mcp.store.database import Store

_PLAIN = frozenset([str, int, float, type(None)])
Shape = tuple[tuple[str, bool], ...]


def _shape(equal: dict[str, Any]) -> Shape:
    return tuple([(name, value is None) for name, value in equal.items()])


def _matching(table: sa.Table, shape: Shape) -> list[sa.ColumnElement[bool]]:
    return [table.c[name].is_(None) if null else table.c[name] == sa.bindparam(name) for name, null in shape]


@cache
def _select(table: sa.Table, shape: Shape, only: str | None = None, lock: bool = False) -> Query:
    statement = sa.select(*([table.c[only]] if only else columns(table))).where(*_matching(table, shape))
    return Query(lambda _: statement.with_for_update(key_share=True) if lock else statement)


@cache
def _insert(table: sa.Table) -> tuple[Query, dict[str, Any]]:
    blank = {str(column.name): column.info.get("default") for column in table.c if column.name != "id"}
    statement = table.insert().values({name: sa.bindparam(name) for name in blank}).inline()
    return Query(lambda dialect: statement if dialect == "sqlite" else statement.returning(table.c.id)), blank


@cache
def _update(table: sa.Table, names: tuple[str, ...]) -> Query:
    statement = table.update().where(table.c.id == sa.bindparam("row"))
    return Query(lambda _: statement.values({name: sa.bindparam(name) for name in names}))


@cache
def _delete(table: sa.Table, shape: Shape) -> Query:
    return Query(lambda _: table.delete().where(*_matching(table, shape)))


class Tx:
    def __init__(self, store: "Store", cursor: Any) -> None:
        self.store = store
        self.cursor = cursor
        self.heads: dict[str, tuple[int, str]] = {}
        """The last event of each stream that this transaction has appended to."""
        self.added_jobs = False
        self._dialect = store.driver.dialect
        self._locking = not store.local
        self._alone = False

    @cached_property
    def now(self) -> float:
        return self.store.now(self.cursor)

    def run(self, query: Query, /, **values: Any) -> Any:
        """Executes, and returns what reads the results. Dicts and lists are stored as JSON."""
        sql, constants, read = query.compiled(self._dialect)
        for name, value in values.items():
            if type(value) not in _PLAIN and isinstance(value, dict | list):
                values[name] = dumps(value)
        self.cursor.execute(sql, {**constants, **values} if constants else values)
        return read

    def all(self, query: Query, /, **values: Any) -> list[Any]:
        read = self.run(query, **values)
        return [read(each) for each in self.cursor.fetchall()]

    def one(self, query: Query, /, **values: Any) -> Any:
        found = self.all(query, **values)
        return found[0] if found else None

    def find(self, table: sa.Table, /, **equal: Any) -> list[Row]:
        """The rows with these values, oldest first."""
        # Sorted here, so that the planner never prefers the primary key to the index that fits.
        return sorted(self.all(_select(table, _shape(equal)), **equal), key=lambda row: row.id)

    def get(self, table: sa.Table, /, **equal: Any) -> Row | None:
        found: Row | None = self.one(_select(table, _shape(equal)), **equal)
        return found

    def row(self, table: sa.Table, row_id: int, *, lock: bool = False) -> Row:
        """A row that must exist. With `lock`, other writers that lock it wait until this one ends."""
        found: Row = self.all(_select(table, (("id", False),), None, lock), id=row_id)[0]
        return found

    def large(self, table: sa.Table, row_id: int, column: str) -> Any:
        """One of the columns that ordinary reads leave out."""
        return getattr(self.all(_select(table, (("id", False),), column), id=row_id)[0], column)

    def insert(self, table: sa.Table, /, **values: Any) -> Row:
        query, blank = _insert(table)
        values = blank | values
        self.run(query, **values)
        return Row(id=self.cursor.fetchone()[0] if self._locking else self.cursor.lastrowid, **values)

    def update(self, table: sa.Table, row: Row, /, **values: Any) -> None:
        """Changes the stored row and `row` alike."""
        self.run(_update(table, tuple(values)), row=row.id, **values)
        row.__dict__.update(values)

    def delete(self, table: sa.Table, /, **equal: Any) -> None:
        self.run(_delete(table, _shape(equal)), **equal)

    # SQLite has one writer at a time, so the three locks below cost it nothing.

    def hold(self, table: sa.Table, row_id: int) -> None:
        if self._locking:
            self.run(_select(table, (("id", False),), "id", True), id=row_id)

    def serialize(self, name: str) -> None:
        """Waits for every other transaction that has asked for the same name."""
        if self._locking:
            self.cursor.execute("SELECT pg_advisory_xact_lock(1, hashtext(%s))", [name])

    def exclusive(self) -> None:
        """Waits for every other writer. Call it before anything is locked or written."""
        if self._locking and not self._alone:
            # Beginning anew gives up the shared lock; two that kept theirs would wait for each other.
            untouched = self.cursor.execute("SELECT txid_current_if_assigned() IS NULL").fetchone()[0]
            self.cursor.execute(
                f"{'ROLLBACK; BEGIN; ' * untouched}SELECT pg_advisory_xact_lock({SHAPE_LOCK})"
            )
            self._alone = True
