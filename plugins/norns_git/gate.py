"""The diff that a human sees at a gate, and the check that the files still match it."""

import os
from collections.abc import Iterable, Sequence

from norns_git import history, remote, sharing, submodules
from norns_git.command import PATCH, Head, named
from norns_git.facts import observed
from norns_git.objects import Objects
from norns_git.records import Work, on_this_host
from norns_git.repository import Repository
from norns_git.worktree import Status, Worktree
from norns_mcp.api import Call, Handoff, Refusal

MAX_DIFF = 2 << 20
BULKY = 50_000
"""In bytes. A diff that is too long is made again with larger files at its end, so that those are cut off first."""
MAX_BULKY = 50
ALL_LINES = "-U9999999"


def patch(
    repo: Repository,
    old: str,
    new: str,
    limit: int = MAX_DIFF,
    options: Sequence[str] = (),
    only: str | None = None,
) -> str:
    git = repo.git.using(GIT_LITERAL_PATHSPECS="0")

    def of(paths: Iterable[str], room: int = limit) -> Head:
        return git.head(room, "diff-tree", "-r", *PATCH, *options, old, new, "--", *paths)

    text, more = of([f":(top,literal){only}"] if only else [])
    if more and not only and (bulky := _bulky(repo, old, new)):
        text, more = of(f":(top,literal,exclude){path}" for path in bulky)
        for path in bulky:
            if not more:
                part, more = of([f":(top,literal){path}"], limit - len(text))
                text += part
    rest = f"\n\nThe diff is cut off here. For all of it: git diff {old} {new}\n" if more else ""
    return text.decode(errors="replace") + rest


def _bulky(repo: Repository, old: str, new: str) -> list[str]:
    """List the largest changed files, the smallest of them first."""
    with Objects(repo.git) as objects:
        sizes = sorted(
            (objects.size(each), os.fsdecode(each.path)) for each in objects.changes([(old, new)])[0]
        )
    return [path for size, path in sizes[-MAX_BULKY:] if size > BULKY]


def diff(
    call: Call, handoff: Handoff, since: Handoff | None, ignore_space: bool, whole: str | None
) -> str | None:
    facts = observed(handoff)
    work = Work(call, facts.repository)
    if since and not work.is_here(since):
        return None
    sharing.obtain(work, facts.commit)
    old = facts.base
    if since:
        # On the same base, so that what others have landed meanwhile is left out.
        old = history.change_of(work, since).onto(work.repo, old, "Rejected").commit
    if whole and whole not in work.repo.changed(old, facts.commit):
        return None
    options = ["--ignore-all-space"] * ignore_space + [ALL_LINES] * bool(whole)
    return patch(work.repo, old, facts.commit, options=options, only=whole)


def verify(call: Call, handoff: Handoff) -> None:
    facts = observed(handoff)
    work = Work(call, facts.repository)
    repo, commit = work.repo, facts.commit
    if unresolved := facts.unresolved:
        raise Refusal("conflict", f"Conflict markers remain in {named(unresolved)}. Resolve them, or reject.")
    sharing.before_reading(work)
    folder = work.worktree
    # Another host may have the files.
    is_here = not facts.pushed and folder.exists and folder.notes.visit == call.track.visit
    status = folder.status() if is_here else None
    if not (status and status.head == commit):
        sharing.obtain(work, commit)
    if pushed := facts.pushed:
        now = remote.fetch(repo, facts.branch)
        if now and now != pushed:
            raise Refusal("conflict", f"{facts.branch} has moved on the remote since it was submitted.")
    elif status and (news := _since_submit(folder, status, commit)):
        raise Refusal("conflict", news)


def unshared(call: Call, visit: int) -> str | None:
    """As `verify`, on the laptop from which the files were pushed."""
    for work in on_this_host(call):
        last, folder = work.last_visit, work.worktree
        if last and last.id == visit and last.shared and folder.exists:
            with work.lock():
                return _since_submit(folder, folder.status(), last.shared)
    return None


def _since_submit(folder: Worktree, status: Status, commit: str) -> str | None:
    repo = folder.repo
    changed = (
        [] if status.head == commit and not status.changes else repo.changed(commit, folder.tree(status))
    )
    changed = [path for path in changed if not _is_private(folder, commit, path)]
    changed += submodules.edited(repo, repo.checkout, folder.path, folder.git, commit)
    return f"These have changed in {folder.path} since the submit: {named(changed)}." if changed else None


def _is_private(folder: Worktree, commit: str, path: str) -> bool:
    """Return whether the path is a copied or installed file that the commit omits, although someone staged it."""
    return not folder.is_work([path]) and folder.repo.git.maybe("cat-file", "-e", f"{commit}:{path}") is None
