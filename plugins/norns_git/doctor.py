"""Rows for `norns doctor`."""

import re
import shutil
from pathlib import Path

from norns_git.command import Git, child_env
from norns_git.programs import NO_RUNNER
from norns_git.repository import Repository
from norns_mcp.api import Context, Diagnosis, Refusal

MERGING = (2, 38)


def diagnose(context: Context) -> list[Diagnosis]:
    try:
        version = Git(context.home, None, child_env(context))("version")
    except Refusal:
        return [
            Diagnosis(
                "git", "warning", "git is not on PATH, so no card can have a workspace.", "Install git."
            )
        ]
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < MERGING:
        row = Diagnosis(
            "git", "warning", f"{version} cannot merge a join or land a card.", "Install git 2.38 or later."
        )
    else:
        row = Diagnosis("git", "ok", version)
    return [row, *_runner(context), *_here(context)]


def _runner(context: Context) -> list[Diagnosis]:
    runner = context.settings.check_runner
    if runner and not shutil.which(runner[0]):
        return [
            Diagnosis(
                "check runner",
                "failed",
                f"There is no program {runner[0]}.",
                "Correct `check_runner` in hub.toml.",
            )
        ]
    if runner:
        return [Diagnosis("check runner", "ok", runner[0])]
    if context.exposed:
        return [Diagnosis("check runner", "warning", "Every check and `setup` escalates.", NO_RUNNER)]
    return []


def _here(context: Context) -> list[Diagnosis]:
    try:
        repo = Repository(context, str(Path.cwd()))
    except Refusal:
        return []
    if repo.find("HEAD") is None:
        return [Diagnosis("repository", "warning", f"{repo.id} has no commits yet.", "Make a first commit.")]
    ended = []
    for path in sorted((repo.root / ".norns" / "worktrees").glob("*")):
        key = re.match(r"[A-Z0-9]+-\d+", path.name)
        card = context.find_card(key[0]) if key else None
        if card and card.status != "open":
            ended.append(path.name)
    if ended:
        detail = (
            f"Ended cards have left work in {repo.root / '.norns' / 'worktrees'}: {', '.join(ended[:20])}."
        )
        return [
            Diagnosis(
                "worktrees", "warning", detail, "Keep what you want, then `git worktree remove --force` each."
            )
        ]
    return [Diagnosis("repository", "ok", repo.id)]
