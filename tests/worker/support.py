import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import tomlkit

from tests.support.cli import cli
from tests.support.programs import NORNS


def agent(code, *args, **keys):
    """A profile that runs this Python, with the names in agent.py."""
    return {"argv": [sys.executable, "-S", str(Path(__file__).with_name("agent.py")), code, *args], **keys}


def configure(home, profile, models=None, **others):
    home.mkdir(exist_ok=True)
    settings = {"profile": "main", "profiles": {"main": profile, **others}, "models": models or {}}
    (home / "hub.toml").write_text(tomlkit.dumps(settings), encoding="utf-8")


def work(kit, profile, *flags, env=None, **others):
    configure(kit.home, profile, **others)
    return cli(kit, "work", *(flags or ["--once"]), env=env)


@contextmanager
def worker_process(env, *flags):
    with subprocess.Popen([*NORNS, "work", "--json", *flags], env=env, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def next_event(process, kind):
    return next(event for event in map(json.loads, process.stdout) if event["event"] == kind)


def visits(kit, card):
    return kit.history(card)["visits"]


def runs(kit, card):
    found = [kit.run(run["id"]) for each in visits(kit, card) for run in each["runs"]]
    return [{**run, "output": "".join(piece["text"] for piece in run["output"])} for run in found]


def handoff(kit, card, index=0):
    return visits(kit, card)[index]["handoff"]


def is_gone(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()
    return state[:1] in ("", "Z")


def git(folder, *words):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(
        ["git", *who, *words], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def repository(folder):
    os.makedirs(folder)
    git(folder, "init", "-q", "-b", "main")
    (folder / "README.md").write_text("A project.\n")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return folder
