"""`python -m tests.bench.trackers`: what Norns adds to a warm GitHub or Jira call, and an import's memory.

Each stand-in runs in a process of its own. A call through the hub alternates with the same request on a
bare kept-alive connection, which is the stand-in's own time.
"""

import argparse
import http.client
import multiprocessing
import tempfile
import time
import tracemalloc
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from urllib.parse import urlencode, urlsplit

from norns_mcp.hub import imports
from norns_mcp.testing import Kit
from tests.standins.github import GitHub
from tests.standins.http_tools import start
from tests.standins.jira import Jira

BODY = "Steps to reproduce the fault, and what was expected instead. " * 20
CALLS = {
    "github": {"github_get_issue": {"number": 1}, "github_search_issues": {}},
    "jira": {"jira_get_issue": {"key": "PROJ-1"}, "jira_search": {}},
}


def serve(kind, issues, pipe):
    with GitHub() if kind == "github" else Jira() as standin:
        for number in range(issues):
            standin.add_issue(f"Issue {number}", BODY)
        pipe.send((standin.url, standin.settings))
        while pipe.recv():
            last = standin.requests[-1]
            pipe.send((f"{last.path}?{urlencode(last.query)}", last.headers))


@contextmanager
def serving(kind, issues):
    context = multiprocessing.get_context("spawn")
    pipe, theirs = context.Pipe()
    process = context.Process(target=serve, args=(kind, issues, theirs), daemon=True)
    process.start()
    url, settings = pipe.recv()
    with tempfile.TemporaryDirectory() as home, Kit(Path(home)) as norns:
        yield norns, start(norns, kind, settings, confirm_writes=False), url, pipe
    pipe.send(False)
    process.join()


def warm_calls(kind, rounds):
    with (
        serving(kind, 20) as (_, run, url, pipe),
        closing(http.client.HTTPConnection(urlsplit(url).netloc)) as bare,
    ):
        for tool, args in CALLS[kind].items():
            run.call(tool, **args)
            pipe.send(True)
            path, headers = pipe.recv()
            own, whole, cpu = [], [], 0.0
            for _ in range(rounds):
                began = time.perf_counter()
                bare.request("GET", path, headers=headers)
                with bare.getresponse() as response:
                    assert response.status == 200 and response.read()
                between, used = time.perf_counter(), time.process_time()
                run.call(tool, **args)
                whole.append(time.perf_counter() - between)
                own.append(between - began)
                cpu += time.process_time() - used
            own_ms, cpu_ms = median(own) * 1e3, cpu / rounds * 1e3
            added_ms = median(whole) * 1e3 - own_ms
            print(f"{tool:22} stand-in {own_ms:.2f} ms, added {added_ms:.2f} ms, CPU {cpu_ms:.2f} ms")


def import_memory(kind, issues):
    with serving(kind, issues) as (norns, run, _, _):
        run.call(f"{kind}_get_issue", **CALLS[kind][f"{kind}_get_issue"])
        tracemalloc.start()
        items = imports.search(norns.hub, kind, None, "")
        for count, _ in enumerate(imports.create(norns.hub, norns.agent, "test", kind, items), 1):
            if count in (issues // 10, issues // 2, issues):
                peak = tracemalloc.get_traced_memory()[1] / 1e6
                print(f"{kind} import, {count:5} cards: peak Python heap {peak:.2f} MB")
        tracemalloc.stop()
        assert count == issues


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--issues", type=int, default=5000)
    options = parser.parse_args()
    for kind in CALLS:
        warm_calls(kind, options.rounds)
    for kind in CALLS:
        import_memory(kind, options.issues)


if __name__ == "__main__":
    main()
