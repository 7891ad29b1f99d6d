import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from norns_polarion.project import Project
from tests.plugins.upstream.support import living, needs_ps, refusal
from tests.standins.http import LOGIN_PAGE
from tests.standins.http_tls import self_signed
from tests.standins.polarion import PASSWORD, TOKEN, Polarion
from tests.standins.polarion_data import uri
from tests.support.cli import cli
from tests.support.waiting import eventually


@pytest.fixture
def server():
    with Polarion() as server:
        server.add_item("Stop")
        yield server


def stage(norns):
    norns.board(tools=["polarion"])
    return norns.claim(norns.card())


def worker(norns):
    return norns.hub.connectors.named("polarion").shared(Project)._connection._child._process.pid


def test_loading_the_plugin_imports_no_library_that_could_log_in():
    heavy = "{'pylero', 'suds', 'markdownify', 'markdown_it', 'httpx2', 'mcp'}"
    hooks = "p.norns_tools(); p.norns_connector_kinds(); u.norns_connector_kinds()"
    code = f"import sys, norns_polarion as p, norns_upstream as u; {hooks}; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    "change",
    [
        {"token": None},
        {"password": "both"},
        {"token": "two\nlines"},
        {"project": "a OR b"},
        {"server": "alm"},
    ],
)
def test_unusable_settings_are_refused_when_added(norns, change):
    given = {"server": "http://127.0.0.1:1", "project": "BRK", "token": TOKEN} | change
    assert refusal(norns.connector, "polarion", **{k: v for k, v in given.items() if v}).code == "invalid"


def test_the_connector_test_logs_in_with_a_password_and_only_reads(norns, server):
    norns.connector("polarion", server=server.origin, project="BRK", username="ann", password=PASSWORD)
    assert server.requests == []
    assert "Brakes has 1 work item " in norns.test_connector("polarion")
    assert server.operations == [
        "logIn",
        "getProject",
        "getWorkItemsCount",
        *["hasCurrentUserPermission"] * 2,
    ]
    assert server.requests[-1].headers["cookie"] == "ROUTEID=.node2"


