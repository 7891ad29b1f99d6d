"""Tells whether the stdio server that holds a lease is still running.

Before its first claim, a server takes a liveness lock in the home's `live/` folder. Clients' hooks import this module,
so it imports next to nothing.
"""

import os
import sys
import time

from norns_mcp import live_locks
from norns_mcp.live_locks import ALIVE as ALIVE
from norns_mcp.live_locks import DEAD as DEAD
from norns_mcp.live_locks import UNKNOWN as UNKNOWN

_FOLDER = "live"
_NEW_SECONDS = 60
_KEEP_SECONDS = 7 * 24 * 3600

if sys.platform == "win32":

    def _machine() -> str:
        return os.environ.get("COMPUTERNAME", "")

else:

    def _machine() -> str:
        # A Mac's name changes with the network that it joins.
        return "mac" if sys.platform == "darwin" else os.uname().nodename


def is_process(holder: str) -> bool:
    """Whether a lease's holder is a stdio server, and not a token or a worker."""
    return holder.startswith("process")


def _path(home: str | os.PathLike[str], holder: str) -> str:
    # The machine is part of the name, because a lock may not be seen through a folder that two machines share.
    return os.path.join(home, _FOLDER, f"{holder}@{_machine()}"[:120].encode(errors="replace").hex())


def state(home: str | os.PathLike[str], holder: str) -> str:
    """ALIVE or DEAD where that is certain, and otherwise UNKNOWN. `holder` is a run's.

    It is UNKNOWN for a token, a worker, a server on another machine or with another home, a file system without
    locks, and a server that was found dead over a week ago.
    """
    return live_locks.probe(_path(home, holder))


def hold(home: str | os.PathLike[str], holder: str) -> None:
    """Shows `holder` as alive until this process ends or calls `let_go`. If that fails, it shows as UNKNOWN.

    Only one thread at a time may call this.
    """
    if live_locks.is_ours(path := _path(home, holder)):
        return
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        taken = live_locks.take(path)
    except OSError:
        taken = False
    if not taken:
        _tidy(path, delete=True)
        return
    for name in os.listdir(folder := os.path.dirname(path)):
        _tidy(os.path.join(folder, name))


def let_go(home: str | os.PathLike[str], holder: str) -> None:
    """Shows `holder` as dead. Its file stays, since it may have left a lease behind."""
    live_locks.release(_path(home, holder))


def _tidy(path: str, delete: bool = False) -> None:
    """Marks a dead server's file by giving it one byte, and deletes it a week after that."""
    try:
        about = os.stat(path)
        age = time.time() - about.st_mtime
        if delete or (about.st_size and age > _KEEP_SECONDS and live_locks.probe(path) == DEAD):
            os.unlink(path)
        elif not about.st_size and age > _NEW_SECONDS and live_locks.probe(path) == DEAD:
            os.truncate(path, 1)
    except OSError:
        return  # Another server was tidying too.
