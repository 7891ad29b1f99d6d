"""`norns setup`: fitting a new board to a repository, with only the checks that pass there today."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from norns_git.checks import Bench
from norns_git.detect import Project
from norns_git.repository import Repository
from norns_mcp.api import CheckResult, Context, Json


def adapt(context: Context, repository: Path, board: Json) -> list[str]:
    board["isolation"] = "checkout"
    for stage in board["stage"]:
        if stage["name"] in ("plan", "review"):
            stage.setdefault("edits", [])
    # On a board that is made for the user, "auto" would fail the first card on what is already broken.
    checked = [stage for stage in board["stage"] if stage.get("checks") == "auto"]
    for stage in checked:
        del stage["checks"]
    checked += [stage for stage in board["stage"] if stage["name"] == "code" and "checks" not in stage]
    repo = Repository(context, str(repository))
    head = repo.find("HEAD")
    if head is None:
        return [
            "This repository has no commits yet, so the board has no checks. Commit before the first claim."
        ]
    project = Project(repo, head)
    if not project.checks():
        return ["Found no checks to run. You can list them under `checks` in the board's code stage."]
    bench = Bench(context, repo, "setup", head, project.setup(), [])
    with repo.lock("setup"):
        try:
            return list(_try(bench, project, board, checked))
        finally:
            bench.worktree.remove()


def _why(result: CheckResult) -> str:
    verdict = "fails on the current commit" if result.status == "failed" else "could not run"
    return f"{verdict}: {' '.join(' '.join(result.output.splitlines()[-2:]).split())[-300:]}"


def _try(bench: Bench, project: Project, board: Json, checked: list[Json]) -> Iterator[str]:
    shown = " and ".join(f"`{shlex.join(argv)}`" for argv in bench.setup)
    if problem := bench.install(bench.reset(bench.base), bench.base):
        yield f"Left out setup {shown}, which {_why(problem)}"
        bench.worktree.remove()
        bench.setup = []
    elif bench.setup:
        board["setup"] = bench.setup[0] if len(bench.setup) == 1 else bench.setup
        yield f"Each new worktree is set up with {shown}."
    passing = []
    for spec in project.checks():
        result = bench.run(bench.base, spec)
        if result.status == "passed":
            passing.append(
                {
                    "name": spec.name,
                    "argv": spec.argv,
                    **({"timeout": spec.timeout} if spec.timeout != 600 else {}),
                }
            )
            yield f"Enabled the check `{shlex.join(spec.argv)}`, which passes."
        else:
            yield f"Left out the check `{shlex.join(spec.argv)}`, which {_why(result)}"
    for stage in checked if passing else ():
        stage["checks"] = passing
