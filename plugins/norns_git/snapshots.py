"""Turning a track's files into a commit on its branch."""

from __future__ import annotations

from dataclasses import replace

from norns_git.folder import Status
from norns_git.records import Work
from norns_git.repository import OWN_FOLDERS


def _commit(work: Work, tree: str, parents: list[str], message: str) -> str:
    parents = work.repo.newest(parents)
    if len(parents) == 1 and work.repo.tree(parents[0]) == tree:
        return parents[0]
    return work.repo.commit(tree, parents, message)


def of_worktree(work: Work, status: Status, also: list[str], message: str) -> str:
    """Leaves the worktree's index holding the commit, and moves no branch."""
    worktree = work.worktree
    worktree.unlock()
    tree = worktree.stage(worktree.git, status) if status.changes else work.repo.tree(status.head)
    return _commit(work, tree, [status.head, *also], message)


def draft(work: Work, status: Status, message: str) -> str:
    """A commit of the files as they are, which contains the visit's start. Nothing points to it yet."""
    folder, start = work.folder, work.visit.start
    parents = [(work.repo.tip(work.branch) or start) if work.visit.checkout else status.head, start]
    if not status.changes and set(parents) == {status.head}:
        return start
    commit = _commit(work, folder.tree(status), parents, message)
    return work.repo.without(start, commit, [*OWN_FOLDERS, *folder.unwanted], message)


def keep(work: Work, status: Status, commit: str) -> None:
    """Moves the card's branch to a draft, and leaves every file as it is."""
    if work.visit.checkout:
        work.repo.set_branch(work.branch, commit)
    elif (commit, work.branch) != (status.head, status.branch) or status.changes:
        worktree = work.worktree
        worktree.unlock()
        if status.branch != work.branch and (tip := work.repo.tip(work.branch)):
            put_aside(work, tip, commit)
        work.repo.set_branch(work.branch, commit)
        if status.branch != work.branch:
            worktree.git("symbolic-ref", "HEAD", f"refs/heads/{work.branch}")
        worktree.git("read-tree", "--reset", commit)


def take(work: Work, message: str) -> str:
    status = work.folder.status()
    commit = draft(work, status, message)
    keep(work, status, commit)
    return commit


def put_aside(work: Work, commit: str, successor: str) -> None:
    """Keeps on a branch of its own what the lane is about to leave behind."""
    if not work.repo.contains(successor, commit):
        work.repo.set_branch(f"{work.branch}-kept-{commit[:8]}", commit)


def reconcile(work: Work, held: list[str]) -> str:
    """The commit to hand to the agent, given what the lane holds from before."""
    visit = work.visit
    if not visit.carry:
        for commit in held:
            put_aside(work, commit, visit.start)
        return visit.start
    commit, conflicts = work.repo.merge([visit.start, *held], work.message("Merge earlier work."))
    if conflicts:
        work.save(replace(visit, conflicts=sorted({*visit.conflicts, *conflicts})))
    return commit
