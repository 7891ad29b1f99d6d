"""`git_push`: the card's branch, at the commit that the human was shown."""

from __future__ import annotations

from typing import TYPE_CHECKING

from norns_git.reading import work_of
from norns_mcp.api import Call, Json, Refusal, quoted, tool

if TYPE_CHECKING:
    from norns_git.records import Work


def _publishable(work: Work, commit: str) -> str:
    """Without what the user had left uncommitted in the checkout when the card began."""
    from norns_git.command import named

    repo, origin = work.repo, work.origin
    if origin.base == origin.head:
        return commit
    tree, conflicts = repo.transplant(origin.base, commit, origin.head)
    if conflicts:
        raise Refusal(
            "conflict",
            f"The card builds on the user's uncommitted changes in {named(conflicts)}, which a push would publish. "
            "Call stage_ask.",
        )
    ref = f"refs/norns/{work.name}"
    last = repo.find(ref) or origin.head
    if repo.tree(last) != tree:
        repo.git("update-ref", ref, last := repo.commit(tree, [last], work.message("")))
    return last


def _resolve(call: Call, args: Json) -> Json:
    from norns_git import remote, snapshots
    from norns_git.submitting import require_allowed

    work = work_of(call)
    exact = {"remote": remote.url(work.repo), "branch": work.branch}
    if args.get("remote") == remote.NAME:
        args = {**args, "remote": exact["remote"]}
    _require_own(args, exact)
    with work.repo.lock(work.card):
        if work.visit.remote:
            commit = remote.draft(work, work.message(""))[1]
        else:
            status = work.folder.status()
            commit = snapshots.draft(work, status, work.message(f"Pushed at {call.stage.name}."))
            require_allowed(work, work.repo.changed(work.visit.start, commit), commit)
            snapshots.keep(work, status, commit)
            remote.share(work, commit)
        exact["commit"] = _publishable(work, commit)
    _require_own(args, exact)
    return exact


def _require_own(args: Json, exact: Json) -> None:
    for name in args.keys() & exact.keys():
        if args[name] != exact[name]:
            raise Refusal(
                "not_allowed",
                f"git_push sends only {name} {exact[name]}, not {quoted(args[name])}. Give no arguments.",
            )


def _sent(work: Work, args: Json) -> Json:
    from norns_git import remote

    work.call.remember(remote.pushed_key(work), {"commit": args["commit"]})
    work.call.link("branch", args["branch"], title=args["remote"])
    return args


def _reconcile(call: Call, args: Json) -> Json | None:
    from norns_git import remote

    work = work_of(call)
    there = remote.fetch(work.repo, args["branch"])
    return _sent(work, args) if there and work.repo.contains(there, args["commit"]) else None


@tool(effect="remote", resolve=_resolve, reconcile=_reconcile)
def push(call: Call, remote: str | None = None, branch: str | None = None, commit: str | None = None) -> Json:
    """Commit, and push the card's branch. Give no arguments."""
    from norns_git import remote as origin

    assert branch and commit
    work, args = work_of(call), {"remote": remote, "branch": branch, "commit": commit}
    if origin.url(work.repo) != remote:
        raise Refusal(
            "conflict",
            f"{origin.NAME} no longer leads to {remote}, so nothing was pushed. Call git_push again.",
        )
    origin.obtain(call, work.repo, args)
    origin.push(work.repo, commit, branch)
    return _sent(work, args)
