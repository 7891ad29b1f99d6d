"""A repository's commits and branches. Nothing here touches a working tree."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from norns_git.command import ASK, DURABLE, Git, child_env, nul_separated, without_password
from norns_mcp.api import Context, Refusal, digest

OWN_FOLDERS = (".norns/worktrees", ".norns/checks", ".norns/evidence")
STALE_SECONDS = 5
_NOBODY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Norns"), ("EMAIL", "norns@localhost"))
}


def _pointer(file: Path) -> Path:
    return (file.parent / os.fsdecode(file.read_bytes()).removeprefix("gitdir:").strip()).resolve()


def gitdir_of(checkout: Path) -> Path | None:
    """For a checkout of the user's own. The `.git` in a card's worktree is not to be trusted."""
    dot = checkout / ".git"
    if dot.is_file():
        return _pointer(dot)
    return next((each for each in (dot, checkout) if _is_gitdir(each)), None)


def _is_gitdir(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def common_of(gitdir: Path) -> Path:
    return _pointer(gitdir / "commondir") if (gitdir / "commondir").is_file() else gitdir


def clear_stale(lock: Path) -> None:
    """Waits for one of git's own lock files to go, and removes one that a killed git left behind."""
    with suppress(FileNotFoundError):
        while 0 <= time.time() - lock.stat().st_mtime < STALE_SECONDS:
            time.sleep(0.05)
        lock.unlink()


