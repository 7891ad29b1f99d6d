"""Remove a card's files from a laptop or a remote worker. Work stays that was never pushed, or has not landed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from norns_git import cleanup, fetching, runs
from norns_git.command import named
from norns_git.records import Work, on_this_host
from norns_git.worktree import delete
from norns_mcp.api import Call, Card, Leftover, Refusal


def leave(call: Call) -> list[Leftover]:
    kept: list[Leftover] = []
    for work in on_this_host(call):
        with _alone(work):
            kept += _leave_lane(work)
            if call.card.status != "open":
                kept += _put_aside(work)
    for key in () if kept else (*call.remembered(f"{call.card.id} "), call.card.id):
        call.remember(key, None)
    return list({each.what: each for each in kept}.values())


@contextmanager
def _alone(work: Work) -> Iterator[None]:
    for place in (str(work.worktree.path), f"{work.worktree.path} trial"):
        runs.stop(place)
    with work.lock(), work.repo.lock(f"{work.name}.setup"):
        yield


def _leftover(work: Work, what: str, remove: Callable[[], object]) -> Leftover:
    def remove_alone() -> None:
        with _alone(work):
            remove()

    return Leftover(what, remove_alone)


def _leave_lane(work: Work) -> list[Leftover]:
    repo, worktree, card = work.repo, work.worktree, work.call.card
    remove, files = partial(_remove, work), ""
    with suppress(Refusal):
        if unshared := fetching.unshared_work(work, work.last_visit):
            files = f" It changes {named(repo.changed(*unshared))}."
        elif not (worktree.exists and cleanup.holds_work(worktree)):
            if repo.has_checkout and worktree.exists:
                cleanup.save_ignored(worktree)
            tip, visit = repo.tip(work.branch), work.last_visit
            if card.status == "open" or card.landed or not (tip and visit and repo.changed(visit.base, tip)):
                remove()
                return []
            worktree.remove()
            return [
                _leftover(work, f"{_fate(card)}, so its work is kept on the branch {work.branch}.", remove)
            ]
    place = f"in {worktree.path}" if worktree.exists else f"on the branch {work.branch}"
    missed = " That has not landed with the card." if card.landed else ""
    return [_leftover(work, f"Work that was not pushed is kept {place}.{files}{missed}", remove)]


def _fate(card: Card) -> str:
    if card.status == "cancelled":
        return "The card was cancelled"
    return "The card has not landed" if card.landed is False else "The hub no longer shows you the card"


def _remove(work: Work) -> None:
    work.worktree.remove()
    _drop_branch(work, work.branch)
    work.repo.git("update-ref", "-d", fetching.shared_ref(work))


def _free_branches(work: Work, pattern: str) -> list[str]:
    """A branch that the person has checked out is theirs."""
    lines = work.repo.git(
        "for-each-ref", "--format=%(refname:lstrip=2) %(worktreepath)", f"refs/heads/{pattern}"
    )
    return [name for name, _, folder in (each.partition(" ") for each in lines.splitlines()) if not folder]


def _drop_branch(work: Work, branch: str) -> None:
    if _free_branches(work, branch):
        work.repo.git("update-ref", "-d", f"refs/heads/{branch}")


def _put_aside(work: Work) -> Iterator[Leftover]:
    for branch in _free_branches(work, f"{work.branch}-kept-*"):
        what = f"Edits that were never submitted are kept on the branch {branch}."
        yield _leftover(work, what, partial(_drop_branch, work, branch))
    for folder in sorted((work.repo.root / ".norns" / "kept").glob(f"{work.origin.name}*")):
        if work.origin.owns(folder.name):
            yield _leftover(work, f"Ignored files are kept in {folder}.", partial(delete, folder))
