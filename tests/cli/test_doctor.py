import dataclasses
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from norns_mcp.api import Diagnosis
from norns_mcp.cli import doctor_agents, setup
from norns_mcp.clients import facts
from norns_mcp.services import doctor
from norns_mcp.testing.kit import PASSWORD
from tests.clients.model import Model
from tests.support.boards import board
from tests.support.cli import cli
from tests.support.plugins import distribution, plugin
from tests.support.programs import NORNS
from tests.worker.support import configure


@pytest.fixture(autouse=True)
def _healthy(norns, tmp_path, monkeypatch):
    for name in {name for client in facts.known().values() for name in client.moved_by}:
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    monkeypatch.setattr(setup, "_try_out", lambda *_: [])
    assert norns.human
    configure(norns.home, {"argv": [sys.executable]})
    assert cli(norns, "setup", "cursor", "--board", "default").status == 0


def problems(norns, *flags, env=None):
    """The rows that are not ok. Each must say how to fix it."""
    result = cli(norns, "doctor", "--json", *flags, env=env)
    rows = [each for each in json.loads(result.out) if each["status"] != "ok" and each["name"] != "sqlite"]
    assert all(each["fix"] for each in rows)
    assert result.status == any(each["status"] == "failed" for each in rows)
    return {each["name"]: f"{each['status']}: {each['detail']} {each['fix']}" for each in rows}


@pytest.mark.both_databases
def test_a_healthy_home_has_no_problems(norns):
    assert problems(norns) == {}
    shown = cli(norns, "doctor").out
    assert all(
        name in shown for name in ("database", "key", "git", "plugins", "client cursor", "profile main")
    )


def test_a_broken_home_is_a_row_and_no_crash(norns, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/hub.db").write_text("Not a database. " * 100)
    (tmp_path / "broken/hub.toml").write_text("profil = 'x'")
    found = problems(norns, "--home", tmp_path / "broken", env={"NORNS_DATABASE_URL": ""})
    assert "Did you mean 'profile'" in found["settings"] and "not a database" in found["database"]


def test_a_lost_key_is_found(norns):
    norns.connector("openai", base_url="http://127.0.0.1:1", api_key="sk-secret")
    assert problems(norns, "--offline") == {}
    (norns.home / "hub.key").unlink()
    assert "key is missing" in problems(norns, "--offline")["key"]


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_a_key_that_others_can_read_is_found(norns):
    norns.hub.vault.create()
    norns.home.chmod(0o755)
    (norns.home / "hub.key").chmod(0o644)
    assert "chmod 600" in problems(norns)["home"]


def test_connectors_are_contacted(norns):
    with Model([]) as model:
        norns.connector("openai", base_url=model.url)
        assert problems(norns) == {}
    assert "did not list its models" in problems(norns)["connector openai"]


def test_a_board_whose_tools_lack_a_connector_is_found(norns):
    norns.board(tools=["jira_get_*"])
    assert "Run `norns connector add jira`" in problems(norns)["board test"]


def test_a_board_file_that_has_drifted_is_found(norns):
    (file := Path("b.toml")).write_text(board("plan"))
    cli(norns, "board", "apply", file, password=True)
    file.write_text(f"# Only a comment\n{board('plan')}")
    assert problems(norns) == {}
    file.write_text(board("plan", "code"))
    assert "differs from revision 1" in problems(norns)["board b"]
    file.unlink()
    assert problems(norns)["board b"].startswith("warning: Cannot read")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"command": "gone/norns"}, "which is not there"),
        ({"command": "", "args": []}, "neither a command nor a URL"),
        ({"args": ["mcp", "--board", "gone"]}, "no board 'gone'"),
        ({"args": ["mcp", "--home=elsewhere"]}, "another home"),
        ({"args": ["mcp", "--plugins", "gone"]}, "unknown plugin gone"),
    ],
)
def test_a_client_config_that_would_not_work_is_found(norns, change, said):
    config = json.loads((path := Path(".cursor/mcp.json")).read_text())
    config["mcpServers"]["norns"] |= change
    path.write_text(json.dumps(config))
    assert said in problems(norns)["client cursor"]


@pytest.mark.parametrize("change", ["argv = []", "argv = 1", 'argv = [["a"]]', 'extends = "gone"'])
def test_a_shipped_profile_that_was_changed_wrongly_is_a_row(norns, change):
    (norns.home / "hub.toml").write_text(f"[profiles.claude]\n{change}\n")
    assert problems(norns)["profile claude"].startswith("failed")


