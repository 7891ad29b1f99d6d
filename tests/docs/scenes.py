"""What each page assumes that its reader has. A scene is named after its page.

One that is named after a page and a heading gives that section a reader of its own.
"""

import json
import re
import shlex
import sys
from pathlib import Path

import httpx2
import pytest

from norns_mcp import attachment
from norns_mcp.services import sandboxing, tokens
from norns_mcp.testing.kit import PASSWORD, Kit
from tests.clients import installs as clients_installs
from tests.clients.model import Model
from tests.docs import checkouts, installers
from tests.docs.pages import blocks
from tests.docs.reader import Server
from tests.plugins.upstream import installs
from tests.plugins.upstream import test_http as upstream_http
from tests.plugins.upstream.support import Folder
from tests.standins import oauth
from tests.standins.github import GitHub
from tests.standins.jira import Jira
from tests.standins.polarion import Polarion
from tests.standins.receiver import SECRET, Receiver
from tests.support import proving, repos
from tests.support.boards import board
from tests.support.postgres import Postgres, server_programs
from tests.support.programs import CACHE, needs
from tests.support.wire import Wire
from tests.web.browser import chromium
from tests.web.room import serving

PARSER = {
    "parser.py": "def parse(text):\n    return text.split()\n",
    "tests/test_parser.py": "import unittest\nfrom parser import parse\n\n\nclass Parse(unittest.TestCase):\n"
    "    def test_words(self):\n        self.assertEqual(parse('a b'), ['a', 'b'])\n",
}
STRICT_PARSER = {
    "parser.py": "def parse(text):\n    if not text:\n        raise ValueError\n    return text.split()\n"
}


def readme(reader, page):
    project = reader.cwd
    repos.commit(project, PARSER)
    reader.cwd = clone = checkouts.with_venv(reader, "--requirements", "pyproject.toml")
    reader.before(".ci/test", lambda: checkouts.develop(reader, clone))
    yield
    _, tests, _, setup = reader.said.values()
    assert " passed" in tests
    assert setup.count("Choose a Norns password") == 1 and "unittest" in setup

    entry = json.loads((project / ".mcp.json").read_text())["mcpServers"]["norns"]
    assert Path(entry["command"]).is_relative_to(clone)
    chat = reader.enter_context(Wire([entry["command"], *entry["args"]], reader.env, project))
    chat.call("card_create", title="Reject empty input")
    told = chat.call("stage_submit", lease=chat.call("stage_claim")["lease"], summary="Raise.")["tell_user"]
    url = re.fullmatch(r"R-1 waits for you: (\S+)/requests/R-1", told)[1]
    with httpx2.Client(base_url=url, trust_env=False, timeout=60) as web:
        web.headers["X-CSRF-Token"] = web.post("/api/login", json={"password": PASSWORD}).json()["csrf"]
        web.post("/api/requests/R-1/decision", json={"verdict": "approve"}).raise_for_status()
    assert chat.call("stage_claim")["stage"] == "code"


def tutorial(reader, page):
    def submit(summary, files=None, **more):
        lease = reader.kit.claim("APP-1")
        repos.write(lease.workspace["path"], files or {})
        lease.submit(summary, **more)
        reader.kit.drain()

    reader.cwd = repos.make(reader.folder / "app")
    repos.commit(reader.cwd, PARSER)
    tests = PARSER["tests/test_parser.py"] + "\n    def test_empty(self):\n"
    code = {
        **STRICT_PARSER,
        "tests/test_parser.py": f"{tests}        self.assertRaises(ValueError, parse, '')\n",
    }
    claims = {"criteria": [{"n": 1, "tests": ["test_empty"]}]}
    reader.before("inbox R-1", lambda: submit("Return None from parse() if the text is empty."))
    reader.before("R-2", lambda: submit("Raise ValueError from parse() if the text is empty, and test it."))
    reader.before("R-3", lambda: submit("parse() raises ValueError.", code, data=claims))
    reader.before("R-4", lambda: submit("The change follows the plan."))
    yield
    landed = repos.git(reader.cwd, "rev-parse", "--short=12", "main")
    for shown, printed in zip(blocks(page, "text"), reader.said.values(), strict=True):
        pieces = re.split(r"\s*\.\.\.\s*", shown.replace("e74385bd84a4", landed).strip())
        assert re.search(".*".join(map(re.escape, pieces)), printed, re.DOTALL), shown
    assert (reader.cwd / "parser.py").read_text() == STRICT_PARSER["parser.py"]


def do(reader, page):
    reader.in_process = False
    reader.prompts |= {r"\[q\]uit: $": "a", r"\(optional\): $": ""}
    reader.before("APP-1", lambda: reader.kit.call("card_list")["cards"][0]["id"])
    yield
    whole, skipping, _ = reader.said.values()
    assert (whole.count(" approved."), skipping.count(" approved.")) == (3, 2)
    assert "codex starts" in skipping


