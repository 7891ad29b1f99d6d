"""A check or `setup` command: in the project's own environment, on the worktree's code, under the runner."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path
from typing import Literal

from norns_git import processes
from norns_git.worktree import Worktree
from norns_mcp.api import CheckResult, Context, Refusal

SETUP_SECONDS = 1500
NO_RUNNER = (
    "This hub has had a public URL, so it runs a project's code only under a `check_runner`. Set one in "
    "hub.toml, or run `norns private` if the hub is yours alone again."
)
_BIN, _SITE = ("Scripts", "Lib/site-packages") if os.name == "nt" else ("bin", "lib/*/site-packages")
_ENDINGS = (".exe", ".cmd", ".bat", "") if os.name == "nt" else ("",)
_NOT_STARTED = (125, 126, 127)
"""How `env`, `docker run` and norns-sandbox say that they could not start the program."""


def _venv(folder: Path) -> Path | None:
    return next(
        (folder / name for name in (".venv", "venv") if (folder / name / "pyvenv.cfg").is_file()), None
    )


def _import_roots(worktree: Worktree, venv: Path | None) -> list[str]:
    """The worktree's twin of each folder that an editable install would import from the checkout."""
    checkout, roots = worktree.repo.checkout, [Path("src"), Path()]
    for file in venv.glob(f"{_SITE}/*.pth") if venv else ():
        lines = map(Path, os.fsdecode(file.read_bytes()).splitlines())
        roots += [line.relative_to(checkout) for line in lines if line.is_relative_to(checkout)]
    return [str(worktree.path / root) for root in dict.fromkeys(roots) if (worktree.path / root).is_dir()]


def environment(worktree: Worktree, step: str) -> dict[str, str]:
    env, checkout = (
        {**worktree.repo.env, "PWD": str(worktree.path), "NO_COLOR": "1", "CI": "true"},
        worktree.repo.checkout,
    )
    for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "PYTHONHOME", "FORCE_COLOR"):
        env.pop(name, None)
    own = _venv(worktree.path)
    # `setup` is never given the user's environment, which it would point at the worktree.
    venv = own or (_venv(checkout) if step == "check" else None)
    first = [*([venv / _BIN] if venv else []), worktree.path / "node_modules" / ".bin"]
    if step == "check":
        first.append(checkout / "node_modules" / ".bin")
        # Before whatever is installed: the checkout's code, or a copy that `setup` made of an older commit's.
        roots = _import_roots(worktree, None if own else venv)
        env["PYTHONPATH"] = os.pathsep.join([*roots, *filter(None, [env.get("PYTHONPATH")])])
    env["PATH"] = os.pathsep.join(
        [*(str(each) for each in first if each.is_dir()), env.get("PATH", os.defpath)]
    )
    return env


def _locate(program: str, worktree: Worktree, env: dict[str, str]) -> str | None:
    if os.path.dirname(program):
        borrowed = Path(program).parts[0] in (".venv", "venv", "node_modules")
        folders = [worktree.path, *([worktree.repo.checkout] if borrowed else [])]
        found = (shutil.which(f"{folder / program}{ending}") for folder in folders for ending in _ENDINGS)
        return next(filter(None, found), None)
    names = [program, *(["python3"] if program == "python" else [])]
    return next(filter(None, (shutil.which(name, path=env["PATH"]) for name in names)), None)


def run(
    context: Context,
    worktree: Worktree,
    argv: list[str],
    seconds: float,
    step: Literal["check", "setup"] = "check",
) -> CheckResult:
    runner, env = context.settings.check_runner, environment(worktree, step)
    if runner:
        env |= {"NORNS_STEP": step, "NORNS_HIDE": str(context.home)}
        full = [*runner, *argv]
    elif context.exposed:
        return CheckResult("could_not_run", NO_RUNNER)
    elif program := _locate(argv[0], worktree, env):
        full = [program, *argv[1:]]
    else:
        hint = " There is no shell: give each argument as an item of its own." if " " in argv[0] else ""
        return CheckResult(
            "could_not_run", f"There is no program {argv[0]!r} in the project or on the hub's PATH.{hint}"
        )
    try:
        status, output = processes.run(full, worktree.path, env, seconds, context.stopping)
    except OSError as error:
        return CheckResult("could_not_run", f"{full[0]} could not be started: {error.strerror}.")
    if status == 0:
        return CheckResult("passed", output)
    if context.stopping.is_set():
        return CheckResult("could_not_run", "The hub is shutting down.")
    missing = argv[1:2] == ["-m"] and output.strip().endswith(f": No module named {argv[2:3] and argv[2]}")
    ending = f"timed out after {seconds:g} s" if status is None else f"ended with status {status}"
    verdict: Literal["failed", "could_not_run"] = (
        "could_not_run" if missing or (runner and status in _NOT_STARTED) else "failed"
    )
    return CheckResult(verdict, f"{output.rstrip()}\n`{shlex.join(argv)[:300]}` {ending}.".lstrip())


def run_setup(context: Context, worktree: Worktree, setup: list[list[str]]) -> None:
    """Refuses with `conflict` if a command failed, and with `unavailable` if it could not run."""
    with worktree.setting_up():
        for argv in setup:
            result = run(context, worktree, argv, SETUP_SECONDS, "setup")
            if result.status != "passed":
                lines = "\n".join(line for line in result.output.splitlines()[-25:] if len(line) < 500)
                raise Refusal(
                    "conflict" if result.status == "failed" else "unavailable",
                    f"`setup` did not succeed: {lines}",
                )
