"""Which checks a commit has to pass, and `git_run_check`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from norns_git import history, runs, sharing, submitting
from norns_git.bench import Bench
from norns_git.changes import Change
from norns_git.comparing import Comparer
from norns_git.detect import TOO_MANY, Detection
from norns_git.detect.python import IGNORE
from norns_git.facts import observed
from norns_git.keys import commands, copies, subfolder
from norns_git.programs import Runner
from norns_git.records import Work
from norns_git.reports import start_of
from norns_git.repository import Busy
from norns_git.results import FailingTest, Trial, TriedCheck
from norns_git.specs import Spec, upwards
from norns_mcp.api import (
    MAX_RESULT,
    Call,
    Check,
    CheckResult,
    Handoff,
    Json,
    Refusal,
    call_tool,
    digest,
    quoted,
    venv_in,
)

PASSED_OUTPUT = 300
"""How many characters of a passed check's output `git_run_check` shows: enough for a test runner's summary."""
MAX_FAILING = 10
_WORST_FIRST = ("could_not_run", "failed", "passed")
_NONE_FOUND, _TOO_MANY = Spec("auto", []), Spec("auto", [])
"""Checks that cannot run, and say why detection gave no others."""


def _specs(work: Work, change: Change, checks: object) -> list[Spec]:
    if isinstance(checks, list):
        return [
            Spec(
                each.name,
                each.argv,
                each.timeout,
                each.staged,
                each.at_landing,
                each.report,
                subfolder(each.folder),
            )
            for each in checks
        ]
    # A card can add to what is detected, but not take from it.
    commits = dict.fromkeys([change.base, change.commit])
    detections = [Detection(work.repo, commit) for commit in commits]
    if any(each.has_too_many for each in detections):
        return [_TOO_MANY]
    distinct: dict[str, Spec] = {}
    for spec in (spec for each in detections for spec in each.checks()):
        # A project that the card adds gets its own check, and the one around it leaves it out from then on.
        argv = [word for word in spec.argv if not word.startswith(IGNORE)]
        earlier = distinct.get(key := _key(spec._replace(argv=argv, report=None)), spec)
        distinct[key] = earlier._replace(argv=spec.argv, report=earlier.report or spec.report)
    return list(distinct.values()) or [_NONE_FOUND]


def _key(spec: Spec) -> str:
    return digest([spec.argv, spec.staged, *filter(None, [spec.report, spec.folder and [spec.folder]])])[:16]


def _bench(work: Work, auto: bool, stopped: runs.Stopped, folders: Iterable[str], commit: str) -> Bench:
    call, repo, keys = work.call, work.repo, work.call.board.extra
    # A check may not use the packages in the user's checkout, so it gets an installation of its own.
    places = (repo.checkout / each for folder in folders for each in upwards(folder))
    has_packages = any(venv_in(each) or (each / "node_modules").is_dir() for each in places)
    detects = "setup" not in keys and (auto or has_packages)
    setup = Detection(repo, commit).setup() if detects else commands(keys.get("setup", []))
    return Bench(Runner(call, stopped), repo, setup, copies(keys))


def bench_of_plugins(work: Work, commit: str) -> Bench:
    """The bench on which other plugins' checks find the card's files, with what the board's `setup` installs."""
    return _bench(work, False, work.call.stopping.is_set, [""], commit)


@contextmanager
def checkout(call: Call, handoff: Handoff) -> Iterator[Path]:
    facts = observed(handoff)
    work = Work(call, facts.repository)
    sharing.obtain(work, facts.commit)
    with bench_of_plugins(work, facts.commit).holding(Change(facts.base, facts.commit)) as furnished:
        yield furnished()


def run(work: Work, change: Change, spec: Spec, auto: bool) -> CheckResult:
    if not spec.argv:
        why = TOO_MANY if spec is _TOO_MANY else 'checks = "auto" found no test, lint or type check.'
        return CheckResult("could_not_run", f"{why} List the stage's checks in the board file.")
    return Comparer(partial(_bench, work, auto, work.call.stopping.is_set, [spec.folder]), change, spec).run()


def of_stages(
    work: Work, change: Change, stages: Iterable[str], passed: Sequence[Json] = (), landing: bool = False
) -> list[Check]:
    """List the current checks of these stages, without duplicates.

    `passed` holds earlier results for the same files.
    """
    found: dict[tuple[str, str], Check] = {}
    wanted, here = set(stages), work.call.stage.name
    for stage in (each for each in work.call.board.stage if each.checks and each.name in wanted):
        owner = None if stage.name == here else stage.name
        for spec in (each for each in _specs(work, change, stage.checks) if each.at_landing or not landing):
            key = _key(spec)
            # A result of Norns 0.1.0 has only its name.
            earlier = (each for each in passed if (each["name"], each.get("key", key)) == (spec.name, key))
            known = next(({**each, "stage": owner} for each in earlier if each["status"] == "passed"), None)
            check = Check(
                spec.name, partial(run, work, change, spec, stage.checks == "auto"), key, owner, known
            )
            found.setdefault((spec.name, key), check)
    return list(found.values())


def of_handoff(call: Call, handoff: Handoff) -> list[Check]:
    """List the stage's checks. If it has none, list those of the earlier stages that submitted the same commit."""
    facts = observed(handoff)
    work, change = Work(call, facts.repository), Change(facts.base, facts.commit)
    if call.stage.checks:
        sharing.obtain(work, change.commit)
        return of_stages(work, change, [call.stage.name])
    same = [each for each in work.handoffs if observed(each).commit == change.commit and each.outcome]
    accepted = [each for each in same if each.current and each.outcome == "accepted"]
    owners = [each.stage for each in accepted]
    owners += filter(None, (observed(each).checks_of for each in (*same, handoff)))
    if owners:
        sharing.obtain(work, change.commit)
    found = of_stages(work, change, owners, [result for each in same for result in each.checks])
    of_plugins = (
        with_result(check, each.checks)
        for each in accepted
        if each.checks
        for check in call.landing_checks(each)
    )
    return [*found, *{(each.name, each.key): each for each in of_plugins if each.passed}.values()]


def with_result(check: Check, results: Sequence[Json]) -> Check:
    """Mark a plugin's check as passed if `results` say so."""
    same = [each for each in results if (each["name"], each.get("key", "")) == (check.name, check.key)]
    if same and all(each["status"] == "passed" for each in same):
        return replace(check, passed={**same[0], "stage": check.stage})
    return check


def try_out(work: Work, name: str | None) -> Trial:
    """Implement `git_run_check`. A stage without checks uses those of the other stages, or else the detected ones."""
    stage = work.call.stage
    others = [
        each.checks for each in work.call.board.stage if each.checks and each.workspace == stage.workspace
    ]
    sources = [stage.checks] if stage.checks else others or ["auto"]
    with work.lock():
        change = submitting.draft(work, "Trial.").change
    found = (spec for checks in sources for spec in _specs(work, change, checks) if spec.argv)
    specs = list({(spec.name, _key(spec)): spec for spec in found}.values())
    of_plugins = _of_plugins(work, change)
    offered: list[Spec | Check] = [*specs, *(each for each in of_plugins if each.trial)]
    at_submit = [each.name for each in of_plugins if not each.trial]
    later = f" These run only after you submit: {', '.join(at_submit)}." if at_submit else ""
    if not offered:
        submit = call_tool("stage_submit", "when you are done")
        raise Refusal("not_found", f"There are no checks to run.{later}", submit)
    if not (chosen := [each for each in offered if name in (None, each.name)]):
        names = ", ".join(each.name for each in offered)
        raise Refusal("not_found", f"There is no check {quoted(name)} to try. The checks: {names}.{later}")

    place = f"{work.worktree.path} trial"

    def run_all(stopped: runs.Stopped) -> list[TriedCheck]:
        bench_for, room = (
            partial(_bench, work, "auto" in sources, stopped, [spec.folder for spec in specs]),
            MAX_RESULT * 2 // 3 // len(chosen),
        )
        tried = []
        for number, each in enumerate(chosen, 1):
            if stopped():
                raise Busy
            runs.announce(place, f"Running {each.name} ({number} of {len(chosen)})")
            if isinstance(each, Check):
                tried.append(_tried(each.name, _once(each), dict, room))
            else:
                comparer = Comparer(bench_for, change, each)
                tried.append(_tried(each.name, comparer.run_alone(), comparer.known_base, room))
        return tried

    key = (work.repo.tree(change.commit), [(e.name, e.key) if isinstance(e, Check) else e for e in chosen])
    try:
        results = runs.join(work.call, place, key, run_all, runs.WAIT_SECONDS)
    except Busy:
        return {
            "status": "running",
            "next": "Call git_run_check again for the result. An edit starts it anew.",
        }
    worst = min((each["status"] for each in results), key=_WORST_FIRST.index)
    trial: Trial = {"status": worst, "checks": results}
    return trial | {"at_submit": at_submit} if at_submit else trial


def _of_plugins(work: Work, change: Change) -> list[Check]:
    if not work.call.on_hub:
        return []
    return work.call.trial_checks(history.facts(work, change, change.files(work.repo), []).as_json())


def _once(check: Check) -> CheckResult:
    try:
        result = check.run()
    except Refusal as refusal:
        return CheckResult("could_not_run", refusal.message)
    if isinstance(result, CheckResult) and result.status in _WORST_FIRST:
        return result
    return CheckResult("could_not_run", "The check gave no result.")


def _tried(
    name: str, result: CheckResult, known_base: Callable[[], Mapping[str, str]], room: int
) -> TriedCheck:
    if result.tests is None:
        return {"name": name, "status": result.status, "output": _end(result, room)}
    counts = dict[str, int](Counter(test.outcome for test in result.tests))
    if not (failed := [test for test in result.tests if test.outcome == "failed"][:MAX_FAILING]):
        return {"name": name, "status": result.status, "tests": counts, "output": _end(result, room)}
    base, share, failing = known_base(), room // 4 // len(failed), []
    for test in failed:
        failing.append(
            FailingTest(id=start_of(test.id, max(share, 200)), message=start_of(test.message, share))
        )
        if base.get(test.id) == "failed":
            failing[-1]["fails_on_base"] = True
    return {
        "name": name,
        "status": result.status,
        "failing": failing,
        "tests": counts,
        "output": _end(result, room // 2),
    }


def _end(result: CheckResult, room: int) -> str:
    """Return the end of the output. It starts at a word, because redaction would not recognise half a secret."""
    output, room = result.output, min(room, PASSED_OUTPUT) if result.status == "passed" else room
    return output if len(output) <= room else " ".join(output[-room:].split(None, 1)[1:])
