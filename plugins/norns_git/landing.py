"""`norns card land`: exactly what was approved, onto the branch that the card began on."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from norns_git import cleanup, remote
from norns_git.checkout import last_left
from norns_git.command import DURABLE, complaint, named, nul_separated
from norns_git.folder import Checkout
from norns_git.records import Work, origins
from norns_git.starts import latest_by_lane
from norns_mcp.api import Call, Refusal

_BUSY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply", "BISECT_LOG")


def land(call: Call) -> str | None:
    said = [_land(Work(call, origin.repository)) for origin in origins(call, call.card.id)]
    if said:
        said += cleanup.after(call, call.card.id)
    return " ".join(said) or None


def _approved(work: Work) -> str:
    done = [each for each in work.handoffs if each.current and each.outcome in ("accepted", "moved")]
    last = [each.observed for each in latest_by_lane(done) if each.observed["base"] == work.origin.base]
    for observed in last:
        remote.obtain(work.call, work.repo, observed)
    commits = work.repo.newest(each["commit"] for each in last) or [work.origin.base]
    commit, conflicts = work.repo.merge(commits, work.message("Merge its branches."))
    conflicts += [path for each in last if each["commit"] in commits for path in each.get("unresolved", ())]
    if conflicts:
        raise Refusal(
            "conflict", f"The branches of {work.card} conflict in {named(conflicts)}. Merge them by hand."
        )
    return commit


def _land(work: Work) -> str:
    repo, origin = work.repo, work.origin
    with repo.lock("landing"):
        if origin.landed:
            return f"{work.card} has already landed on {origin.target}."
        commit = _approved(work)
        if not repo.changed(origin.base, commit):
            return f"{work.card} changed nothing in {repo.id}."
        target = origin.target
        tip = target and (remote.fetch(repo, target) if repo.url else repo.tip(target))
        if not (target and tip):
            why = f"The branch {target} is gone" if target else f"{work.card} began on no branch"
            raise Refusal("conflict", f"{why}. Where you want its work, run `git merge {commit}`.")
        in_checkout = origin.base != origin.head or any("checkout" in each.observed for each in work.handoffs)
        new = _result(work, commit, tip, in_checkout)
        if new != tip:
            _advance(work, target, tip, new, commit if in_checkout else None)
        replace(origin, landed=commit).save(work.call, work.card)
    if new == tip:
        return f"{target} already holds the work of {work.card}."
    return f"Landed {work.card} on {target} in {repo.id} as {new[:12]}."


def _result(work: Work, commit: str, tip: str, in_checkout: bool) -> str:
    """What the branch becomes. Work from the checkout is one commit, without what was uncommitted before it."""
    repo, origin = work.repo, work.origin
    if in_checkout:
        tree, conflicts = repo.transplant(_committed(work, tip), commit, tip)
        new = tip if tree == repo.tree(tip) else repo.commit(tree, [tip], work.message(""))
    elif not repo.contains(tip, origin.head):
        raise Refusal(
            "conflict",
            f"{origin.target} no longer holds {origin.head[:12]}, where {work.card} began, and merging would bring "
            f"that back. Run `git cherry-pick {origin.head[:12]}..{commit[:12]}`.",
        )
    else:
        new, conflicts = repo.merge([tip, commit], work.message(f"Merge {origin.branch('')}."))
    if conflicts:
        advice = f"Run `git merge {commit[:12]}` and resolve them."
        if origin.base != origin.head:
            advice = "It builds on changes that were uncommitted when it began: land or commit those first."
        raise Refusal(
            "conflict", f"{work.card} conflicts with {origin.target} in {named(conflicts)}. {advice}"
        )
    return new


def _committed(work: Work, tip: str) -> str:
    """The card's base, with what was committed in the checkout while the card went on there."""
    repo, origin = work.repo, work.origin
    taken = [each.observed for each in work.handoffs if "checkout" in each.observed]
    head = taken[-1].get("checkout_head") if taken else None
    if not (head and repo.contains(tip, head)):
        return origin.base
    tree, conflicts = repo.transplant(origin.head, head, origin.base)
    return origin.base if conflicts else tree


def _checked_out(work: Work, branch: str) -> Checkout | None:
    for entry in work.repo.git("worktree", "list", "--porcelain").split("\n\n"):
        first, *rest = entry.split("\n")
        path = Path(first.removeprefix("worktree "))
        path = work.repo.root if path == work.repo.common else path
        if "bare" in rest or not path.is_dir():
            continue
        folder = work.checkout(path)
        rebasing = (folder.git.gitdir / name / "head-name" for name in ("rebase-merge", "rebase-apply"))
        ref = f"refs/heads/{branch}"
        if f"branch {ref}" in rest or any(
            each.exists() and each.read_bytes().strip() == ref.encode() for each in rebasing
        ):
            return folder
    return None


def _advance(work: Work, target: str, tip: str, new: str, from_checkout: str | None) -> None:
    repo = work.repo
    if repo.url:
        remote.push(repo, new, target)
        remote.fetch(repo, target)
        return
    folder = _checked_out(work, target)
    if folder and any((folder.git.gitdir / name).exists() for name in _BUSY):
        raise Refusal(
            "conflict", f"{folder.path} is in the middle of a merge, rebase or the like. Finish that first."
        )
    if folder and not from_checkout:
        options = (
            "--ff-only",
            "--quiet",
            "--no-overwrite-ignore",
            "--no-autostash",
            "--no-verify-signatures",
        )
        done = folder.git.attempt(*DURABLE, "merge", *options, new)
        if done.returncode:
            raise Refusal("conflict", f"{work.card} cannot land in {folder.path}: {complaint(done)}")
        return
    if folder and from_checkout:
        _update_files(work, folder, tip, new, from_checkout)
    repo.git(*DURABLE, "update-ref", "-m", f"land {work.card}", f"refs/heads/{target}", new, tip)


def _update_files(work: Work, folder: Checkout, tip: str, new: str, commit: str) -> None:
    """The checkout holds all or part of the work already, uncommitted, and maybe other changes on top."""
    repo, status = work.repo, folder.status()
    paths = repo.changed(tip, new)
    with folder.on_scratch_index() as git:
        now = folder.stage(git, status)
        staged = [
            set(folder.git.items("diff-index", "--cached", "-z", "--name-only", each))
            for each in (tip, new, now)
        ]
        tree, conflicts = repo.transplant(tip, new, now)
        if conflicts:
            tree, conflicts = repo.transplant(last_left(work), commit, now)
        if blocked := conflicts or sorted(set(paths).intersection(*staged)):
            raise Refusal(
                "conflict",
                f"{folder.path} has other changes in {named(blocked)}. Commit or stash them first.",
            )
        git.attempt("update-index", "-q", "--refresh")
        git("read-tree", "-m", "-u", now, tree)
    folder.git(
        "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", new, stdin=nul_separated(paths)
    )
