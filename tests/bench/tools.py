"""Every tool on growing boards: over stdio, and all but the trackers' over HTTP too."""

import itertools
from contextlib import ExitStack

import psycopg

from norns_mcp.hub.tools import loop
from norns_mcp.services import home as homes
from norns_mcp.testing import Kit
from tests.bench import growth, planning, timing, trackers
from tests.bench.clients import Http, Stdio
from tests.bench.homes import EPIC
from tests.support import repos
from tests.support.agents import token
from tests.support.boards import auto, board
from tests.support.cli import Admin
from tests.support.postgres import Postgres

HERE = {"board": "default"}


def shared(client):
    """What the peers have too. Like every sampler, each makes one call with new arguments, and returns its time."""
    time, text = client.time, client.text
    versions = {client.card(): 1 for _ in range(20)}

    def update():
        card = text.random.choice(list(versions))
        versions[card] += 1
        return time("card_update", card=card, version=versions[card] - 1, body=text.body())

    return {
        "card_get": lambda: time("card_get", card=client.some()),
        "card_list": lambda: time("card_list", **HERE),
        "card_list, words": lambda: time("card_list", query=text.query(), **HERE),
        "card_update": update,
        "card_create": lambda: time("card_create", title=text.title(), body=text.body(), **HERE),
    }


def _reads(client):
    time, text = client.time, client.text

    def listing(**only):
        return lambda: time("card_list", **HERE, **only)

    def search(**only):
        return lambda: listing(query=text.query(), **only)()

    return {
        "card_list, a stage": listing(stage="code"),
        "card_list, done": listing(status="done"),
        "card_list, at a gate": listing(status="waiting_approval"),
        "card_list, words in a large stage": search(stage="code"),
        "card_list, words in a small stage": search(stage="review"),
        "card_list, words in done cards": search(status="done"),
        "card_list, a word's start": lambda: listing(query=text.start())(),
        "card_list, an id": lambda: listing(query=client.some())(),
        "card_list, a common label": listing(label="bug"),
        "card_list, a rare label": listing(label="rare"),
        "card_list, a label in a stage": listing(label="bug", stage="code"),
        "card_list, a label and words": search(label="bug"),
        "card_list, a label and a common word": lambda: listing(label="bug", query=text.common())(),
        "card_list, a rare label and words": search(label="rare"),
        "card_list, a parent and words": search(parent=EPIC),
        "card_list, a parent": listing(parent=EPIC),
        "card_list, the backlog": listing(status="backlog"),
        "card_list, epics": listing(status="epic"),
        "card_get, an epic": lambda: time("card_get", card=EPIC),
        "board_list": lambda: time("board_list"),
        "board_get": lambda: time("board_get", **HERE),
        "stage_call, of card_get": lambda: time("stage_call", tool="card_get", args={"card": client.some()}),
        "stage_wait": lambda: time("stage_wait", card=client.some(), seconds=0),
    }


def _planning(client):
    time, text = client.time, client.text

    def withdraw():
        time("card_create", title=text.title(), **HERE)
        return time("stage_call", tool="card_withdraw", args={"card": client.last["id"]})

    return {
        "card_create_many, a dozen": lambda: time("card_create_many", cards=planning.plan(text, 12), **HERE),
        "card_comment": lambda: time("card_comment", card=client.card(), text=text.words(20)),
        "card_withdraw": withdraw,
    }


def claim(client, name="default"):
    """From the head of the queue, to which a card is added first."""
    client.time("card_create", title=client.text.title(), body=client.text.body(), board=name, priority=1)
    return client.time("stage_claim", board=name)


def leased(client, tool, **arguments):
    claim(client)
    return client.time(tool, lease=client.last["lease"], **arguments)


def _loop(client):
    words = client.text.words
    return {
        "stage_claim": lambda: claim(client),
        "stage_brief": lambda: leased(client, "stage_brief"),
        "stage_submit": lambda: leased(client, "stage_submit", summary=words(60)),
        "stage_claim + stage_submit": lambda: (
            claim(client) + client.time("stage_submit", lease=client.last["lease"], summary=words(60))
        ),
        "stage_ask": lambda: leased(client, "stage_ask", question=words(12)),
        "stage_release": lambda: leased(client, "stage_release", note=words(12)),
    }


def _long_work(client):
    client.kit.board(board({"name": "lead", "tools": ["card"], "delegates": ["default"]}, "spare"))

    def delegate():
        claim(client, "b")
        lease = client.last["lease"]
        child = {"title": client.text.title(), "body": client.text.body(), **HERE}
        return client.time("stage_call", lease=lease, tool="card_delegate", args=child), lease

    def history():
        claim(client, "b")
        card = client.last["card"]
        client.time("stage_submit", lease=client.last["lease"], summary=client.text.words(60))
        return client.time("stage_call", lease=delegate()[1], tool="card_history", args={"card": card})

    def park(tool, **args):
        return client.time("stage_call", lease=delegate()[1], tool=tool, args=args)

    return {
        "card_history": history,
        "card_delegate": lambda: delegate()[0],
        "card_sleep": lambda: park("card_sleep", seconds=86400),
        "card_wait_children": lambda: park("card_wait_children"),
    }


