"""For the human at a gate: the diff, and whether it still holds."""

from pathlib import Path

from norns_git import remote, submodules
from norns_git.command import PATCH, named
from norns_git.folder import Folder
from norns_git.records import Work
from norns_mcp.api import Call, Handoff, Refusal

MAX_DIFF = 2 << 20


def diff(call: Call, handoff: Handoff, since: Handoff | None) -> str | None:
    work, observed = Work(call, handoff.observed["repository"]), handoff.observed
    if since and not work.is_here(since):
        return None
    for each in (handoff, since or handoff):
        remote.obtain(call, work.repo, each.observed)
    old, new = since.observed["commit"] if since else observed["base"], observed["commit"]
    patch, more = work.repo.git.head(MAX_DIFF, "diff-tree", "-r", *PATCH, old, new)
    rest = f"\n\nThe diff is cut off here. For all of it: git diff {old} {new}\n" if more else ""
    return patch.decode(errors="replace") + rest


def _folder(work: Work, handoff: Handoff) -> Folder | None:
    """None on a replica that does not have the files."""
    if path := handoff.observed.get("checkout"):
        return work.checkout(path) if Path(path).is_dir() else None
    worktree = work.worktree
    return worktree if worktree.exists and worktree.notes["visit"] == work.call.track.visit else None


def verify(call: Call, handoff: Handoff) -> None:
    work, observed = Work(call, handoff.observed["repository"]), handoff.observed
    repo, commit = work.repo, observed["commit"]
    if unresolved := observed.get("unresolved"):
        raise Refusal("conflict", f"Conflict markers remain in {named(unresolved)}. Resolve them, or reject.")
    remote.obtain(call, repo, observed)
    if pushed := observed.get("pushed"):
        now = remote.fetch(repo, observed["branch"])
        if now and now != pushed:
            raise Refusal("conflict", f"{observed['branch']} has moved on the remote since it was submitted.")
    elif folder := _folder(work, handoff):
        changed = [
            path for path in repo.changed(commit, folder.tree()) if not _is_private(folder, commit, path)
        ]
        source = Path(observed.get("checkout") or repo.checkout)
        if changed := [*changed, *submodules.edited(repo, source, folder.path, folder.git, commit)]:
            raise Refusal(
                "conflict", f"These have changed in {folder.path} since the submit: {named(changed)}."
            )


def _is_private(folder: Folder, commit: str, path: str) -> bool:
    """A copied file that somebody has added to the index was left out of the commit."""
    return not folder.is_work([path]) and folder.repo.git.maybe("cat-file", "-e", f"{commit}:{path}") is None
