"""How soon `norns work` starts an agent, what idling costs, and how jobs scale."""

import random
import statistics
import time

from norns_mcp.testing.kit import Kit
from tests.bench.timing import idle_percent, scaled, table
from tests.worker.support import configure, next_event, runs, worker_process

ANSWER = """echo '{"summary": "Done."}'"""
SLEEP = scaled(1, 0)
ROUNDS = scaled(3, 1)


def home(folder, script):
    kit = Kit(folder)
    kit.board(gate="auto")
    configure(kit.home, {"argv": ["sh", "-c", script], "mcp": False})
    return kit


def pickup_and_idle(folder, jobs):
    """From the commit of a new card to the agent's own first instruction."""
    with home(folder, f"date +%s.%N; {ANSWER}") as kit, worker_process(kit.env, "-j", str(jobs)) as worker:
        next_event(worker, "notice")
        delays = []
        for _ in range(scaled(30, 1)):
            time.sleep(random.uniform(0.3, 0.8))
            card, ready = kit.card(board="test"), time.time()
            next_event(worker, "ended")
            delays.append((float(runs(kit, card)[0]["output"].split()[0]) - ready) * 1000)
        (idle,) = idle_percent(scaled(20, 0.1), worker)
    return [jobs, statistics.median(delays), max(delays), idle]


def stages_a_second(folder, jobs):
    with home(folder, f"sleep {SLEEP}; {ANSWER}") as kit:
        cards = [kit.card(board="test") for _ in range(jobs * ROUNDS)]
        with worker_process(kit.env, "-j", str(jobs), "--drain", "--quiet") as worker:
            worker.communicate()
        done = [run for card in cards for run in runs(kit, card)]
    assert [run["outcome"] for run in done] == ["submitted"] * len(cards)
    return len(cards) / (max(run["ended_at"] for run in done) - min(run["started_at"] for run in done))


def main(homes):
    headers = ["Jobs", "Pick-up, median ms", "Pick-up, worst ms", "Idle, % of a core"]
    table(
        "A waiting worker", headers, [pickup_and_idle(homes.scratch(), jobs) for jobs in scaled((1, 8), (1,))]
    )
    rates = {jobs: stages_a_second(homes.scratch(), jobs) for jobs in scaled((1, 2, 4, 8), (1,))}
    rows = [[jobs, rate, rate / rates[1]] for jobs, rate in rates.items()]
    table(f"Agents that sleep for {SLEEP} s", ["Jobs", "Stages a second", "Times one job"], rows)
