"""What the agent is told about its workspace."""

import shlex
from collections.abc import Iterator

from norns_git.evidence import MAX_BYTES, MAX_FILES
from norns_git.keys import listed
from norns_mcp.api import Call, Json


def _list(names: list[str]) -> str:
    return ", ".join(repr(name) for name in names)


def _place(call: Call, workspace: Json) -> Iterator[str]:
    if workspace.get("remote"):
        yield f"Work in your clone. Norns takes what is pushed to `{workspace['branch']}` when you submit."
    elif "/.norns/worktrees/" in workspace["path"].replace("\\", "/"):
        yield f"Work only in the worktree `{workspace['path']}`, not in the main checkout. Submitting commits it."
    else:
        yield f"Work in the user's checkout `{workspace['path']}`. Do not commit, stash or switch branches there."
    if call.agent.worker:
        # Any other agent has read it in its claim.
        yield f"The card's changes are those since commit {workspace['base'][:12]}."
    stage = call.stage
    if stage.edits is not None:
        yield f"You may change only {_list(stage.edits)}." if stage.edits else "This stage is read-only."
    if (back := call.sent_back()) and back.outcome == "failed" and "checks_of" in back.observed:
        yield 'Files that this stage may not change fail a check. Put them back, or recommend "reject".'
    if conflicts := workspace.get("conflicts"):
        yield f"A merge left conflicts in {_list(conflicts)}. You may edit these: resolve them first."
    if isinstance(stage.checks, str):
        yield "After you submit, Norns runs the project's test, lint and type checks."
    elif stage.checks:
        yield f"After you submit, Norns runs: {'; '.join(f'`{shlex.join(each.argv)}`' for each in stage.checks)}."


def write(call: Call, workspace: Json) -> str | None:
    lines = list(_place(call, workspace)) if {"branch", "base"} <= workspace.keys() else []
    if (rule := call.stage.extra.get("evidence")) and (folder := workspace.get("evidence")):
        when = "" if rule is True else f" if the card changes {_list(listed(rule))}"
        how = "Commit" if workspace.get("remote") else "Put"
        lines.append(
            f"Evidence is required{when}. {how} 1 to {MAX_FILES} files, {MAX_BYTES >> 20} MiB in all, in `{folder}`."
        )
    return "\n".join(["## Workspace", *lines]) if lines else None
