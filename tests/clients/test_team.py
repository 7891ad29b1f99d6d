"""Two people take a card each to the remote's main, one with the real Claude Code, while the hub's parts fail."""

import json
import subprocess
import threading
import time
from pathlib import Path

import pytest

from tests.clients import installs, sealed
from tests.clients.model import Model, offered
from tests.clients.rigs import ASK, RIGS
from tests.clients.test_hooks import edit, submit
from tests.laptop.team import Team, tool
from tests.support import repos
from tests.support.cli import cli
from tests.support.postgres import Postgres, server_programs
from tests.support.repos import git
from tests.support.waiting import eventually

pytestmark = pytest.mark.clients

CHAT = ["claude", "-p", "--permission-mode", "acceptEdits", "--verbose"]
CHAT += ["--input-format", "stream-json", "--output-format", "stream-json"]
_HIDE = 'while [ "$1" != -- ]; do mount -t tmpfs hidden "$1" || exit; shift; done; shift; exec "$@"'


def test_two_people_land_a_card_each_while_a_replica_is_killed_and_the_database_is_stopped(
    bare_env, tmp_path
):
    (tmp_path / "bin" / "claude").symlink_to(installs.program("claude"))
    sealed.call(a_day, {**bare_env, "PATH": f"{bare_env['PATH']}:{server_programs()}"}, tmp_path)


class PausingModel(Model):
    """Stops before the call that holds `word`, until `go_on` is set."""

    def __init__(self, script, word):
        super().__init__(script)
        self.word, self.paused, self.go_on = word, threading.Event(), threading.Event()

    def next_call(self, body):
        if self.word in json.dumps(call := super().next_call(body)):
            self.paused.set()
            self.go_on.wait(sealed.SECONDS)
        return call


def signed_in(team, name, origin, hidden):
    """A laptop whose processes see empty folders in place of the hub's."""
    team.person(name, can_log_in=True)
    laptop = team.laptop(name, origin)
    laptop.prefix = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        _HIDE,
        "sh",
        *map(str, hidden),
        "--",
    ]
    with laptop.terminal("setup", "claude", "--approve", "--url", team.url) as terminal:
        terminal.answer("Your Norns name: ", name)
        terminal.answer(f"password for {name} at {team.url}: ", laptop.password)
        terminal.expect(f"as {name}.")
    assert terminal.process.returncode == 0
    return laptop


def approve(laptop, card):
    def waiting():
        return [each for each in laptop.norns("inbox", "--json").json if each["card"] == card]

    (request,) = eventually(waiting, 120)
    assert request["kind"] == "gate", request
    with laptop.terminal("approve", request["id"]) as terminal:
        terminal.answer(f"password for {laptop.name} at {laptop.team.url}: ", laptop.password)
        terminal.expect(f"{request['id']} approved")


def start_claude(laptop, model):
    for name, text in RIGS["claude"].files.items():
        Path(laptop.env["HOME"], name).write_text(text.replace("REPO", str(laptop.clone)))
    env = {**laptop.env, **RIGS["claude"].env, "ANTHROPIC_BASE_URL": model.url}
    chat = subprocess.Popen(
        [*laptop.prefix, *CHAT], env=env, cwd=laptop.clone, stdin=subprocess.PIPE, text=True
    )
    laptop.team.callback(chat.kill)

    def say(text):
        before = len(model.requests)
        print(
            json.dumps({"type": "user", "message": {"role": "user", "content": text}}),
            file=chat.stdin,
            flush=True,
        )
        eventually(lambda: len(model.requests) > before, 120)
        return dict(offered(model.requests[-1]["body"]))

    # On a busy machine it takes the first prompt before its MCP server is ready.
    eventually(lambda: "mcp__norns__stage_claim" in say("Hello.") or time.sleep(3), 120)
    say(ASK)
    return chat


