"""What differs between SQLite and PostgreSQL when connecting, beginning and failing."""

import threading
import time
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from norns_mcp.errors import Refusal

BUSY_SECONDS = 60
SHAPE_LOCK = 0x4E6F726E
"""PostgreSQL writers share this advisory lock; one that changes a board or the schema takes it alone."""


class Driver(ABC):
    name: str
    url: str
    dialect: sa.Dialect
    dbapi: Any
    begin_write: str
    begin_read: str | None
    begin_snapshot: str
    stamp: str
    """A query whose answer changes whenever another connection commits."""
    turn: AbstractContextManager[Any] = nullcontext()

    @abstractmethod
    def connect(self) -> Any: ...

    @abstractmethod
    def worth_retrying(self, error: Exception) -> bool: ...

    @abstractmethod
    def refusal(self, error: Exception) -> Refusal | None:
        """The error as a user should see it, unless it is a bug."""


class SQLite(Driver):
    name = "sqlite"
    url = "sqlite://"
    begin_write = "BEGIN IMMEDIATE"
    begin_read = begin_snapshot = "BEGIN"
    stamp = "PRAGMA data_version"

    def __init__(self, path: Path) -> None:
        from sqlalchemy.dialects.sqlite.pysqlite import dialect

        try:
            import pysqlite3.dbapi2 as dbapi
        except ImportError:
            import sqlite3 as dbapi
        self.path = path
        self.dbapi = dbapi
        self.dialect = dialect(paramstyle="named")
        # This process's writers queue here, which is fairer and quicker than SQLite's sleep and retry.
        self.turn = threading.Lock()

    @property
    def wal_is_safe(self) -> bool:
        """Earlier versions can lose commits in WAL mode when several processes write."""
        version: tuple[int, ...] = self.dbapi.sqlite_version_info
        return version >= (3, 51, 3) or (3, 50, 7) <= version < (3, 51) or (3, 44, 6) <= version < (3, 45)

    def connect(self) -> Any:
        connection = self.dbapi.connect(
            self.path,
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=512,
        )
        for setting in ("foreign_keys=ON", "synchronous=FULL", "fullfsync=ON", "temp_store=MEMORY"):
            connection.execute(f"PRAGMA {setting}")
        return connection

    def set_journal(self, connection: Any) -> None:
        wanted, deadline = "wal" if self.wal_is_safe else "delete", time.monotonic() + BUSY_SECONDS
        while connection.execute("PRAGMA journal_mode").fetchone()[0] != wanted:
            try:
                connection.execute(f"PRAGMA journal_mode={wanted}")
                return
            except self.dbapi.OperationalError as error:
                # Changing the mode ignores the busy timeout.
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def worth_retrying(self, error: Exception) -> bool:
        return False

    def refusal(self, error: Exception) -> Refusal | None:
        causes = {
            "is full": "the disk is full. Free some space",
            "disk I/O": "the disk is full or failing. Check its free space",
            "locked": f"another process has kept it busy for {BUSY_SECONDS} seconds. End that process",
            "readonly": "it is read-only. Correct its permissions",
            "unable to open": "it cannot be opened. Check its permissions and the free space",
            "not a database": "it is not a database. Restore a backup",
            "malformed": "it is damaged. Restore a backup",
        }
        for sign, cause in causes.items():
            if sign in str(error):
                return Refusal("unavailable", f"Cannot use {self.path}: {cause}, then try again.")
        return None


class PostgreSQL(Driver):
    name = "postgresql"
    url = "postgresql+psycopg://"
    begin_write = f"BEGIN; SELECT pg_advisory_xact_lock_shared({SHAPE_LOCK})"
    begin_read = None
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    stamp = "SELECT pg_current_snapshot()::text"

    def __init__(self, url: str) -> None:
        from sqlalchemy.dialects.postgresql.psycopg import dialect

        scheme, _, rest = url.strip().partition("://")
        if scheme.partition("+")[0] not in ("postgres", "postgresql"):
            raise Refusal(
                "invalid", "NORNS_DATABASE_URL must start with postgresql://. Unset it to use SQLite."
            )
        try:
            import psycopg
        except ImportError:
            raise Refusal(
                "unavailable", "PostgreSQL needs the `postgres` extra: install norns-mcp[postgres]."
            ) from None
        self.conninfo = f"postgresql://{rest}"
        self.dbapi = psycopg
        self.dialect = dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]
        try:
            self._options = {"connect_timeout": 10, **psycopg.conninfo.conninfo_to_dict(self.conninfo)}
        except psycopg.Error:
            raise Refusal("invalid", "NORNS_DATABASE_URL is not a valid PostgreSQL URL.") from None

    @property
    def password(self) -> str:
        return str(self._options.get("password") or "")

    def connect(self) -> Any:
        return self.dbapi.connect(
            **self._options, autocommit=True, prepare_threshold=1, client_encoding="utf8"
        )

    def worth_retrying(self, error: Exception) -> bool:
        """Deadlocks, races for a unique value, and connections that the server has closed."""
        state = getattr(error, "sqlstate", None)
        lost = state is None and isinstance(error, self.dbapi.OperationalError)
        return lost or state in ("40P01", "40001", "23505", "57P01", "57P02")

    def refusal(self, error: Exception) -> Refusal | None:
        if not isinstance(error, self.dbapi.OperationalError):
            return None
        if getattr(error, "sqlstate", None) == "53100":
            return Refusal("unavailable", "PostgreSQL's disk is full. Free some space, then try again.")
        cause = str(error).partition("\n")[0]
        return Refusal("unavailable", f"PostgreSQL is not available ({cause}). Try again shortly.")
