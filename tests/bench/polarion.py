"""The time that a warm Polarion call through `norns mcp` adds to the stand-in's own.

python -m tests.bench.polarion [--calls N]
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from norns_mcp.testing import Kit
from tests.standins import polarion_wsdl
from tests.standins.polarion import Polarion
from tests.standins.polarion_data import uri
from tests.support.wire import Wire

WARM_UP = 5


def stock(server):
    ids = [server.add_item(f"Requirement {n}", f"<p>{'word ' * 40}</p>") for n in range(30)]
    server.add_document("Spec/Brakes", "<p>Introduction</p>", {uri("BRK", id): None for id in ids[:10]})
    server.add_run("R1", ids[:10])


def cases(number):
    """Each tool's arguments. A write must differ from the last, or the journal would answer it."""
    return {
        "search_work_items": {"query": "type:requirement"},
        "get_work_item": {"id": "BRK-1"},
        "get_field_options": {"field": "severity"},
        "get_document": {"location": "Spec/Brakes"},
        "get_test_run": {"id": "R1"},
        "create_work_item": {"type": "task", "title": f"Task {number}"},
        "update_work_item": {"id": "BRK-2", "title": f"Title {number}"},
        "add_comment": {"id": f"BRK-{3 + number % 25}", "body": f"Comment {number}", "format": "markdown"},
    }


def measure(kit, wire, server, tool, calls):
    """Median milliseconds added, and the requests of one call."""
    added = []
    for number in range(WARM_UP + calls):
        if number % 100 == 0:  # A stage may make only so many writes.
            lease = kit.claim(kit.card()).lease
        server.calls.clear()
        busy, started = server.busy, time.perf_counter()
        wire.call("stage_call", lease=lease, tool=f"polarion_{tool}", args=cases(number)[tool])
        added.append(time.perf_counter() - started - (server.busy - busy))
    return median(added[WARM_UP:]) * 1000, len(server.calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100)
    calls = parser.parse_args().calls
    real = polarion_wsdl.REAL.is_dir()
    with tempfile.TemporaryDirectory() as home, Polarion(real_wsdl=real) as server, Kit(Path(home)) as kit:
        stock(server)
        kit.connector("polarion", **server.settings)
        kit.board(tools=["polarion"], confirm_writes=False)
        print(
            f"{'Real' if real else 'Minimal'} WSDLs. Target: 5 ms added. Writes include the journal's commits."
        )
        with Wire.to(kit) as wire:
            for tool in cases(0):
                ms, requests = measure(kit, wire, server, tool, calls)
                print(f"{tool:20} {ms:6.2f} ms added, {requests} requests")


if __name__ == "__main__":
    main()
