"""A worktree that Norns made. Every step can be cut off and taken again."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from norns_git import submodules
from norns_git.command import Git, nul_separated
from norns_git.folder import Folder, matches_in
from norns_git.repository import Repository, clear_stale
from norns_mcp.api import Json, Refusal, supplies

_IN_PARALLEL = ("-c", "checkout.workers=0", "-c", "checkout.thresholdForParallelism=500")


def delete(path: Path) -> None:
    """Also what a tool has made read-only."""
    if path.is_symlink() or not path.is_dir():
        if os.name == "nt" and path.is_file() and not path.is_symlink():
            path.chmod(stat.S_IRWXU)
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for folder, folders, files in os.walk(path):
            for name in (*folders, *(files if os.name == "nt" else ())):
                if not Path(folder, name).is_symlink():
                    Path(folder, name).chmod(stat.S_IRWXU)
        shutil.rmtree(path)


class Worktree(Folder):
    def __init__(self, repo: Repository, name: str, kind: str = "worktrees") -> None:
        super().__init__(repo, repo.root / ".norns" / kind / name, repo.common / "worktrees" / name)
        self.name = name
        self.notes_file = self.git.gitdir / "norns.json"

    @cached_property
    def notes(self) -> Json:
        """Kept in git's folder for the worktree. Empty until the worktree is whole."""
        try:
            found: Json = orjson.loads(self.notes_file.read_bytes())
        except FileNotFoundError:
            return {}
        return found

    def note(self, **values: Any) -> None:
        self.notes.update(values)
        draft = self.notes_file.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(orjson.dumps(self.notes))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.notes_file)

    @property
    def exists(self) -> bool:
        return bool(self.notes) and self.path.is_dir()

    @property
    def unwanted(self) -> list[str]:
        return [*self.notes.get("copied", ()), *self.notes.get("supplies", ())]

    @property
    def _leftovers(self) -> Git:
        """An index of the files that `setup` made, by which git tells whether somebody has changed one."""
        return self.git.using(GIT_INDEX_FILE=str(self.git.gitdir / "setup-index"))

    def is_work(self, untracked: list[str]) -> list[str]:
        found = super().is_work(untracked)
        if not (found and self.notes.get("leftovers")):
            return found
        # A changed file is listed twice.
        listed = Counter(self._leftovers.items("ls-files", "-z", "--cached", "--modified"))
        return [path for path in found if listed[path] != 1]

    def create(self, commit: str, branch: str | None, /, **notes: Any) -> None:
        """Starts `branch` at `commit`, wherever it was before."""
        self._make_room()
        if branch:
            clear_stale(self.repo.common / "refs" / "heads" / f"{branch}.lock")
        attach = ["--no-track", "-B", branch] if branch else ["--detach"]
        # Git trips over another worktree's half-written files. The long part, the checkout, needs no lock.
        self.repo.hide_own_folders()
        with self.repo.lock("worktrees"):
            self.repo.git("worktree", "add", "--quiet", "--no-checkout", *attach, str(self.path), commit)
        self._check_out(commit)
        self.note(**{"moving": None, **notes})

    def create_on_new_branch(self, commit: str, branch: str, /, **notes: Any) -> None:
        """Writes the four files of gitrepository-layout(5) that `git worktree add` takes three processes for."""
        if (self.repo.common / "reftable").exists():
            self.create(commit, branch, **notes)
            return
        self._make_room()
        self.repo.hide_own_folders()
        clear_stale(self.repo.common / "refs" / "heads" / f"{branch}.lock")
        draft, pointer = self.repo.private / f"{self.name}.new", self.path / ".git"
        for folder in (draft, self.git.gitdir.parent):
            folder.mkdir(exist_ok=True)
        files = {"commondir": "../..", "gitdir": pointer.as_posix(), "HEAD": f"ref: refs/heads/{branch}"}
        for name, line in files.items():
            (draft / name).write_bytes(os.fsencode(f"{line}\n"))
        draft.rename(self.git.gitdir)
        self.path.mkdir(parents=True)
        pointer.write_bytes(os.fsencode(f"gitdir: {self.git.gitdir.as_posix()}\n"))
        self._check_out(commit, "reset", "--hard", "--quiet")
        self.note(moving=None, **notes)

    def _make_room(self) -> None:
        if not self.git.gitdir.exists():
            if self.path.exists():
                # Git has forgotten it, so there is no telling whether it holds work.
                self.path.rename(self.path.with_name(f"{self.name}.kept-{secrets.token_hex(3)}"))
            return
        back = self.git.gitdir / "gitdir"
        other = Path(os.fsdecode(back.read_bytes()).strip()).parent if back.exists() else Path()
        if other.name and (self.git.gitdir / other).resolve() != self.path.resolve():
            raise Refusal("conflict", f"The worktree {other} has the name {self.name}. Move or remove it.")
        self.remove()

    def _check_out(self, commit: str, *command: str) -> None:
        self.git(*_IN_PARALLEL, *(command or ("read-tree", "--reset", "-u")), commit)
        submodules.fill(self.repo, self.repo.checkout, self.path, self.git, commit)

    def unlock(self) -> None:
        for name in ("index.lock", "HEAD.lock"):
            clear_stale(self.git.gitdir / name)

    def move(self, commit: str, branch: str | None) -> None:
        """Overwrites the files: save what matters first."""
        self.unlock()
        self.note(moving=commit)
        self._check_out(commit)
        if branch:
            self.repo.set_branch(branch, commit)
            self.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        else:
            self.git("update-ref", "--no-deref", "HEAD", commit)
        self.note(moving=None)

    def copy_in(self, globs: list[str]) -> None:
        """What is there already stays, so tracked files do."""
        source = self.repo.checkout
        paths = matches_in(source, globs) if self.repo.has_checkout else []
        files = [
            file
            for path in paths
            for file in ((source / path).rglob("*") if (source / path).is_dir() else [source / path])
        ]
        names = [file.relative_to(source).as_posix() for file in files if file.is_file()]
        new = [name for name in names if not os.path.lexists(self.path / name)]
        if not new:
            return
        self.note(copied=sorted({*self.notes.get("copied", ()), *new}))
        for name in new:
            target = self.path / name
            if target.resolve().is_relative_to(self.path.resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source / name, target)

    def untracked(self) -> list[str]:
        """Ignored ones too, and a whole folder as one entry."""
        return self.git.items("ls-files", "-z", "--others", "--directory")

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Nothing that `setup` does in this block counts as the card's work, even if it fails or is cut off."""
        if not self.notes.get("before"):
            status = self.status()
            self.note(before={"changed": [*status.changes, *status.nested], "untracked": self.untracked()})
        before = self.notes["before"]
        try:
            yield
        finally:
            left = set(self.untracked()) - set(before["untracked"])
            self._note_leftovers(left, set(before["changed"]))
            touched = set(self.git.items("ls-files", "-z", "--modified")) - set(before["changed"])
            if touched:
                self.git("checkout-index", "--force", "-u", "-z", "--stdin", stdin=nul_separated(touched))
            self.note(before=None, left=sorted({*self.notes.get("left", ()), *left}))

    def _note_leftovers(self, entries: set[str], earlier: set[str]) -> None:
        others = self.git.items("ls-files", "-z", "--others", "--exclude-standard")
        made = [path for path in self.is_work(others) if path not in earlier]
        self.note(supplies=sorted({*self.notes.get("supplies", ()), *supplies(entries, made)}))
        if files := super().is_work(made):
            clear_stale(self.git.gitdir / "setup-index.lock")
            options = ("--add", "--remove", "--replace", "--info-only", "-z", "--stdin")
            self._leftovers("-c", "core.fsync=index", "update-index", *options, stdin=nul_separated(files))
            self.note(leftovers=True)

    @contextmanager
    def on_loan(self) -> Iterator[None]:
        """In its place only during the block, or the user's own test runner would run this copy too."""
        # Some runners search even .git, but none a folder of this name.
        away = self.git.gitdir / "node_modules"
        if away.is_dir() and not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            away.rename(self.path)
        try:
            yield
        finally:
            # It can stay where it is, as it must if .git is on another disk.
            with suppress(OSError):
                self.path.rename(away)

    def remove(self) -> None:
        self.notes_file.unlink(missing_ok=True)
        self.notes.clear()
        delete(self.path)
        with self.repo.lock("worktrees"):
            delete(self.git.gitdir)