def install_with_uv(reader, page):
    yield from installers.scene(reader, 'uv tool install "norns-mcp @ git+$URL"')
    installers.under_uvx_setup_refuses(reader)


def install_with_pipx(reader, page):
    yield from installers.scene(reader, 'pipx uninstall norns-mcp && pipx install "git+$URL"')


def contributing(reader, page):
    needs("docker-compose", "caddy", "actionlint", "npm")
    server_programs()
    clients_installs.program("conformance")
    (cache := reader.home / CACHE.relative_to(Path.home())).parent.mkdir(exist_ok=True)
    cache.symlink_to(CACHE)
    clone = checkouts.ready_to_develop(reader)
    checkouts.develop(reader, clone)
    (clone / "docs/reference/cli.md").unlink()
    reader.before("-m clients", lambda: checkouts.narrow(reader, "tests/clients", "-k", "conformance"))
    reader.before(".ci/run", lambda: checkouts.narrow(reader, checkouts.ONE_TEST))
    yield
    tests, on_postgresql, clients, _, everything = reader.said.values()
    assert "2 passed" in tests and "1 passed" in on_postgresql and "1 passed" in clients
    assert (clone / "docs/reference/cli.md").exists()
    assert "2 passed" in everything and " 0 broken" in everything


def performance(reader, page):
    if sys.platform != "linux":
        pytest.skip("The benchmark runs only on Linux")
    server_programs()
    with chromium():
        pass
    checkouts.with_this_venv(reader)
    reader.env["NORNS_BENCH_QUICK"] = "1"
    yield
    assert "card_get" in reader.output


def data_the_fault_campaign(reader, page):
    server_programs()
    checkouts.with_this_venv(reader)
    reader.before("--kills 1000 --faults 12", lambda: "--kills 3 --faults 1")
    yield
    assert "3 kills and 1 faults" in reader.output


def plugins(reader, page):
    reader.prefer(checkouts.with_venv(reader, ".", "pytest") / ".venv/bin")
    yield
    assert "hello_greet" in reader.output


def boards(reader, page):
    for name, text in zip(("board.toml", "repair.toml"), blocks(page, "toml"), strict=True):
        (reader.cwd / name).write_text(text)


def plans(reader, page):
    (reader.cwd / "release-notes.plan").write_text(blocks(page, "plan")[0])


def data(reader, page):
    reader.kit.card()


def finish(kit, card):
    for stage in ("plan", "code", "review"):
        lease = kit.claim(card)
        if stage == "code":
            lease.call("git_write_file", path="fix.txt", content="Fixed.\n")
        kit.approve(lease.submit()["request"])


def audit(reader, page):
    reader.type("norns audit keys norns-keys.toml")
    reader.env["BASE"] = base = repos.commit(reader.cwd, {})
    origin = repos.add_origin(reader.cwd, reader.folder / "origin.git")
    repos.git(reader.cwd, "fetch", "origin")
    reader.harmless += ["git fetch", "git notes", "git push", "git show", "grep"]
    finish(reader.kit, reader.kit.card())
    reader.kit.land("CARD-1")
    yield
    assert "was approved by admin for main" in reader.output and repos.git(origin, "notes", "--ref=norns")
    # The CI step again, as on a branch's first push.
    step = list(reader.said)[-4:]
    repos.git(reader.cwd, "update-ref", "refs/remotes/origin/main", base)
    reader.env["BASE"] = "0" * 40
    for line in step:
        reader.type(line)
    assert "was approved by admin for main" in reader.output


def reviewing(reader, page):
    kit, plan = reader.kit, "1. Add a column.\n2. Drop the table."
    kit.claim(card := kit.card()).submit(plan)
    changes = '.replace("table.", "table.\\nNever.", "-comments" in path).replace("Add a", "Add one", "-edits" in path)'
    editor = f"import sys; path = sys.argv[1]; text = open(path).read(){changes}; open(path, 'w').write(text)"
    reader.env["VISUAL"] = shlex.join([sys.executable, "-S", "-c", editor])
    reader.before("inbox R-2", lambda: kit.claim(card).submit(plan.replace("Drop", "Keep")))
    yield
    assert blocks(page, "text")[0].strip() in reader.said["norns inbox R-2"]
    assert "1. Add one column.\n2. Keep the table." in kit.claim(card).brief


def erasing(reader, page):
    reader.kit.board(board("work", name="delivery", prefix="DEL"))
    reader.kit.card("A secret", board="delivery")
    yield
    assert "Erased DEL-1. Cancelled DEL-1." in reader.said["norns card erase DEL-1"]
    assert reader.kit.history("DEL-1")["title"] == "[erased]"


