"""What proxying a read costs beside FastMCP's proxy, and what plugins and upstreams add to start-up.

python -m tests.bench.upstream [--calls N] [--starts N]
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from norns_mcp.testing import Kit
from tests.plugins.upstream import installs, sdk_server
from tests.plugins.upstream.support import Folder
from tests.support.programs import NORNS
from tests.support.wire import Wire

ECHO = [sys.executable, sdk_server.__file__]
TEXT = "x" * 200
ROUND = 50

FASTMCP_PROXY = """
import sys
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

create_proxy(StdioTransport(sys.argv[1], sys.argv[2:])).run(show_banner=False, log_level="ERROR")
"""
PLUGIN = '''
from norns_mcp.api import Call, hookimpl, tool

@tool(effect="read")
def greet(call: Call, name: str, times: int = 1) -> dict[str, str]:
    """Greet someone."""
    return {"text": f"Hello {name}"}

@hookimpl
def norns_tools():
    return [greet]
'''


def echo_ms(wire, name, arguments):
    started = time.perf_counter()
    answer = wire.request("tools/call", name=name, arguments=arguments)
    taken = time.perf_counter() - started
    assert TEXT in answer["result"]["content"][0]["text"], answer
    return taken * 1000


def proxying(folder, calls):
    """Median milliseconds a call, with the three taking turns so that noise falls on all alike."""
    fastmcp = installs.from_pypi("fastmcp", "4.2.12")
    with Kit(folder / "proxy") as kit, ExitStack() as stack:
        kit.connector("mcp", "up", command=json.dumps(ECHO), read_only="echo")
        kit.board(tools=["up"])
        staged = {"lease": kit.claim(kit.card()).lease, "tool": "up_echo", "args": {"text": TEXT}}
        ways = {
            "direct": (stack.enter_context(Wire(ECHO)), "echo", {"text": TEXT}),
            "norns": (stack.enter_context(Wire.to(kit)), "stage_call", staged),
            "fastmcp": (
                stack.enter_context(Wire([fastmcp, "-c", FASTMCP_PROXY, *ECHO])),
                "echo",
                {"text": TEXT},
            ),
        }
        times = {name: [] for name in ways}
        for _ in range(calls // ROUND + 1):
            for name, way in ways.items():
                times[name] += [echo_ms(*way) for _ in range(ROUND)]
    return {name: median(taken[ROUND:]) for name, taken in times.items()}


def install_plugins(site, count):
    for number in range(count):
        info = site / f"norns_extra{number}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: norns-extra{number}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[norns.plugins]\nextra{number} = norns_extra{number}\n")
        (site / f"norns_extra{number}.py").write_text(PLUGIN)


def start_ms(env):
    started = time.perf_counter()
    with Wire([*NORNS, "mcp"], env) as wire:
        assert wire.request("tools/list")["result"]["tools"]
        listed = time.perf_counter()
        assert wire.call("board_list")
        return (listed - started) * 1000, (time.perf_counter() - started) * 1000


def starting(folder, starts):
    """Median milliseconds to the tool list and to the first call's answer, for a bare home and a full one."""
    install_plugins(folder / "site", 10)
    tiny = Folder(folder / "tiny")
    with Kit(folder / "bare") as bare, Kit(folder / "full") as full:
        bare.board()
        full.board()
        for number in range(5):
            full.connector("mcp", f"up{number}", command=tiny.command())
        compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
        envs = {
            "bare": bare.env | compiled,
            "full": full.env | compiled | {"PYTHONPATH": str(folder / "site")},
        }
    with Wire([*NORNS, "mcp", "--plugins", "extra9,up4"], envs["full"]) as wire:
        assert {"extra9_greet", "up4_echo"} <= {
            tool["name"] for tool in wire.request("tools/list")["result"]["tools"]
        }
    times = {name: [] for name in envs}
    for _ in range(starts + 1):
        for name, env in envs.items():
            times[name].append(start_ms(env))
    assert tiny.count("start") == 5, "an upstream was started by more than being added"
    return {
        name: [median(column) for column in zip(*taken[1:], strict=True)] for name, taken in times.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--starts", type=int, default=21)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ms = proxying(Path(folder), options.calls)
        ours, theirs = (ms[name] - ms["direct"] for name in ("norns", "fastmcp"))
        print(f"A read over stdio takes {ms['direct']:.2f} ms directly.")
        print(
            f"Norns adds {ours:.2f} ms and FastMCP's proxy {theirs:.2f} ms: {ours / theirs:.2f} times (target 0.6)."
        )
        ms = starting(Path(folder), options.starts)
    for until, bare, full in zip(("tools/list", "the first call"), ms["bare"], ms["full"], strict=True):
        print(
            f"Start to {until}: {bare:.0f} ms, and {full:.0f} ms with ten more plugins and five upstreams: "
            f"{full / bare - 1:+.1%} (target 5%)."
        )


if __name__ == "__main__":
    main()
