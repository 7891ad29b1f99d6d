"""Norns as it will be with one more revision."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from alembic.script import ScriptDirectory

from norns_mcp.store import migrations, schema

# It rebuilds a table that others refer to, and running it twice would show in the titles.
REVISION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", "{before}"

def upgrade():
    op.execute("UPDATE cards SET title = title || '!'")
    with op.batch_alter_table("runs") as batch:
        batch.alter_column("note", type_=sa.String(5000))
        batch.add_column(sa.Column("mood", sa.Text))
    {more}
"""


@contextmanager
def installed(more=""):
    with TemporaryDirectory() as folder:
        versions = shutil.copytree(migrations.scripts().versions, Path(folder, "versions"))
        (versions / "v9000.py").write_text(REVISION.format(before=schema.VERSIONS[-1], more=more))
        with (
            mock.patch.object(schema, "VERSIONS", (*schema.VERSIONS, "9000")),
            mock.patch.object(migrations, "scripts", lambda: ScriptDirectory(folder)),
        ):
            yield
