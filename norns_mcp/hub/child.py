"""A child process that speaks JSON-RPC, a message to a line, and cannot outlive this process."""

from __future__ import annotations

import itertools
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Literal, cast

import orjson

from norns_mcp.values import Json

log = logging.getLogger(__name__)

MAX_LINE = 32 << 20
_GRACE = 1.0
_SMALLEST_PIPE = 4096

# What any program needs in order to start. The rest of this process's environment stays here.
_INHERITED = (
    *("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"),
    *("APPDATA", "COMSPEC", "LOCALAPPDATA", "PATHEXT", "PROGRAMFILES", "SYSTEMROOT", "TEMP", "USERPROFILE"),
)

# Leads the child's process group and reads a pipe that only this process holds, so that even kill -9 ends
# the child and whatever it started.
WATCHDOG = ("/bin/sh", "-c", "trap '' TERM HUP; read _; kill -s TERM 0; sleep 1; kill -s KILL 0")


class NoAnswer(Exception):
    """Its text completes "The server ...". Only after `unsent` is it certain that nothing was done."""

    def __init__(self, why: Literal["unsent", "ended", "timeout", "too_large"], text: str) -> None:
        super().__init__(text)
        self.why = why


class Child:
    """Starts at once, or raises `OSError`. Any thread may send requests."""

    def __init__(
        self,
        name: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None = None,
        on_message: Callable[[Json], None] = lambda message: None,
    ) -> None:
        """`on_message` gets the child's own requests and notifications, and must not block."""
        self._name = name
        self._on_message = on_message
        self._ids = itertools.count(1)
        self._waiting: dict[int, SimpleQueue[Json | NoAnswer]] = {}
        self._writing = threading.Lock()
        self._signalling = threading.Lock()
        self._ended = False
        self._last_words = ""
        self._spawn(argv, {**{key: os.environ[key] for key in _INHERITED if key in os.environ}, **env}, cwd)
        self._stderr = self._thread(self._relay_stderr)
        self._reaper = self._thread(self._reap)
        self._thread(self._read)

    def _spawn(self, argv: Sequence[str], env: dict[str, str], cwd: str | None) -> None:
        from shutil import which
        from subprocess import DEVNULL, PIPE, Popen

        self._watchdog: Popen[bytes] | None = None
        if sys.platform == "win32":
            argv = [which(argv[0], path=env.get("PATH")) or argv[0], *argv[1:]]
        else:
            self._watchdog = Popen(
                WATCHDOG,
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                env={"PATH": os.defpath},
                process_group=0,
            )
        group = self._watchdog.pid if self._watchdog else None
        try:
            self._process = Popen(
                argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, cwd=cwd, process_group=group
            )
        except BaseException:
            self._end_group()
            raise
        self._stdin = cast(IO[bytes], self._process.stdin)

    def _thread(self, work: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=work, name=f"{self._name}{work.__name__}", daemon=True)
        thread.start()
        return thread

    @property
    def alive(self) -> bool:
        return not self._ended and self._process.returncode is None

    def request(self, method: str, params: Json, timeout: float, *, cancel: str | None = None) -> Json:
        """The reply, with its `result` or `error`. `cancel` is the notification that withdraws a late one."""
        number = next(self._ids)
        inbox: SimpleQueue[Json | NoAnswer] = SimpleQueue()
        self._waiting[number] = inbox
        try:
            self.send({"id": number, "method": method, "params": params}, timeout)
            reply = inbox.get(timeout=timeout)
        except Empty:
            if cancel:
                with suppress(NoAnswer):
                    self.send({"method": cancel, "params": {"requestId": number}})
            raise NoAnswer("timeout", f"gave no answer in {timeout:g} s") from None
        finally:
            del self._waiting[number]
        if isinstance(reply, NoAnswer):
            raise reply
        return reply

    def send(self, message: Json, timeout: float = 10) -> None:
        line = orjson.dumps({"jsonrpc": "2.0", **message}, option=orjson.OPT_APPEND_NEWLINE)
        if self._ended:
            raise NoAnswer("unsent", self._obituary())
        # A long line blocks for good if the child has stopped reading.
        stuck = threading.Timer(timeout, self._end_group) if len(line) > _SMALLEST_PIPE else None
        if stuck:
            stuck.start()
        try:
            with self._writing:
                self._stdin.write(line)
                self._stdin.flush()
        except (OSError, ValueError):
            self.close()
            raise NoAnswer("unsent", self._obituary()) from None
        finally:
            if stuck:
                stuck.cancel()

    def _read(self) -> None:
        failure = None
        with cast(IO[bytes], self._process.stdout) as stdout:
            while line := stdout.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    failure = NoAnswer("too_large", f"sent a message of more than {MAX_LINE >> 20} MiB")
                    break
                self._deliver(line)
        self._ended = True
        self.close()
        for inbox in list(self._waiting.values()):
            inbox.put(failure or NoAnswer("ended", self._obituary()))

    def _deliver(self, line: bytes) -> None:
        try:
            message = orjson.loads(line)
        except orjson.JSONDecodeError:
            message = None
        if not isinstance(message, dict):
            self._log(line)
        elif "method" in message:
            self._on_message(message)
        elif isinstance(number := message.get("id"), int) and (inbox := self._waiting.get(number)):
            inbox.put(message)

    def _relay_stderr(self) -> None:
        with cast(IO[bytes], self._process.stderr) as stderr:
            while line := stderr.readline(MAX_LINE):
                self._log(line)

    def _log(self, line: bytes) -> None:
        # Lines stay whole or are left out: a secret that was cut in two would not be redacted.
        if text := line.decode(errors="replace").strip():
            log.warning("%s: %s", self._name, text if len(text) <= 1 << 16 else "(a very long line)")
            if len(text) <= 500:
                self._last_words = text

    def _obituary(self) -> str:
        self._reaper.join(_GRACE)
        self._stderr.join(_GRACE)
        said = f' after printing "{self._last_words}"' if self._last_words else ""
        return f"ended with status {self._process.returncode}{said}"

    def _reap(self) -> None:
        self._process.wait()
        self._end_group()
        with self._writing, suppress(OSError):
            self._stdin.close()

    def _end_group(self, *, gently: bool = False) -> None:
        if sys.platform == "win32":
            with suppress(OSError, AttributeError):
                self._process.kill()
            return
        with self._signalling:
            # Until the watchdog is reaped, no other process can be given its group's number.
            if self._watchdog and self._watchdog.returncode is None:
                with suppress(OSError):
                    os.killpg(self._watchdog.pid, signal.SIGTERM if gently else signal.SIGKILL)
                if not gently:
                    self._watchdog.communicate()

    def close(self) -> None:
        """Closes the child's input, then terminates it, then kills it with all that it started."""
        if self._writing.acquire(timeout=_GRACE):
            with suppress(OSError):
                self._stdin.close()
            self._writing.release()
        for gently in (True, False):
            self._reaper.join(_GRACE)
            self._end_group(gently=gently)
        self._process.kill()
        self._reaper.join(_GRACE)
