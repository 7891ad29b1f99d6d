"""The ports at which a home's Control Room is served, or was served while links to it were given out.

Each has files in the home's `control-room` folder. `PORT.url` holds its address. The process that listens there locks
`PORT.live`, and `norns run` also locks `PORT.reserved`. The system frees a lock when its process dies, however it dies.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from norns_mcp import live_locks, paths

USUAL_PORT = 8765
_OTHER_PORTS = range(20000, 30000)
"""Below the ports that systems hand out to connections."""
_TURN_SECONDS = 2

Release = Callable[[], None]


class Address(NamedTuple):
    port: int
    url: str
    live: bool
    """Whether a process of this home listens there."""
    reserved: bool
    """Whether `norns run` has the port, or waits for it."""


def own_ports(home: Path) -> list[int]:
    """The ports that a home tries, in order. They follow from its path, so that it takes no other home's links."""
    import hashlib

    number = int.from_bytes(hashlib.sha256(bytes(home.resolve())).digest())
    ports = [_OTHER_PORTS[(number >> 16 * each) % len(_OTHER_PORTS)] for each in range(8)]
    return ports if paths.home_flag(home) else [USUAL_PORT, *ports]


class Addresses:
    """Get one from `turn`: testing a lock takes it for a moment, which would mislead another process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def known(self) -> list[Address]:
        """Those of `norns run` come first, and then the oldest."""
        files = sorted(self._folder.glob("[0-9]*.url"), key=lambda path: path.stat().st_mtime)
        found = [
            Address(int(path.stem), path.read_text("utf-8"), *map(_is_locked, self._locks(path.stem)))
            for path in files
            if path.stem.isdecimal()
        ]
        return sorted(found, key=lambda each: not each.reserved)

    def reserve(self, port: int) -> Release | None:
        """Tells the home's other processes to leave the port. None if one has reserved it already."""
        return _lock(self._locks(port)[1])

    def publish(self, port: int, url: str) -> Release:
        """Lets links name the port. Listen there first, and release before you stop listening."""
        (self._folder / f"{port}.url").write_text(url, "utf-8")
        return _lock(self._locks(port)[0]) or (lambda: None)

    def forget(self, port: int) -> None:
        for path in (self._folder / f"{port}.url", *self._locks(port)):
            path.unlink(missing_ok=True)

    def _locks(self, port: int | str) -> tuple[Path, Path]:
        return self._folder / f"{port}.live", self._folder / f"{port}.reserved"


@contextmanager
def turn(home: Path) -> Iterator[Addresses]:
    """Keeps the home's other processes and threads out. Raises `OSError` if that cannot be done."""
    from filelock import FileLock

    (folder := _folder(home)).mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder / "turn").acquire(_TURN_SECONDS, poll_interval=0.002):
        yield Addresses(folder)


def known(home: Path) -> list[Address]:
    """Costs next to nothing in a home that has none."""
    if not any(_folder(home).glob("*.url")):
        return []
    with turn(home) as addresses:
        return addresses.known()


def _folder(home: Path) -> Path:
    return home / "control-room"


def _lock(path: Path) -> Release | None:
    if not live_locks.take(str(path)):
        return None
    # A second call does nothing, so it cannot release a lock that this process has since taken again.
    held = ExitStack()
    held.callback(live_locks.release, str(path))
    return held.close


def _is_locked(path: Path) -> bool:
    return live_locks.probe(str(path)) == live_locks.ALIVE