def _proposals(client):
    def prompt():
        return client.text.words(20)

    arguments = {
        "add_stage": lambda: {"name": "test", "after": "code", "prompt": prompt(), **HERE},
        "update_stage": lambda: {"stage": "code", "prompt": prompt(), "tools": ["git_*"], **HERE},
        "set_prompt": lambda: {"stage": "plan", "prompt": prompt(), **HERE},
        "set_lines": lambda: {"stage": "code", "reject": ["plan"], "reason": prompt(), **HERE},
        "remove_stage": lambda: {"stage": "spare", "board": "b", "reason": prompt()},
        "update_board": lambda: {"keys": {"description": prompt()}, **HERE},
        "create_board": lambda: {"name": "new", "prefix": "N", "stages": [{"name": "a", "prompt": prompt()}]},
    }

    def propose(name):
        taken = client.time("stage_call", tool=f"machine_{name}", args=arguments[name]())
        client.kit.reject(client.last["request"])
        return taken

    return {f"machine_{name}": lambda name=name: propose(name) for name in arguments}


def _git(client):
    content = {f"src/{number}.txt": f"{client.text.body()}\n" * 10 for number in range(100)}
    repos.add_origin(repo := repos.make(client.folder / "repo", content), client.folder / "origin")
    code = {"name": "code", "tools": ["git"], "checks": [{"name": "unit", "argv": ["true"]}]}
    client.kit.board(board(code, name="repo", prefix="GIT", workspace=str(repo)))
    pushing = {"name": "push", "tools": ["git_push"], "edits": [], "confirm_writes": False}
    client.kit.board(board(auto("code"), pushing, name="pushed", prefix="PUSH", workspace=str(repo)))
    claim(client, "repo")
    lease, text, numbers = client.last["lease"], client.text, itertools.count()

    def git(verb, **args):
        return client.time("stage_call", lease=lease, tool=f"git_{verb}", args=args)

    def write():
        return git("write_file", path="src/0.txt", content=f"old {next(numbers)} {text.body()}\n")

    def push():
        """Only an accepted change is pushed without a request."""
        claim(client, "pushed")
        card = client.last["card"]
        repos.write(client.last["workspace"]["path"], {"src/0.txt": text.body()})
        client.time("stage_submit", lease=client.last["lease"], summary=text.words(20))
        client.time("stage_claim", card=card)
        taken = client.time("stage_call", lease=client.last["lease"], tool="git_push")
        assert repos.git(client.folder / "origin", "branch", "--list", f"norns/{card}"), client.last
        return taken

    return {
        "git_read_file": lambda: git("read_file", path=f"src/{text.random.randrange(100)}.txt"),
        "git_list_files": lambda: git("list_files"),
        "git_search": lambda: git("search", query=text.words(2)),
        "git_log": lambda: git("log"),
        "git_write_file": write,
        "git_edit_file": lambda: write() and git("edit_file", path="src/0.txt", old="old ", new="new "),
        "git_status": lambda: git("status"),
        "git_diff": lambda: git("diff"),
        "git_commit": lambda: write() and git("commit", message=text.title()),
        "git_run_check": lambda: write() and git("run_check"),
        "git_push": push,
    }


def _samplers(client):
    """Reads go first, while the small boards are still small."""
    return (
        _reads(client)
        | shared(client)
        | _loop(client)
        | _planning(client)
        | _long_work(client)
        | _proposals(client)
        | _git(client)
    )


def _reports(client):
    """Only a worker's token has this tool."""
    client.bearer = token(client.kit, "worker", worker=True)
    claim(client)
    lease = client.last["lease"]
    return {"stage_report": lambda: client.time("stage_report", lease=lease, output=client.text.body())}


def _measure(homes, kind, *groups):
    with ExitStack() as stack:
        clients = {size: kind(stack, home, size, homes.seed) for size, home in homes.copies(stack).items()}
        for group in groups:
            yield from growth.rows({size: group(client) for size, client in clients.items()})


def _moved(stack, server, source):
    """The URL of a new database, after `norns import`."""
    url = stack.enter_context(server.database())
    with Kit(source.with_name("team"), url) as kit:
        homes.restore(kit.hub, source, Admin())
    # What autovacuum would otherwise do in the middle of the timing.
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
    return url


def on_postgresql(homes):
    with ExitStack() as stack:
        server, samplers = stack.enter_context(Postgres(durable=True)), {}
        for size, home in homes.copies(stack, homes.among(1000, 100_000)).items():
            client = Stdio(stack, home, size, homes.seed, _moved(stack, server, home))
            samplers[size] = _reads(client) | shared(client) | _loop(client) | _planning(client)
        growth.table("Tools over stdio on PostgreSQL", samplers, growth.rows(samplers))


def _every_tool(homes):
    with Kit(homes.scratch()) as kit:
        return [*loop.NAMES, *kit.hub.catalogue.entries]


@timing.on_one_core()
def main(homes):
    def of_trackers(client):
        return trackers.samplers(client.stack, client.kit)

    timed = []
    for title, *how in (
        ("Tools over stdio", Stdio, _samplers),
        ("Tools over HTTP", Http, _samplers, _reports),
        ("Trackers' tools over stdio, beyond the stand-in's own time", Stdio, of_trackers),
    ):
        rows = list(_measure(homes, *how))
        growth.table(title, homes.sizes, rows)
        timed += [row[0] for row in rows]
    growth.require(_every_tool(homes), timed)
