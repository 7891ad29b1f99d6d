"""What a laptop's `norns mcp` adds to a call on a shared hub, and how soon it starts beside a local server."""

import http.client
import json
import subprocess
from contextlib import closing

from norns_mcp import attachment
from norns_mcp.clients.entries import program
from tests.bench import timing
from tests.bench.starts import until_answered
from tests.laptop.team import Team
from tests.support.wire import Wire, result_of
from tests.teams.replicas import HEADERS, message


def _direct(connection, token, tool, arguments):
    """The same call from the leanest HTTP client, which the hub answers by its quickest path."""
    body, headers, answers = message(tool, arguments), {**HEADERS, "Authorization": f"Bearer {token}"}, []

    def call():
        connection.request("POST", "/mcp", body, headers)
        answers.append(connection.getresponse().read())

    taken = timing.elapsed(call)
    result_of(json.loads(answers[0]))
    return taken


def _calls(team, laptop):
    card, token = team.kit.card(board="shop"), attachment.find(laptop.clone).token(laptop.home)
    cases = {
        "card_get": {"card": card},
        "card_list": {"board": "shop", "limit": 10},
        "card_create": {"board": "shop", "title": "Reject empty input"},
    }
    with (
        laptop.server() as wire,
        closing(http.client.HTTPConnection("127.0.0.1", team.replicas[0].port)) as hub,
    ):
        samplers = {}
        for tool, given in cases.items():
            samplers[tool, "laptop"] = lambda tool=tool, given=given: timing.call(wire, tool, given)[0]
            samplers[tool, "hub"] = lambda tool=tool, given=given: _direct(hub, token, tool, given)
        samplers["card_get", "laptop"]()
        found = timing.medians(samplers, rounds=20)
        cpu = {name: _cpu(each, wire.process, team.replicas[0].process) for name, each in samplers.items()}
    rows = []
    for tool in cases:
        ours, theirs = (tool, "laptop"), (tool, "hub")
        rows.append(
            [f"`{tool}`", found[ours], found[theirs], found[ours] - found[theirs], cpu[ours] - cpu[theirs]]
        )
    headers = ["", "Through `norns mcp`", "Straight to the hub", "Added", "CPU time added"]
    timing.table("A laptop's calls (ms)", headers, rows)


def _cpu(sample, *processes):
    """Milliseconds of the laptop's and the hub's CPU time for one call, which a busy machine inflates less."""
    calls, before = timing.scaled(200, 1), sum(map(timing.spent, processes))
    for _ in range(calls):
        sample()
    return (sum(map(timing.spent, processes)) - before) / calls * 1000


def _starts(team, laptop):
    def sampler(env, folder, tool):
        return lambda: until_answered(
            lambda: Wire([*program(), "mcp"], env, folder, subprocess.DEVNULL), tool
        )

    local = {**laptop.env, "NORNS_HOME": str(team.folder / "local")}
    cases = {"To `tools/list`": None, "To the first tool call's answer": "board_list"}
    samplers = {}
    for title, tool in cases.items():
        samplers[title, "laptop"] = sampler(laptop.env, laptop.clone, tool)
        samplers[title, "local"] = sampler(local, team.folder, tool)
    found = timing.medians(samplers, calls=1, rounds=5)
    pairs = {title: (found[title, "laptop"], found[title, "local"]) for title in cases}
    rows = [[title, ours, theirs, ours / theirs] for title, (ours, theirs) in pairs.items()]
    timing.table("A laptop's start (ms)", ["", "On a shared hub", "A local server", "Ratio"], rows)


def main(homes):
    with Team(homes.scratch()) as team:
        team.url = team.replicas[0].url
        laptop = team.laptop("ann", team.project("shop", "code")).attach("shop")
        _calls(team, laptop)
        _starts(team, laptop)
