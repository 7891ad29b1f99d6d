"""The real clients run the hooks that `norns setup` installs."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.rigs import ASK, RIGS, SHELLS
from tests.support import repos
from tests.support.boards import board
from tests.support.programs import NORNS

pytestmark = pytest.mark.clients

WITH_HOOKS = {
    "claude": [*RIGS["claude"].headless, "--permission-mode", "acceptEdits", "--allowedTools=Bash"],
    # The flag stands in for the user's one-time consent in /hooks.
    "codex": [*RIGS["codex"].headless, *RIGS["codex"].may_edit, "--dangerously-bypass-hook-trust"],
    "gemini": [*RIGS["gemini"].headless, "--approval-mode", "yolo"],
    "opencode": [word for word in RIGS["opencode"].headless if word != "--pure"],
}
_SERVED = """
mkfifo "$HOME/said"
opencode serve --port 4096 > "$HOME/said" < /dev/null &
exec 3< "$HOME/said"
grep -q listening <&3 && "$@" < /dev/null && cat
kill $!
"""


def edit(client, folder):
    """Reads menu.txt in a folder, and replaces coffee with tea."""
    return json.loads(json.dumps(RIGS[client].edit[-2:]).replace("FOLDER", str(folder)))


def submit(summary, **more):
    return "stage_submit", {"lease": "LEASE", "summary": summary, **more}


@pytest.mark.parametrize("client", RIGS)
def test_a_stray_edit_a_push_and_a_humans_command_are_refused(client, norns, repo, run):
    repos.commit(repo, {"menu.txt": "coffee\n"})
    norns.board(board("code", workspace=str(repo)))
    run(*NORNS, "setup", client, "--approve", "--board", "b", "--home", norns.home)
    norns.claim(norns.card(board="b")).submit()
    own, (shell, key) = repo / ".norns/worktrees" / norns.card(board="b"), SHELLS[client]
    script = [
        ("stage_claim", {}),
        *edit(client, repo),
        (shell, {key: "touch pushed && git push"}),
        (shell, {key: "norns user reset"}),
        *edit(client, own),
    ]
    requests = run(*WITH_HOOKS[client], script=script).requests
    seen = json.dumps(requests[-1])
    assert ((repo / "menu.txt").read_text(), (own / "menu.txt").read_text()) == ("coffee\n", "tea\n")
    assert f"Edit {own}/menu.txt instead" in seen
    assert "no human has approved" in seen and not (repo / "pushed").exists()
    assert "`norns user reset` is for a human" in seen
    assert "in flight here: B-1 (code: waiting_approval)" in json.dumps(requests[0])


def decide(norns, verdicts, stopped):
    """The human, who decides each gate only once the chat has ended its turn."""
    for verdict in verdicts:
        while not (norns.inbox() and list(norns.home.glob("chats/leases/*/waiter"))):
            if stopped.wait(0.1):
                return
        verdict(norns.inbox()[0]["id"])


@pytest.mark.parametrize("client", RIGS)
def test_one_prompt_takes_a_card_to_a_commit_on_main_while_the_human_only_decides(client, norns, repo, run):
    repos.commit(repo, {"menu.txt": "coffee\n"})
    run(*NORNS, "setup", client, "--approve", "--home", norns.home)
    card, other = norns.card("Sell tea", board="shop"), norns.card("Not asked for", board="shop")
    claim, before = ("stage_claim", {"card": card}), repos.git(repo, "rev-parse", "main")
    script = [
        *(claim, submit("A plan.", data={"risk": "low"}), "rejected R-1"),
        *(claim, submit("A better plan.", data={"risk": "low"}), "approved R-2"),
        *(claim, *edit(client, repo / ".norns/worktrees" / card), submit("Tea is sold."), "approved R-3"),
        *(claim, submit("Fine.", recommendation="approve"), f"{card} has landed"),
    ]
    argv, typed = WITH_HOOKS[client], None
    if client == "claude":
        # Its wake hook runs in the background, so the chat has to stay open.
        argv = [word for word in argv if word != ASK]
        argv += ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        typed = json.dumps({"type": "user", "message": {"role": "user", "content": ASK}}) + "\n"
    if client == "opencode":
        # `opencode run` ends with the turn. The plugin lives in the server, as it does behind opencode's own screen.
        argv, typed = ["sh", "-c", _SERVED, "sh", *argv, "--attach", "http://127.0.0.1:4096"], "\n"
    verdicts = [lambda request: norns.reject(request, "Say which tea."), *[norns.approve] * 3]
    with ThreadPoolExecutor() as pool:
        human = pool.submit(decide, norns, verdicts, stopped := threading.Event())
        try:
            requests = run(*argv, script=script, typed=typed).requests
        finally:
            stopped.set()
        human.result()
    assert repos.git(repo, "rev-parse", "main~1") == before
    assert repos.git(repo, "show", "main:menu.txt") == "tea"
    after_rejection = json.dumps(requests[3])
    assert "Say which tea." in after_rejection and "without stage_wait" in after_rejection
    assert f"{card} has landed" in json.dumps(requests[-1])
    assert len(requests) == len(script) + 1, "the model is called only when something has happened"
    assert norns.tracks(other) == {"plan": "ready"}
