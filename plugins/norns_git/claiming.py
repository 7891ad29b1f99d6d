"""Preparing a card's worktree at a claim."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

from norns_git import (
    authors,
    bases,
    evidence,
    exchange,
    furnishing,
    locating,
    packages,
    packing,
    remote,
    runs,
    sharing,
    snapshots,
    starts,
)
from norns_git.changes import with_markers
from norns_git.command import named
from norns_git.facts import Workspace, observed
from norns_git.keys import commands, copies
from norns_git.programs import Runner
from norns_git.records import Visit, Work, known_cards
from norns_git.repository import Busy
from norns_mcp.api import Call, Handoff, Refusal

OUTAGE_SECONDS = 600
"""For how long a card's claims find the remote out of reach before a human is asked."""
RETRY_SECONDS = 15


def prepare(call: Call) -> Workspace:
    """While a remote that has answered before is out of reach, the stage is given back and not escalated."""
    key = f"{call.card.id} unreachable since"
    try:
        described = _prepare(call)
    except remote.Unreachable as refusal:
        if _was_reached(Work(call)):
            if call.now() - call.remember(key, call.now(), replace=False) < OUTAGE_SECONDS:
                cause = f"{call.card.id} stays ready, because Norns cannot reach its git remote. {refusal.message}"
                raise Refusal("unavailable", cause, retry_after=RETRY_SECONDS) from None
            call.remember(key, None)
        raise
    if call.recall(key):
        call.remember(key, None)
    return described


def _was_reached(work: Work) -> bool:
    """By this replica, or by another for a card that is under way. If not, the URL is probably wrong."""
    return bool(work.repo.git("for-each-ref", "--count=1", remote.tracking(""))) or any(
        work.origin_of(card.id) for card in known_cards(work.call)
    )


@sharing.retried
def _prepare(call: Call) -> Workspace:
    work, deadline = Work(call), time.monotonic() + runs.WAIT_SECONDS
    if not work.repo.url:
        locating.register(call, work.repo.checkout, work.repo.common)
    try:
        with work.lock():
            found = work.origin_of(work.card)
            work.origin = found or bases.begin(work)
        if not work.handoffs:
            bases.require_landed_dependencies(work)
        await_setup(work, deadline)
        with work.lock():
            sharing.catch_up(work)
            before = work.last_visit if found else None
            commit = _advance(work, before if before and not before.checkout else None, is_first=not found)
            where: Workspace = (
                exchange.hand_out(work, commit) if call.agent.remote else {"path": str(work.worktree.path)}
            )
            if work.worktree.notes.entries and not call.agent.token:
                work.worktree.note(by_shell=True)
        if before and before.checkout:
            _leave_open_folder(work, before, Path(before.checkout))
        warning = None if call.agent.remote else furnish(work, deadline)
    except Busy:
        raise still_setting_up(work) from None
    described: Workspace = {**where, "branch": where.get("branch", work.branch), "base": work.visit.base}
    if work.visit.conflicts:
        described["conflicts"] = work.visit.conflicts[:50]
    if call.stage.extra.get("evidence"):
        described |= evidence.supply(call, work)
    return described | {"warning": warning} if warning else described


def still_setting_up(work: Work) -> Refusal:
    return Refusal("unavailable", f"`setup` is still running for {work.card}.", retry_after=0)


def _advance(work: Work, before: Visit | None, is_first: bool) -> str:
    """Save the visit and update the lane's files for it. Return the commit that the files are now based on."""
    call, repo = work.call, work.repo
    if before and not sharing.has(work, before.start):
        before = None  # Another replica made that commit, and never shared it.
    snapshots.abort_rebase(work.worktree, work.branch, work.message("Unfinished rebase."))
    is_same = before is not None and before.id == call.track.visit
    earlier = (
        (each for each in work.handoffs if each.visit == before.id) if before and not is_same else iter(())
    )
    last = next(earlier, None)
    visit, goes_on = (before, True) if before and is_same else starts.plan(work, last)
    follows = (work.may_edit and not work.lane) or not (before or work.handoffs)
    planned, tip = visit, None
    if follows and (tip := work.origin.base if is_first else bases.tip_of(work, work.origin.target)):
        visit = bases.follow(work, visit, tip)
    visit = replace(visit, remote=call.agent.remote, pending=None, person=call.agent.person)
    # The lane's files hold no work that is new since this commit, other than what was never submitted.
    since = observed(last).commit if last else before.start if before else None
    if before and visit.start == since and _is_in_place(work, before, since):
        work.save(visit)
        work.worktree.repair()
        work.worktree.note(visit=visit.id, start=visit.start)
        return visit.start
    commit, (held, pushed) = visit.start, (None, None) if is_first else _held(work, before, last)
    visit = replace(visit, editors=[], inherited=None)
    if held and since and goes_on and repo.contains(held, since) and repo.changed(since, held):
        commit = held
        if visit.start != since:
            tree, conflicts = repo.transplant(since, held, visit.start)
            if tip and planned.start == since and (marked := with_markers(repo, visit.start, conflicts)):
                # These would get markers around markers, so they go onto the tip in one step.
                tree = repo.taking(marked, bases.follow(work, replace(planned, start=held), tip).start, tree)
            commit = repo.commit(tree, [visit.start, held], work.message("Unfinished work."))
            visit = replace(visit, conflicts=sorted({*visit.conflicts, *conflicts}))
        editors = authors.of_visit(work, before, before.person, held, pushed) if before and not last else []
        visit = replace(visit, editors=editors, inherited=repo.tree(commit))
    elif held and repo.changed(before.base if before else work.origin.base, held):
        snapshots.put_aside(repo, work.branch, held, commit)
    if visit.remote or (held and sharing.journal_of(work)):
        # Any replica may get the submit, or the next claim.
        sharing.hold(work, commit)
    # In two steps if work could be lost between them. A remote worker's second step is `hand_out`.
    work.save(replace(visit, pending=commit) if held or visit.remote else visit)
    place(work, commit)
    if held and not visit.remote:
        work.save(visit)
    return commit


