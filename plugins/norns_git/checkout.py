"""`isolation = "checkout"`: whether a visit works in the user's open folder, and from which commit."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from norns_git.folder import Checkout, Status
from norns_git.records import Visit, Work, visit_of
from norns_git.repository import common_of, gitdir_of
from norns_git.starts import earlier_try


def is_wanted(work: Work) -> bool:
    call = work.call
    wanted = call.board.extra.get("isolation") == "checkout" and work.repo.has_checkout
    return wanted and not (work.lane or call.agent.worker or call.agent.remote)


def open_folder(work: Work) -> Path:
    """The checkout that the agent's server runs in, if it is one of this repository's."""
    repo, opened = work.repo, work.call.agent.checkout
    if opened and not work.call.stage.workspace and not Path(opened).is_relative_to(repo.root / ".norns"):
        gitdir = gitdir_of(Path(opened))
        if gitdir and common_of(gitdir) == repo.common:
            return Path(opened)
    return repo.checkout


def _is_free(work: Work, path: Path) -> bool:
    holder = work.call.recall(f"checkout {path}")
    if holder is None or holder["card"] == work.card:
        return True
    card = work.call.find_card(holder["card"])
    visit = visit_of(work.call, holder["card"], holder["repository"], "")
    return not (card and card.status == "open" and visit and visit.checkout == str(path))


def last_left(work: Work) -> str:
    """The card's latest commit that was taken from the checkout."""
    taken = [each.observed for each in work.handoffs if each.observed.get("checkout")]
    return next(
        (each["commit"] for each in reversed(taken) if each["base"] == work.origin.base), work.origin.base
    )


def settle(work: Work, visit: Visit, before: Visit | None) -> bool:
    """Gives a new visit the checkout and saves it, if the card's work is there or could begin there."""
    repo = work.repo
    if before and before.checkout:
        if repo.changed(last_left(work), visit.start):
            return False
        _go_on(work, visit, before, work.checkout(before.checkout))
        return True
    if repo.changed(work.origin.base, visit.start) or (before and _has_begun(work)):
        return False
    path = open_folder(work)
    with repo.lock("checkout"):
        if not _is_free(work, path):
            return False
        work.call.remember(f"checkout {path}", {"card": work.card, "repository": repo.id})
        _enter(work, visit, work.checkout(path))
    return True


def _has_begun(work: Work) -> bool:
    """Whether the card's worktree or branch holds anything."""
    worktree, tip = work.worktree, work.repo.tip(work.branch)
    latest = worktree.tree() if worktree.exists else tip
    return bool(latest and work.repo.changed(work.origin.base, latest))


def _enter(work: Work, visit: Visit, folder: Checkout) -> None:
    work.repo.hide_own_folders()
    if work.worktree.exists:
        work.worktree.remove()
    _save(work, visit, _begin_anew(work, folder, folder.status()), folder)


def _begin_anew(work: Work, folder: Checkout, status: Status) -> str:
    """Moves a card that has changed nothing to the checkout's branch and commit. These changes are the user's."""
    base = status.head
    if status.changes:
        base = work.repo.commit(folder.tree(status), [base], f"What was uncommitted before {work.card}")
    work.origin = replace(work.origin, base=base, head=status.head, target=status.branch)
    work.origin.save(work.call, work.card)
    return base


def _go_on(work: Work, visit: Visit, before: Visit, folder: Checkout) -> None:
    """The user may have changed files since the last stage. That is not held against this one, unless work
    that was checked or approved has to arrive unchanged. It shows in the card's diff either way."""
    repo, origin, start = work.repo, work.origin, visit.start
    status, back = folder.status(), work.call.sent_back()
    untouched = not repo.changed(origin.base, start)
    if untouched and (status.head, status.branch) != (origin.head, origin.target):
        older = set(repo.changed(origin.head, origin.base))
        users = {path: word for path, word in status.changes.items() if path in older}
        start = _begin_anew(work, folder, replace(status, changes=users))
    retry = back is not None and back.outcome == "failed"
    if not retry and (untouched or before.stage == visit.stage or earlier_try(work)):
        tree = folder.tree(status)
        if tree != repo.tree(start):
            visit = replace(visit, handed=visit.handed or start)
            start = repo.commit(tree, [start], work.message("Changes made in the checkout between stages."))
    _save(work, visit, start, folder)


def _save(work: Work, visit: Visit, start: str, folder: Checkout) -> None:
    work.repo.set_branch(work.branch, start)
    work.save(replace(visit, start=start, checkout=str(folder.path)))