def test_profiles_that_boards_name_are_looked_at(norns):
    stages = {"name": "a", "profile": "missing"}, {"name": "b", "profile": "typo"}, "c"
    norns.board(board(*stages, budget={"usd": 1.0}))
    configure(norns.home, {"argv": [sys.executable]}, missing={"argv": ["no-such-agent"]})
    found = problems(norns)
    assert "not installed" in found["profile missing"] and "no profile 'typo'" in found["profile typo"]
    assert "usd_per_million" in found["profile main"]


def test_plugins_add_rows_and_a_broken_one_costs_only_its_own(norns):
    row = Diagnosis("tea", "warning", "It is cold.", "Boil water.")
    norns.install("broken", plugin(doctor=lambda: 1 / 0))
    norns.install("tea", plugin(doctor=lambda: [row]))
    rows = list(doctor.examine(norns.me, offline=True))
    assert row in rows
    assert [each.name for each in rows if each.status == "failed"] == ["plugin broken"]


def test_a_missing_git_is_found(norns, tmp_path):
    assert "git" in problems(norns, env={"PATH": str(tmp_path)})


def test_a_tool_list_past_a_clients_limit_is_named(norns, monkeypatch):
    strict = dataclasses.replace(facts.known()["cursor"], max_tools=3)
    monkeypatch.setattr(doctor_agents, "known", lambda: {"cursor": strict})
    assert "Cursor takes 3" in problems(norns)["client cursor"]


KEYED = """
from pydantic import BaseModel

class Mine(BaseModel):
    colour: str = ""

@hookimpl
def norns_keys():
    return Keys(stage=Mine)

@hookimpl
def norns_connector_kinds():
    return [ConnectorKind("paint", Mine, lambda connector: "Fine.")]
"""


@pytest.fixture
def with_plugin(norns, tmp_path):
    """The environment of a plugin that a board and a connector use."""
    env = norns.env | distribution(tmp_path / "site", "paint", KEYED)
    (tmp_path / "b.toml").write_text(board({"name": "one", "colour": "red"}))
    for words in (["board", "apply", tmp_path / "b.toml"], ["connector", "add", "paint"]):
        command = [*NORNS, *words, "--password-stdin"]
        subprocess.run(command, env=env, input=PASSWORD, text=True, check=True)
    return env


def test_what_uses_a_plugin_that_fails_to_load_is_to_be_left_as_it_is(norns, tmp_path, with_plugin):
    distribution(tmp_path / "site", "paint", "import a_library_that_is_gone")
    done = subprocess.run([*NORNS, "doctor", "--offline", "--json"], env=with_plugin, capture_output=True)
    failed = [each for each in json.loads(done.stdout) if each["status"] == "failed"]
    assert [each["name"] for each in failed] == ["plugin paint", "connector paint", "board b"]
    assert "a_library_that_is_gone" in failed[0]["detail"]
    assert all("failed to load" in each["detail"] and "Leave it" in each["fix"] for each in failed[1:])


def test_a_plugin_that_a_reinstall_dropped_is_to_be_installed_again_and_its_keys_kept(norns, with_plugin):
    rows = {each["name"]: each for each in json.loads(cli(norns, "doctor", "--offline", "--json").out)}
    assert "install made-paint`" in rows["plugin paint"]["fix"]
    for name in ("board b", "connector paint"):
        assert rows[name]["status"] == "failed" and "install the plugin again" in rows[name]["fix"]


def test_a_teams_hub_needs_no_client_and_no_agent_of_its_own(norns, tmp_path):
    assert cli(norns, "setup", "cursor", "--remove").status == 0
    norns.board(board({"name": "code", "profile": "on-the-workers"}))
    (norns.home / "hub.toml").write_text("")
    git_only = tmp_path / "bin"
    git_only.mkdir()
    (git_only / "git").symlink_to(shutil.which("git"))
    env = {"PATH": str(git_only)}
    assert problems(norns, env=env).keys() >= {"clients", "profiles", "profile on-the-workers"}
    (norns.home / "hub.toml").write_text('public_url = "https://norns.example.com"')
    assert problems(norns, env=env).keys() == {"check runner"}
