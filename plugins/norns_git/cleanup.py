"""After a card has ended. A worktree goes only if its branch holds all of it; a branch only once merged."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from norns_git import evidence, remote, submodules
from norns_git.records import Origin, origins, visit_of
from norns_git.repository import Repository
from norns_git.worktree import Worktree, delete
from norns_mcp.api import Context, Refusal


def after(context: Context, card: str) -> list[str]:
    """Says what had to be kept."""
    kept: list[str] = []
    _drop_evidence(context.home / "evidence", card)
    for origin in origins(context, card):
        try:
            repo = Repository(context, origin.repository)
        except Refusal:
            continue
        with repo.lock(card):
            kept += _worktrees(repo, origin)
            kept += _branches(repo, origin)
        if (visit := visit_of(context, card, repo.id, "")) and visit.checkout:
            _drop_evidence(Path(visit.checkout, evidence.FOLDER), origin.name)
        if origin.landed:
            for handoff in context.handoffs(card):
                if context.recall(key := f"bundle {handoff.observed.get('commit')}"):
                    context.remember(key, None)
    return kept


def _drop_evidence(folder: Path, name: str) -> None:
    if not (folder.is_symlink() or folder.parent.is_symlink()):
        for path in folder.glob(f"{name}-*"):
            delete(path)


def _is_own(name: str, origin: Origin) -> bool:
    return name == origin.name or name.startswith(f"{origin.name}-")


def holds_work(worktree: Worktree) -> bool:
    repo, status = worktree.repo, worktree.status()
    edited = submodules.edited(repo, repo.checkout, worktree.path, worktree.git, status.head)
    loose = status.branch is None and not repo.git("for-each-ref", "--count=1", "--contains", status.head)
    return bool(
        status.changes or status.nested or loose or any(edited) or (worktree.git.gitdir / "locked").exists()
    )


def _worktrees(repo: Repository, origin: Origin) -> Iterator[str]:
    for path in (repo.common / "worktrees").glob(f"{origin.name}*.check"):
        if _is_own(path.stem, origin):
            with repo.lock(path.name):
                Worktree(repo, path.name, "checks").remove()
    for path in (repo.root / ".norns" / "worktrees").glob(f"{origin.name}*"):
        worktree = Worktree(repo, path.name)
        if not (_is_own(path.name, origin) and worktree.git.gitdir.exists()):
            continue
        if worktree.exists and holds_work(worktree):
            yield f"{path} holds changes that were never submitted, and stays."
        else:
            worktree.remove()


def _branches(repo: Repository, origin: Origin) -> Iterator[str]:
    prefix = f"refs/remotes/{remote.NAME}" if repo.url else "refs/heads"
    target = repo.find(f"{prefix}/{origin.target}") if origin.target else None
    safe = [each for each in (target, origin.landed) if each]
    patterns = (f"refs/heads/norns/{origin.name}", f"refs/heads/norns/{origin.name}-*")
    for line in repo.git(
        "for-each-ref", "--format=%(objectname) %(refname) %(worktreepath)", *patterns
    ).splitlines():
        tip, ref, checked_out = line.split(" ", 2)
        if checked_out:
            continue
        if any(repo.contains(each, tip) for each in safe):
            repo.git("update-ref", "-d", ref, tip)
        else:
            yield f"{ref.removeprefix('refs/heads/')} holds commits that have not landed, and stays."