def _is_in_place(work: Work, before: Visit, since: str) -> bool:
    """Return whether the new visit can use the worktree unchanged."""
    worktree = work.worktree
    if before.pending or before.remote or work.call.agent.remote or not worktree.exists:
        return False
    if before.person != work.call.agent.person:
        return False  # What the last person's agent has left must be told from what this one's adds.
    if sharing.journal_of(work):
        return False  # The other replicas learn of a new visit by its checkout.
    head = since if worktree.notes.start == since else worktree.git.maybe("rev-parse", "HEAD")
    return head is not None and work.repo.contains(head, since)


def _held(work: Work, before: Visit | None, last: Handoff | None) -> tuple[str | None, str | None]:
    """Return a commit of all the lane's work, including what was never submitted, and the push that it comes from."""
    worktree, message = work.worktree, work.message("Unfinished work.")
    if before and before.pending and sharing.has(work, before.pending):
        return before.pending, None
    if before and before.remote and (pushed := exchange.find_pushed(work, before)):
        if last and observed(last).pushed == pushed:
            return observed(last).commit, pushed
        return exchange.draft(work, before.start, pushed, message), pushed
    if not worktree.exists:
        packed = before and work.call.recall(packing.key(work.card, before.id))
        return work.repo.tip(work.branch) or (packed if packed and sharing.has(work, packed) else None), None
    notes = worktree.notes
    # Norns 0.1.0 noted no start.
    start = notes.start or (before.start if before and before.id == notes.visit else work.origin.base)
    return sharing.take(work, worktree, start, None, message), None


def place(work: Work, commit: str) -> None:
    """Move the lane's branch and worktree to a commit. Create the worktree, unless a remote worker has the stage."""
    worktree, visit = work.worktree, work.visit

    def change() -> None:
        if worktree.exists:
            worktree.repair()
            worktree.move(commit, work.branch)
            worktree.note(visit=visit.id, start=visit.start)
        else:
            worktree.create(commit, work.branch, work.card, visit=visit.id, start=visit.start)

    if visit.remote and not worktree.exists:
        work.repo.set_branch(work.branch, commit)
    else:
        sharing.check_out(work, commit, visit.start, visit.id, change)


def await_setup(work: Work, deadline: float) -> None:
    """Wait for a running `setup`, whose files must not change. A stage that may not edit does not wait."""
    furnishing.await_end(work.worktree, deadline - time.monotonic(), work.may_edit)


def furnish(work: Work, deadline: float) -> str | None:
    """Copy the `copy` files and run `setup`.

    If `setup` fails and the card has changed a manifest, return the error, so that the agent can fix it.
    """
    call, repo, worktree = work.call, work.repo, work.worktree
    # With its client's settings, an agent that is started in the worktree finds Norns there too.
    furnishing.copy_in(
        worktree, [*copies(call.board.extra), *([] if call.agent.worker else call.client_files())]
    )
    setup = commands(call.board.extra.get("setup", []))
    if not setup or call.stage.kind != "agent":
        return None
    needs = furnishing.needs(worktree, setup)
    if worktree.notes.setup == (key := f"{needs} {worktree.path}"):
        return None

    def install(stopped: runs.Stopped) -> None:
        with repo.lock(f"{work.name}.setup"):
            if worktree.exists and worktree.notes.setup != key and not stopped():
                runner = Runner(call, stopped, "work")
                furnishing.run_setup(
                    runner, worktree, setup, packages.store_for(repo, needs, runner.confined)
                )
                worktree.note(setup=key)

    if not work.may_edit:
        runs.start(call, str(worktree.path), key, install)
        return None
    try:
        runs.join(call, str(worktree.path), key, install, deadline - time.monotonic())
    except Refusal as refusal:
        changed = worktree.git.items("diff", "-z", "--name-only", work.visit.base, "--")
        if refusal.code != "conflict" or not furnishing.manifests(setup, [*changed, *work.visit.conflicts]):
            raise
        return refusal.message
    return None


def _leave_open_folder(work: Work, before: Visit, checkout: Path) -> None:
    """Ask a human about unsubmitted edits of a card that Norns 0.1.0 worked in the user's checkout.

    Only they can tell the card's edits from their own.
    """
    git, stage = work.repo.users_git(checkout), work.call.board.position.get(before.stage)
    read_only = stage is not None and work.call.board.stage[stage].edits == []
    submitted = before.id != work.visit.id and any(each.visit == before.id for each in work.handoffs)
    if git is None or read_only or submitted:
        return
    with work.repo.scratch_index() as index:
        git = git.using(GIT_INDEX_FILE=str(index))
        git("read-tree", observed(work.handoffs[-1]).commit if work.handoffs else before.base)
        changed = git.items("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    if changed:
        raise Refusal(
            "conflict",
            f"{work.card} was being worked in {checkout}, and cards now work only in worktrees. These files there "
            f"have changed since its last submit, and stay as they are: {named(changed)}. Move those changes that "
            f"are the card's to {work.worktree.path}, then approve this.",
        )
