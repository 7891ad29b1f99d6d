"""`python -m tests.bench.trackers`: what Norns adds to each GitHub, Jira and Polarion tool; an import's memory.

A call goes over stdio to `norns mcp`. The time in which the stand-in was answering is taken off.
"""

import argparse
import multiprocessing
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from statistics import median

from norns_mcp.hub import imports
from norns_mcp.testing import Kit
from tests.bench import tracker_cases as cases
from tests.bench.timing import call, table
from tests.standins import polarion_wsdl
from tests.standins.github import GitHub
from tests.standins.jira import Jira
from tests.standins.polarion import Polarion
from tests.support.wire import Wire

TRACKERS = {
    "github": (GitHub, cases.stock_github, cases.GITHUB),
    "jira": (Jira, cases.stock_jira, cases.JIRA),
    "polarion": (
        partial(Polarion, real_wsdl=polarion_wsdl.REAL.is_dir()),
        cases.stock_polarion,
        cases.POLARION,
    ),
}
TIMED = {f"{kind}_{tool}" for kind, (_, _, tools) in TRACKERS.items() for tool in tools}
CALLS_A_STAGE = 20


def measure(kit, wire, standin, tool, arguments, rounds):
    """A row of the table. The first call only warms up."""
    added, own = [], []
    hosts = [host for host in (standin, getattr(standin, "storage", None)) if host]
    for number in range(rounds + 1):
        if number % CALLS_A_STAGE == 0:
            lease = kit.claim(kit.card()).lease
        staged = {"lease": lease, "tool": tool, "args": arguments(standin, number)}
        for host in hosts:
            host.requests, host.busy = [], 0.0
        whole, _ = call(wire, "stage_call", staged)
        own.append(sum(host.busy for host in hosts) * 1000)
        added.append(whole - own[-1])
    effect = "write" if kit.hub.catalogue.entries[tool].tool.effect == "remote" else "read"
    return [
        f"`{tool}`",
        effect,
        sum(len(host.requests) for host in hosts),
        median(own[1:]),
        median(added[1:]),
    ]


def main(rounds=60, kinds=tuple(TRACKERS)):
    rows = []
    with tempfile.TemporaryDirectory() as home, Kit(Path(home)) as kit:
        kit.board(tools=list(kinds), confirm_writes=False)
        with Wire.to(kit) as wire:
            for kind in kinds:
                serve, stock, tools = TRACKERS[kind]
                with serve() as standin:
                    stock(standin)
                    unpaced = {"writes_per_minute": "0"} if kind == "github" else {}
                    kit.connector(kind, **standin.settings, **unpaced)
                    for tool, arguments in tools.items():
                        rows.append(measure(kit, wire, standin, f"{kind}_{tool}", arguments, rounds))
    table(
        "Tracker tools over stdio, median milliseconds (target: Norns adds at most 5)",
        ["Tool", "Effect", "Requests", "Stand-in", "Norns adds"],
        rows,
    )
    return rows


def serve_issues(kind, count, pipe):
    with TRACKERS[kind][0]() as standin:
        for number in range(count):
            standin.add_issue(f"Issue {number}", cases.TEXT)
        pipe.send(standin.settings)
        pipe.recv()


def import_peaks(kind, sizes):
    """The stand-in has a process of its own, so that its memory is not counted."""
    context = multiprocessing.get_context("spawn")
    pipe, theirs = context.Pipe()
    process = context.Process(target=serve_issues, args=(kind, max(sizes), theirs), daemon=True)
    process.start()
    with tempfile.TemporaryDirectory() as home, Kit(Path(home)) as kit:
        kit.board()
        kit.connector(kind, **pipe.recv())
        next(iter(imports.search(kit.hub, kind, None, "")))
        tracemalloc.start()
        made = imports.create(kit.hub, kit.agent, "test", kind, imports.search(kit.hub, kind, None, ""))
        peaks = [
            tracemalloc.get_traced_memory()[1] / 1e6 for count, _ in enumerate(made, 1) if count in sizes
        ]
        tracemalloc.stop()
    pipe.send(None)
    process.join()
    assert len(peaks) == len(sizes)
    return [kind, *peaks]


def import_memory(sizes=(500, 2500, 5000)):
    table(
        "Peak Python heap of an import, MB",
        ["From", *(f"{size:,} cards" for size in sizes)],
        [import_peaks(kind, sizes) for kind in ("github", "jira")],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    main(parser.parse_args().rounds)
    import_memory()
