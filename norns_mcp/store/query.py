"""Statements are built with SQLAlchemy Core, compiled once for each database, and run on the bare cursor."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import orjson
import sqlalchemy as sa

Row = SimpleNamespace
REPLAN = "/* replan */"
"""Marks a statement whose best plan depends on its values, so that PostgreSQL keeps none."""


def columns(table: sa.Table) -> list[sa.Column[Any]]:
    """The columns of an ordinary read."""
    return [column for column in table.c if not column.info.get("large")]


def _reader(selected: Sequence[Any]) -> Callable[[Sequence[Any]], Row]:
    names = [str(column.name) for column in selected]
    parsed = [str(column.name) for column in selected if getattr(column, "info", {}).get("json")]

    def read(values: Sequence[Any]) -> Row:
        row = Row()
        fields = row.__dict__
        fields.update(zip(names, values, strict=True))
        for name in parsed:
            if fields[name] is not None:
                fields[name] = orjson.loads(fields[name])
        return row

    return read


class Query:
    """`build` is given the dialect's name. With `parts`, each result is a tuple of rows, one for each table."""

    def __init__(self, build: Callable[[str], Any], parts: Sequence[sa.Table] = ()) -> None:
        self._build = build
        self._parts = parts
        self._compiled: dict[str, tuple[str, dict[str, Any], Callable[[Sequence[Any]], Any]]] = {}

    def compiled(self, dialect: sa.Dialect) -> tuple[str, dict[str, Any], Callable[[Sequence[Any]], Any]]:
        """The SQL, its constant parameters, and what makes a row of each result."""
        if dialect.name not in self._compiled:
            statement = self._build(dialect.name)
            compiled = statement.compile(dialect=dialect)
            constants = {name: value for name, value in compiled.params.items() if value is not None}
            read = self._split() if self._parts else _reader(list(getattr(statement, "selected_columns", ())))
            self._compiled[dialect.name] = (str(compiled), constants, read)
        return self._compiled[dialect.name]

    def _split(self) -> Callable[[Sequence[Any]], tuple[Row, ...]]:
        readers, start = [], 0
        for part in map(columns, self._parts):
            readers.append((_reader(part), slice(start, start + len(part))))
            start += len(part)
        return lambda values: tuple(read(values[span]) for read, span in readers)
