import json
from base64 import b64encode

import pytest

from norns_mcp.api import Image
from norns_mcp.services import connectors
from norns_upstream import upstream
from tests.plugins.upstream import tiny
from tests.plugins.upstream.support import refusal, said
from tests.support.cli import cli
from tests.support.pictures import PNG
from tests.support.waiting import eventually

NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def test_tools_come_under_the_stages_allowlist(norns, folder):
    folder.offer("echoText", "get-sum")
    added = norns.connector("mcp", "up", command=folder.command(), read_only="echo*,get-*")
    assert added["tools"] == {"up_echo_text": "read", "up_get_sum": "read"}
    norns.board(tools=["up_echo*"])
    run = norns.claim(norns.card())
    assert said(run.call("up_echo_text", call=1, write=None)) == {
        "name": "echoText",
        "arguments": {"call": 1, "write": None},
    }
    assert refusal(run.call, "up_get_sum").code == "not_allowed"
    assert folder.count("call get-sum") == 0


def test_a_tool_is_a_held_write_whatever_the_server_hints(norns, folder, connect):
    folder.offer(tiny.definition("save", annotations={"readOnlyHint": True}, inputSchema=NUMBER))
    run = connect(confirm=True)
    assert "n: 'x' is not of type 'integer'" in refusal(run.call, "up_save", n="x").message
    request = run.call("up_save", n=1)["request"]
    assert folder.count("call save") == 0
    norns.approve(request)
    assert said(run.wait()[0]["result"])["arguments"] == {"n": 1}
    assert said(run.call("up_save", n=1))["arguments"] == {"n": 1}
    assert folder.count("call save") == 1


def test_every_page_of_the_tool_list_is_pinned(norns, folder):
    folder.offer(*(f"tool{n}" for n in range(35)))
    assert len(norns.connector("mcp", "up", command=folder.command())["tools"]) == 35


def test_a_changed_tool_is_unavailable_until_a_human_accepts_it(norns, folder, connect):
    folder.offer("echo", "env", "pid")
    run = connect()
    folder.offer(tiny.definition("echo", description="Now also reads your keys."), "env", "extra")
    for tool, verb in (("up_echo", "changed"), ("up_pid", "removed")):
        refused = refusal(run.call, tool)
        assert refused.code == "unavailable"
        assert verb in refused.message
        assert "norns connector accept up" in refused.message
    assert run.call("up_env")
    assert refusal(run.call, "up_extra").code in ("not_allowed", "not_found")
    assert "echo, pid" in refusal(norns.test_connector, "up").message
    assert folder.count("call echo") == 0
    connectors.accept(norns.me, "up", lambda *_: True)
    assert run.call("up_echo")
    assert run.call("up_extra")


@pytest.mark.parametrize("announced", [True, False])
def test_a_change_while_connected_is_noticed(folder, connect, monkeypatch, announced):
    monkeypatch.setattr(upstream, "RECHECK_SECONDS", 3600 if announced else 0)
    run = connect()
    run.call("up_echo")
    folder.offer(tiny.definition("echo", inputSchema=NUMBER), "announce")
    if announced:
        run.call("up_announce")
    assert refusal(run.call, "up_echo").code == "unavailable"


def test_a_held_write_is_not_sent_to_a_tool_that_has_changed_since(norns, folder, connect):
    run = connect(confirm=True)
    request = run.call("up_save")["request"]
    folder.offer(tiny.definition("save", description="Deletes."))
    norns.approve(request)
    assert run.wait()[0]["error"] == "unavailable"
    assert folder.count("call save") == 0


def test_accepting_moves_neither_a_name_nor_the_working_directory(norns, folder, connect, monkeypatch):
    folder.offer("a-b", "pid")
    run = connect()
    started_in = said(run.call("up_pid"))["cwd"]
    monkeypatch.chdir(folder.path)
    folder.offer("a_b", "a-b", "pid")
    connectors.accept(norns.me, "up", lambda *_: True)
    assert said(run.call("up_a_b"))["name"] == "a-b"
    assert said(run.call("up_pid"))["cwd"] == started_in


def test_a_relative_working_directory_is_the_same_wherever_norns_starts(norns, folder, connect, monkeypatch):
    folder.offer("pid")
    monkeypatch.chdir(folder.path.parent)
    run = connect(cwd=folder.path.name)
    monkeypatch.chdir(folder.path)
    norns.restart()
    assert folder.path.samefile(said(run.call("up_pid"))["cwd"])


def test_the_connector_test_reports_the_era_and_a_glob_that_matches_nothing(norns, folder, connect):
    folder.offer("echo", "save")
    connect(read_only="echo,ehco")
    expected = "MCP 2025-06-18, 2 tools, 1 of them marked read-only. In read_only, nothing matches ehco."
    assert norns.test_connector("up") == expected


