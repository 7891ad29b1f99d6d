"""What each page assumes that its reader has. A scene is named after its page."""

import json
import shutil
import sys
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters

from norns_mcp.testing.kit import PASSWORD
from tests.clients.model import Model
from tests.docs.pages import blocks
from tests.docs.reader import Server
from tests.plugins.upstream import installs
from tests.plugins.upstream import test_http as upstream_http
from tests.plugins.upstream.support import Folder
from tests.standins.github import GitHub
from tests.standins.jira import Jira
from tests.standins.polarion import Polarion
from tests.standins.receiver import SECRET, Receiver
from tests.support import repos
from tests.support.boards import board
from tests.support.programs import ROOT, unavailable
from tests.support.servers import call
from tests.test_install import NOT_SOURCE, UV, run


def _checkout(reader, *requirements):
    """A copy whose .venv has these from uv's cache, so that pip has little to fetch."""
    clone = reader.folder / "norns"
    shutil.copytree(ROOT, clone, ignore=NOT_SOURCE)
    try:
        run(*UV, "venv", "--seed", "--python", sys.executable, clone / ".venv")
        run(*UV, "pip", "install", "--python", ".venv", *requirements, cwd=clone)
    except AssertionError as error:
        unavailable(f"The package index could not be used: {error}")
    reader.env.setdefault("PIP_CONFIG_FILE", str(Path.home() / ".config/pip/pip.conf"))
    reader.env.pop("PYTHONDONTWRITEBYTECODE", None)
    reader.in_process = False
    return clone


def readme(reader, page):
    def choose_password_and_leave_it_running(server):
        secret = server.read(r"/setup#(\S+)\s")[1]
        chosen = {"secret": secret, "name": "me", "password": PASSWORD}
        httpx2.post(f"{server.url}/api/setup", json=chosen, trust_env=False, timeout=60).raise_for_status()

    async def work_the_next_card():
        entry = json.loads((reader.cwd / ".mcp.json").read_text())["mcpServers"]["norns"]
        assert Path(entry["command"]).is_relative_to(clone)
        started = {"command": entry["command"], "args": entry["args"], "env": reader.env, "cwd": reader.cwd}
        async with Client(StdioServerParameters(**started)) as client:
            lease = (await call(client, "stage_claim"))["lease"]
            await call(client, "stage_submit", lease=lease, summary="Raise ValueError.")

    reader.cwd = clone = _checkout(reader, "--requirements", "pyproject.toml")
    reader.on_serving = choose_password_and_leave_it_running
    reader.before("norns approve", lambda: anyio.run(work_the_next_card))
    yield
    assert "R-1 approved." in reader.output and "code" in reader.output.partition("R-1 approved.")[2]


def plugins(reader, page):
    reader.prefer(_checkout(reader, ".", "pytest") / ".venv/bin")
    yield
    assert "hello_greet" in reader.output


def boards(reader, page):
    (reader.cwd / "board.toml").write_text(blocks(page, "toml")[0])


def plans(reader, page):
    (reader.cwd / "release-notes.plan").write_text(blocks(page, "plan")[0])


def data(reader, page):
    reader.kit.card()


def audit(reader, page):
    kit = reader.kit
    kit.card()
    for stage in ("plan", "code", "review"):
        lease = kit.claim()
        if stage == "code":
            lease.call("git_write_file", path="fix.txt", content="Fixed.\n")
        kit.approve(lease.submit()["request"])
    repos.git(reader.cwd, "merge", "--ff-only", "norns/CARD-1")


def teams(reader, page):
    reader.kit.board(board("work", name="delivery", prefix="DEL"))
    reader.kit.board(board("work", name="support", prefix="SUP"))


def github(reader, page):
    standin = reader.enter_context(GitHub())
    reader.env["GITHUB_TOKEN"] = standin.settings["token"]
    reader.before("add github", lambda: f"add github --set base_url={standin.url}")


connectors = github


def jira(reader, page):
    cloud, own = reader.enter_context(Jira()), reader.enter_context(Jira(cloud=False))
    reader.env["JIRA_TOKEN"] = cloud.settings["token"]
    reader.before("https://acme.atlassian.net", lambda: cloud.url)
    reader.before("you@example.com", lambda: cloud.settings["username"])
    reader.before("https://jira.example.com", lambda: own.url)


def polarion(reader, page):
    standin = reader.enter_context(Polarion("BRAKES"))
    reader.env["POLARION_TOKEN"] = standin.settings["token"]
    reader.before("https://alm.example.com/polarion", lambda: standin.url)


def upstream(reader, page):
    wiki = reader.enter_context(upstream_http.TinyOverHttp(Folder(reader.folder / "wiki")))
    program = installs.from_pypi("mcp-server-git", "2026.10.19").with_name("mcp-server-git")
    reader.env["WIKI_TOKEN"] = upstream_http.TOKEN
    reader.before('"uvx", "mcp-server-git"', lambda: f'"{program}"')
    reader.before("https://wiki.example.com/mcp", lambda: wiki.url)


def tracing(reader, page):
    kit = reader.kit
    systems = {"github": GitHub(), "jira": Jira(), "polarion": Polarion()}
    for kind, standin in systems.items():
        kit.connector(kind, **reader.enter_context(standin).settings)
    systems["github"].add_issue(labels=["bug"])
    systems["polarion"].add_item("Stop in 40 m", status="approved")
    for _ in range(14):
        systems["jira"].add_issue(labels=["backend"])
    kit.board(board("plan", name="default", prefix="CARD", workspace=str(reader.cwd)))
    kit.board(board("work", name="delivery", prefix="DEL"))


def long_work(reader, page):
    pytest.importorskip("apprise")
    kit, chat = reader.kit, reader.enter_context(Receiver())
    kit.board(board("plan", {"name": "sign-off", "kind": "human"}, "code", name="delivery", prefix="DEL"))
    card = kit.card(board="delivery")
    kit.approve(kit.claim().submit()["request"])
    kit.drain()
    reader.before("R-7", lambda: kit.inbox()[0]["id"])
    reader.before("DEL-12", lambda: card)
    reader.env |= {"SLACK_URL": chat.url.replace("http", "json"), "BOT_URL": chat.url}
    reader.env |= {"BOT_SECRET": SECRET, "HOOK_SECRET": SECRET}
    yield
    assert chat.taken


def workers(reader, page):
    pytest.importorskip("openai")
    kit, model = reader.kit, reader.enter_context(Model([("stage_submit", {"summary": "Done."})]))
    repos.add_origin(reader.cwd, reader.folder / "origin.git")
    kit.board(board({"name": "code", "gate": "auto"}, "review", name="shop", prefix="SHOP"))
    hub = reader.enter_context(Server("norns run", reader))

    def file_a_card():
        kit.card(board="shop")

    def escalate():
        kit.board(board({"name": "work", "max_visits": 1}))
        card = kit.card(board="b")
        kit.reject(kit.claim(card).submit()["request"])
        return f"report {card}"

    reader.env["OPENAI_API_KEY"] = "sk-stand-in"
    reader.before("norns work", file_a_card)
    reader.before("report SHOP-12", escalate)
    reader.before("SHOP-12", lambda: kit.card(board="shop"))
    reader.before("R-7", lambda: kit.inbox()[-1]["id"])
    reader.before("add openai --set", lambda: f"add openai --set base_url={model.url}/v1 --set")
    reader.before("http://localhost:11434", lambda: model.url)
    reader.before("TOKEN=...", lambda: f"TOKEN={reader.output.split()[0]}")
    reader.before("https://norns.example.com", lambda: hub.url)
    yield
    assert model.requests