class Repository:
    def __init__(self, context: Context, workspace: str) -> None:
        self.url = None if os.path.isabs(workspace) else workspace
        self.env = child_env(context)
        if self.url:
            name = re.sub(r"\W+", "-", self.url.rstrip("/").rpartition("/")[2].removesuffix(".git"))[-40:]
            self.checkout = context.home / "repos" / f"{name}-{digest(without_password(self.url))[:12]}"
            self.gitdir = self.checkout / ".git"
        else:
            self.checkout, self.gitdir = self._around(Path(workspace))
        self.common = common_of(self.gitdir)
        self.root = self.common.parent if self.common.name == ".git" else self.checkout
        """The main checkout, which holds `.norns`."""
        self.id = without_password(self.url) if self.url else str(self.checkout)
        # With no index either, so that no .gitattributes of an agent's can hide a diff or steer a merge.
        self.git = Git(self.gitdir, None, {**self.env, "GIT_INDEX_FILE": str(self.common / "norns" / "none")})
        if self.url and not self.gitdir.exists():
            self._create_clone(self.url)

    @staticmethod
    def _around(folder: Path) -> tuple[Path, Path]:
        for checkout in (folder, *folder.parents) if folder.is_dir() else ():
            if gitdir := gitdir_of(checkout):
                return checkout, gitdir
        raise Refusal(
            "not_found",
            f"{folder} is not in a git repository. Run `git init` there, or change `workspace`.",
            then=ASK,
        )

    def _create_clone(self, url: str) -> None:
        self.checkout.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.checkout) as scratch:
            new = Git(Path(scratch, "new"), None, self.env)
            new.gitdir.mkdir()
            new("init", "--bare", "--quiet")
            new("remote", "add", "--", "origin", url)
            # Of two processes that both do this, the second finds the first one's in its way.
            with suppress(OSError):
                new.gitdir.rename(self.gitdir)

    @property
    def has_checkout(self) -> bool:
        return not self.url and self.checkout != self.gitdir

    @property
    def private(self) -> Path:
        (folder := self.common / "norns").mkdir(exist_ok=True)
        return folder

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        from filelock import FileLock

        with FileLock(self.private / f"{name}.lock").acquire(poll_interval=0.01):
            yield

    def hide_own_folders(self) -> None:
        file = self.common / "info" / "exclude"

        def missing() -> list[bytes]:
            lines = file.read_bytes().splitlines() if file.exists() else []
            return [line for folder in OWN_FOLDERS if (line := f"/{folder}/".encode()) not in lines]

        if missing():
            file.parent.mkdir(exist_ok=True)
            with self.lock("exclude"), file.open("ab") as out:
                out.write(b"".join(b"\n" + line for line in missing()) + b"\n")

    def find(self, revision: str) -> str | None:
        return self.git.maybe("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    def tip(self, branch: str) -> str | None:
        return self.find(f"refs/heads/{branch}")

    def set_branch(self, branch: str, commit: str) -> None:
        clear_stale(self.common / "refs" / "heads" / f"{branch}.lock")
        self.git(*DURABLE, "update-ref", f"refs/heads/{branch}", commit)

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return (
            commit == ancestor or self.git.maybe("merge-base", "--is-ancestor", ancestor, commit) is not None
        )

    def newest(self, commits: Iterable[str]) -> list[str]:
        """Without those that another of them contains."""
        distinct = list(dict.fromkeys(commits))
        if len(distinct) < 2:
            return distinct
        kept = self.git("merge-base", "--independent", *distinct).split()
        return [commit for commit in distinct if commit in kept]

    def changed(self, old: str, new: str) -> list[str]:
        """A renamed file counts under both names."""
        if old == new:
            return []
        return self.git.items("diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", old, new)

    def read(self, commit: str, path: str) -> bytes:
        """Empty if there is no such file."""
        return self.git.attempt("cat-file", "blob", f"{commit}:{path}").stdout

    def commit(self, tree: str, parents: list[str], message: str) -> str:
        args = (*DURABLE, "commit-tree", tree, *(word for parent in parents for word in ("-p", parent)))
        text = f"{message.strip()}\n".encode()
        done = self.git.attempt("-c", "user.useConfigOnly=true", *args, stdin=text)
        return (
            self.git.using(**_NOBODY)(*args, stdin=text) if done.returncode else done.stdout.decode().strip()
        )

    def merged_tree(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The tree, with conflict markers, and the files in conflict."""
        options = ("--write-tree", "-z", "--name-only", "--no-messages")
        done = self.git.attempt(*DURABLE, "merge-tree", *options, ours, theirs)
        if done.returncode == 129:
            raise Refusal(
                "unavailable", "Merging needs git 2.38 or later. Install it on the hub's machine.", then=ASK
            )
        if done.returncode not in (0, 1) or not done.stdout:
            raise self.git.failure(done)
        tree, *conflicts = os.fsdecode(done.stdout).rstrip("\0").split("\0")
        return tree, conflicts

    def merge(self, commits: list[str], message: str) -> tuple[str, list[str]]:
        """A commit that contains them all, and the files left in conflict."""
        merged, *others = self.newest(commits)
        conflicts: list[str] = []
        for other in others:
            tree, more = self.merged_tree(merged, other)
            merged, conflicts = self.commit(tree, [merged, other], message), [*conflicts, *more]
        return merged, sorted(set(conflicts))

    def transplant(self, old: str, new: str, onto: str) -> tuple[str, list[str]]:
        """The tree of `onto` with the change from `old` to `new`, and the conflicts. Takes trees or commits."""
        base = self.commit(f"{old}^{{tree}}", [], "Base")
        ours, theirs = (self.commit(f"{side}^{{tree}}", [base], "Side") for side in (onto, new))
        return self.merged_tree(ours, theirs)

    @contextmanager
    def scratch_index(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="index-", dir=self.private) as folder:
            yield Path(folder, "index")

    def without(self, start: str, commit: str, paths: list[str], message: str) -> str:
        """`commit`; or, if its history since `start` touches these paths, its other changes as one commit."""
        if commit == start or not self.git(
            "rev-list", "-1", "--full-history", f"{start}..{commit}", "--", *paths
        ):
            return commit
        with self.scratch_index() as index:
            git = self.git.using(GIT_INDEX_FILE=str(index))
            git("read-tree", commit)
            added = git.items(
                "diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", start, commit, "--", *paths
            )
            gone = (f"0 {'0' * len(commit)}\t{path}" for path in added)
            git("update-index", "-z", "--index-info", stdin=nul_separated(gone))
            tree = git(*DURABLE, "write-tree")
        return start if tree == self.tree(start) else self.commit(tree, [start], message)
