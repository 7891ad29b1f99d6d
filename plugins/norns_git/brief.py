"""What the agent is told about its workspace."""

import shlex
from collections.abc import Iterator

from norns_git.evidence import MAX_BYTES, MAX_FILES
from norns_git.facts import Facts, Workspace, workspace_of
from norns_git.keys import listed
from norns_mcp.api import Call, fenced

MAX_SUMMARY = 2000
MAX_NAMED = 30


def _list(names: list[str]) -> str:
    return ", ".join(repr(name) for name in names)


def _place(call: Call, workspace: Workspace) -> Iterator[str]:
    if workspace.get("remote") and call.agent.worker:
        yield f"Work in your clone. Norns takes what is pushed to `{workspace['branch']}` when you submit."
    elif workspace.get("remote"):
        yield "Work only in the worktree at `workspace.path`, not in the main checkout. Submitting commits it."
    else:
        yield f"Work only in the worktree `{workspace['path']}`, not in the main checkout. Submitting commits it."
    if call.agent.worker:
        # Any other agent has read it in its claim.
        yield f"The card's changes are those since commit {workspace['base'][:12]}."
    stage = call.stage
    if stage.edits is not None:
        yield f"You may change only {_list(stage.edits)}." if stage.edits else "This stage is read-only."
    if conflicts := workspace.get("conflicts"):
        yield (
            f"A merge left conflicts in {_list(conflicts)}. You may edit these: resolve them first, keeping what "
            "both sides meant. One without markers was deleted on one side, or is binary."
        )
    if call.track.runs > 1:
        yield from _unfinished(call, workspace)
    if warning := workspace.get("warning"):
        yield f"Fix the project's dependencies, because:\n{fenced(warning)}"
    if stage.edits != [] and call.sent_back():
        part = "this item's" if call.track.item else "this stage's" if call.track.lane else "the card's"
        yield f"Your summary replaces the earlier one in the commit's message, so describe {part} whole change."
    if isinstance(stage.checks, str):
        yield "After you submit, Norns runs the project's test, lint and type checks."
    elif stage.checks:
        yield f"After you submit, Norns runs: {'; '.join(f'`{shlex.join(each.argv)}`' for each in stage.checks)}."
    unchanged = Facts(commit=workspace["base"], base=workspace["base"])
    if names := [each.name for each in call.trial_checks(unchanged.as_json())]:
        yield f"Your work must pass these checks of plugins: {_list(names)}."


def _unfinished(call: Call, workspace: Workspace) -> Iterator[str]:
    from norns_git.records import Work

    work = Work(call)
    status = None if workspace.get("remote") else work.folder.status()
    committed = work.repo.changed(work.visit.start, status.head if status else workspace["commit"])
    if changed := sorted({*committed, *(status.changes if status else ())}):
        more = f" and {len(changed) - MAX_NAMED} more files" if len(changed) > MAX_NAMED else ""
        yield (
            f"An earlier attempt at this stage left edits that it never submitted, in {_list(changed[:MAX_NAMED])}"
            f"{more}. They may be half-finished. Read them first: whatever you leave is submitted as your work."
        )


def write(call: Call) -> str | None:
    workspace = workspace_of(call)
    lines = list(_place(call, workspace)) if {"branch", "base"} <= workspace.keys() else []
    if (rule := call.stage.extra.get("evidence")) and (folder := workspace.get("evidence")):
        when = "" if rule is True else f" if the card changes {_list(listed(rule))}"
        inside = " in your worktree" if workspace.get("remote") else ""
        limits = f"1 to {MAX_FILES} files, {MAX_BYTES >> 20} MiB in all"
        lines.append(f"Evidence is required{when}. Put {limits}, in `{folder}`{inside}.")
    if call.unlanded_dependencies() and "base" in workspace:
        lines += _dependencies(call)
    return "\n".join(["## Workspace", *lines]) if lines else None


def _dependencies(call: Call) -> Iterator[str]:
    from norns_git import bases, history
    from norns_git.records import Work

    for card, accepted in bases.dependencies(work := Work(call)):
        yield f"Your files include the change of {card.id}, which has not landed yet."
        if "card" in call.stage.inputs:
            summary = history.summary(work, accepted) or accepted[-1].summary
            yield fenced(f"{card.title}\n\n{summary[:MAX_SUMMARY]}")
