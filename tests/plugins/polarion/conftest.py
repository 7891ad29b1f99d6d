"""A child process takes half a second to start, so the tests of a module share one hub and one server."""

import pytest

from norns_mcp.testing import Kit
from tests.standins import polarion_wsdl
from tests.standins.polarion import Polarion

BOARD = """
name = "{name}"
prefix = "{prefix}"
[[stage]]
name = "work"
tools = ["polarion"]
confirm_writes = {confirm}
"""


@pytest.fixture(scope="module", params=["own WSDLs", "real WSDLs"])
def connected(request, tmp_path_factory):
    real = request.param == "real WSDLs"
    if real and not polarion_wsdl.REAL.is_dir():
        pytest.skip("Polarion's own WSDLs are not in ../shared/specs")
    with Polarion(real_wsdl=real) as server, Kit(tmp_path_factory.mktemp("norns")) as kit:
        for name, confirm in (("direct", "false"), ("held", "true")):
            kit.board(BOARD.format(name=name, prefix=name.upper(), confirm=confirm))
        kit.connector("polarion", **server.settings)
        kit.claim(kit.card(board="direct")).call("polarion_search_work_items")
        yield kit, server


@pytest.fixture
def kit(connected):
    return connected[0]


@pytest.fixture
def polarion(connected):
    server = connected[1]
    server.clear()
    server.calls.clear()
    return server


@pytest.fixture
def stocked(polarion):
    polarion.add_item("Stop", "<p>In 40 m</p>")
    polarion.add_item("Brake test", type="testcase")
    polarion.add_item("Theirs", project="OTHER")
    polarion.add_run("R1")
    return polarion


@pytest.fixture
def run(kit, polarion):
    """A stage whose writes are sent at once."""
    return kit.claim(kit.card(board="direct"))


@pytest.fixture
def held(kit, polarion):
    """A stage whose writes wait for a human."""
    return kit.claim(kit.card(board="held"))


@pytest.fixture
def links(kit, run):
    def on_the_card():
        linked = [event["data"] for event in kit.events(run.card) if event["kind"] == "linked"]
        return [(each["of"], each["ref"], each["url"]) for each in linked]

    return on_the_card
