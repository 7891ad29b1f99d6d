"""A throwaway PostgreSQL server on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.programs import unavailable


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def server_programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    initdb = next(filter(None, found), None) or unavailable("PostgreSQL's server (initdb) is not installed")
    return Path(initdb).resolve().parent


class Postgres:
    def __init__(self, durable=False):
        self.programs = server_programs()
        self.folder = Path(tempfile.mkdtemp(prefix="norns-postgres-"))
        self.port = free_port()
        self._names = itertools.count()
        self._template = None
        self._options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={'on' if durable else 'off'}"
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "-U", "norns", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()
        return self

    def start(self):
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", self._options, "start")

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "-w", "-m", mode, "stop")

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, name):
        return f"postgresql://norns@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement):
        with pytest.importorskip("psycopg").connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _with_schema(self):
        from norns_mcp.store.database import Store

        if self._template is None:
            self._template = "schema"
            self._execute("CREATE DATABASE schema")
            Store(self.folder, self.url("schema")).close()
        return self._template

    @contextmanager
    def database(self, empty=False):
        """A new database's URL. It is a copy of one with Norns's tables, which is quicker, unless `empty`."""
        name = f"test_{next(self._names)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {'template0' if empty else self._with_schema()}")
        yield self.url(name)
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")
