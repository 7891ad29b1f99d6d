"""Helpers for work on several threads."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property, wraps
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from norns_mcp.errors import Refusal

T = TypeVar("T")
IDLE_SECONDS = 60


def shared_property(make: Callable[[Any], T]) -> cached_property[T]:
    """A `cached_property` that only one thread computes. From Python 3.12, a plain one has no lock."""
    name = make.__name__

    @wraps(make)
    def once(self: Any) -> T:
        attributes = vars(self)
        with attributes.setdefault(f"_{name}_lock", threading.RLock()):
            if name not in attributes:
                attributes[name] = make(self)
            value: T = attributes[name]
            return value

    return cached_property(once)


def require_running(stopping: threading.Event) -> None:
    """Cut a job short if this process is ending. Another process then takes it at once."""
    if stopping.is_set():
        raise Refusal("unavailable", "This process is ending.", retry_after=0)


class Later(NamedTuple):
    """The part of a call that may block. A server runs `work` on a thread, and waits up to `seconds`."""

    work: Callable[[], Any]
    seconds: float


class Threads:
    """Reusable daemon threads. Unlike an executor's, one that hangs neither uses up a slot nor delays exit."""

    def __init__(self) -> None:
        self._work: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._work.put((future, function))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="norns", daemon=True).start()
        return future

    def _serve(self) -> None:
        while True:
            try:
                work = self._work.get(timeout=IDLE_SECONDS)
            except Empty:
                if self._idle.acquire(blocking=False):
                    return
                continue
            if work is None:
                return
            self._run(*work)
            del work

    def _run(self, future: Future[Any], function: Callable[[], Any]) -> None:
        try:
            result = function()
        except BaseException as error:
            self._idle.release()
            # A plugin's sys.exit() must not end whoever waits for it.
            future.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))
        else:
            self._idle.release()
            future.set_result(result)

    def close(self) -> None:
        while self._idle.acquire(blocking=False):
            self._work.put(None)
