"""Run git without hooks or a terminal, and always with an explicit git folder, so that it never searches for one."""

from __future__ import annotations

import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from norns_mcp.api import Context, Refusal, Way

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.longpaths=true",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
)
_OPTIONS = ("--no-replace-objects", *(word for setting in _SETTINGS for word in ("-c", setting)))
_PLAIN_INDEX = (
    "-c",
    "core.sparseCheckout=false",
    "-c",
    "core.splitIndex=false",
    "-c",
    "core.ignoreStat=false",
)
# Set when the hub was started by a git hook or alias, and about some other repository.
_FOREIGN = re.compile(
    "GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|NAMESPACE|.*OBJECT_DIRECTOR.*|.*_PATHSPECS|DIFF_OPTS)"
)
_ENV = {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", "LANGUAGE": "en"}
DURABLE = ("-c", "core.fsync=committed", "-c", "core.fsyncMethod=batch")
PATCH = ("-p", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
READ_SECONDS = 60
ASK = Way(agent="Call stage_ask, since that takes a human.", tool="stage_ask")

Finished = subprocess.CompletedProcess[bytes]
Head = tuple[bytes, bool]
"""The start of a command's output, and whether there was more, or it had to be stopped."""


def own_env(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _FOREIGN.fullmatch(name)}


def child_env(context: Context) -> dict[str, str]:
    return own_env(context.child_env())


def without_password(text: str) -> str:
    return re.sub(r"(https?://)[^/@\s]+@", r"\1", text)


def readable(text: str) -> str:
    """Make a file name safe for JSON. A name can hold bytes that are not valid UTF-8."""
    return os.fsencode(text).decode(errors="replace")


def named(paths: Iterable[str]) -> str:
    """Format a few of the paths for a message."""
    names = [readable(path) for path in paths]
    return ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")


def complaint(done: Finished) -> str:
    lines = done.stderr.decode(errors="replace").splitlines()
    return without_password(
        " ".join(" ".join(line for line in lines if not line.startswith("hint:")).split())
    )[:800]


def nul_separated(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


@dataclass(frozen=True)
class Git:
    gitdir: Path
    folder: Path | None
    """The working tree, if the commands need one."""
    env: Mapping[str, str]
    is_users: bool = False
    """True for the user's own checkout, whose sparse-checkout settings are respected."""

    def using(self, **env: str) -> Git:
        return replace(self, env={**self.env, **env})

    def start(
        self, *args: str, stdin: bool = False, stderr: IO[bytes] | int = subprocess.PIPE
    ) -> subprocess.Popen[bytes]:
        tree = [f"--work-tree={self.folder}"] if self.folder else []
        options = _OPTIONS if self.is_users else (*_OPTIONS, *_PLAIN_INDEX)
        try:
            # In a session of its own git cannot prompt, and finishes its step when the hub is killed.
            return subprocess.Popen(
                ["git", f"--git-dir={self.gitdir}", *tree, *options, *args],
                cwd=self.folder or self.gitdir,
                env={**_ENV, **self.env},
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise Refusal("unavailable", f"git could not be started: {error}. Install git.", ASK) from None

    def attempt(self, *args: str, stdin: bytes | None = None, seconds: float | None = None) -> Finished:
        """Run a command and return its result, even if it failed. Give a command that uses the network `seconds`."""
        process = self.start(*args, stdin=stdin is not None)
        try:
            out, err = process.communicate(stdin, seconds)
        except subprocess.TimeoutExpired:
            process.terminate()
            out, err = b"", f"timed out after {seconds:g} s".encode()
        return Finished(args, process.wait(), out, err)

    def raw(self, *args: str, stdin: bytes | None = None, seconds: float | None = None) -> bytes:
        done = self.attempt(*args, stdin=stdin, seconds=seconds)
        if done.returncode:
            raise self.failure(done)
        return done.stdout

    def failure(self, done: Finished) -> Refusal:
        verb = next(word for word in done.args if word != "-c" and "=" not in word)
        return Refusal("unavailable", f"git {verb} failed in {self.folder or self.gitdir}: {complaint(done)}")

    def __call__(self, *args: str, stdin: bytes | None = None, seconds: float | None = None) -> str:
        return os.fsdecode(self.raw(*args, stdin=stdin, seconds=seconds)).rstrip("\n")

    def items(self, *args: str) -> list[str]:
        """Run a command that has `-z`, and split its output."""
        return os.fsdecode(self.raw(*args)).split("\0")[:-1]

    def maybe(self, *args: str) -> str | None:
        done = self.attempt(*args)
        return None if done.returncode else os.fsdecode(done.stdout).rstrip("\n")

    def files(self, commit: str) -> list[str]:
        return self.items("ls-tree", "-r", "-z", "--name-only", commit)

    def ignores(self, path: str) -> bool:
        return (
            self.using(GIT_LITERAL_PATHSPECS="0").maybe("check-ignore", "-q", "--", f"./{path}") is not None
        )

    @contextmanager
    def reading(self, limit: int, *args: str, ok: tuple[int, ...] = (0,)) -> Iterator[Callable[[], Head]]:
        """Start a command, and yield a function that waits for its `Head`.

        The command is stopped when the block ends.
        """

        def read() -> Head:
            assert process.stdout
            started = time.monotonic()
            (timer := threading.Timer(READ_SECONDS, process.kill)).start()
            try:
                out = process.stdout.read(limit + 1)
            finally:
                timer.cancel()
            if len(out) > limit or time.monotonic() - started >= READ_SECONDS:
                return out[:limit], True
            if process.wait() not in ok:
                errors.seek(0)
                raise self.failure(Finished(args, process.returncode, out, errors.read()))
            return out, False

        with TemporaryFile() as errors, self.start(*args, stderr=errors) as process:
            try:
                yield read
            finally:
                process.kill()

    def head(self, limit: int, *args: str, ok: tuple[int, ...] = (0,)) -> Head:
        with self.reading(limit, *args, ok=ok) as read:
            return read()
