"""Liveness locks: a process locks a file to show that it is running.

The system releases the lock however the process ends, and unlike a process id it is never reused. This does not use
filelock, which is too slow to import for clients' hooks, and has no shared lock for two probes at once.
"""

import os
import sys

ALIVE, DEAD, UNKNOWN = "alive", "dead", "unknown"

_held: dict[str, int] = {}
"""This process's open files, by path."""

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, shared: bool) -> None:
        # Windows has no shared lock here, so of two probes at the same instant one may answer ALIVE.
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int, shared: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)

    def _close_inherited() -> None:
        """A forked child would keep the locks after its parent has died. A program that is started inherits none."""
        while _held:
            os.close(_held.popitem()[1])

    os.register_at_fork(after_in_child=_close_inherited)


def _try_lock(descriptor: int, shared: bool) -> bool:
    try:
        _lock(descriptor, shared)
    except (BlockingIOError, PermissionError):
        return False
    return True


def is_ours(path: str) -> bool:
    return path in _held


def take(path: str) -> bool:
    """Empties the file and locks it until `release`. False if it is locked already, which a probe does for a moment.

    Raises `OSError` if the file cannot be made, or its file system has no locks.
    """
    if is_ours(path):
        return False
    descriptor, taken = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), False
    try:
        taken = _try_lock(descriptor, shared=False)
    finally:
        if taken:
            _held[path] = descriptor
        else:
            os.close(descriptor)
    return taken


def release(path: str) -> None:
    """The file stays."""
    if (descriptor := _held.pop(path, None)) is not None:
        os.close(descriptor)


def probe(path: str) -> str:
    """ALIVE if a process holds the lock, and DEAD if none does. UNKNOWN without the file, or without locks."""
    if is_ours(path):
        return ALIVE
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return UNKNOWN
    try:
        return DEAD if _try_lock(descriptor, shared=True) else ALIVE
    except OSError:
        return UNKNOWN
    finally:
        os.close(descriptor)
