import subprocess

import pytest

from norns_mcp.api import hookimpl
from tests.standins.http_tools import refusal
from tests.support.cli import cli

ARGS = {
    "search_issues": {},
    "get_issue": {"number": 1},
    "get_file": {},
    "list_pull_requests": {},
    "get_pull_request": {"number": 1},
    "get_pull_request_diff": {"number": 1},
    "get_checks": {"ref": "main"},
    "get_job_log": {"job": 1},
    "create_issue": {"title": "t"},
    "update_issue": {"number": 1, "title": "t"},
    "add_comment": {"number": 1, "body": "b"},
    "create_branch": {"branch": "b"},
    "commit_files": {"branch": "b", "message": "m", "files": [{"path": "a", "content": ""}]},
    "create_pull_request": {"head": "b"},
    "review_pull_request": {"number": 1, "event": "approve"},
    "merge_pull_request": {"number": 1, "sha": "0" * 40},
}


def test_no_tool_reaches_a_repository_outside_the_scope(run, github):
    assert {each["name"] for each in run.tools} == {f"github_{name}" for name in ARGS}
    for tool, args in ARGS.items():
        assert refusal(run, f"github_{tool}", **args, repo="rival/secret").code == "not_allowed", tool
    assert github.seen() == []


def test_a_scope_may_name_all_of_an_owners_repositories(start, github):
    run = start(repo=None, scope="acme/*")
    github.add_issue(repo="acme/api")
    assert run.call("github_get_issue", number=1, repo="Acme/API")["repo"] == "acme/api"
    assert run.call("github_search_issues", query="repo:acme/api")["total"] == 1
    assert "Name a repo" in refusal(run, "github_get_issue", number=1).message
    assert refusal(run, "github_get_issue", number=1, repo="acme-evil/api").code == "not_allowed"


def test_no_name_leads_out_of_the_repository(start, github):
    run = start(scope="acme/*")
    for tool, args in [
        ("get_file", {"path": "a b/../../x#y"}),
        ("get_file", {"path": "../../../rival/secret/contents"}),
        ("get_file", {"repo": "acme/.."}),
        ("get_file", {"repo": "acme/app/../../rival/secret"}),
        ("get_checks", {"ref": "../../../rival/secret/commits/main"}),
        ("create_pull_request", {"head": "rival:main"}),
    ]:
        assert refusal(run, f"github_{tool}", **args).code == "invalid"
    assert github.seen() == []
    assert refusal(run, "github_get_file", path="%2e%2e/%2e%2e/x").code == "not_found"
    assert github.seen() == ["GET /repos/acme/app/contents/%252e%252e/%252e%252e/x"]


def test_a_search_neither_finds_nor_counts_anything_outside_the_scope(run, github):
    github.add_issue("merger", repo="rival/secret")
    assert run.call("github_search_issues", query="nothing OR merger")["total"] == 0
    for query in (
        "repo:rival/secret",
        "REPO:rival/secret",
        "org:rival",
        "x OR (user:rival)",
        "x) OR (merger",
        '"a',
    ):
        assert refusal(run, "github_search_issues", query=query).code in ("not_allowed", "invalid")
    assert len(github.seen()) == 1


def test_results_from_another_repository_are_never_passed_on(run, github):
    stray = {"repository_url": f"{github.url}/repos/rival/secret"}
    github.fail("GET", "/search", 200, {"total_count": 1, "items": [stray]})
    assert refusal(run, "github_search_issues").code == "not_allowed"


def test_an_issue_that_was_transferred_is_not_followed(run, github):
    secret = github.add_issue("Merger", repo="rival/secret")
    moved = f"{github.url}/repos/rival/secret/issues/1"
    github.fail("GET", "/app/issues/1", 301, None, {"Location": moved})
    github.fail("POST", "/app/issues/1", 301, None, {"Location": f"{moved}/comments"})
    assert "moved" in refusal(run, "github_get_issue", number=1).message
    assert refusal(run, "github_add_comment", number=1, body="Hello").code == "unavailable"
    assert (len(github.seen()), secret["comments"]) == (2, [])


@pytest.fixture
def checkout(norns, tmp_path):
    def checkout(origin):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for command in (
            ["init", "-b", "main"],
            ["commit", "--allow-empty", "-m", "Start"],
            ["remote", "add", "origin", origin],
        ):
            subprocess.run(["git", *identity, *command], cwd=tmp_path, check=True, capture_output=True)
        norns.start_in(tmp_path)

    return checkout


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("http://127.0.0.1/acme/api.git", "acme/api"),
        ("git@127.0.0.1:acme/api.git", "acme/api"),
        ("http://127.0.0.1/rival/secret.git", "acme/app"),
        ("http://127.0.0.2/acme/api.git", "acme/app"),
        ("../acme/api", "acme/app"),
    ],
)
def test_tools_default_to_the_workspaces_repository_when_it_is_in_scope(start, checkout, origin, expected):
    checkout(origin)
    assert start(scope="acme/*").call("github_search_issues")["repo"] == expected


def test_a_pull_request_defaults_to_the_cards_branch_and_title(norns, start, github):
    class Desk:
        @hookimpl
        def norns_workspace(self):
            return {"branch": "norns/t-1"}

    norns.install("desk", Desk())
    github.push("norns/t-1", {"a": "a"})
    made = start().call("github_create_pull_request")
    assert (made["head"], made["base"], made["title"]) == ("norns/t-1", "main", "Add a greeting")


@pytest.mark.parametrize("address", ["https://other.example/acme/app", "git@other.example:acme/app.git"])
def test_a_namesake_on_another_host_is_not_taken_for_the_connectors_repository(norns, run, github, address):
    github.add_issue()
    assert refusal(run, "github_add_comment", number=1, body="Hi", repo=address).code == "not_allowed"
    imported = cli(norns, "card", "import", "github", "https://other.example/acme/app/issues/1")
    assert ("not on the connector's host" in imported.err, github.requests) == (True, [])
