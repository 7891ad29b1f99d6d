"""Preparing a workspace at a claim."""

from __future__ import annotations

from dataclasses import replace

from norns_git import checkout, evidence, remote, snapshots, starts
from norns_git.command import readable
from norns_git.keys import commands, copies
from norns_git.records import Visit, Work, visit_of
from norns_mcp.api import Call, Json, Refusal


def prepare(call: Call) -> Json:
    work = Work(call)
    with work.repo.lock(work.card):
        found = work.find_origin()
        work.origin = found or starts.begin(work)
        _decide(work, visit_of(call, work.card, work.repo.id, work.lane) if found else None)
        if work.visit.remote:
            where = remote.hand_out(work)
        else:
            if not work.visit.checkout:
                _open_worktree(work, is_first=found is None)
            where = {"path": str(work.folder.path)}
        if not work.visit.carry:
            # From here on, what the lane holds is this visit's own.
            work.save(replace(work.visit, carry=True))
    if call.board.extra.keys() & {"setup", "copy"} and not (work.visit.remote or work.visit.checkout):
        with work.repo.lock(f"{work.name}.setup"):
            _furnish(work)
    described = {**where, "branch": work.branch, "base": work.origin.base}
    if work.visit.conflicts:
        described["conflicts"] = [readable(path) for path in work.visit.conflicts[:50]]
    if call.stage.extra.get("evidence"):
        described |= evidence.supply(call, work)
    return described


def _decide(work: Work, before: Visit | None) -> None:
    """Where the visit works, and from which commit. A later lease of the same visit keeps that commit."""
    call = work.call
    if before is None or before.id != call.track.visit or not _has_start(work, before):
        visit = replace(starts.plan(work), remote=call.agent.remote)
        if not (checkout.is_wanted(work) and checkout.settle(work, visit, before)):
            work.save(visit)
        return
    work.visit = before
    stays = before.checkout if checkout.is_wanted(work) else None
    if (stays, call.agent.remote) != (before.checkout, before.remote):
        # What the earlier attempt left goes along, by way of the card's branch.
        if before.remote:
            remote.take_back(work)
        elif before.checkout or work.worktree.exists:
            snapshots.take(work, work.message("Unfinished work."))
        if work.worktree.exists:
            work.worktree.note(visit=None)
        work.save(replace(before, checkout=None, remote=call.agent.remote, carry=True))


def _has_start(work: Work, visit: Visit) -> bool:
    """A merge that another replica made and never pushed has to be made again."""
    try:
        remote.obtain(work.call, work.repo, {"commit": visit.start, "branch": work.branch})
    except Refusal:
        return False
    return True


def _open_worktree(work: Work, is_first: bool) -> None:
    worktree, visit = work.worktree, work.visit
    if not worktree.exists:
        if not is_first:
            remote.obtain(work.call, work.repo, {"commit": visit.start, "branch": work.branch})
        tip = None if is_first else work.repo.tip(work.branch)
        create = worktree.create if tip else worktree.create_on_new_branch
        create(snapshots.reconcile(work, [tip] if tip else []), work.branch, visit=visit.id)
        return
    if cut_off := worktree.notes["moving"]:
        worktree.move(cut_off, work.branch)
    worktree.unlock()
    if worktree.notes["visit"] != visit.id:
        status = worktree.status()
        tip = work.repo.tip(work.branch)
        if not (
            visit.carry and status.branch == work.branch and work.repo.contains(status.head, visit.start)
        ):
            held = snapshots.of_worktree(work, status, [], work.message("Work that was never submitted."))
            worktree.move(snapshots.reconcile(work, [held, tip or held]), work.branch)
    # Also dates the claim.
    worktree.note(visit=visit.id)


def _furnish(work: Work) -> None:
    call, worktree = work.call, work.worktree
    worktree.copy_in(copies(call.board.extra))
    setup = commands(call.board.extra.get("setup", []))
    if setup and worktree.notes.get("setup") != setup and call.stage.kind == "agent":
        from norns_git.programs import run_setup

        try:
            run_setup(call, worktree, setup)
        except Refusal:
            # Markers in a manifest break `setup`, and only this stage's agent can remove them.
            if not work.visit.conflicts:
                raise
        else:
            worktree.note(setup=setup)
