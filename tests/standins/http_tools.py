"""Driving a plugin's tools against a stand-in, as an agent and a human would."""

import time

import pytest

from norns_mcp.api import MAX_RESULT, Refusal, size


def pages(run, tool, **args):
    """Every page of a result, each checked to be within the limit."""
    found = [run.call(tool, **args)]
    while found[-1]["has_more"]:
        found.append(run.call(tool, **args, cursor=found[-1]["cursor"]))
        assert len(found) < 500, "the cursor does not advance"
    assert max(map(size, found)) <= MAX_RESULT
    return found


def rows(found, name):
    return [row for page in found for row in page.get(name, ())]


def refusal(run, tool, **args):
    with pytest.raises(Refusal) as raised:
        run.call(tool, **args)
    return raised.value


def shown(norns, held):
    """The arguments that the human is shown for a held write."""
    return norns.review(held["request"])["shown"]["args"]


def links(norns):
    """The kind and address of each link that the first card has gained."""
    return [
        (each["data"]["of"], each["data"]["url"]) for each in norns.events("T-1") if each["kind"] == "linked"
    ]


def start(norns, kind, settings, confirm_writes):
    """Claims a stage that has the plugin's tools. A setting of None is left out."""
    norns.board(tools=[kind], confirm_writes=confirm_writes)
    connect(norns, kind, settings)
    norns.card("Add a greeting")
    return norns.claim()


def connect(norns, kind, settings):
    norns.connector(kind, **{name: value for name, value in settings.items() if value is not None})


@pytest.fixture
def sleeps(monkeypatch):
    """The pauses that were asked for, none of which is made."""
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked
