"""What proxying a read costs beside FastMCP's proxy, and what plugins and upstreams add to start-up."""

import compileall
import json
import sys
import time
from contextlib import ExitStack
from functools import partial

from norns_mcp.testing import Kit
from tests.bench import timing
from tests.plugins.upstream import installs, sdk_server
from tests.plugins.upstream.support import Folder
from tests.support.programs import NORNS
from tests.support.wire import Wire

ECHO = [sys.executable, sdk_server.__file__]
TEXT = "x" * 200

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
    taken, text = timing.call(wire, name, arguments)
    assert TEXT in text, text
    return taken


def proxying(folder):
    """What each proxy adds to a direct call. A quick run installs no FastMCP."""
    with Kit(folder) as kit, ExitStack() as stack:
        kit.connector("mcp", "up", command=json.dumps(ECHO), read_only="echo")
        kit.board(tools=["up"])
        staged = {"lease": kit.claim(kit.card()).lease, "tool": "up_echo", "args": {"text": TEXT}}
        ways = {
            "direct": (stack.enter_context(Wire(ECHO)), "echo", {"text": TEXT}),
            "Norns": (stack.enter_context(Wire.to(kit)), "stage_call", staged),
        }
        if not timing.QUICK:
            proxy = [installs.from_pypi("fastmcp", "4.2.12"), "-c", FASTMCP_PROXY, *ECHO]
            ways["FastMCP 4.2.12"] = (stack.enter_context(Wire(proxy)), "echo", {"text": TEXT})
        found = timing.medians(
            {name: partial(echo_ms, *way) for name, way in ways.items()}, calls=50, rounds=20
        )
    direct = found.pop("direct")
    return [[name, taken - direct] for name, taken in found.items()]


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
        return (time.perf_counter() - started) * 1000


def starting(folder):
    install_plugins(folder / "site", 10)
    tiny = Folder(folder / "tiny")
    with Kit(folder / "bare") as bare, Kit(folder / "full") as full:
        bare.board()
        full.board()
        for number in range(5):
            full.connector("mcp", f"up{number}", command=tiny.command())
        envs = {
            "None": bare.env,
            "Ten plugins and five upstreams": full.env | {"PYTHONPATH": str(folder / "site")},
        }
    compileall.compile_dir(folder / "site", quiet=1)
    with Wire([*NORNS, "mcp", "--plugins", "extra9,up4"], [*envs.values()][1]) as wire:
        assert {"extra9_greet", "up4_echo"} <= {
            tool["name"] for tool in wire.request("tools/list")["result"]["tools"]
        }
    found = timing.medians({name: partial(start_ms, env) for name, env in envs.items()}, calls=1, rounds=21)
    assert tiny.count("start") == 5, "an upstream was started by more than being added"
    return found.items()


def main(homes):
    timing.table("A read through a proxy", ["Proxy", "Adds, ms"], proxying(homes.scratch()))
    timing.table("Start to `tools/list`", ["Added", "ms"], starting(homes.scratch()))
