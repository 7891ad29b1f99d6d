"""What Norns observes at a submit, and what it refuses."""

from __future__ import annotations

import re
from pathlib import Path

from norns_git import checkout, evidence, remote, snapshots, starts, submodules
from norns_git.command import named, readable
from norns_git.folder import Status
from norns_git.keys import matching
from norns_git.records import Work
from norns_mcp.api import Call, Handoff, Json, Refusal

MAX_FILES = 2000
_MARKER = re.compile(rb"^(<{7}|>{7}) [0-9a-f]{40}", re.MULTILINE)


def observe(call: Call, handoff: Handoff) -> Json:
    work = Work(call)
    repo, visit, origin = work.repo, work.visit, work.origin
    message = work.message(f"Submitted at {call.stage.name}.")
    with repo.lock(work.card):
        status = None if visit.remote else work.folder.status()
        commit, pushed = (
            (snapshots.draft(work, status, message), None) if status else remote.draft(work, message)
        )
        changed = repo.changed(visit.start, commit)
        files = changed if visit.start == origin.base else repo.changed(origin.base, commit)
        if status:
            _require_whole(work, status, commit)
        # A refresh is a human's own decision to look at the files as they are.
        if not handoff.refresh:
            require_allowed(work, changed, commit)
            if not changed and status:
                _require_right_folder(work)
        unresolved = [path for path in visit.conflicts if _MARKER.search(repo.read(commit, path))]
        if unresolved and handoff.recommendation != "reject":
            raise Refusal(
                "conflict",
                f"Conflict markers remain in {named(unresolved)}. Resolve them, and call stage_submit.",
            )
        proof = evidence.collect(call, handoff, files, (repo, pushed) if pushed else None)
        if not changed:
            _require_something_new(work, handoff, proof)
        if status:
            snapshots.keep(work, status, commit)
        else:
            remote.keep(work, commit)
        if commit != pushed:
            remote.share(work, commit)
    facts = {
        "checkout": visit.checkout,
        "checkout_head": status.head if status and visit.checkout and status.head != origin.head else None,
        "pushed": pushed,
        "head": origin.head if origin.head != origin.base else None,
        "conflicts": visit.conflicts,
        "unresolved": unresolved,
        "more_files": max(len(files) - MAX_FILES, 0),
    }
    return {
        "commit": commit,
        "base": origin.base,
        "files": [readable(path) for path in files[:MAX_FILES]],
        "evidence": evidence.archive(call, proof),
        "repository": repo.id,
        "branch": work.branch,
        **{name: value for name, value in facts.items() if value},
        **_unchecked(work, handoff, commit),
    }


def _unchecked(work: Work, handoff: Handoff, commit: str) -> Json:
    """What a refresh or a move takes in against `edits` has to pass the checks that the work passed before."""
    visit = work.visit
    if not (handoff.refresh or visit.handed) or work.call.stage.checks:
        return {}
    handed = visit.handed or visit.start
    checking = {each.name for each in work.call.board.stage if each.checks}
    passed = [each.stage for each in work.handoffs if each.stage in checking and each.outcome == "accepted"]
    if not (passed and forbidden(work, work.repo.changed(handed, commit))):
        return {}
    # The stage's agent may not mend a failure, so it has to be able to send the card back.
    gives_up = handoff.recommendation == "reject" and not handoff.refresh
    return {"handed": handed, **({} if gives_up else {"checks_of": passed[-1]})}


def forbidden(work: Work, paths: list[str]) -> list[str]:
    edits = work.call.stage.edits
    if edits is None or not paths:
        return []
    allowed = {*matching(edits, paths), *work.visit.conflicts}
    return [path for path in paths if path not in allowed]


def require_allowed(work: Work, changed: list[str], commit: str | None = None) -> None:
    outside = forbidden(work, changed)
    if outside and commit and work.visit.handed:
        outside = sorted(set(outside).intersection(work.repo.changed(work.visit.handed, commit)))
    if not outside:
        return
    stage = work.call.stage
    rule = f"may change only {', '.join(stage.edits)}" if stage.edits else "is read-only"
    advice = f"Put them back as they are in commit {work.visit.start[:12]}."
    if work.visit.checkout:
        advice += (
            " If the changes are the user's, leave them and call stage_ask: "
            f"`norns card move {work.card} {stage.name}` starts the stage from the files as they are."
        )
    raise Refusal(
        "not_allowed",
        f"Stage '{stage.name}' {rule}, but these changed: {named(outside)}. {advice}",
        files=[readable(path) for path in outside[:50]],
    )


def _require_whole(work: Work, status: Status, commit: str) -> None:
    """Refuses work that the commit would silently lack."""
    folder = work.folder
    if status.nested and not work.visit.checkout:
        raise Refusal(
            "invalid",
            f"No commit can hold {named(status.nested)}, a git repository of its own. Delete its .git, or ignore it.",
        )
    source = Path(work.visit.checkout or work.repo.checkout)
    if edited := list(submodules.edited(work.repo, source, folder.path, folder.git, commit)):
        raise Refusal(
            "not_allowed",
            f"A card cannot change a submodule, but these changed: {named(edited)}. Undo that, or call stage_ask.",
        )


def _changed_since(file: Path, moment: int) -> bool:
    while not (file.exists() or file.is_symlink()):
        file = file.parent
    about = file.lstat()
    # On Windows the first is when the file was created.
    return max(about.st_ctime_ns, about.st_mtime_ns) >= moment


def _require_right_folder(work: Work) -> None:
    stage = work.call.stage
    if work.visit.checkout or not work.repo.has_checkout or stage.edits == [] or stage.kind != "agent":
        return
    claimed = work.worktree.notes_file.stat().st_mtime_ns
    opened = work.checkout(checkout.open_folder(work))
    if stray := [path for path in opened.status().changes if _changed_since(opened.path / path, claimed)]:
        raise Refusal(
            "conflict",
            f"Your worktree {work.worktree.path} is unchanged, but since your claim the checkout {opened.path} "
            f"has changed: {named(stray)}. If that is your work, move it to the worktree. If not, call "
            "stage_release, stage_claim and stage_submit.",
        )


def _require_something_new(work: Work, handoff: Handoff, proof: evidence.Files) -> None:
    if handoff.refresh or work.call.stage.kind == "auto" or not (before := starts.earlier_try(work)):
        return
    said = [(each.summary.split(), each.data, each.recommendation) for each in (before, handoff)]
    shown = {each["digest"] for each in before.observed["evidence"]}
    if (
        before.outcome not in ("moved", "cancelled")
        and said[0] == said[1]
        and evidence.digests(proof) <= shown
    ):
        raise Refusal(
            "invalid",
            "This stage was sent back, but neither the files nor the handoff have changed. Do what the brief "
            "asks, or say in the summary why nothing needs to change.",
        )
