"""The server's time for every page of the Control Room, on growing boards."""

import json
import re
from contextlib import ExitStack
from importlib import import_module
from urllib.parse import quote

from fastapi.responses import HTMLResponse

from norns_mcp.testing.kit import PASSWORD
from norns_mcp.web import app
from tests.bench import growth, timing
from tests.bench.clients import Home, connect, request
from tests.bench.homes import EPIC
from tests.teams.replicas import Replica

VARIANTS = (
    "/boards/{name}?q={words}",
    "/boards/{name}?label=bug",
    "/boards/{name}?parent={epic}",
    "/boards/{name}?status=backlog",
    "/cards/{epic}",
    "/inbox/list?after={all_but_five}",
)


def _every_page():
    routers = [import_module(f"norns_mcp.web.{name}").router for name in (*app.OPEN, *app.SIGNED_IN)]
    return [route.path for each in routers for route in each.routes if route.response_class is HTMLResponse]


def _samplers(home):
    server = Replica(home.kit.env, home.kit.home)
    home.stack.callback(server.kill)
    server.await_start()
    connection, waiting = connect(server.url), home.gate()
    for _ in range(5):
        home.gate()
    headers = {"Content-Type": "application/json", "Origin": server.url}

    def login():
        return request(connection, "POST", "/api/login", json.dumps({"password": PASSWORD}), headers)[1]

    def get(path):
        values = {
            "name": "default",
            "request_id": waiting,
            "all_but_five": re.sub(r"\D", "", waiting),
            "card": home.some(),
            "epic": EPIC,
            "words": quote(home.text.query()),
        }
        return request(connection, "GET", path.format(**values, run_id=1), None, cookie)[0]

    cookie = {"Cookie": login().headers["Set-Cookie"].partition(";")[0]}
    return {path: lambda path=path: get(path) for path in [*_every_page(), *VARIANTS]}


@timing.on_one_core()
def main(homes):
    with ExitStack() as stack:
        samplers = {
            size: _samplers(Home(stack, home, size, homes.seed)) for size, home in homes.copies(stack).items()
        }
        growth.table("Pages", homes.sizes, growth.rows(samplers))
