"""The protocol's own tools against Norns's server."""

import json
import sys

import pytest

from norns_mcp import engine
from norns_mcp.testing.kit import Kit
from tests.clients import installs, sealed
from tests.support.programs import NORNS, ROOT

pytestmark = pytest.mark.clients

SCENARIOS = [
    "server-initialize",
    "ping",
    "tools-list",
    "resources-list",
    "prompts-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]


@pytest.fixture
def norns(tmp_path):
    with Kit(tmp_path / "norns") as kit:
        yield kit


@pytest.fixture
def against_http(norns, bare_env, tmp_path):
    """Runs commands beside a hub that is served by bearing.py. URL stands for its address."""
    token = norns.hub.write(engine.tokens.add, norns.human, "tools")["token"]
    env = bare_env | {"NORNS_HOME": str(norns.home), "PYTHONPATH": str(ROOT)}

    def run(*commands, adding_token):
        job = json.dumps([[str(word).replace("TOKEN", token) for word in each] for each in commands])
        argv = [sys.executable, "-m", "tests.clients.bearing", job, token if adding_token else ""]
        return sealed.run(argv, env, tmp_path)

    return run


def test_the_conformance_scenarios_for_an_ordinary_server_pass(against_http):
    server = [installs.program("conformance"), "server", "--url", "URL", "--scenario"]
    result = against_http(*([*server, each] for each in SCENARIOS), adding_token=True)
    print(result.said)
    assert result.status == 0 and result.said.count(", 0 failed") == len(SCENARIOS)


def test_the_inspector_lists_and_calls_over_stdio_and_http(norns, against_http, tmp_path):
    stdio = {"command": NORNS[0], "args": [*NORNS[1:], "mcp", "--home", str(norns.home)]}
    (config := tmp_path / "inspector.json").write_text(json.dumps({"mcpServers": {"norns": stdio}}))
    cli = [installs.program("inspector").with_name("mcp-inspector"), "--cli"]
    ways = {
        "stdio": [*cli, "--config", config, "--server", "norns"],
        "http": [*cli, "URL", "--transport", "http", "--header", "Authorization: Bearer TOKEN"],
    }
    commands = []
    for name, way in ways.items():
        commands += [[*way, "--method", f"{kind}/list"] for kind in ("tools", "resources", "prompts")]
        commands += [
            [*way, "--method", "tools/call", "--tool-name", "card_create", "--tool-arg", f"title={name}"]
        ]
    result = against_http(*commands, adding_token=False)
    assert result.status == 0, result.said
    for listed in ('"name": "stage_claim"', "norns://boards/default", '"name": "work_next_card"'):
        assert result.said.count(listed) == len(ways)
    assert [each["title"] for each in norns.call("card_list")["cards"]] == ["http", "stdio"]
