"""Turning a worktree's files into a commit."""

from __future__ import annotations

import re

from norns_git.repository import Repository
from norns_git.worktree import Status, Worktree, is_under, litter_in
from norns_mcp.api import Refusal

MAX_IGNORED = 1000
_CACHE = re.compile(
    r"(.*/)?(node_modules|bower_components|vendor|Pods|site-packages|\.?venv|\.tox|\.nox|\.eggs|[^/]*\.egg-info"
    r"|\.[^/]*cache|\.hypothesis|\.coverage[^/]*|coverage|htmlcov|\.nyc_output|\.gradle|\.next|\.nuxt|\.turbo"
    r"|\.svelte-kit|\.vite|\.yarn|\.husky/_|[^/]*\.(py[co]|tsbuildinfo|o|class))(/.*)?"
)


def draft(worktree: Worktree, status: Status, start: str, message: str) -> str:
    """Commit the files as they are, on a history that contains `start`. No branch is moved."""
    if not (status.changes or status.merging) and status.head == start:
        return start
    repo, tree = worktree.repo, worktree.tree(status)
    parents = repo.newest([status.head, *status.merging, start])
    commit = (
        repo.commit(tree, parents, message) if status.changes or parents != [status.head] else status.head
    )
    if len(parents) == 1 and not repo.changed(parents[0], commit):
        commit = parents[0]
    unwanted = worktree.unwanted
    if parents == [start] and not any(is_under(path, unwanted) for path in repo.changed(start, commit)):
        return commit
    return without(repo, start, commit, unwanted, message)


def without(repo: Repository, start: str, commit: str, paths: list[str], message: str) -> str:
    """Return `commit` if its history since `start` avoids `paths`.

    Otherwise squash its other changes into one commit.
    """
    if commit == start or not repo.git(
        "rev-list", "-1", "--full-history", f"{start}..{commit}", "--", *paths
    ):
        return commit
    added = repo.git.items(
        "diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", start, commit, "--", *paths
    )
    tree = repo.taking(added, start, commit)
    return start if tree == repo.tree(start) else repo.commit(tree, [start], message)


def require_no_rebase(worktree: Worktree) -> None:
    if worktree.is_rebasing:
        raise Refusal("conflict", f"A rebase is under way in {worktree.path}. Continue or abort it first.")


def keep(worktree: Worktree, status: Status, commit: str, branch: str) -> None:
    """Moves the card's branch to a draft, and leaves every file as it is."""
    require_no_rebase(worktree)
    if (commit, branch) == (status.head, status.branch) and not status.changes:
        return
    worktree.unlock()
    if status.branch == branch:
        worktree.repo.set_branch(branch, commit)
    else:
        if tip := worktree.repo.tip(branch):
            put_aside(worktree.repo, branch, tip, commit)
        worktree.point(commit, branch)
    worktree.reset_index(commit)
    worktree.merge_file.unlink(missing_ok=True)


def take(worktree: Worktree, start: str, branch: str, message: str) -> str:
    status = worktree.status()
    commit = draft(worktree, status, start, message)
    keep(worktree, status, commit, branch)
    return commit


def abort_rebase(worktree: Worktree, branch: str, message: str) -> None:
    """Abort an unfinished rebase, because the next agent may have no shell. Its progress is saved on a branch."""
    if worktree.exists and worktree.is_rebasing:
        worktree.repair()
        repo, status = worktree.repo, worktree.status()
        put_aside(
            repo, branch, draft(worktree, status, status.head, message), repo.tip(branch) or status.head
        )
        worktree.unlock()
        worktree.git("rebase", "--abort")


def put_aside(repo: Repository, branch: str, commit: str, successor: str) -> str:
    """Save `commit` on a branch of its own, before the card's branch moves to a `successor` that lacks it."""
    kept = f"{branch}-kept-{commit[:8]}"
    if not repo.contains(successor, commit):
        repo.set_branch(kept, commit)
    return kept


def ignored_work(worktree: Worktree, status: Status) -> list[str]:
    """The ignored files that somebody made in the worktree, other than caches and packages."""
    found: list[str] = []
    waiting, unwanted = sorted(status.ignored, reverse=True), worktree.unwanted
    while waiting and len(found) < MAX_IGNORED:
        name = waiting.pop().rstrip("/")
        path = worktree.path / name
        if litter_in(name) or _CACHE.fullmatch(name) or is_under(name, unwanted):
            continue
        if path.is_symlink() or not path.is_dir():
            found.append(name)
        elif not any((path / marker).exists() for marker in ("CACHEDIR.TAG", "pyvenv.cfg")):
            waiting += sorted((f"{name}/{each.name}" for each in path.iterdir()), reverse=True)
    # What was not looked into is named as a whole.
    return [*found, *reversed(waiting)]
