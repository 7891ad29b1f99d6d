"""Medians, and the tables that they are printed in."""

import json
import os
import statistics
import time
from contextlib import contextmanager
from pathlib import Path


def call(wire, tool, arguments):
    """Milliseconds from the request's first byte to the answer's last, and the answer."""
    params = {"name": tool, "arguments": arguments}
    line = json.dumps({"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": params}).encode()
    started = time.perf_counter()
    wire.write(line)
    while b'"id"' not in (answer := wire.process.stdout.readline()):
        assert answer, "the server has ended"
    elapsed = (time.perf_counter() - started) * 1000
    result = json.loads(answer)["result"]
    assert not result.get("isError"), (tool, result)
    return elapsed, result["content"][0]["text"]


def elapsed(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def medians(samplers, calls=60, seconds=0.3, rounds=5):
    """Each sampler's median. They take turns, so that a noisy moment falls on all alike."""
    samples = {name: [] for name in samplers}
    for sample in samplers.values():
        sample()
    for _ in range(rounds):
        for name, sample in samplers.items():
            deadline = time.perf_counter() + seconds
            for _ in range(calls):
                samples[name].append(sample())
                if time.perf_counter() > deadline:
                    break
    return {name: statistics.median(values) for name, values in samples.items()}


@contextmanager
def on_one_core():
    """For this process and those that it starts. Waking another core costs more than a size makes up."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def resident_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def table(title, headers, rows):
    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
        return "" if value is None else f"{value:,}" if isinstance(value, int) else value

    print(f"\n{title}\n")
    for row in (headers, ["---"] * len(headers), *rows):
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
