import csv
import io

import pytest
from markdown_it import MarkdownIt

from norns_mcp import engine
from tests.support.boards import board
from tests.support.cli import cli
from tests.support.plugins import plugin

TITLE = "=1+1;@x | <b>bold</b> *a* _b_ [c](https://example.com) `d` &amp; \\"


def link(norns, card, stage, *values):
    norns.hub.write(engine.links.add, norns.hub.read(engine.catalog.find, card).id, stage, *values)


@pytest.fixture
def trace(norns):
    """B-1's first code was approved, then sent back by the review; its second is approved. B-2 is new."""
    norns.install("seen", plugin(submit=lambda handoff: {"commit": handoff.summary, "base": "base"}))
    norns.board(board("code", {"name": "review", "reject": "code"}))
    card = norns.card(TITLE)
    link(norns, card, None, "source", "PROJ-1", "https://example.com/a (b)|c")
    norns.approve(norns.claim(card).submit("first")["request"])
    norns.reject(norns.claim(card).submit("first")["request"], "Too\nweak.")
    lease = norns.claim(card)
    link(norns, card, "code", "pull_request", "acme/app#3", "javascript:alert(1)")
    norns.approve(lease.submit("second")["request"])
    norns.card("New", external_id="X-9", depends_on=[card])
    return lambda *arguments: cli(norns, "card", "trace", *arguments)


@pytest.mark.both_databases
def test_the_trail_keeps_every_round_and_the_matrix_only_what_stands(trace):
    steps = trace("b-1", "--json").json["steps"]
    assert [(each["stage"], each["status"], each["commit"], len(each["links"])) for each in steps] == [
        ("code", "accepted", "first", 0),
        ("review", "rejected", "first", 0),
        ("code", "accepted", "second", 1),
        ("review", "ready", None, 0),
    ]
    text = trace("B-1").out
    assert "accepted, then sent back" in text and "rejected by admin" in text and "Too weak." in text
    worked, new = trace("--board", "--format", "json").json
    assert (worked["commits"], [each["request"] for each in worked["approvals"]]) == (["second"], ["R-3"])
    assert (new["sources"][0]["ref"], new["builds_on"][0]["ref"], new["approvals"]) == ("X-9", "PROJ-1", [])


@pytest.mark.parametrize("arguments", [["--board", "b"], ["B-1", "--format", "markdown"]])
def test_text_stays_text_in_markdown(trace, arguments):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(trace(*arguments).out)
    tokens = [child for block in blocks for child in block.children or ()]
    assert {each.type for each in tokens} == {"text", "link_open", "link_close"}
    assert {each.attrs["href"] for each in tokens if each.attrs} == {"https://example.com/a%20%28b%29%7Cc"}
    assert any(each.content.endswith(TITLE) for each in tokens)


def test_text_stays_text_in_a_spreadsheet(trace):
    rows = list(csv.DictReader(io.StringIO(trace("--board", "--format", "csv").out)))
    assert [row["Card"] for row in rows] == ["B-1", "B-2"]
    assert rows[0]["Title"] == "'" + TITLE.replace(";@", ";'@")
    assert trace("B-1", "--format", "csv").out.count("\n") == 2


def test_a_wrong_card_or_board_prints_one_line_and_no_table(trace):
    for arguments in ([], ["B-1", "--board", "b"], ["B-9"], ["--board", "absent"]):
        result = trace(*arguments)
        assert (bool(result.status), result.out, result.err.count("\n")) == (True, "", 1)
    assert trace("--board", "default", "--json").json == []
