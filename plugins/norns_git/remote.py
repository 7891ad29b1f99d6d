"""The git remote: exchanging work with workers on other hosts, and with replicas that have their own clone."""

from __future__ import annotations

import base64
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from norns_git import snapshots
from norns_git.command import ASK, DURABLE, Git, complaint, without_password
from norns_git.folder import litter_in
from norns_git.keys import commands
from norns_git.records import Work
from norns_git.repository import OWN_FOLDERS, Repository, clear_stale
from norns_mcp.api import Context, Json, Refusal

NAME = "origin"
SECONDS = 100
CLONE_SECONDS = 1500
MAX_BUNDLE = 16 << 20
_FETCH = (*DURABLE, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")


def url(repo: Repository) -> str:
    found = repo.git.maybe("remote", "get-url", "--push", NAME)
    if not found:
        raise Refusal(
            "not_found", f"{repo.id} has no remote named {NAME}. Add one with `git remote add`.", then=ASK
        )
    is_path = ":" not in found.partition("/")[0]
    return str((repo.checkout / found).resolve()) if is_path else without_password(found)


def _in_checkout(repo: Repository) -> Git:
    """A remote's relative path starts from the checkout."""
    return replace(repo.git, folder=repo.checkout) if repo.has_checkout else repo.git


def fetch_all(repo: Repository) -> None:
    with repo.lock("fetch"):
        _in_checkout(repo)(*_FETCH, NAME, f"+refs/heads/*:refs/remotes/{NAME}/*", seconds=CLONE_SECONDS)


def default_branch(repo: Repository) -> str:
    fetch_all(repo)
    first = repo.git("ls-remote", "--symref", NAME, "HEAD", seconds=SECONDS).partition("\t")[0]
    if not first.startswith("ref: refs/heads/"):
        raise Refusal(
            "conflict", f"{repo.id} has no commits on its default branch. Push one, then approve this."
        )
    return first.removeprefix("ref: refs/heads/")


def fetch(repo: Repository, branch: str) -> str | None:
    """The branch's commit on the remote, if it is there."""
    tracking, git = f"refs/remotes/{NAME}/{branch}", _in_checkout(repo)
    with repo.lock("fetch"):
        clear_stale(repo.common / f"{tracking}.lock")
        done = git.attempt(*_FETCH, NAME, f"+refs/heads/{branch}:{tracking}", seconds=SECONDS)
        if done.returncode == 0:
            return repo.find(tracking)
    if b"couldn't find remote ref" in done.stderr:
        return None
    raise git.failure(done)


def push(repo: Repository, commit: str, branch: str, replacing: str | None = None) -> None:
    force = [f"--force-with-lease=refs/heads/{branch}:{replacing}"] if replacing else []
    options = (
        "--porcelain",
        "--no-verify",
        "--no-follow-tags",
        "--no-signed",
        "--recurse-submodules=no",
        *force,
    )
    done = _in_checkout(repo).attempt(
        "push", *options, NAME, f"{commit}:refs/heads/{branch}", seconds=SECONDS
    )
    if done.returncode == 0:
        return
    said = complaint(done)
    for line in done.stdout.decode(errors="replace").splitlines():
        if line.startswith("!") and "rejected]" in line:
            raise Refusal(
                "conflict", f"{url(repo)} refused {branch}: {line.rpartition(chr(9))[2]}. {said}", then=ASK
            )
    unsent = (
        "Could not read from remote",
        "unable to access",
        "could not read Username",
        "Authentication failed",
        "' not found",
    )
    code: Literal["unavailable", "outcome_unknown"] = (
        "unavailable" if any(words in said for words in unsent) else "outcome_unknown"
    )
    raise Refusal(code, f"Pushing {branch} to {url(repo)} failed: {said}")


def pushed_key(work: Work) -> str:
    return f"pushed {work.branch} {work.repo.id}"


def hand_out(work: Work) -> Json:
    """Puts the visit's start on the remote, keeping what an earlier attempt pushed there."""
    call, repo, origin = work.call, work.repo, work.origin
    address = url(repo)
    if origin.head != origin.base:
        raise Refusal(
            "conflict",
            f"{work.card} began on uncommitted changes in {repo.id}, which a remote worker's branch would publish. "
            "Work it on the hub's machine.",
        )
    obtain(call, repo, {"commit": work.visit.start, "branch": work.branch})
    there, mine = fetch(repo, work.branch), call.recall(pushed_key(work))
    if there and not mine and not repo.contains(work.visit.start, there):
        raise Refusal(
            "conflict", f"{address} has a branch {work.branch} that is not this card's. Rename or delete it."
        )
    # What was pushed, without its evidence if a submit has taken that out, even a submit that was refused.
    cleaned = repo.find(mine["commit"]) if mine and there and there == mine.get("taken") else None
    held = [repo.tip(work.branch), cleaned or there]
    commit = snapshots.reconcile(work, [each for each in held if each])
    call.remember(pushed_key(work), {**(mine or {}), "commit": commit})
    if commit != there:
        try:
            push(repo, commit, work.branch, there)
        except Refusal as refusal:
            raise Refusal("unavailable", refusal.message) from None
    keep(work, commit)
    call.link("branch", work.branch, title=address)
    setup = commands(call.board.extra.get("setup", []))
    return {"remote": True, "url": address, "commit": commit, **({"setup": setup} if setup else {})}


def draft(work: Work, message: str) -> tuple[str, str]:
    """The commit to bind to a remote worker's handoff, and the one that it pushed, which holds its evidence."""
    repo, start = work.repo, work.visit.start
    pushed = fetch(repo, work.branch)
    if pushed is None or not repo.contains(pushed, start):
        raise Refusal(
            "conflict",
            f"{work.branch} at {url(repo)} does not hold commit {start[:12]}. Push your work on top of it.",
        )
    litter = {found for path in repo.changed(start, pushed) if (found := litter_in(path))}
    commit = repo.without(start, pushed, [*OWN_FOLDERS, *litter], message)
    if commit != pushed:
        work.call.remember(pushed_key(work), {"commit": commit, "taken": pushed})
    return commit, pushed


def take_back(work: Work) -> None:
    """For an agent on the hub's machine that takes over from a remote one."""
    with suppress(Refusal):
        keep(work, draft(work, work.message("Unfinished work."))[0])


def keep(work: Work, commit: str) -> None:
    """Moves the hub's own branch, which a worktree of an earlier stage may have checked out."""
    worktree = work.worktree
    if worktree.exists:
        held = snapshots.of_worktree(
            work, worktree.status(), [], work.message("Work that was never submitted.")
        )
        snapshots.put_aside(work, held, commit)
        worktree.move(commit, work.branch)
    else:
        work.repo.set_branch(work.branch, commit)


def share(work: Work, commit: str) -> None:
    """Leaves in the database what another replica could not fetch. Pushing it would need a human's leave."""
    repo, head = work.repo, work.origin.head
    if commit != head and (repo.url or work.call.exposed):
        with repo.scratch_index() as file:
            repo.git("bundle", "create", "--quiet", str(file), f"refs/heads/{work.branch}", f"^{head}")
            if file.stat().st_size <= MAX_BUNDLE:
                work.call.remember(f"bundle {commit}", base64.b64encode(file.read_bytes()).decode())


def obtain(context: Context, repo: Repository, observed: Json) -> None:
    """Makes sure that this clone has a handoff's commit."""
    commit = observed["commit"]
    if repo.find(commit):
        return
    if repo.git.maybe("remote", "get-url", NAME):
        fetch_all(repo)
    if not repo.find(commit) and (bundle := context.recall(f"bundle {commit}")):
        with repo.scratch_index() as file:
            file.write_bytes(base64.b64decode(bundle))
            repo.git(*DURABLE, "bundle", "unbundle", str(file))
    if not repo.find(commit):
        raise Refusal(
            "unavailable",
            f"Commit {commit[:12]} is neither in {repo.checkout} nor on its remote. "
            f"Push {observed['branch']} from where it was made.",
        )
