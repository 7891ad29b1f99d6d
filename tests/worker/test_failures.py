"""Agents that fail, hang or cost too much, and workers that are stopped."""

import os
import re
import shutil
import signal

import pytest

from tests.support.boards import auto, board
from tests.support.cli import cli
from tests.support.waiting import eventually
from tests.worker.support import agent, configure, handoff, is_gone, next_event, runs, work, worker_process

posix = pytest.mark.skipif(os.name != "posix" or not shutil.which("ps"), reason="needs process groups and ps")
HANGS = """
import subprocess
stubborn = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])
print(os.getpid(), stubborn.pid)
time.sleep(600)"""


def pids(text):
    return re.match(r"(\d+) (\d+)", text).groups()


@pytest.mark.parametrize(
    ("profile", "said"),
    [
        (agent("print('All done!')"), "ended without a handoff"),
        (agent("sys.exit('No credit')"), "status 1.\nIts last output:\nNo credit"),
        (agent("call('stage_release', note='Too hard')"), "gave up: Too hard"),
        (agent("call('stage_release', note='Too\\0 hard')"), "gave up: Too hard"),
        (agent("print(call('stage_call', tool='stage_release'))"), "Call stage_release by its own name"),
        (
            agent("print(json.dumps({'type': 'system', 'model': '\\0'}))", output="claude"),
            "without a handoff",
        ),
        (agent('print(\'{"summary": "x", "recommendation": "maybe"}\')'), "recommendation"),
        ({"argv": ["./no-such-agent"]}, "no-such-agent is not installed"),
    ],
)
def test_a_run_without_a_handoff_is_a_failure_that_waits_before_its_retry(norns, card, profile, said):
    result = work(norns, profile)
    assert result.status == 1 and "No handoff for T-1 at work" in result.err
    [run] = runs(norns, card)
    assert run["outcome"] == "failed" and said in run["note"]
    assert norns.call("stage_claim", card=card)["lease"] is None


def test_the_cards_state_counts_and_not_the_exit_status(norns, card):
    assert work(norns, agent("submit(); sys.exit(3)")).status == 0
    assert norns.tracks(card) == {"work": "waiting_approval"}


def test_failures_are_retried_and_then_escalate(norns, card, monkeypatch):
    monkeypatch.setattr("norns_mcp.engine.reports.BACK_OFF_SECONDS", 0.05)
    assert work(norns, agent("sys.exit('No credit')"), "--drain").status == 1
    assert len(runs(norns, card)) == 3 and norns.tracks(card) == {"work": "escalated"}
    assert "No credit" in cli(norns, "card", "report", card).out
    norns.approve(norns.inbox()[0]["id"], "Topped up.")
    work(norns, agent("submit(sys.stdin.read())"))
    assert "Topped up." in handoff(norns, card)["summary"]


def test_fallbacks_are_tried_in_order_on_the_same_lease(norns, card):
    first = agent("sys.exit(1)", fallbacks=["missing", "good", "unused"])
    others = {"missing": {"argv": ["no-such-agent"], "fallbacks": ["main"]}, "good": agent("submit()")}
    assert work(norns, first, **others, unused=agent("print('unused')")).status == 0
    [run] = runs(norns, card)
    assert (
        re.findall(r"^\[(\w+)", run["output"], re.M) == ["main", "missing"] and "unused" not in run["output"]
    )
    assert run["usage"]["profile"] == "good"


def test_an_agent_that_gives_up_and_lingers_costs_its_fallback_no_time(norns, card, monkeypatch):
    monkeypatch.setattr("norns_mcp.worker.run.PARTING_SECONDS", 0.1)
    first = agent("call('stage_release'); time.sleep(600)", fallbacks=["slow"])
    assert work(norns, first, slow=agent("time.sleep(0.6); submit()")).status == 0
    assert norns.tracks(card) == {"work": "waiting_approval"}


