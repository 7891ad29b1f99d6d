"""The files of a checkout or worktree: how they differ from its commit, and their snapshot as a tree."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from norns_git.command import ASK, DURABLE, Git, nul_separated
from norns_git.repository import OWN_FOLDERS, Repository, gitdir_of
from norns_mcp.api import Refusal

_LITTER = {"__pycache__", ".DS_Store"}
_FIELDS = {"1": 8, "u": 10}
_WORDS = {"A": "added", "D": "deleted", "U": "conflicted"}


def is_under(path: str, entries: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{entry.rstrip('/')}/") for entry in entries)


def litter_in(path: str) -> str | None:
    """The folder or file in a path that is never anybody's work."""
    parts = path.split("/")
    return next(("/".join(parts[: at + 1]) for at, part in enumerate(parts) if part in _LITTER), None)


def matches_in(folder: Path, globs: list[str]) -> list[str]:
    """What the board's `copy` names in a checkout."""
    found = (path.relative_to(folder) for glob in globs for path in folder.glob(glob))
    return sorted({path.as_posix() for path in found if not {".git", ".norns"}.intersection(path.parts)})


@dataclass(frozen=True)
class Status:
    head: str
    branch: str | None
    changes: dict[str, str]
    """What has happened to each path."""
    nested: list[str]
    """Other repositories, which no commit can hold."""


class Folder:
    def __init__(self, repo: Repository, path: Path, gitdir: Path) -> None:
        self.repo = repo
        self.path = path
        self.git = Git(gitdir, path, repo.env)

    @property
    def unwanted(self) -> list[str]:
        """Untracked paths that are not the card's work."""
        return []

    def is_work(self, untracked: list[str]) -> list[str]:
        skipped = [*OWN_FOLDERS, *self.unwanted] if untracked else []
        return [path for path in untracked if not litter_in(path) and not is_under(path, skipped)]

    def status(self) -> Status:
        options = (
            "-z",
            "--branch",
            "--no-ahead-behind",
            "-uall",
            "--no-renames",
            "--ignore-submodules=dirty",
        )
        headers, changes, untracked = {}, {}, []
        for line in self.git.items("status", "--porcelain=v2", *options):
            if line[0] == "#":
                _, name, value = line.split(" ", 2)
                headers[name] = value
            elif line[0] == "?":
                untracked.append(line[2:])
            else:
                letters = "U" if line[0] == "u" else line[2:4]
                word = next((_WORDS[each] for each in reversed(letters) if each in _WORDS), "modified")
                changes[line.split(" ", _FIELDS[line[0]])[-1]] = word
        untracked = self.is_work(untracked)
        changes |= {path: "added" for path in untracked if not path.endswith("/")}
        branch = None if headers["branch.head"] == "(detached)" else headers["branch.head"]
        return Status(
            headers["branch.oid"], branch, changes, [path for path in untracked if path.endswith("/")]
        )

    @staticmethod
    def stage(git: Git, status: Status) -> str:
        # Deletions first, for a file that has taken the place of a folder.
        gone = [path for path, word in status.changes.items() if word == "deleted"]
        rest = [path for path, word in status.changes.items() if word != "deleted"]
        for paths, options in ((gone, ["--force-remove"]), (rest, ["--add", "--remove", "--replace"])):
            if paths:
                git(*DURABLE, "update-index", *options, "-z", "--stdin", stdin=nul_separated(paths))
        return git(*DURABLE, "write-tree")

    @contextmanager
    def on_scratch_index(self) -> Iterator[Git]:
        with self.repo.scratch_index() as index:
            # With its time, by which git tells whether an entry can be trusted.
            with suppress(FileNotFoundError):
                shutil.copy2(self.git.gitdir / "index", index)
            yield self.git.using(GIT_INDEX_FILE=str(index))

    @contextmanager
    def knowing(self, untracked: list[str]) -> Iterator[Git]:
        """Git as it would be with these files added."""
        with self.on_scratch_index() as git:
            git(
                "update-index",
                "--add",
                "--remove",
                "--replace",
                "-z",
                "--stdin",
                stdin=nul_separated(untracked),
            )
            yield git

    def tree(self, status: Status | None = None) -> str:
        status = status or self.status()
        if not status.changes:
            return self.repo.tree(status.head)
        with self.on_scratch_index() as git:
            return self.stage(git, status)


class Checkout(Folder):
    """The user's own folder, whose index and branch are only ever read."""

    def __init__(self, repo: Repository, path: Path, copies: list[str]) -> None:
        gitdir = gitdir_of(path)
        if gitdir is None:
            raise Refusal(
                "not_found", f"The checkout {path} is gone. Put it back, or cancel the card.", then=ASK
            )
        super().__init__(repo, path, gitdir)
        self.git = self.git.using(GIT_OPTIONAL_LOCKS="0")
        self._copies = copies

    @property
    def unwanted(self) -> list[str]:
        return matches_in(self.path, self._copies)
