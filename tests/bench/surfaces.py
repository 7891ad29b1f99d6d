"""Norns's other interfaces on growing boards: HTTP, commands and pages."""

import http.client
import json
import subprocess
from contextlib import ExitStack
from urllib.parse import quote, urlsplit

from norns_mcp import engine
from norns_mcp.testing.kit import PASSWORD
from tests.bench import timing
from tests.bench.core import Norns, growth_table
from tests.support.programs import NORNS
from tests.support.servers import http_server
from tests.teams.replicas import Replica

ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def connect(url):
    return http.client.HTTPConnection(urlsplit(url).netloc)


def request(connection, *parts):
    connection.request(*parts)
    response = connection.getresponse()
    body = response.read()
    assert response.status == 200, (parts[:2], response.status, body[:200])
    return response, body


class OverHttp(Norns):
    def __init__(self, stack, *more):
        super().__init__(stack, *more)
        self.connection = connect(stack.enter_context(http_server(self.kit.env)))
        self.token = self.kit.hub.write(engine.tokens.add, self.kit.human, "bench")["token"]

    def time(self, tool, /, **arguments):
        params = {"name": tool, "arguments": arguments, "_meta": ENVELOPE}
        message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": "tools/call",
            "Mcp-Name": tool,
        }
        answers = []
        elapsed = timing.elapsed(
            lambda: answers.append(request(self.connection, "POST", "/mcp", message, headers)[1])
        )
        result = json.loads(answers[0])["result"]
        assert not result.get("isError"), result
        self.last = json.loads(result["content"][0]["text"])
        return elapsed


@timing.on_one_core()
def http_tools(homes, seed):
    names = ("get", "list", "search", "update", "create", "claim plus submit")
    with ExitStack() as stack:
        every = {size: OverHttp(stack, home, size, seed).samplers() for size, home in homes.items()}
        chosen = {size: {name: each[name] for name in names} for size, each in every.items()}
        growth_table("Tools over HTTP, by number of cards (ms)", chosen, calls=20)


def _commands(norns, folder):
    def run(*words, password=False):
        argv = [*NORNS, *map(str, words), *["--password-stdin"] * password]
        options = {
            "env": norns.kit.env,
            "input": PASSWORD,
            "text": True,
            "check": True,
            "stdout": subprocess.DEVNULL,
        }
        return timing.elapsed(lambda: subprocess.run(argv, **options))

    def waiting():
        norns.leased("stage_submit", summary="s")
        return norns.last["request"]

    board = folder / "board.toml"
    board.write_text('name = "other"\nprefix = "O"\n[[stage]]\nname = "one"\n')
    plain = (
        "--help",
        "card list",
        "board list",
        "board show default",
        "board export default",
        "inbox",
        "plugins",
    )
    more = ("connector list", "token list", "user list", "stats --board default")
    return {
        **{f"`{words}`": lambda words=words: run(*words.split()) for words in (*plain, *more)},
        "`card list WORDS`": lambda: run("card", "list", norns.text.query()),
        **{
            f"`card {verb}`": lambda verb=verb: run("card", verb, norns.some())
            for verb in ("show", "log", "trace")
        },
        "`card add`": lambda: run("card", "add", norns.text.title()),
        "`board validate`": lambda: run("board", "validate", board),
        "`approve`": lambda: run("approve", waiting(), password=True),
        "`reject`": lambda: run("reject", waiting(), "-m", "No.", password=True),
        "`card move`": lambda: run("card", "move", norns.kit.card(), "code", password=True),
        "`card cancel`": lambda: run("card", "cancel", norns.kit.card(), password=True),
    }


def commands(folder, homes, seed):
    with ExitStack() as stack:
        samplers = {size: _commands(Norns(stack, home, size, seed), folder) for size, home in homes.items()}
        growth_table("Commands, by number of cards (ms)", samplers, calls=1, rounds=3)


def _pages(stack, norns):
    replica = Replica(norns.kit.env, norns.kit.home)
    stack.callback(replica.kill)
    replica.await_start()
    connection = connect(f"http://127.0.0.1:{replica.port}")
    headers = {"Content-Type": "application/json", "Origin": f"http://127.0.0.1:{replica.port}"}
    response, _ = request(connection, "POST", "/api/login", json.dumps({"password": PASSWORD}), headers)
    cookie = {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}
    norns.leased("stage_submit", summary=norns.text.words(60))
    paths = {
        "inbox": lambda: "/",
        "review": lambda waiting=norns.last["request"]: f"/requests/{waiting}",
        "board": lambda: "/boards/default",
        "board, searched": lambda: f"/boards/default?q={quote(norns.text.query())}",
        "card": lambda: f"/cards/{norns.some()}",
        "run": lambda: "/runs/1",
        "machine editor": lambda: "/boards/default/machine",
        "statistics": lambda: "/stats",
        "settings": lambda: "/settings",
    }
    return {
        name: lambda path=path: timing.elapsed(lambda: request(connection, "GET", path(), None, cookie))
        for name, path in paths.items()
    }


@timing.on_one_core()
def pages(homes, seed):
    with ExitStack() as stack:
        samplers = {size: _pages(stack, Norns(stack, home, size, seed)) for size, home in homes.items()}
        growth_table("Pages' server time, by number of cards (ms)", samplers, calls=5)
