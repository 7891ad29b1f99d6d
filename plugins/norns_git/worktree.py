"""A worktree that Norns made: its files, and how they differ from its commit.

It needs only a repository, and no record from the database. Every operation can be repeated after an interruption.
"""

from __future__ import annotations

import os
import secrets
import shutil
import stat
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import orjson

from norns_git import submodules
from norns_git.command import DURABLE, Git, nul_separated
from norns_git.repository import OWN_FOLDERS, Repository, clear_stale, locked
from norns_mcp.api import CARD_FILE, Refusal, sync

_IN_PARALLEL = ("-c", "checkout.workers=0", "-c", "checkout.thresholdForParallelism=500")
_STATUS = ("-z", "--branch", "--no-ahead-behind", "-uall", "--no-renames", "--ignore-submodules=dirty")
_LITTER = {"__pycache__", ".DS_Store"}
_FIELDS = {"1": 8, "u": 10}
_WORDS = {"A": "added", "D": "deleted", "U": "conflicted"}

_unflagged: deque[object] = deque(maxlen=100)
"""The versions of index files that are known to have none of the flags that `unflag` clears."""


def is_under(path: str, entries: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{entry.rstrip('/')}/") for entry in entries)


def litter_in(path: str) -> str | None:
    """Return the path up to its first part that is never work, such as `__pycache__`, or None."""
    parts = path.split("/")
    return next(("/".join(parts[: at + 1]) for at, part in enumerate(parts) if part in _LITTER), None)


def delete(path: Path) -> None:
    """Delete a file or folder, even if it is read-only."""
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


def replace_file(file: Path, content: bytes, executable: bool | None, tag: str) -> None:
    """Replace a file atomically, so that a hard link to it is never written through.

    `tag` names the draft, so a second try removes the draft that a killed first try left.
    """
    draft = file.with_name(f".norns-{tag}")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    try:
        with draft.open("xb") as out:
            out.write(content)
            out.flush()
            sync(out.fileno())
        mode = (file if file.exists() else draft).stat().st_mode
        if executable is not None:
            mode = mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
        draft.chmod(mode)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@dataclass(frozen=True)
class Status:
    head: str
    branch: str | None
    changes: dict[str, str]
    """What has happened to each path."""
    nested: list[str]
    """Other repositories, which no commit can hold."""
    ignored: list[str]
    """Files, and whole folders, that neither `copy` nor `setup` put there."""
    merging: list[str]
    """The other parents of a merge that has not been committed."""


@dataclass(frozen=True)
class Notes:
    """What Norns keeps about a worktree, in git's folder for it."""

    visit: int | None = None
    start: str | None = None
    """The commit from which that visit works."""
    copied: list[str] = field(default_factory=list)
    setup: object = None
    """Identifies the last `setup` that succeeded."""
    before: dict[str, list[str]] | None = None
    """While `setup` runs: the paths that were `changed` and `untracked` before it."""
    left: list[str] = field(default_factory=list)
    """Every file and folder that `setup` made."""
    supplies: list[str] = field(default_factory=list)
    """The paths in `left` that never count as the card's work, such as dependency folders."""
    leftovers: bool = False
    """Whether `setup` made other files too. They are listed in `leftovers_index`."""
    entries: int = 0
    """With replicas: how many of the journal's entries this copy has. `entry` is the last one's id."""
    entry: str | None = None
    checkout: str | None = None
    """The commit of the last checkout among them."""
    by_shell: bool = False
    """Whether an agent on this host has had the worktree, and so may have made changes that no journal holds."""


class Worktree:
    def __init__(self, repo: Repository, path: Path, gitdir: Path) -> None:
        self.repo = repo
        self.path = path
        self.git = Git(gitdir, path, repo.env)
        self.notes_file = gitdir / "norns.json"
        self.merge_file = gitdir / "MERGE_HEAD"
        self.index_file = gitdir / "index"

    @classmethod
    def named(cls, repo: Repository, name: str) -> Worktree:
        return cls(repo, repo.root / ".norns" / "worktrees" / name, repo.common / "worktrees" / name)

    @property
    def exists(self) -> bool:
        """Whether the worktree is complete. Its notes file is written last."""
        return self.notes_file.exists() and self.path.is_dir()

    @property
    def is_rebasing(self) -> bool:
        """Whether a rebase is under way. The files then lack the commits that have not been replayed yet."""
        return any(
            (self.git.gitdir / name / "head-name").exists() for name in ("rebase-merge", "rebase-apply")
        )

    @property
    def notes(self) -> Notes:
        try:
            found = orjson.loads(self.notes_file.read_bytes())
        except FileNotFoundError:
            return Notes()
        return Notes(**{each.name: found[each.name] for each in fields(Notes) if each.name in found})

    def note(self, **values: Any) -> None:
        draft = self.notes_file.with_suffix(".new")
        with locked(self.notes_file.with_suffix(".lock")):
            with draft.open("wb") as file:
                file.write(orjson.dumps(replace(self.notes, **values)))
                file.flush()
                sync(file.fileno())
            draft.replace(self.notes_file)

    @property
    def unwanted(self) -> list[str]:
        """Paths that are not the card's work, whatever git thinks of them."""
        notes = self.notes
        return [*OWN_FOLDERS, *notes.copied, *notes.supplies]

    @property
    def leftovers_index(self) -> Git:
        """An index of the files that `setup` made, by which git tells whether somebody has changed one."""
        return self.git.using(GIT_INDEX_FILE=str(self.git.gitdir / "setup-index"))

    def is_work(self, untracked: list[str]) -> list[str]:
        unwanted = self.unwanted if untracked else []
        found = [path for path in untracked if not litter_in(path) and not is_under(path, unwanted)]
        if not (found and self.notes.leftovers):
            return found
        # A changed file is listed twice.
        listed = Counter(self.leftovers_index.items("ls-files", "-z", "--cached", "--modified"))
        return [path for path in found if listed[path] != 1]

    def untracked(self) -> list[str]:
        """List the untracked paths, including ignored ones. A wholly untracked folder is one entry."""
        return self.git.items("ls-files", "-z", "--others", "--directory")

    def _index_version(self) -> object:
        with suppress(FileNotFoundError), self.index_file.open("rb") as file:
            # Git replaces the index whole, and ends it with its checksum.
            about = os.fstat(file.fileno())
            file.seek(max(about.st_size - 20, 0))
            return about.st_ino, about.st_mtime_ns, file.read()
        return None

    def unflag(self) -> None:
        """Clears `--skip-worktree` and `--assume-unchanged`, under which git overlooks a changed file."""
        if (version := self._index_version()) and version in _unflagged:
            return
        flagged = [each[2:] for each in self.git.items("ls-files", "-z", "-v") if each[0] not in "HM"]
        for option in ("--no-skip-worktree", "--no-assume-unchanged") if flagged else ():
            self.unlock()
            self.git("update-index", option, "-z", "--stdin", stdin=nul_separated(flagged))
        if version and not flagged:
            _unflagged.append(version)

    def status(self) -> Status:
        self.unflag()
        headers, changes = {}, {}
        others: dict[str, list[str]] = {"?": [], "!": []}
        for line in self.git.items("status", "--porcelain=v2", "--ignored=matching", *_STATUS):
            if line[0] == "#":
                _, name, value = line.split(" ", 2)
                headers[name] = value
            elif line[0] in others:
                others[line[0]].append(line[2:])
            else:
                letters = "U" if line[0] == "u" else line[2:4]
                word = next((_WORDS[each] for each in reversed(letters) if each in _WORDS), "modified")
                changes[line.split(" ", _FIELDS[line[0]])[-1]] = word
        notes, untracked = self.notes, self.is_work(others["?"])
        changes |= {path: "added" for path in untracked if not path.endswith("/")}
        nested = [path for path in untracked if path.endswith("/")]
        supplied = [*OWN_FOLDERS, *notes.copied, *notes.left]
        ignored = [path for path in others["!"] if not is_under(path, supplied)]
        if notes.before:
            # Only a stage that may not edit is open while `setup` runs, so whatever is new comes from `setup`.
            changes = {path: word for path, word in changes.items() if path in notes.before["changed"]}
            nested, ignored = [], []
        branch = None if headers["branch.head"] == "(detached)" else headers["branch.head"]
        merging = self.merge_file.read_text("ascii").split() if self.merge_file.exists() else []
        return Status(headers["branch.oid"], branch, changes, nested, ignored, merging)

    @contextmanager
    def with_files(self, changes: dict[str, str]) -> Iterator[Git]:
        """Yield a git that uses a temporary index with these changes staged."""
        # Deletions first, for a file that has taken the place of a folder.
        gone = [path for path, word in changes.items() if word == "deleted"]
        rest = [path for path, word in changes.items() if word != "deleted"]
        with self.repo.scratch_index() as index:
            # With its time, by which git tells whether an entry can be trusted.
            with suppress(FileNotFoundError):
                shutil.copy2(self.index_file, index)
            git = self.git.using(GIT_INDEX_FILE=str(index))
            for paths, options in ((gone, ["--force-remove"]), (rest, ["--add", "--remove", "--replace"])):
                if paths:
                    git(*DURABLE, "update-index", *options, "-z", "--stdin", stdin=nul_separated(paths))
            yield git

    def tree(self, status: Status) -> str:
        """Return the tree of the files as they are. The index that it was written from is left for `reset_index`."""
        if not status.changes:
            return self.repo.tree(status.head)
        with self.with_files(status.changes) as git:
            tree = git(*DURABLE, "write-tree")
            for older in self.git.gitdir.glob("index-of-*"):
                older.unlink(missing_ok=True)
            os.replace(git.env["GIT_INDEX_FILE"], self.git.gitdir / f"index-of-{tree}")
        return tree

    def reset_index(self, commit: str) -> None:
        """Make the index match a commit, without changing any file."""
        ready, lock = self.git.gitdir / f"index-of-{self.repo.tree(commit)}", self.git.gitdir / "index.lock"
        try:
            # As git does it, the lock file becomes the index. Unlike a rename, a link fails if git holds the lock.
            lock.hardlink_to(ready)
        except OSError:
            self.git("read-tree", "--reset", commit)
        else:
            ready.unlink(missing_ok=True)
            lock.replace(self.index_file)

    def create(self, commit: str, branch: str | None, card: str | None = None, **notes: Any) -> None:
        """Starts `branch` at `commit`, wherever it was before.

        It writes the files of gitrepository-layout(5) itself. `git worktree add` takes three processes, and
        could neither make one that git does not list nor give git-crypt its key before the checkout.
        """
        self._make_room()
        gitdir, draft = self.git.gitdir, self.git.gitdir.with_name(f".new-{self.git.gitdir.name}")
        if gitdir.is_relative_to(self.repo.common):
            self.repo.hide_own_folders()
            draft = self.repo.private / f"{gitdir.name}.new"
        delete(draft)
        for folder in (draft, gitdir.parent):
            folder.mkdir(parents=True, exist_ok=True)
        head = f"ref: refs/heads/{branch}" if branch else commit
        if reftable := (self.repo.common / "reftable").exists():
            (draft / "reftable").mkdir()
            (draft / "refs").mkdir()
        (draft / "HEAD").write_bytes(os.fsencode(f"{'ref: refs/heads/.invalid' if reftable else head}\n"))
        if card:
            (draft / CARD_FILE).write_text(card, encoding="utf-8")
        if (keys := self.repo.common / "git-crypt").is_dir():
            shutil.copytree(keys, draft / "git-crypt")
        self._write_pointers(draft)
        draft.rename(gitdir)
        self.path.mkdir(parents=True)
        self.repair()
        if reftable:
            self.move(commit, branch)
        else:
            if branch:
                clear_stale(self.repo.common / "refs" / "heads" / f"{branch}.lock")
            self._check_out(commit, "reset", "--hard", "--quiet")
        _unflagged.append(self._index_version())
        self.note(**notes)

    def _write_pointers(self, gitdir: Path) -> None:
        listed = self.git.gitdir.is_relative_to(self.repo.common)
        _write_line(gitdir / "commondir", "../.." if listed else self.repo.common.as_posix())
        _write_line(gitdir / "gitdir", (self.path / ".git").as_posix())

    def repair(self) -> None:
        """Rewrite the links between the worktree and its git folder.

        They are absolute, so renaming the project breaks them.
        """
        self._write_pointers(self.git.gitdir)
        _write_line(self.path / ".git", f"gitdir: {self.git.gitdir.as_posix()}")

    def _make_room(self) -> None:
        if not self.git.gitdir.exists():
            if self.path.exists():
                # Git has forgotten it, so there is no telling whether it holds work.
                self.path.rename(self.path.with_name(f"{self.path.name}.kept-{secrets.token_hex(3)}"))
            return
        back = self.git.gitdir / "gitdir"
        other = self.git.gitdir / os.fsdecode(back.read_bytes()).strip() if back.exists() else None
        if other and other.exists() and other.parent.resolve() != self.path.resolve():
            raise Refusal(
                "conflict", f"The worktree {other.parent} has the name {self.path.name}. Move or remove it."
            )
        self.remove()

    def _check_out(self, commit: str, *command: str) -> None:
        self.git(*_IN_PARALLEL, *(command or ("read-tree", "--reset", "-u")), commit)
        submodules.fill(self.repo, self.repo.checkout, self.path, self.git, commit)

    def unlock(self) -> None:
        for name in ("index.lock", "HEAD.lock"):
            clear_stale(self.git.gitdir / name)

    def move(self, commit: str, branch: str | None) -> None:
        """Check out a commit, overwriting the files. Save any work first."""
        self.unlock()
        self._check_out(commit)
        self.point(commit, branch)

    def point(self, commit: str, branch: str | None) -> None:
        """Move HEAD without changing any file."""
        if branch:
            self.repo.set_branch(branch, commit)
            self.git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        else:
            self.git("update-ref", "--no-deref", "HEAD", commit)

    def remove(self) -> None:
        self.notes_file.unlink(missing_ok=True)
        delete(self.path)
        if self.git.gitdir.exists():
            # At one stroke, because git trips over a worktree of which some files are missing.
            listed = self.git.gitdir.is_relative_to(self.repo.common)
            away = (self.repo.private if listed else self.git.gitdir.parent) / f"{self.git.gitdir.name}.old"
            delete(away)
            delete(self.git.gitdir.rename(away))


def _write_line(file: Path, line: str) -> None:
    content = os.fsencode(f"{line}\n")
    if file.is_symlink() or not file.is_file() or file.read_bytes() != content:
        delete(file)
        file.write_bytes(content)
