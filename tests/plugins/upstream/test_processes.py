import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from norns_upstream import stdio
from tests.plugins.upstream.support import living, needs_ps, refusal, said
from tests.support.waiting import eventually
from tests.support.wire import Wire

pytestmark = needs_ps

SECRET = "upstream-secret-93fa1"


def call_in(hub, run, tool):
    return hub.call("stage_call", lease=run.lease, tool=tool)


@pytest.mark.parametrize(
    ("era", "version"), [("legacy", "2025-06-18"), ("fragile", "2025-06-18"), ("2026-07-28", "2026-07-28")]
)
def test_each_era_is_negotiated(norns, folder, connect, era, version):
    assert said(connect(command=folder.command(era)).call("up_echo", a=1))["arguments"] == {"a": 1}
    assert version in norns.test_connector("up")


def test_a_server_of_an_unknown_revision_says_so(norns, folder):
    refused = refusal(norns.connector, "mcp", "up", command=folder.command("2099-01-01"))
    assert "Unsupported protocol version" in refused.message


def test_a_command_that_never_answers_is_given_up_and_ended(norns, monkeypatch):
    monkeypatch.setattr(stdio, "START_SECONDS", 0)
    command = json.dumps(["sh", "-c", "ps -o pgid= -p $$ > group; cat > /dev/null"])
    assert "no answer" in refusal(norns.connector, "mcp", "up", command=command, timeout="0.3").message
    assert living({int(Path("group").read_text())}) == []


def test_the_sdks_server_accepts_the_newer_eras_requests(connect, monkeypatch):
    monkeypatch.setattr(stdio.StdioLink, "_negotiate", lambda link: stdio.MODERN)
    run = connect(command=json.dumps([sys.executable, str(Path(__file__).with_name("sdk_server.py"))]))
    assert run.call("up_echo", text="é\n") == {"text": "é\n"}


def test_a_process_starts_at_first_use_and_once(folder, connect):
    run = connect()
    assert run.tools
    assert folder.count("start") == 1, "only the one that was pinned"
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: said(run.call("up_echo", n=n))["arguments"]["n"], range(40)))
    assert (answers, folder.count("start")) == (list(range(40)), 2)


@pytest.mark.promise(7)
def test_no_secret_reaches_a_child_process_that_does_not_own_it(norns, folder, connect, monkeypatch):
    monkeypatch.setenv("USERS_OWN_KEY", "not for children")
    monkeypatch.setenv("NORNS_LEASE", "lease_x")
    norns.connector("mcp", "other", {"OTHER_KEY": "other-secret-1c2d"}, command=folder.command())
    env = said(connect(secrets={"API_KEY": SECRET}, LEVEL="debug").call("up_env"))
    assert (env["API_KEY"], env["LEVEL"], env["PATH"]) == ("[redacted]", "debug", os.environ["PATH"])
    assert not {"USERS_OWN_KEY", "NORNS_LEASE", "NORNS_HOME", "OTHER_KEY", "command", "read_only"} & set(env)


@pytest.mark.promise(7)
def test_no_secret_reaches_a_log_and_no_print_reaches_the_wire(norns, connect):
    run = connect(secrets={"API_KEY": SECRET})
    with open("stderr", "wb") as stderr, Wire.to(norns, stderr=stderr) as hub:
        assert said(call_in(hub, run, "up_shout"))["name"] == "shout"
    err = Path("stderr").read_text()
    assert SECRET not in err
    assert "up: stdout [redacted]" in err
    assert "up: stderr [redacted]" in err


def test_a_crash_is_reported_and_the_next_call_starts_afresh(connect):
    run = connect(read_only="*")
    before = said(run.call("up_pid"))
    refused = refusal(run.call, "up_crash")
    assert refused.code == "unavailable"
    assert 'ended with status 3 after printing "out of cheese"' in refused.message
    assert said(run.call("up_pid"))["pid"] != before["pid"]
    assert living({before["group"]}) == []


@pytest.mark.promise(6)
def test_a_remote_write_is_never_sent_twice_when_the_upstream_dies_of_it(norns, folder, connect):
    run = connect()
    assert [refusal(run.call, "up_crash").code for _ in range(2)] == ["outcome_unknown"] * 2
    assert [request["kind"] for request in norns.inbox()] == ["question"]
    assert folder.count("call crash") == 1


def test_a_write_to_a_server_that_died_while_idle_is_simply_sent(folder, connect):
    run = connect()
    os.kill(said(run.call("up_pid"))["pid"], 9)
    assert run.call("up_save")
    assert folder.count("call save") == 1


def test_a_call_that_times_out_is_cancelled_and_delays_no_other(folder, connect):
    run = connect(timeout="1")
    pid = said(run.call("up_pid"))["pid"]
    with ThreadPoolExecutor() as pool:
        hanging = pool.submit(refusal, run.call, "up_hang")
        eventually(lambda: folder.count("call hang"))
        assert run.call("up_echo")
        assert not hanging.done()
        assert "no answer in 1 s" in hanging.result().message
    assert (said(run.call("up_pid"))["pid"], folder.count("cancelled")) == (pid, 1)


def test_a_frozen_server_is_replaced(connect):
    run = connect(timeout="0.5", read_only="pid")
    before = said(run.call("up_pid"))
    assert refusal(run.call, "up_freeze").code == "outcome_unknown"
    assert said(run.call("up_pid"))["pid"] != before["pid"]
    assert living({before["group"]}) == []


def test_a_server_that_stops_reading_cannot_block_a_large_call(folder, connect):
    run = connect(timeout="0.5")
    with ThreadPoolExecutor() as pool:
        pool.submit(refusal, run.call, "up_freeze")
        eventually(lambda: folder.count("call freeze"))
        assert said(run.call("up_ask", method="ping", padding="x" * 500_000))["result"] == {}


def test_a_50_mb_answer_is_refused_and_the_next_call_works(folder, connect):
    folder.offer("flood", "echo")
    run = connect()
    assert refusal(run.call, "up_flood", bytes=50_000_000).code == "too_large"
    assert run.call("up_echo")


def test_a_server_that_cannot_start_any_more_says_why(norns, folder, connect):
    run = connect()
    (folder.path / "log").unlink()
    (folder.path / "log").mkdir()
    refused = refusal(run.call, "up_echo")
    assert refused.code == "unavailable"
    assert "IsADirectoryError" in refused.message


def test_a_stubborn_server_and_its_children_end_with_the_hub(norns, connect):
    run = connect()
    group = said(run.call("up_pid"))["group"]
    assert int(run.call("up_spawn")["text"]) in living({group})
    norns.restart()
    eventually(lambda: not living({group}))


def test_a_stubborn_server_and_its_children_end_when_the_hub_is_killed(norns, connect):
    run = connect()
    with Wire.to(norns) as hub:
        group = said(call_in(hub, run, "up_pid"))["group"]
        assert int(call_in(hub, run, "up_spawn")["text"]) in living({group})
        hub.process.kill()
    eventually(lambda: not living({group}))


def test_200_connect_and_drop_cycles_leave_nothing_behind(norns, connect):
    run, groups = connect(read_only="*"), set()
    descriptors = len(os.listdir("/dev/fd"))
    for cycle in range(200):
        process = said(run.call("up_pid"))
        groups.add(process["group"])
        if cycle % 2:
            refusal(run.call, "up_crash")
        else:
            norns.hub.connectors._open.pop("up").close()
    assert (len(groups), living(groups)) == (200, [])
    eventually(lambda: len(os.listdir("/dev/fd")) <= descriptors + 4)
