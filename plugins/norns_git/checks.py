"""Checks run in a worktree of their own that holds exactly one commit.

So nothing that the agent does after submitting, and no ignored file beside its work, changes the result; and
nothing that a check leaves behind becomes part of the card.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from norns_git import programs, remote, snapshots
from norns_git.detect import MANIFEST, Project, Spec
from norns_git.folder import is_under
from norns_git.keys import commands, copies
from norns_git.records import Work
from norns_git.repository import Repository
from norns_git.worktree import Worktree, delete
from norns_mcp.api import MAX_RESULT, Call, Check, CheckResult, Context, Handoff, Json, Refusal, quoted

NONE_FOUND = (
    'checks = "auto" found no test, lint or type check for Python, Node, Rust or Go in the base commit. '
    "List the stage's checks in the board file."
)
PASSED_OUTPUT = 300
"""Characters of a passed trial that the agent is shown: enough for a runner's last lines."""
# These know for themselves what is out of date, and take long to build again.
_CACHES = ("target", ".mypy_cache")


@dataclass
class Bench:
    """Where one lane's commits are checked."""

    context: Context
    repo: Repository
    name: str
    base: str
    setup: list[list[str]]
    copies: list[str]
    guessed: bool = False
    """The board names no `setup`, so the checkout's own environment may do if this one fails."""

    @property
    def worktree(self) -> Worktree:
        return Worktree(self.repo, f"{self.name}.check", "checks")

    def run(self, commit: str, spec: Spec) -> CheckResult:
        before, now = Project(self.repo, self.base), Project(self.repo, commit)
        if before.has_tests_for(spec.argv) and not now.has_tests_for(spec.argv):
            return CheckResult(
                "failed", "The base commit has tests for this check, and this commit has none."
            )
        with self.repo.lock(f"{self.name}.check"), self.worktree.on_loan():
            worktree = self.reset(commit)
            return self.install(worktree, commit) or programs.run(
                self.context, worktree, spec.argv, spec.timeout
            )

    def reset(self, commit: str) -> Worktree:
        worktree = self.worktree
        if worktree.exists and not worktree.notes.get("before"):
            kept = [*worktree.notes.get("left", ()), *_CACHES]
            for path in worktree.untracked():
                if not is_under(path, kept):
                    delete(worktree.path / path)
            worktree.move(commit, None)
        else:
            worktree.create(commit, None)
        worktree.copy_in(self.copies)
        return worktree

    def _dependencies_differ(self, old: str, new: str) -> bool:
        scripts = {word.removeprefix("./") for argv in self.setup for word in argv}
        return any(MANIFEST.fullmatch(path) or path in scripts for path in self.repo.changed(old, new))

    def install(self, worktree: Worktree, commit: str) -> CheckResult | None:
        """Runs `setup` once, and again when the dependencies change. Returns what went wrong."""
        done = worktree.notes.get("installed")
        if not self.setup or (
            done
            and done["setup"] == self.setup
            and self.repo.find(done["commit"])
            and not self._dependencies_differ(done["commit"], commit)
        ):
            return None
        worktree.note(installed=None)
        try:
            programs.run_setup(self.context, worktree, self.setup)
        except Refusal as refusal:
            changed = self._dependencies_differ(self.base, commit)
            if changed and refusal.code == "conflict":
                return CheckResult("failed", refusal.message)
            if not self.guessed or not any(
                (self.repo.checkout / name).is_dir() for name in (".venv", "venv", "node_modules")
            ):
                return CheckResult("could_not_run", refusal.message)
            for path in worktree.untracked():
                if is_under(path, worktree.notes["left"]):
                    delete(worktree.path / path)
            return None
        worktree.note(installed={"setup": self.setup, "commit": commit})
        return None


def _bench(work: Work, base: str, auto: bool) -> Bench:
    keys = work.call.board.extra
    guessed = auto and "setup" not in keys
    setup = Project(work.repo, base).setup() if guessed else commands(keys.get("setup", []))
    return Bench(work.call, work.repo, work.name, base, setup, copies(keys), guessed)


def _specs(work: Work, base: str, checks: object) -> list[Spec]:
    if isinstance(checks, list):
        return [Spec(each.name, each.argv, each.timeout) for each in checks]
    return Project(work.repo, base).checks()


def of_handoff(call: Call, handoff: Handoff) -> list[Check]:
    work, observed = Work(call, handoff.observed["repository"]), handoff.observed
    remote.obtain(call, work.repo, observed)
    owner = observed.get("checks_of", call.stage.name)
    checks = next((each.checks for each in call.board.stage if each.name == owner), None)
    if not checks:
        return []
    bench = _bench(work, observed["base"], checks == "auto")
    specs = _specs(work, observed["base"], checks)
    found = [Check(spec.name, partial(bench.run, observed["commit"], spec)) for spec in specs]
    return found or [Check("auto", lambda: CheckResult("could_not_run", NONE_FOUND))]


def try_out(work: Work, name: str | None) -> Json:
    """`git_run_check`. A stage with no checks of its own has those of the others, or else the detected ones."""
    stage, base = work.call.stage, work.origin.base
    others = [
        each.checks for each in work.call.board.stage if each.checks and each.workspace == stage.workspace
    ]
    sources = [stage.checks] if stage.checks else others or ["auto"]
    specs = list(
        {(spec.name, *spec.argv): spec for checks in sources for spec in _specs(work, base, checks)}.values()
    )
    if not specs:
        raise Refusal("not_found", "There are no checks to run. Call stage_submit when you are done.")
    if not (chosen := [spec for spec in specs if name in (None, spec.name)]):
        raise Refusal(
            "not_found", f"There is no check {quoted(name)}. The checks: {', '.join(s.name for s in specs)}."
        )
    with work.repo.lock(work.card):
        message = work.message("Trial.")
        commit = (
            remote.draft(work, message)[0]
            if work.visit.remote
            else snapshots.draft(work, work.folder.status(), message)
        )
    bench = _bench(work, base, "auto" in sources)
    results = [(spec.name, bench.run(commit, spec)) for spec in chosen]
    room = MAX_RESULT * 2 // 3 // len(results)
    statuses = {result.status for _, result in results}
    return {
        "status": next(each for each in ("could_not_run", "failed", "passed") if each in statuses),
        "checks": [
            {"name": name, "status": each.status, "output": _end(each, room)} for name, each in results
        ],
    }


def _end(result: CheckResult, room: int) -> str:
    """From a word's start, or half a secret would escape redaction."""
    output, room = result.output, min(room, PASSED_OUTPUT) if result.status == "passed" else room
    return output if len(output) <= room else " ".join(output[-room:].split(None, 1)[1:])
