"""Holding a blocking library's clients: where they may point, who may use one, and how often."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar
from urllib.parse import urlsplit


class _Closable(Protocol):
    def close(self) -> object: ...


C = TypeVar("C", bound=_Closable)


class Pool(Generic[C]):
    """Lends each client to one thread at a time, and keeps it, with its connection, for the next."""

    def __init__(self, make: Callable[[], C]) -> None:
        self._make = make
        self._idle: list[C] = []

    @contextmanager
    def borrow(self) -> Iterator[C]:
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._make()
        try:
            yield client
        finally:
            self._idle.append(client)

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for client in idle:
            client.close()


class Pace:
    """Lets a burst through at once, and waits only when a minute's allowance is used up. 0 never waits."""

    def __init__(self, per_minute: int) -> None:
        self._recent: deque[float] = deque(maxlen=per_minute)
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            if self._recent and len(self._recent) == self._recent.maxlen:
                time.sleep(max(0, self._recent[0] + 60 - time.monotonic()))
            self._recent.append(time.monotonic())


def check_url(url: str) -> str:
    """A server's address without its last slash. For a settings model: it raises `ValueError`."""
    parts = urlsplit(url := url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError("must be an address that starts with https://")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("must hold no user name, password, ? or #")
    return url.rstrip("/")


def check_token(token: str) -> str:
    """A token that is safe in a header, where a library's complaint about it would quote it."""
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("must be one line of ASCII; copy it again")
    return token
