"""Brings a database to this release's schema. Alembic is imported only when a migration is due."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from norns_mcp.errors import Refusal
from norns_mcp.store import tables, triggers
from norns_mcp.store.drivers import SHAPE_LOCK, Driver, SQLite

if TYPE_CHECKING:
    from norns_mcp.store.database import Store

VERSIONS = ("0001",)


def prepare(store: "Store") -> None:
    driver = store.driver
    with closing(driver.connect()) as connection:
        found = version(driver, connection)
        if isinstance(driver, SQLite):
            driver.set_journal(connection)
    if found != VERSIONS[-1]:
        with locked(driver) as connection:
            found = version(driver, connection.connection.driver_connection)
            if found is None:
                create(connection)
            elif found != VERSIONS[-1]:
                from norns_mcp.store import migrations

                migrations.upgrade(store, connection, found)


def version(driver: Driver, connection: Any) -> str | None:
    """The stored format's version, or None for an empty database. A newer one is refused untouched."""
    exists = (
        "SELECT max(name) FROM sqlite_master WHERE name = 'alembic_version'"
        if driver.name == "sqlite"
        else "SELECT max(tablename) FROM pg_tables WHERE tablename = 'alembic_version' AND schemaname = current_schema"
    )
    if connection.execute(exists).fetchone()[0] is None:
        return None
    found: str = connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
    if found not in VERSIONS:
        message = f"The database has format {found}, from a newer release of Norns. Upgrade Norns; nothing was changed."
        raise Refusal("conflict", message)
    return found


@contextmanager
def locked(driver: Driver) -> Iterator[sa.Connection]:
    """One transaction that no other process runs beside, so that a change of schema is whole or absent."""
    engine = sa.create_engine(driver.url, creator=driver.connect, module=driver.dbapi, poolclass=sa.NullPool)
    alone = (
        driver.begin_write
        if driver.name == "sqlite"
        else f"BEGIN; SELECT pg_advisory_xact_lock({SHAPE_LOCK})"
    )
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql(alone)
            yield connection
    except sa.exc.DBAPIError as error:
        raise error.orig or error from None


def create(connection: sa.Connection) -> None:
    tables.metadata.create_all(connection, checkfirst=False)
    for statement in (
        *triggers.statements(connection.dialect.name),
        "CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL, "
        "CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))",
        f"INSERT INTO alembic_version VALUES ('{VERSIONS[-1]}')",
    ):
        connection.exec_driver_sql(statement)