def test_no_fallback_is_started_on_a_lease_that_has_ended(norns, card):
    first = agent("call('stage_release'); submit()", fallbacks=["unused"])
    assert work(norns, first, unused=agent("print('unused')")).status == 0
    assert runs(norns, card)[0]["output"] == ""


def test_a_run_is_ended_where_the_budget_ends_and_a_human_can_renew_it(norns):
    norns.board(board(auto("one"), "two", budget={"tokens": 100}))
    card = norns.card(board="b")
    spends = 'print(\'{"type": "turn.completed", "usage": {"input_tokens": 60, "output_tokens": 1}}\')'
    code = f"{spends}\nsubmit() if os.environ['NORNS_STAGE'] == 'one' else time.sleep(600)"
    work(norns, agent(code, output="codex"), "--drain")
    assert [run["outcome"] for run in runs(norns, card)] == ["submitted", "released"]
    assert "122 tokens" in norns.inbox()[0]["about"]
    norns.approve(norns.inbox()[0]["id"])
    assert work(norns, agent("submit()")).status == 0 and norns.tracks(card) == {"two": "waiting_approval"}


@posix
def test_a_timeout_ends_the_whole_process_group(norns, card):
    work(norns, agent(HANGS, timeout=1.5))
    [run] = runs(norns, card)
    assert "timeout of 1.5 s" in run["note"] and norns.tracks(card) == {"work": "ready"}
    eventually(lambda: all(map(is_gone, pids(run["output"]))))


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 0), ("SIGKILL", -9)])
def test_no_agent_outlives_its_worker(norns, card, name, status):
    configure(norns.home, agent(HANGS))
    with worker_process(norns.env, "--jobs", "2") as worker:
        started = pids(next_event(worker, "output")["text"])
        assert runs(norns, card)[0]["output"], "the output can be followed while the run lasts"
        worker.send_signal(getattr(signal, name))
        assert worker.wait(30) == status
    eventually(lambda: all(map(is_gone, started)))
    if name != "SIGKILL":
        assert norns.claim(card) and runs(norns, card)[0]["outcome"] == "released"


def test_a_killed_worker_leaves_no_file_that_holds_a_lease(norns, card, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    configure(norns.home, agent("print('working'); time.sleep(600)", files={"mcp.json": "{lease}"}))
    with worker_process({**norns.env, "TMPDIR": str(temporary)}) as worker:
        next_event(worker, "output")
        assert [path.read_text()[:6] for path in temporary.rglob("mcp.json")] == ["lease_"]
    eventually(lambda: not any(temporary.iterdir()))


@posix
def test_cancelling_a_card_ends_its_agent_and_a_worker_that_follows_it(norns, card):
    configure(norns.home, agent(HANGS))
    with worker_process(norns.env, "--card", card) as worker:
        started = pids(next_event(worker, "output")["text"])
        cli(norns, "card", "cancel", card, password=True)
        assert worker.wait(30) == 0
    eventually(lambda: all(map(is_gone, started)))


@pytest.mark.parametrize(
    ("budget", "usage", "status"),
    [
        ({"usd": 5.0}, {"input_tokens": 9}, "escalated"),
        ({"usd": 5.0, "tokens": 100}, {}, "escalated"),
        ({"usd": 5.0, "tokens": 100}, {"input_tokens": 9}, "waiting_approval"),
        ({"usd": 5.0}, {"usd": 0.1}, "waiting_approval"),
    ],
)
def test_a_budget_in_dollars_escalates_if_nothing_can_be_counted_against_it(norns, budget, usage, status):
    norns.board(board(auto("one"), "two", budget=budget))
    card = norns.card(board="b")
    work(norns, agent(f"print(json.dumps({ {'summary': 'Done.', 'usage': usage}!r}))"), "--drain")
    assert norns.tracks(card) == {"two": status}
    assert ("usd_per_million" in cli(norns, "card", "report", card).out) == (status == "escalated")
