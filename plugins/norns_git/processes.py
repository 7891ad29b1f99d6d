"""Running a project's program so that neither it nor anything it starts outlives its turn, or the hub."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen, TimeoutExpired, call
from typing import IO

from norns_mcp.api import WATCHDOG

MAX_OUTPUT = 16_000


@contextmanager
def _group() -> Iterator[int | None]:
    """A process group that ends with the block, or with this process."""
    if sys.platform == "win32":
        yield None
        return
    env = {"PATH": os.defpath}
    with Popen(WATCHDOG, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env=env, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            with suppress(OSError):
                os.killpg(leader.pid, signal.SIGKILL)


class _Tail(threading.Thread):
    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._pipe, self._kept, self._cut = pipe, b"", False

    def run(self) -> None:
        with self._pipe:
            while chunk := self._pipe.read(1 << 16):
                self._cut |= len(self._kept) + len(chunk) > MAX_OUTPUT
                self._kept = (self._kept + chunk)[-MAX_OUTPUT:]

    @property
    def text(self) -> str:
        text = self._kept.decode(errors="replace")
        # From a word's start, or half a secret would escape redaction.
        return f"[earlier output left out]\n{text.split(None, 1)[-1]}" if self._cut and text.strip() else text


def _ask_to_end(process: Popen[bytes], group: int | None) -> None:
    """First gently, so that a runner such as `docker run` can pass it on."""
    if group is None:
        call(
            ["taskkill", "/F", "/T", "/PID", str(process.pid)], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
        )
        return
    with suppress(OSError, TimeoutExpired):
        os.killpg(group, signal.SIGTERM)
        process.wait(1)


def run(
    argv: list[str], folder: Path, env: dict[str, str], seconds: float, stopping: threading.Event
) -> tuple[int | None, str]:
    """The exit status, or None if it had to be stopped, and the end of its output. May raise `OSError`."""
    deadline = time.monotonic() + seconds
    with _group() as group:
        process = Popen(
            argv, 0, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, cwd=folder, env=env, process_group=group
        )
        assert process.stdout
        tail = _Tail(process.stdout)
        tail.start()
        while process.returncode is None and time.monotonic() < deadline and not stopping.is_set():
            with suppress(TimeoutExpired):
                process.wait(0.1)
        status = process.returncode
        if status is None:
            _ask_to_end(process, group)
    process.kill()
    process.wait()
    # A process that has left the group may hold the pipe open for good.
    tail.join(2)
    return status, tail.text
