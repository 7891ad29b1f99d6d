"""What Norns adds to each GitHub, Jira and Polarion tool. And an import's memory.

A call goes over stdio to `norns mcp`. The time in which the stand-in was answering is taken off.
"""

import itertools
import multiprocessing
import tempfile
import tracemalloc
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from norns_mcp.hub.imports import batches
from norns_mcp.plugin.contracts import ImportOptions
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
BOARD = """
name = "trackers"
prefix = "TRK"

[[stage]]
name = "work"
tools = ["github", "jira", "polarion", "card_import"]
confirm_writes = false
"""
CALLS_A_STAGE = 20


@contextmanager
def connected(kit, kind):
    """A tracker's stand-in, with a connector to it."""
    with TRACKERS[kind][0]() as standin:
        unpaced = {"writes_per_minute": "0"} if kind == "github" else {}
        kit.connector(kind, **standin.settings, **unpaced)
        yield standin


def sampler(kit, wire, standin, tool, arguments):
    hosts = [host for host in (standin, getattr(standin, "storage", None)) if host]
    numbers, staged = itertools.count(), {"tool": tool}

    def sample():
        if (number := next(numbers)) % CALLS_A_STAGE == 0:
            staged["lease"] = kit.claim(kit.card(board="trackers")).lease
        staged["args"] = arguments(standin, number)
        for host in hosts:
            host.requests, host.busy = [], 0.0
        return call(wire, "stage_call", staged)[0] - sum(host.busy for host in hosts) * 1000

    return sample


def samplers(stack, kit):
    """For each tool, a function that calls it once and gives the milliseconds that Norns added."""
    kit.board(BOARD)
    wire, found = stack.enter_context(Wire.to(kit)), {}
    for kind, (_, stock, tools) in TRACKERS.items():
        stock(standin := stack.enter_context(connected(kit, kind)))
        named = {f"{kind}_{tool}": arguments for tool, arguments in tools.items()}
        if kind == "jira":
            named["card_import"] = cases.new_jira_issue
        found |= {tool: sampler(kit, wire, standin, tool, arguments) for tool, arguments in named.items()}
    return found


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
        next(iter(batches.search(kit.hub, kind, None, "")))
        tracemalloc.start()
        made = batches.create(
            kit.hub, kit.agent, "test", kind, batches.search(kit.hub, kind, None, ""), ImportOptions()
        )
        peaks = [
            tracemalloc.get_traced_memory()[1] / 1e6 for count, _ in enumerate(made, 1) if count in sizes
        ]
        tracemalloc.stop()
    pipe.send(None)
    process.join()
    assert len(peaks) == len(sizes)
    return [kind, *peaks]


def import_memory(sizes):
    table(
        "Peak Python heap of an import, MB",
        ["From", *(f"{size:,} cards" for size in sizes)],
        [import_peaks(kind, sizes) for kind in ("github", "jira")],
    )
