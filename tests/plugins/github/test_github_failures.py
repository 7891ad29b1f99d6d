import logging
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from github.Requester import HTTPRequestsConnectionClass

from tests.standins.http import LOGIN_PAGE
from tests.standins.http_tools import refusal


@pytest.fixture(autouse=True)
def issue(github):
    return github.add_issue("First")


def test_nothing_sleeps_between_reads_or_writes(run, sleeps):
    for number in range(4):
        run.call("github_get_issue", number=1)
        run.call("github_add_comment", number=1, body=str(number))
    assert sleeps == []


def test_writes_wait_their_turn_once_a_minutes_allowance_is_used(start, sleeps):
    run = start(writes_per_minute="2")
    for number in range(3):
        run.call("github_add_comment", number=1, body=str(number))
    assert len(sleeps) == 1
    assert 30 < sleeps[0] <= 60


@pytest.mark.parametrize(
    ("status", "headers", "message", "wait"),
    [
        (403, {"X-RateLimit-Remaining": "0"}, "API rate limit exceeded", 3000),
        (403, {"Retry-After": "120"}, "You have exceeded a secondary rate limit", 120),
        (403, {}, "You have exceeded a secondary rate limit", 60),
        (429, {"Retry-After": "7"}, "Slow down", 7),
        (429, {}, "Slow down", 60),
        (503, {"Retry-After": "30"}, "Maintenance", 30),
    ],
)
def test_a_rate_limit_comes_back_at_once_with_the_time_to_wait(
    run, github, sleeps, status, headers, message, wait
):
    reset = {"X-RateLimit-Reset": int(time.time()) + 3000}
    github.fail("GET", "/issues", status, {"message": message}, {**reset, **headers})
    refused = refusal(run, "github_get_issue", number=1)
    assert (refused.code, len(github.seen()), sleeps) == ("unavailable", 1, [])
    assert refused.details["retry_after"] == pytest.approx(wait, rel=0.01)


def test_a_missing_permission_is_no_rate_limit(run, github):
    github.fail(
        "GET", "/issues", 403, {"message": "Resource not accessible"}, {"X-RateLimit-Remaining": "4000"}
    )
    assert refusal(run, "github_get_issue", number=1).code == "not_allowed"


def test_a_read_is_retried_but_not_for_ever(run, github, sleeps):
    github.drop("GET", "/issues")
    github.fail("GET", "/issues", 502, b"Bad gateway")
    assert run.call("github_get_issue", number=1)["title"] == "First"
    assert len(github.seen()) == 3
    github.fail("GET", "/issues", 502, times=99)
    assert refusal(run, "github_get_issue", number=1).code == "unavailable"
    assert len(github.seen()) == 3


@pytest.mark.parametrize("status", [202, 410])
def test_not_ready_and_gone_are_errors_after_one_request(run, github, sleeps, status):
    github.fail("GET", "/search", status, {"message": "Later"}, times=99)
    assert refusal(run, "github_search_issues").code == "unavailable"
    assert (len(github.seen()), sleeps) == (1, [])


def test_a_login_page_is_named_and_not_shown(run, github):
    github.fail("GET", "/issues", 200, LOGIN_PAGE)
    message = refusal(run, "github_get_issue", number=1).message
    assert "login page" in message
    assert "sso-page-content" not in message


def test_a_write_to_a_server_that_is_down_is_known_not_to_have_happened(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = start(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        refused = refusal(run, "github_create_issue", title="New")
    assert (refused.code, "nothing was sent" in refused.message) == ("unavailable", True)


@pytest.mark.promise(7)
def test_no_secret_reaches_an_agent_or_a_log_from_github(run, github, caplog):
    caplog.set_level(logging.DEBUG)
    token = github.settings["token"]
    github.fail("GET", "/issues", 422, {"message": f"Bad header: token {token}"})
    echoed = refusal(run, "github_get_issue", number=1)
    github.tokens.clear()
    rejected = refusal(run, "github_get_issue", number=1)
    assert "Bad header" in echoed.message
    assert "norns connector test github" in rejected.message
    assert token not in f"{echoed.as_json()}{rejected.as_json()}{caplog.text}"


def test_calls_on_several_threads_each_get_their_own_answer(run, github, monkeypatch):
    for _ in range(3):
        github.add_issue()
    together, original = Barrier(4, timeout=20), HTTPRequestsConnectionClass.getresponse

    def after_all_have_stored_their_request(connection):
        together.wait()
        return original(connection)

    monkeypatch.setattr(HTTPRequestsConnectionClass, "getresponse", after_all_have_stored_their_request)
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda number: run.call("github_get_issue", number=number)["number"], range(1, 5))
    assert list(found) == [1, 2, 3, 4]
