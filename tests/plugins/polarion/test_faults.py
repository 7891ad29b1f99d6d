import pytest

from tests.plugins.polarion.support import WRITES
from tests.plugins.upstream.support import refusal
from tests.standins.http import LOGIN_PAGE
from tests.standins.polarion_data import html

pytestmark = pytest.mark.parametrize("connected", ["own WSDLs"], indirect=True)

SEARCH = "queryWorkItemsLimited"


@pytest.mark.promise(6)
@pytest.mark.parametrize("tool", WRITES)
def test_a_remote_write_is_never_sent_twice_when_polarion_commits_and_hangs_up(stocked, run, links, tool):
    operation, arguments = WRITES[tool]
    stocked.drop_call(operation)
    assert run.call(f"polarion_{tool}", **arguments)["url"] == links()[0][2]
    assert stocked.operations.count(operation) == 1


@pytest.mark.parametrize("tool", WRITES)
def test_a_write_that_cannot_be_found_is_left_to_a_human(kit, stocked, run, links, tool):
    operation, arguments = WRITES[tool]
    stocked.drop_call(operation, commit=False)
    lost = refusal(run.call, f"polarion_{tool}", **arguments)
    assert (lost.code, stocked.operations.count(operation), links()) == ("outcome_unknown", 1, [])
    kit.answer(lost.details["request"], "resend")
    assert [write["status"] for write in run.wait()] == ["done"]


@pytest.mark.parametrize("tool", ["create_work_item", "add_comment"])
def test_an_earlier_twin_is_not_taken_for_a_lost_write(kit, stocked, run, tool):
    operation, arguments = WRITES[tool]
    kit.claim(kit.card(board="direct")).call(f"polarion_{tool}", **arguments)
    stocked.drop_call(operation, commit=False)
    assert refusal(run.call, f"polarion_{tool}", **arguments).code == "outcome_unknown"


def test_an_action_that_keeps_the_status_is_never_assumed_to_have_happened(polarion, run):
    id = polarion.add_item("Stop", status="inprogress")
    polarion.drop_call("performWorkflowAction", commit=False)
    assert refusal(run.call, "polarion_transition_work_item", id=id, action="ping").code == "outcome_unknown"


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (502, None, "outcome_unknown"),
        (200, LOGIN_PAGE, "outcome_unknown"),
        (401, None, "unavailable"),
        (429, None, "unavailable"),
    ],
)
def test_a_failed_write_is_not_resent(stocked, run, status, body, code):
    stocked.fail_call("addComment", status, body)
    assert refusal(run.call, "polarion_add_comment", **WRITES["add_comment"][1]).code == code
    assert stocked.operations.count("addComment") == 1


def test_a_write_that_cannot_be_read_back_is_not_reported_as_failed(stocked, run):
    stocked.fail_call("getWorkItemById", 502, times=2, after=1)
    assert run.call("polarion_add_comment", **WRITES["add_comment"][1])["confirmed"] is False
    assert len(stocked.item("BRK-1")["comments"]) == 1


def test_a_missing_permission_is_named(stocked, run):
    stocked.fault_call("addComment", "com.polarion.platform.security.PermissionDeniedException: no comments")
    refused = refusal(run.call, "polarion_add_comment", **WRITES["add_comment"][1])
    assert (refused.code, refused.message) == (
        "not_allowed",
        "Polarion refused: PermissionDeniedException: no comments. Tell the user.",
    )


def test_a_read_survives_one_dropped_connection(stocked, run):
    stocked.drop_call(SEARCH)
    assert len(run.call("polarion_search_work_items")["items"]) == 2


def test_a_busy_client_logs_in_again_when_its_session_has_ended(stocked, run):
    stocked.sessions.clear()
    assert len(run.call("polarion_search_work_items")["items"]) == 2
    assert stocked.operations == [SEARCH, "logInWithToken", SEARCH]


@pytest.mark.parametrize(
    ("status", "body", "times"), [(410, None, 1), (502, None, 2), (200, LOGIN_PAGE, 1), (302, None, 1)]
)
def test_a_failed_search_is_an_error_and_not_an_empty_result(polarion, run, status, body, times):
    polarion.fail_call(SEARCH, status, body, {"Location": polarion.url}, times=times)
    refused = refusal(run.call, "polarion_search_work_items")
    assert (refused.code, polarion.operations) == ("unavailable", [SEARCH] * times)
    assert ("login page" if body else str(status)) in refused.message
    assert "sso-page-content" not in refused.message


def test_a_rate_limit_gives_the_time_to_wait(polarion, run):
    polarion.fail_call(SEARCH, 429, headers={"Retry-After": "120"})
    refused = refusal(run.call, "polarion_search_work_items")
    assert (refused.code, refused.details["retry_after"], polarion.operations) == (
        "unavailable",
        120,
        [SEARCH],
    )


def test_a_held_transition_shows_both_statuses_and_is_refused_once_stale(kit, stocked, held):
    request = held.call("polarion_transition_work_item", id="BRK-1", action="Start Progress")["request"]
    assert "'from_status': 'open', 'to_status': 'inprogress'" in str(kit.review(request))
    stocked.item("BRK-1")["status"] = {"id": "done"}
    kit.approve(request)
    assert held.wait()[0]["error"] == "conflict"
    assert "performWorkflowAction" not in stocked.operations


def test_a_held_description_does_not_overwrite_a_later_edit(kit, stocked, held):
    request = held.call("polarion_update_work_item", id="BRK-1", description="Mine", format="text")["request"]
    stocked.item("BRK-1")["description"] = html("Theirs")
    kit.approve(request)
    assert held.wait()[0]["error"] == "conflict"
    assert stocked.item("BRK-1")["description"] == html("Theirs")


def test_a_repeated_call_is_one_write(stocked, run):
    for tool in ("update_work_item", "add_comment", "record_test_result"):
        operation, arguments = WRITES[tool]
        assert run.call(f"polarion_{tool}", **arguments) == run.call(f"polarion_{tool}", **arguments)
        assert stocked.operations.count(operation) == 1