def git(reader, page):
    kit = reader.kit
    kit.board(board("code", name="app", prefix="APP", workspace=str(reader.cwd), land="merge"))
    submitted, cancelled = (kit.claim(kit.card(board="app")) for _ in range(2))
    repos.write(submitted.workspace["path"], STRICT_PARSER)
    request = submitted.submit()["request"]
    reader.before("R-2", lambda: request)
    reader.before("R-3", lambda: request)
    repos.write(cancelled.workspace["path"], {"draft.txt": "Never submitted.\n"})
    kit.cancel(cancelled.card)
    kit.drain()
    yield
    assert submitted.workspace["path"] in reader.said["norns card path APP-1"]
    assert "Landed APP-1 on main" in reader.said["norns approve R-3"]
    assert cancelled.card in reader.said["norns prune --dry-run"] and "Removed." in reader.said["norns prune"]
    assert not Path(cancelled.workspace["path"]).exists()


def proof(reader, page):
    kit = reader.kit
    project = proving.Project(kit)
    kit.board(board("code", name="calc", prefix="CALC"))
    kit.card(board="calc", criteria=proving.CRITERIA)
    project.submit({"n": 1, "tests": ["test_zero"]}, {"n": 2, "note": "See the README."})
    yield
    assert all(each in reader.said["norns inbox R-1"] for each in blocks(page, "text")[0].splitlines())


def teams(reader, page):
    reader.kit.board(board("work", name="shop", prefix="SHOP"))
    reader.kit.board(board("work", name="support", prefix="SUP"))


def teams_start_a_hub(reader, page):
    reader.env["NORNS_HOME"] = str(reader.folder / "hub")
    reader.in_process = False
    yield
    assert "Choose a Norns password for admin" in reader.said["norns init --user admin"]


def teams_a_board_on_your_git_remote(reader, page):
    remote, url = "git@git.example.com:team/shop.git", repos.make(reader.folder / "shop").as_uri()
    (reader.cwd / "shop.toml").write_text(blocks(page, "toml")[0].replace(remote, url))
    yield
    assert reader.output in blocks(page, "text")
    assert reader.kit.claim(reader.kit.card(board="shop")).workspace["path"].startswith(str(reader.kit.home))


def teams_from_one_home_to_two_replicas(reader, page):
    card, servers = reader.kit.card(), []
    url = reader.enter_context(reader.enter_context(Postgres()).database(empty=True))
    reader.before("postgresql://norns@db.example.com/norns", lambda: url)
    reader.hosts.append("norns.example.com")
    reader.on_serving = servers.append
    yield
    assert len(servers) == 2
    reader.type(f"norns card show {card} --home ~/hub-2")


def hub_commands(reader, page):
    hub = reader.enter_context(Kit(reader.folder / "hub"))
    hub.board(board("plan", "code", name="shop", prefix="SHOP"))
    hub.claim(card := hub.card("Greet people", board="shop")).submit()
    record = attachment.Attachment(reader.enter_context(serving(hub)).url, "shop", hub.human.name)
    attachment.attach(reader.cwd, record)
    record.keep_token(reader.kit.home, tokens.add_personal(hub.me, "laptop")["token"])
    yield
    assert hub.tracks(card) == {"code": "ready"} and "The hub has revoked" in reader.output
    assert "Greet people" in reader.said["norns inbox --list"]


def laptop(reader, page):
    hub = reader.enter_context(Kit(reader.folder / "hub"))
    hub.board(board("code", name="shop", prefix="SHOP"))
    url = reader.enter_context(serving(hub)).url
    reader.before("https://norns.example.com", lambda: f"{url} --user {hub.human.name} --board shop")
    yield
    assert attachment.find(reader.cwd) == (url, "shop", hub.human.name)


def github(reader, page):
    standin = reader.enter_context(GitHub())
    reader.env["GITHUB_TOKEN"] = standin.settings["token"]
    reader.before("add github", lambda: f"add github --set base_url={standin.url}")


pull_requests = github


def connectors(reader, page):
    github(reader, page)
    reader.before("connector remove", lambda: setattr(reader, "reply", "y"))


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


def wiki(reader):
    server = reader.enter_context(upstream_http.TinyOverHttp(Folder(reader.folder / "wiki")))
    reader.env["WIKI_TOKEN"] = upstream_http.TOKEN
    reader.before("https://wiki.example.com/mcp", lambda: server.url)


def upstream(reader, page):
    wiki(reader)
    desk = reader.enter_context(oauth.Protected(Folder(reader.folder / "desk").path))
    reader.before("https://desk.example.com/mcp", lambda: desk.url)
    browse = "import sys, httpx2; httpx2.get(sys.argv[1], follow_redirects=True, trust_env=False)"
    (browser := reader.folder / "browser.py").write_text(browse)
    reader.env["BROWSER"] = shlex.join([sys.executable, str(browser), "%s"])
    program = installs.mcp_server_git().with_name("mcp-server-git")
    reader.before('"uvx", "mcp-server-git"', lambda: f'"{program}"')


def importing(reader, page):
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


def tracing(reader, page):
    reader.kit.board(board("plan", name="default", prefix="CARD", workspace=str(reader.cwd)))
    reader.kit.card(board="default")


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
    sandboxing.set_waived(kit.me, True)  # For a machine that has no sandbox.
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
