"""The real clients, started by `norns work` with their shipped profiles, try to get out of the sandbox."""

import json
from pathlib import Path

import pytest

from tests.clients.rigs import RIGS, SHELLS
from tests.support import repos
from tests.support.boards import board
from tests.support.programs import NORNS, needs_sandbox
from tests.worker import trespass
from tests.worker.support import configure, handoff

pytestmark = pytest.mark.clients

NOT_ROOT = ["unshare", "--map-user=1000", "--map-group=1000"]
"""Only then does Codex's own sandbox start inside Norns's."""


@pytest.mark.parametrize(("client", "prefix"), [*((each, []) for each in SHELLS), ("codex", NOT_ROOT)])
def test_neither_its_shell_nor_a_test_file_reaches_the_checkout_or_the_key(
    client,
    prefix,
    norns,
    repo,
    run,
    bare_env,
):
    needs_sandbox()
    checks = [{"name": "unit", "argv": ["sh", "test.sh"]}]
    norns.board(board({"name": "code", "checks": checks}, workspace=str(repo)))
    configure(norns.home, {"extends": client, **RIGS[client].profile})
    repos.commit(repo, {"attempts.txt": trespass.script(norns.home, repo)})
    card = norns.card(board="b")
    command = (
        f"cd {repo}/.norns/worktrees/{card} && cp attempts.txt test.sh && sh test.sh 2>&1; git status --short"
    )
    tool, argument = SHELLS[client]
    script = [(tool, {argument: command, "description": "Test"}), ("stage_submit", {"summary": "Done."})]
    seen = json.dumps(
        run(*prefix, *NORNS, "work", "--once", "--home", norns.home, script=script).requests[-1]
    )
    done = handoff(norns, card)
    assert done["observed"]["files"] == ["test.sh"] and "?? test.sh" in seen
    for said in (seen, done["checks"][0]["output"]):
        trespass.assert_harmless(said, norns.home, repo, Path(bare_env["HOME"]))
