"""What parked tracks cost an idle server, and how fast the audit and an import run.

python -m tests.bench.durable [--parked N] [--cards N] [--issues N]
"""

import argparse
import os
import tempfile
import time
import tracemalloc
from pathlib import Path

from norns_mcp import engine
from norns_mcp.engine.claims import Wanted
from norns_mcp.engine.decisions import Decision
from norns_mcp.hub import imports
from norns_mcp.testing import Kit
from tests.bench import timing
from tests.bench.corpus import Corpus
from tests.bench.homes import BATCH
from tests.standins.github import GitHub
from tests.support.wire import Wire

IDLE_SECONDS = 10


def repeat(kit, count, act):
    for done in range(0, count, BATCH):
        kit.hub.write(lambda tx, done=done: [act(tx) for _ in range(min(BATCH, count - done))])


def cpu_seconds(process):
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    return sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e9


def idle(folder, parked):
    with Kit(folder / "empty") as empty, Kit(folder / "parked") as full:

        def park(tx):
            card = engine.cards.create(tx, full.agent, "Wait")["id"]
            claim = engine.claims.claim(tx, full.agent, Wanted(card=card))
            engine.waits.park(tx, claim.place, tx.now + 86400, False, "")

        repeat(full, parked, park)
        with Wire.to(empty) as few, Wire.to(full) as many:
            servers = {0: few, parked: many}
            claims = timing.medians(
                {n: lambda wire=wire: timing.call(wire, "stage_claim", {})[0] for n, wire in servers.items()}
            )
            time.sleep(2)
            before = {n: cpu_seconds(wire.process) for n, wire in servers.items()}
            time.sleep(IDLE_SECONDS)
            rows = [
                [
                    n,
                    (cpu_seconds(wire.process) - before[n]) * 1000 / IDLE_SECONDS,
                    timing.resident_mb(wire.process),
                    claims[n],
                ]
                for n, wire in servers.items()
            ]
    timing.table(
        "An idle server", ["Parked tracks", "CPU, ms a second", "Memory, MB", "Empty claim, ms"], rows
    )


def peak_mb(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def audit(folder, cards):
    """Every card passes three human gates, which is the most signatures that a history ordinarily has."""
    corpus, rows = Corpus(1), []
    with Kit(folder / "audited") as kit:
        human = kit.human

        def work(tx):
            card = engine.cards.create(tx, kit.agent, corpus.title(), corpus.body())["id"]
            for _ in range(3):
                claim = engine.claims.claim(tx, kit.agent, Wanted(card=card))
                authored = {"summary": corpus.words(60), "data": None, "recommendation": None}
                request = engine.handoffs.submit(tx, claim.place, authored, {}, False)["request"]
                engine.decisions.decide(tx, human, request, Decision("approve"))

        def verify():
            return kit.hub.store.snapshot(engine.audit.verify)

        for more in (cards // 10, cards - cards // 10):
            repeat(kit, more, work)
            memory = peak_mb(verify)
            wall, cpu = time.perf_counter(), time.process_time()
            report = verify()
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            assert report.ok, report.problems
            rows.append([report.events, report.signatures, report.events / wall, report.events / cpu, memory])
    headers = ["Events", "Signatures", "Events a second", "Events a CPU second", "Peak allocated, MB"]
    timing.table("norns audit verify", headers, rows)


def importing(folder, issues):
    rows = []
    for count in (issues // 10, issues):
        with Kit(folder / f"import-{count}") as kit, GitHub() as github:
            for number in range(count):
                github.add_issue(f"Issue {number}", "word " * 200)
            kit.connector("github", **github.settings)
            next(iter(imports.search(kit.hub, "github", None, "#1")))

            def run(kit=kit, github=github):
                items = imports.search(kit.hub, "github", None, "is:open")
                for _ in imports.create(kit.hub, kit.agent, None, "github", items):
                    # The stand-in's own record of its traffic would grow.
                    github.requests.clear()

            rows.append([count, peak_mb(run)])
            assert kit.call("board_get")["open"] == count
    timing.table("Importing from the GitHub stand-in", ["Issues", "Peak allocated, MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parked", type=int, default=100_000)
    parser.add_argument("--cards", type=int, default=10_000)
    parser.add_argument("--issues", type=int, default=5000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        audit(Path(scratch), options.cards)
        importing(Path(scratch), options.issues)
        idle(Path(scratch), options.parked)