@pytest.mark.promise(7)
def test_no_secret_reaches_an_agent_or_a_log_when_the_login_fails(norns, server, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    norns.connector("polarion", **server.settings | {"token": "wrong-token-41c7"})
    run = stage(norns)
    refused = refusal(run.call, "polarion_search_work_items")
    assert (refused.code, server.operations) == ("unavailable", ["logInWithToken"])
    assert "did not accept the login" in refused.message
    assert "wrong-token" not in f"{refused.message}{caplog.text}{capfd.readouterr()}{norns.events(run.card)}"
    norns.connector("polarion", **server.settings)
    assert run.call("polarion_search_work_items")["items"]


def test_credentials_go_only_to_the_configured_server_whatever_else_says(norns, server, monkeypatch):
    with Polarion() as other:
        server.advertised = other.url
        Path(".pylero").write_text(f"[webservice]\nurl={other.url}\ntoken=stray\n")
        monkeypatch.setenv("HOME", os.getcwd())
        monkeypatch.setenv("POLARION_URL", other.url)
        monkeypatch.setenv("POLARION_TOKEN", "stray")
        norns.connector("polarion", **server.settings)
        assert stage(norns).call("polarion_search_work_items")["items"]
        assert other.requests == []


@needs_ps
def test_the_child_holds_no_secret_in_sight_restarts_and_ends_with_the_hub(
    norns, server, monkeypatch, tmp_path
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    norns.connector("polarion", **server.settings)
    run = stage(norns)
    run.call("polarion_search_work_items")
    first = worker(norns)
    visible = subprocess.run(["ps", "eww", "-p", str(first)], capture_output=True, text=True).stdout
    assert "worker.py" in visible
    assert TOKEN not in visible
    os.kill(first, signal.SIGKILL)
    assert run.call("polarion_search_work_items")["items"]
    group = os.getpgid(worker(norns))
    norns.restart()
    eventually(lambda: not living({group}))
    assert list(tmp_path.iterdir()) == []


def test_two_connectors_keep_their_own_server_project_and_options(norns, server):
    with Polarion("TWO") as second:
        second.enums["severity"] = {"grave": "Grave"}
        norns.connector("polarion", "one", **server.settings)
        norns.connector("polarion", "two", **second.settings)
        one, two = (norns.hub.connectors.named(name).shared(Project) for name in ("one", "two"))
        assert one.choose("severity", "Normal", "severity") == "normal"
        assert refusal(two.choose, "severity", "Normal", "severity").code == "invalid"


def test_a_server_that_is_down_or_behind_a_login_page_says_so(norns, server):
    server.fail("GET", "WebService", 200, LOGIN_PAGE)
    norns.connector("polarion", **server.settings)
    run = stage(norns)
    assert "login page" in refusal(run.call, "polarion_search_work_items").message
    with Polarion() as gone:
        norns.connector("polarion", **gone.settings)
    assert "refused" in refusal(run.call, "polarion_search_work_items").message


def test_a_private_authority_is_trusted_only_when_named(norns, tmp_path):
    tls, ca_file = self_signed(tmp_path)
    with Polarion(tls=tls) as server:
        norns.connector("polarion", **server.settings)
        assert "CERTIFICATE_VERIFY_FAILED" in refusal(norns.test_connector, "polarion").message
        assert server.calls == []
        norns.connector("polarion", **server.settings, ca_file=ca_file)
        assert "Logged in" in norns.test_connector("polarion")


def use_as_proxy(server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.origin)


def test_a_proxy_is_honoured(norns, server, monkeypatch):
    with Polarion() as behind:
        use_as_proxy(server, monkeypatch)
        norns.connector("polarion", **behind.settings)
        assert "1 work item " in norns.test_connector("polarion")
        assert behind.requests == []


def test_a_session_that_ended_while_idle_is_renewed_before_a_write(server):
    from norns_polarion.worker import Worker

    idle = Worker({**server.settings, "password": None, "timeout": 30, "ca_file": None})
    hyperlink = [server.item("BRK-1")["_uri"], "https://example.com", {"id": "ref_ext"}]
    idle.call("Tracker", "addHyperlink", hyperlink)
    server.sessions.clear()
    idle.session._last_request_at -= 61
    idle.call("Tracker", "addHyperlink", hyperlink)
    assert server.operations[2:] == ["hasSubject", "logInWithToken", "addHyperlink"]


def test_threads_each_get_their_own_item(polarion, run):
    made = [polarion.add_item("x") for _ in range(24)]
    with ThreadPoolExecutor(8) as pool:
        assert [
            item["id"] for item in pool.map(lambda id: run.call("polarion_get_work_item", id=id), made)
        ] == made


def test_cards_are_fetched_a_batch_at_a_time_and_made_once(kit, polarion):
    made = [polarion.add_item(f"Need {n}", "<p><b>Stop</b></p>") for n in range(220)]
    polarion.add_item("Theirs", project="OTHER")
    items = iter(kit.items("polarion", "type:requirement"))
    first = next(items)
    assert (first.external_id, first.title, first.body) == ("BRK/BRK-1", "Need 0", "**Stop**")
    assert polarion.operations == ["queryWorkItemsLimited"]
    assert [item.external_id for item in items] == [f"BRK/{id}" for id in made[1:]]
    assert len(polarion.operations) == 4
    result = cli(kit, "card", "import", "polarion", "BRK-1 BRK-1", "--board", "direct", "--json").json
    assert (result["created"], result["existing"]) == (1, 1)


def test_an_item_brings_its_links_and_priority_and_says_whether_it_is_finished(kit, polarion):
    roles = {"parent": "BRK-2", "depends_on": "BRK-3", "verifies": "BRK-4"}
    links = [{"role": {"id": role}, "workItemURI": uri("BRK", id)} for role, id in roles.items()]
    polarion.add_item("Stop", priority={"id": "90.0"}, linkedWorkItems=links)
    polarion.add_item("Brakes", status="approved", resolution={"id": "valid"})
    polarion.add_item("Pads", status="done")
    polarion.add_item("Twice", resolution={"id": "duplicate"})
    first, *others = kit.items("polarion", "type:requirement")
    assert (first.priority, first.parent, first.depends_on) == (2, "BRK/BRK-2", ("BRK/BRK-3",))
    assert first.left_out == ("links of the kind 'verifies'",)
    assert [each.finished for each in others] == [False, True, True]


@pytest.mark.promise(6)
def test_a_write_whose_answer_a_proxy_loses_is_never_sent_twice(norns, server, monkeypatch):
    with Polarion() as behind:
        use_as_proxy(server, monkeypatch)
        norns.connector("polarion", **behind.settings)
        norns.board(tools=["polarion"], confirm_writes=False)
        run = norns.claim(norns.card())
        server.drop_call("addComment")
        assert run.call("polarion_add_comment", id="BRK-1", body="Done", format="text")["comment"] == "1"
        assert server.operations.count("addComment") == 1


def test_a_card_is_made_of_the_item_that_an_id_names_and_not_of_those_that_mention_it(kit, polarion):
    polarion.add_item("Stop")
    polarion.add_item("Like BRK-1, but in rain")
    polarion.add_item("Decode UTF-8")

    def found(query):
        return [item.external_id for item in kit.items("polarion", query)]

    assert found("BRK-1") == ["BRK/BRK-1"]
    assert found("BRK/BRK-2, BRK-1") == ["BRK/BRK-2", "BRK/BRK-1"]
    assert found('"UTF-8"') == ["BRK/BRK-3"]
    assert [refusal(found, id).code for id in ("BRK-9", "OTHER/BRK-1")] == ["not_found", "not_allowed"]


@pytest.mark.promise(7)
def test_no_secret_reaches_an_agent_through_converted_or_cut_text(norns, server):
    secret = "other_token*0123456789"
    norns.connector("polarion", **server.settings)
    norns.connector("polarion", "second", **{**server.settings, "token": secret})
    id = server.add_item(f"{'x' * 480} {secret} and more words", f"<p>Use {secret}</p>")
    read = stage(norns).call("polarion_get_work_item", id=id, format="markdown")
    assert cli(norns, "card", "import", "polarion", id, "--board", "test").status == 0
    card = norns.call("card_get", card="T-2")
    assert card["external_id"] == f"BRK/{id}"
    assert read["description"] == "Use [redacted]"
    assert "token" not in repr([read, card])
