"""How soon `norns mcp` and the everyday commands answer, taking turns with Backlog.md and a bare SDK server."""

import subprocess
import sys
import time
from contextlib import ExitStack

from norns_mcp.clients.entries import program
from norns_mcp.testing import Kit
from tests.bench import peers, timing
from tests.bench.corpus import Corpus
from tests.support.wire import Wire

BARE = [
    sys.executable,
    "-c",
    "from mcp.server import MCPServer\n"
    "server = MCPServer('bare')\n"
    "@server.tool()\n"
    "async def echo(text: str) -> str: return text\n"
    "server.run()",
]
PLUGINS = ("--plugins", "norns,github,jira")


def until_answered(start, tool=None):
    """Milliseconds from starting a server to its tool list, or to the answer of a call made right after that."""
    started = time.perf_counter()
    with start() as wire:
        assert wire.request("tools/list")["result"]["tools"]
        if tool:
            wire.call(tool)
        return (time.perf_counter() - started) * 1000


def _command(prefix, env, *words):
    argv = [*prefix, *program(), *words]
    return lambda: timing.elapsed(lambda: subprocess.run(argv, env=env, check=True, capture_output=True))


def main(homes):
    """The warm-up is each one's first start. A quick run installs no peer."""
    with ExitStack() as stack:
        ((size, home),) = homes.copies(stack, homes.among(100)).items()
        kit, text = stack.enter_context(Kit(home)), Corpus(homes.seed)
        env, card = kit.env, kit.call("card_list")["cards"][0]["id"]
        peer = timing.scaled(lambda: peers.Backlog(homes.scratch(), size, text), lambda: None)()
        # The peer runs under `unshare`, so all pay for that.
        prefix = peers.offline() if peer else []

        def sampler(*argv, tool=None):
            return lambda: until_answered(
                lambda: Wire([*prefix, *argv], env, stderr=subprocess.DEVNULL), tool
            )

        samplers = {
            "list": sampler(*program(), "mcp"),
            "plugins": sampler(*program(), "mcp", *PLUGINS),
            "call": sampler(*program(), "mcp", tool="card_list"),
            "bare": sampler(*BARE),
            "card list": _command(prefix, env, "card", "list"),
            "card show": _command(prefix, env, "card", "show", card),
            "card add": _command(prefix, env, "card", "add", text.title()),
            "inbox": _command(prefix, env, "inbox"),
        }
        if peer:
            samplers["peer"] = lambda: until_answered(peer.start)
            samplers["task list"] = lambda: timing.elapsed(
                lambda: peer.run(peer.argv[0], "task", "list", "--plain")
            )
        found = timing.medians(samplers, calls=1, rounds=11)
    rows = [
        [
            title,
            found[ours],
            against,
            found.get(theirs),
            found[ours] / found[theirs] if theirs in found else None,
        ]
        for title, ours, against, theirs in (
            ("`norns mcp` to `tools/list`", "list", peers.Backlog.name, "peer"),
            (f"The same with `{' '.join(PLUGINS)}`", "plugins", peers.Backlog.name, "peer"),
            ("To the first tool call's answer", "call", "A bare SDK server", "bare"),
            *(
                (f"`norns {words}`", words, "`backlog task list --plain`", "task list")
                for words in ("card list", "card show", "card add", "inbox")
            ),
        )
    ]
    timing.table(f"Starting, {size:,} cards (ms)", ["", "Norns", "Against", "Its time", "Ratio"], rows)
