"""A program in a process group of its own, so that nothing it starts outlives it or this process."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

# Leads the group and reads a pipe that only this process holds, so that even kill -9 ends the group.
WATCHDOG = ("/bin/sh", "-c", "trap '' TERM HUP; read _; kill -s TERM 0; sleep 1; kill -s KILL 0")


class ProcessGroup:
    """Starts at once, or raises as `Popen` does, whose options it takes. As a context, it ends with the block."""

    def __init__(self, argv: Sequence[str], *, grace: float = 2, **options: Any) -> None:
        from subprocess import DEVNULL, PIPE, Popen

        self._grace, self._signalling = grace, threading.Lock()
        self._watchdog: Popen[bytes] | None = None
        if sys.platform != "win32":
            env = {"PATH": os.defpath}
            self._watchdog = Popen(
                WATCHDOG, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env=env, process_group=0
            )
            options["process_group"] = self._watchdog.pid
        try:
            self.process: Popen[Any] = Popen(argv, **options)
        except BaseException:
            self._signal(gently=False)
            raise

    def _signal(self, *, gently: bool) -> None:
        with self._signalling:
            # Until the watchdog is reaped, no other process can be given its group's number.
            if self._watchdog and self._watchdog.returncode is None:
                with suppress(OSError):
                    os.killpg(self._watchdog.pid, signal.SIGTERM if gently else signal.SIGKILL)
                if not gently:
                    self._watchdog.communicate()

    def kill(self) -> None:
        """At once, from any thread, and as often as you like."""
        from subprocess import DEVNULL, call

        self._signal(gently=False)
        if sys.platform == "win32" and self.process.poll() is None:
            tree = ["taskkill", "/T", "/F", "/PID", str(self.process.pid)]
            call(tree, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
        # It may have left the group.
        self.process.kill()

    def close(self) -> None:
        """First gently, for `grace` seconds, so that a runner such as `docker run` can pass it on."""
        from subprocess import TimeoutExpired

        if self._watchdog and self.process.poll() is None:
            self._signal(gently=True)
            with suppress(TimeoutExpired):
                self.process.wait(self._grace)
        self.kill()
        with suppress(TimeoutExpired):
            self.process.wait(self._grace)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