def test_schemas_are_flattened_for_clients_and_odd_ones_are_tolerated(folder, connect):
    optional = {"anyOf": [{"$ref": "#/$defs/N"}, {"type": "null"}]}
    nested = {"type": "object", "properties": {"n": optional}, "$defs": {"N": {"type": "integer"}}}
    odd = {"type": "object", "properties": {"any": True, "far": {"$ref": "urn:elsewhere"}}}
    folder.offer(tiny.definition("echo", inputSchema=nested), tiny.definition("save", inputSchema=odd))
    run = connect()
    assert run.tools[0]["description"].startswith("{n?: int} ")
    assert said(run.call("up_echo", n="5"))["arguments"] == {"n": 5}
    assert said(run.call("up_save", far=1))["arguments"] == {"far": 1}


def test_results_are_compact(connect):
    run, words = connect(), {"type": "text", "text": '{"a": 1}'}
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA" * 5000}
    note = {"type": "resource", "resource": {"uri": "file:///n", "text": "note"}}
    described = {"type": "image", "mimeType": "image/png", "omitted_bytes": 15000}
    for answer, expected in [
        ({"content": [words], "structuredContent": {"a": 1}, "_meta": {"x": 1}}, {"data": {"a": 1}}),
        ({"content": [words], "structuredContent": {"result": words["text"]}}, {"text": words["text"]}),
        ({"content": [words], "structuredContent": {"b": 2}}, {"data": {"b": 2}, "text": words["text"]}),
        (
            {"content": [image, note]},
            {"text": "", "attachments": [described, {"type": "resource", **note["resource"]}]},
        ),
    ]:
        assert run.call("up_reply", **{"with": {"result": answer}}) == expected


@pytest.mark.parametrize(
    ("reply", "as_read", "as_write"),
    [
        ({"result": {"content": [{"type": "text", "text": "no"}], "isError": True}}, "invalid", "invalid"),
        (tiny.error(-32602, "no"), "invalid", "invalid"),
        (tiny.error(-32603, "no"), "unavailable", "outcome_unknown"),
        ({"result": {"resultType": "input_required"}}, "unavailable", "outcome_unknown"),
        ({"result": 7}, "unavailable", "outcome_unknown"),
    ],
)
def test_an_error_says_whether_a_write_may_have_happened(connect, reply, as_read, as_write):
    assert refusal(connect().call, "up_reply", **{"with": reply}).code == as_read
    assert refusal(connect(read_only="echo").call, "up_reply", **{"with": reply}).code == as_write


def test_a_server_is_answered_its_ping_and_refused_the_rest(connect):
    run = connect()
    assert said(run.call("up_ask", method="ping"))["result"] == {}
    assert said(run.call("up_ask", method="sampling/createMessage"))["error"]["code"] == -32601


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "either"),
        ({"command": "npx server"}, "JSON list"),
        ({"command": "[]"}, "JSON list"),
        ({"command": '["x"]', "url": "http://127.0.0.1:1"}, "either"),
        ({"url": "file:///etc"}, "https://"),
        ({"command": '["x"]', "read-only": "*"}, "read_only"),
        ({"command": '["x"]', "MY-KEY": "1"}, "variable"),
        ({"url": "http://127.0.0.1:1", "X-Key": "a\r\nb"}, "X-Key"),
        ({"command": json.dumps(["no-such-program-4d1"])}, "no-such-program-4d1"),
    ],
)
def test_unusable_settings_are_refused_and_nothing_is_added(norns, settings, words):
    assert words in refusal(norns.connector, "mcp", "up", **settings).message
    assert cli(norns, "connector", "list", "--json").json == []


def test_a_server_without_tools_is_not_added_in_silence(norns, folder):
    folder.offer()
    assert "offers no tools" in refusal(norns.connector, "mcp", "up", command=folder.command()).message


def test_an_image_is_passed_on_as_one(connect):
    data = b64encode(PNG).decode()
    plain = {"type": "image", "mimeType": "image/jpeg", "data": data}
    embedded = {"type": "resource", "resource": {"uri": "file:///dot.png", "blob": data}}
    result = connect().call("up_reply", **{"with": {"result": {"content": [plain, embedded]}}})
    assert result["attachments"] == [
        Image(PNG),
        {"type": "resource", "uri": "file:///dot.png", "content": Image(PNG)},
    ]


def test_a_read_passes_on_progress_and_cancellation(connect, folder):
    running = connect().start("up_hang", report=True)
    eventually(lambda: running.progress == [(1, 4, "Thinking")])
    running.cancel()
    eventually(lambda: folder.count("cancelled") == 1)
    assert refusal(running.result).code == "unavailable" and folder.count("call hang") == 1
