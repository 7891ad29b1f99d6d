"""A machine on which bubblewrap may not make namespaces."""

import os
import sys

import pytest

from norns_mcp import engine
from norns_mcp.model.events import SandboxRule
from tests.support.cli import cli
from tests.support.programs import NORNS
from tests.support.terminal import Terminal
from tests.worker.support import agent, configure, handoff, repository, runs, work

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script")
CONFINED = agent("submit()", sandbox=True)


@pytest.fixture(autouse=True)
def _refusing_bubblewrap(tmp_path, monkeypatch):
    (program := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


def test_an_agent_starts_only_while_a_human_has_agreed(norns, card):
    refused = work(norns, CONFINED)
    assert refused.status == 1 and "norns sandbox --waive" in refused.err
    assert [run["outcome"] for run in runs(norns, card)] == ["released"]
    assert "password" in cli(norns, "sandbox", "--waive").err
    assert "as a human has agreed" in cli(norns, "sandbox", "--waive", password=True).out
    assert work(norns, CONFINED).status == 0 and handoff(norns, card)
    assert "do not start" in cli(norns, "sandbox", "--require", password=True).out
    assert cli(norns, "audit", "verify").status == 0


def test_the_profiles_that_do_not_ask_for_a_sandbox_are_named(norns):
    assert "profiles" not in cli(norns, "sandbox").out
    (norns.home / "hub.toml").write_text(
        '[profiles.mine]\nargv = ["agent"]\n[profiles.safe]\nextends = "claude"\n[profiles.broken]\nargz = []\n'
    )
    assert cli(norns, "sandbox").out.strip().endswith("run with your rights: mine.")


def test_on_a_terminal_the_worker_asks_once(norns, card):
    assert norns.human
    configure(norns.home, CONFINED)
    with Terminal([*NORNS, "work", "--once"], norns.env) as terminal:
        terminal.answer("now and later? [y/N]: ", "y")
        terminal.answer(": ", norns.password)
        terminal.expect("submitted")
    with Terminal([*NORNS, "work", "--once"], norns.env) as terminal:
        terminal.expect("Nothing is ready")


@pytest.mark.parametrize("copied", [False, True])
def test_an_agreement_that_no_human_signed_counts_for_nothing(norns, copied):
    cli(norns, "sandbox", "--waive", password=True)
    signed = norns.hub.read(engine.events.of_kind, "hub", SandboxRule)[0]
    cli(norns, "sandbox", "--require", password=True)
    norns.hub.write(
        engine.events.log, "hub", norns.human.name, signed if copied else SandboxRule(waived=True)
    )
    assert not cli(norns, "sandbox", "--json").json["waived"]


def test_checks_on_a_confined_agents_work_escalate_without_the_agreement(norns, tmp_path):
    checks = [{"name": "unit", "argv": ["touch", str(tmp_path / "ran")]}]
    norns.board(workspace=str(repository(tmp_path / "repo")), checks=checks)
    card = norns.card(board="test")
    cli(norns, "sandbox", "--waive", password=True)
    work(norns, agent("call('stage_release', note='No.')", sandbox=True))
    cli(norns, "sandbox", "--require", password=True)
    norns.advance(60)
    norns.claim(card).submit()
    norns.hub.jobs.drain()
    assert "norns sandbox --waive" in cli(norns, "inbox", norns.inbox()[0]["id"]).out
    assert norns.inbox()[0]["kind"] == "escalation" and not (tmp_path / "ran").exists()
