"""A git workspace for each card, and checks that Norns runs on what is submitted from it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from norns_git.facts import CommitFacts, Workspace, observed
from norns_git.pulls import FOLLOWED, MODE, WITHDRAWALS, merges_itself
from norns_mcp.api import (
    Board,
    Call,
    Check,
    CommitProof,
    Context,
    Diagnosis,
    Event,
    Handoff,
    Json,
    Keys,
    Landing,
    LandingMode,
    Leftover,
    NotYet,
    Periodic,
    ShellCommand,
    Tool,
    hookimpl,
)
from norns_mcp.api import results as answers  # `results` is a module of this package


def _has_workspace(call: Call) -> bool:
    return bool(call.stage.workspace or call.board.workspace or call.card.repo)


@hookimpl
def norns_tools() -> list[Tool]:
    from norns_git import push, reading, writing
    from norns_git.pulls import pushing

    return [*reading.TOOLS, *writing.TOOLS, push.push, pushing.set_branch]


@hookimpl
def norns_keys() -> Keys:
    from norns_git.keys import BoardKeys, StageKeys

    return Keys(BoardKeys, StageKeys, _weakened)


def _weakened(before: Board, after: Board) -> Iterator[str]:
    if merges_itself(after) and not merges_itself(before) and before.land != "merge":
        yield "With auto_merge, no human has to merge the pull request of a card that is approved from now on."


@hookimpl
def norns_concerns(call: Call) -> bool:
    return _has_workspace(call) or "evidence" in call.stage.extra


@hookimpl
def norns_workspace(call: Call) -> Workspace | None:
    if _has_workspace(call):
        from norns_git.claiming import prepare

        return prepare(call)
    if call.stage.extra.get("evidence") is True:
        from norns_git import evidence

        return evidence.supply(call, None)
    return None


@hookimpl
def norns_fetch(call: Call) -> Workspace:
    from norns_git.fetching import fetch

    return fetch(call)


@hookimpl
def norns_share(call: Call, tool: str) -> str | None:
    from norns_git.fetching import share

    return share(call, tool)


@hookimpl
def norns_unshared(call: Call, visit: int) -> str | None:
    from norns_git.gate import unshared

    return unshared(call, visit)


@hookimpl
def norns_leave(call: Call) -> list[Leftover]:
    from norns_git.leaving import leave

    return leave(call)


@hookimpl
def norns_brief(call: Call) -> str | None:
    if not call.workspace:
        return None
    from norns_git.brief import write

    if call.board.land != MODE:
        return write(call)
    from norns_git import early
    from norns_git.pulls import comments

    return "\n\n".join(filter(None, [write(call), early.for_brief(call), *comments.for_brief(call)]))


@hookimpl
def norns_guard(call: Call, files: list[Path], commands: list[ShellCommand]) -> None:
    if _has_workspace(call):
        from norns_git.guard import check

        check(call, files, commands)


@hookimpl
def norns_submit(call: Call, handoff: Handoff) -> Json | None:
    if _has_workspace(call):
        from norns_git.submitting import observe

        return observe(call, handoff)
    if call.stage.extra.get("evidence") is True:
        from norns_git import evidence

        return {"evidence": evidence.archive(call, evidence.collect(call, handoff, []))}
    return None


@hookimpl
def norns_checks(call: Call, handoff: Handoff) -> list[Check] | None:
    if not (any(each.checks for each in call.board.stage) and observed(handoff).repository):
        return None
    from norns_git.checks import of_handoff

    return of_handoff(call, handoff)


@hookimpl
def norns_checkout(call: Call, handoff: Handoff) -> AbstractContextManager[Path] | None:
    if not observed(handoff).repository:
        return None
    from norns_git.checks import checkout

    return checkout(call, handoff)


@hookimpl
def norns_verify(call: Call, handoff: Handoff) -> None:
    if observed(handoff).repository:
        from norns_git.gate import verify

        verify(call, handoff)


@hookimpl
def norns_diff(
    call: Call, handoff: Handoff, since: Handoff | None, ignore_space: bool, whole: str | None
) -> str | None:
    if not observed(handoff).repository:
        return None
    from norns_git.gate import diff

    return diff(call, handoff, since, ignore_space, whole)


@hookimpl
def norns_change(call: Call, handoff: Handoff) -> Json | None:
    if not observed(handoff).repository:
        return None
    from norns_git.landing import whole_change

    return whole_change(call, handoff)


def _merge(call: Call, message: str, step: Callable[..., None]) -> Landing | None:
    from norns_git.landing import land

    return land(call, message, step)


def _propose(call: Call, message: str, step: Callable[..., None]) -> Landing | NotYet | None:
    from norns_git.pulls.following import land

    return land(call, message, step)


def _promise(board: Board) -> str:
    merges = ", which it merges once that is allowed" if merges_itself(board) else ""
    return f"pushes the change, marks it as approved, and opens or updates its pull request into {{target}}{merges}"


@hookimpl
def norns_landing_modes() -> list[LandingMode]:
    return [
        LandingMode("merge", _merge, manual=True, immediate=True),
        LandingMode(MODE, _propose, _promise, remote_base=True),
    ]


@hookimpl
def norns_commit(context: Context, repository: str, commit: str) -> CommitFacts | None:
    from norns_git.notes import facts_of
    from norns_git.repository import Repository

    return facts_of(Repository(context, repository), commit)


@hookimpl
def norns_range(
    repository: Path, revisions: str, distrust: Callable[[object], str | None]
) -> list[CommitProof] | None:
    from norns_git.ranges import judge

    return judge(repository, revisions, distrust)


@hookimpl
def norns_drift(context: Context, repository: str, commit: str) -> answers.Drift | None:
    from norns_git.changes import drift_since
    from norns_git.repository import Repository

    return drift_since(Repository(context, repository), commit)


@hookimpl
def norns_prune(context: Context) -> list[Leftover]:
    from norns_git.cleanup import leftovers

    return leftovers(context)


@hookimpl
def norns_erase(context: Context, card: str) -> list[str]:
    from norns_git.cleanup import erase

    return erase(context, card)


@hookimpl
def norns_pack(context: Context) -> list[str]:
    from norns_git.packing import pack

    return list(pack(context))


@hookimpl
def norns_setup(
    context: Context, repository: Path, board: Json, dry_run: bool, ask: Callable[[str], bool]
) -> list[str]:
    from norns_git.adopting import adapt

    return adapt(context, repository, board, dry_run, ask)


@hookimpl
def norns_events() -> list[str]:
    return ["card_ended", "moved", "decided"]


@hookimpl
def norns_event(context: Context, event: Event) -> None:
    if not event.card or (event.kind == "decided" and event.data.get("of") != "source"):
        return
    if has_work := context.recall(event.card):
        from norns_git.pulls import withdrawing

        withdrawing.after(context, event, event.card)
    if event.kind == "card_ended" and (has_work or (context.home / "evidence").exists()):
        from norns_git.cleanup import after

        after(context, event.card)


@hookimpl
def norns_periodic(context: Context) -> list[Periodic]:
    if not any(each.land == MODE for each in context.boards()):
        return []
    from norns_git.pulls import reworks, withdrawing

    jobs = {WITHDRAWALS: withdrawing.RETRIES, FOLLOWED: reworks.LOOKS}
    return [job for prefix, job in jobs.items() if context.remembered(prefix)]


@hookimpl
def norns_uses(context: Context, board: Board) -> dict[str, str]:
    from norns_git.pulls.forges import used_by

    return dict.fromkeys(used_by(context, board), "pull requests")


@hookimpl
def norns_doctor(context: Context) -> list[Diagnosis]:
    from norns_git.doctor import diagnose

    return diagnose(context)