def claudes_script(clone, card):
    def call(name, **arguments):
        return "stage_call", {"lease": "LEASE", "tool": name, "args": arguments}

    claim = "stage_claim", {"card": card}
    return [
        *(ASK, claim, submit("A plan."), "bob approved", claim),
        *edit("claude", clone),
        *edit("claude", clone / ".norns/worktrees" / card),
        call("git_write_file", path="ann-before.txt", content="1"),
        call("card_comment", card=card, text="Said before the outage."),
        call("card_comment", card=card, text="Said in mid-outage."),
        call("git_write_file", path="ann-after.txt", content="2"),
        *(submit("Tea is sold."), f"{card} has landed"),
    ]


def a_day(folder):
    with (
        Postgres() as postgres,
        postgres.database(empty=True) as url,
        Team(Path(folder), url, count=2) as team,
    ):
        check = {"name": "has a menu", "argv": ["test", "-s", "menu.txt"]}
        code = {"name": "code", "tools": ["git", "card_comment"], "checks": [check]}
        origin = team.project(
            "shop", {"name": "plan", "edits": []}, code, files={"menu.txt": "coffee\n"}, land="merge"
        )
        hidden = [postgres.folder, *(each.log.with_suffix("") for each in team.replicas)]
        ann, bob = (signed_in(team, name, origin, hidden) for name in ("ann", "bob"))
        hers, his = (
            ann.norns("card", "add", "Sell tea").out.strip(),
            bob.norns("card", "add", "Bake").out.strip(),
        )

        script = claudes_script(ann.clone, hers)
        with PausingModel(script, "mid-outage") as model, bob.server() as server:
            claude = start_claude(ann, model)
            server.call(
                "stage_submit", lease=server.call("stage_claim", card=his)["lease"], summary="A plan."
            )
            approve(ann, his)
            eventually(lambda: list(ann.home.glob("chats/leases/*/waiter")), 120)
            approve(bob, hers)
            claim = server.call("stage_claim", card=his)
            tool(server, claim["lease"], "git_write_file", path="bob-before.txt", content="1")
            assert model.paused.wait(120), "the decision did not wake Claude Code"

            team.replicas[1].kill()
            postgres.stop()
            model.go_on.set()
            repos.write(claim["workspace"]["path"], {"bob-during.txt": "2"})
            threading.Timer(3, postgres.start).start()
            tool(server, claim["lease"], "git_write_file", path="bob-after.txt", content="3")
            server.call("stage_submit", lease=claim["lease"], summary="Baked.")
            approve(ann, his)
            approve(bob, hers)
            assert model.finished.wait(120), "Claude Code never heard of the landing"
            claude.communicate(timeout=60)
            eventually(lambda: bob.norns("card", "show", his, "--json").json["status"] == "done")

        seen = json.dumps(model.requests[-1]["body"])
        assert f"Edit {ann.clone}/.norns/worktrees/{hers}/menu.txt instead" in seen, "the guard did not run"
        assert (ann.clone / "menu.txt").read_text() == "coffee\n" and git(
            origin, "show", "main:menu.txt"
        ) == "tea"
        landed = {
            git(origin, "show", "-s", "--format=%an <%ae>: %s", each): git(
                origin, "show", "--name-only", "--format=", each
            ).split()
            for each in ("main", "main~1")
        }
        assert landed == {
            "Ann <ann@example.com>: Sell tea": ["ann-after.txt", "ann-before.txt", "menu.txt"],
            "Bob <bob@example.com>: Bake": ["bob-after.txt", "bob-before.txt", "bob-during.txt"],
        }, landed
        team.kit.restart()
        comments = json.dumps(team.kit.call("card_get", card=hers)["comments"])
        assert comments.count("Said before the outage.") == comments.count("Said in mid-outage.") == 1, (
            comments
        )
        for card, decider in ((hers, "bob"), (his, "ann")):
            signers = [each["actor"] for each in team.kit.events(card) if "signature" in each["data"]]
            assert signers == [decider] * 2, signers
        audit = cli(team.kit, "audit", "verify")
        assert audit.status == 0, audit
