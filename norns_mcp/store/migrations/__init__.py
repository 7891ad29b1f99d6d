"""Runs the Alembic revisions in `versions`, all within the caller's one transaction."""

import logging
from pathlib import Path

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

from norns_mcp.store import backups, schema
from norns_mcp.store.database import Store

log = logging.getLogger(__name__)


def scripts() -> ScriptDirectory:
    return ScriptDirectory(Path(__file__).parent)


def upgrade(store: Store, connection: sa.Connection, found: str) -> None:
    wanted = schema.VERSIONS[-1]
    with backups.taken_before(store, connection, wanted) as saved:
        run(connection, found, wanted)
    log.info("Migrating the database from format %s to %s. The backup is %s.", found, wanted, saved)


def run(connection: sa.Connection, found: str | None, wanted: str) -> None:
    directory, context = scripts(), MigrationContext.configure(connection)
    with Operations.context(context):
        for revision in reversed(list(directory.iterate_revisions(wanted, found))):
            revision.module.upgrade()
    context.stamp(directory, wanted)
