from functools import partial

import pytest

from tests.standins.http import LOGIN_PAGE
from tests.standins.http_tools import links, refusal, shown

FILES = [{"path": "a.txt", "content": "new"}]

# tool, its arguments, the request that does the writing, how many requests in all, the kind of link
WRITES = [
    ("create_issue", {"title": "New", "labels": ["bug"]}, "POST /issues", 1, "issue"),
    ("update_issue", {"number": 1, "title": "Renamed", "state": "closed"}, "PATCH /issues/1", 1, "issue"),
    ("update_issue", {"number": 1, "body": "Other", "add_labels": ["bug"]}, "PATCH /issues/1", 3, "issue"),
    ("add_comment", {"number": 1, "body": "Hello"}, "POST /issues/1/comments", 1, "comment"),
    ("create_branch", {"branch": "next"}, "POST /git/refs", 2, "branch"),
    (
        "commit_files",
        {"branch": "main", "message": "M", "files": FILES},
        "PATCH /git/refs/heads/main",
        7,
        "commit",
    ),
    ("create_pull_request", {"head": "other"}, "POST /pulls", 2, "pull_request"),
    ("review_pull_request", {"number": 2, "event": "approve"}, "POST /pulls/2/reviews", 2, "review"),
    ("merge_pull_request", {"number": 2}, "PUT /pulls/2/merge", 2, "merge"),
]


@pytest.fixture(params=WRITES, ids=lambda each: f"{each[0]}-{each[3]}")
def write(request, github):
    tool, args, sent, count, kind = request.param
    github.add_issue("Old", "Text")
    sha = github.push("work", {"a.txt": "a"})
    github.push("other", {"b.txt": "b"})
    github.add_pull("work")
    verb, path = sent.split()
    return (
        f"github_{tool}",
        {**args, "sha": sha} if kind == "merge" else args,
        (verb, f"{path}$"),
        count,
        kind,
    )


def test_a_write_makes_the_fewest_requests_and_links_the_card(norns, run, github, write):
    tool, args, sent, count, kind = write
    result = run.call(tool, **args)
    assert (len(github.seen()), len(github.sent(*sent))) == (count, 1)
    assert links(norns) == [(kind, result["url"])]


@pytest.mark.promise(6)
def test_a_write_whose_answer_is_lost_is_found_and_never_sent_twice(norns, run, github, write):
    tool, args, sent, _, kind = write
    github.now = partial(github.now, -86400)  # Norns's clock is a day ahead.
    github.drop(*sent)
    assert run.call(tool, **args)["url"].startswith(f"{github.origin}/acme/app/")
    assert len(github.sent(*sent)) == 1
    assert [each[0] for each in links(norns)] == [kind]


@pytest.mark.promise(6)
def test_a_write_that_cannot_be_found_is_left_to_a_human_and_never_sent_twice(norns, run, github, write):
    tool, args, sent, _, _ = write
    github.fail(*sent, 502, b"Bad gateway")
    assert refusal(run, tool, **args).code == "outcome_unknown"
    assert (len(github.sent(*sent)), links(norns)) == (1, [])


def test_somebody_elses_identical_comment_is_not_taken_for_the_lost_one(run, github):
    github.add_comment(github.add_issue(), "Hello")
    github.drop("POST", "/comments", commit=False)
    assert refusal(run, "github_add_comment", number=1, body="Hello").code == "outcome_unknown"


def test_a_login_page_is_no_success(run, github):
    github.fail("POST", "/issues", 200, LOGIN_PAGE)
    assert refusal(run, "github_create_issue", title="New").code == "outcome_unknown"


def test_a_rate_limited_write_was_not_made_and_can_be_tried_again(run, github):
    github.fail("POST", "/issues", 403, {"message": "Secondary rate limit"}, {"Retry-After": "120"})
    refused = refusal(run, "github_create_issue", title="New")
    assert (refused.code, refused.details["retry_after"]) == ("unavailable", 120)
    assert run.call("github_create_issue", title="New")["number"] == 1


def test_the_mark_that_finds_a_write_is_not_shown_and_outlasts_an_edit(run, github):
    run.call("github_create_issue", title="New", body="Text")
    run.call("github_update_issue", number=1, body="Other")
    assert run.call("github_get_issue", number=1)["body"] == "Other"
    assert github.issue(1)["body"].startswith("Other\n\n<!-- norns:")


def test_ticking_a_checkbox_changes_nothing_else(run, github):
    body = (
        "Returns Promise<string> & <b>more</b>\r\n\r\n- [ ] one\r\n- [ ] two\r\n<!-- keep -->\r\n"
        + "z " * 9000
    )
    github.add_issue(body=body)
    run.call(
        "github_update_issue", number=1, old_text="- [ ] one\n- [ ] two", new_text="- [ ] one\n- [x] two"
    )
    assert github.issue(1)["body"] == body.replace("[ ] two", "[x] two")
    assert github.sent("PATCH")[0].body.keys() == {"body"}


def test_a_body_that_was_read_can_be_saved_whole(run, github):
    github.add_issue(body="Returns Promise<string>\r\n- [ ] done")
    read = run.call("github_get_issue", number=1)["body"]
    run.call("github_update_issue", number=1, body=read.replace("[ ]", "[x]"))
    assert github.issue(1)["body"] == "Returns Promise<string>\r\n- [x] done"


def test_a_truncated_body_is_never_written_back(run, github):
    github.add_issue(body="word " * 4000)
    read = run.call("github_get_issue", number=1)["body"]
    assert "old_text" in refusal(run, "github_update_issue", number=1, body=read).message
    assert not github.sent("PATCH")


def test_an_edit_made_while_the_write_was_held_is_not_overwritten(norns, start, github):
    run, issue = start(confirm_writes=True), github.add_issue(body="First")
    held = run.call("github_update_issue", number=1, body="Mine")
    issue["body"] = "Theirs"
    norns.approve(held["request"])
    assert run.wait()[0]["error"] == "conflict"
    assert issue["body"] == "Theirs"


def test_labels_are_added_and_removed_without_touching_the_others(run, github):
    issue = github.add_issue(labels=["bug", "Triage"])
    run.call("github_update_issue", number=1, add_labels=["ready", "BUG"], remove_labels=["triage"])
    assert issue["labels"] == ["bug", "ready"]


def test_labels_that_github_drops_are_reported(run, github):
    github.can_push = False
    assert "bug" in run.call("github_create_issue", title="New", labels=["bug"])["warning"]


@pytest.mark.parametrize(
    ("tool", "args", "code"),
    [
        ("create_issue", {"title": " "}, "invalid"),
        ("create_issue", {"title": "t", "body": "x" * 70_000}, "too_large"),
        ("update_issue", {"number": 1}, "invalid"),
        ("update_issue", {"number": 1, "body": "a a"}, "invalid"),
        ("update_issue", {"number": 1, "old_text": "a"}, "invalid"),
        ("update_issue", {"number": 1, "old_text": "a", "new_text": "b"}, "invalid"),
        ("update_issue", {"number": 1, "old_text": "z", "new_text": "b"}, "conflict"),
        ("create_branch", {"branch": "a/../b"}, "invalid"),
        ("commit_files", {"branch": "main", "message": "m", "files": [{"path": "a"}]}, "invalid"),
        ("commit_files", {"branch": "main", "message": "m", "files": FILES * 2}, "invalid"),
        (
            "commit_files",
            {"branch": "main", "message": "m", "files": [{"path": "../a", "content": ""}]},
            "invalid",
        ),
        ("create_pull_request", {}, "invalid"),
        ("create_pull_request", {"head": "main"}, "invalid"),
        ("review_pull_request", {"number": 1, "event": "request_changes"}, "invalid"),
        ("merge_pull_request", {"number": 1}, "invalid"),
        ("merge_pull_request", {"number": 1, "sha": "abc123"}, "invalid"),
    ],
)
def test_a_write_that_cannot_work_is_refused_before_a_human_is_asked(start, github, tool, args, code):
    github.add_issue(body="a a")
    assert refusal(start(confirm_writes=True), f"github_{tool}", **args).code == code


def test_the_human_sees_the_repository_and_the_commit_that_are_used(norns, start, github):
    run, sha = start(confirm_writes=True), github.repo().branches["main"]
    held = run.call("github_create_branch", branch="next")
    assert shown(norns, held) == {"repo": "acme/app", "branch": "next", "start": sha}
    github.push("main", {"later": "x"})
    norns.approve(held["request"])
    run.wait()
    assert github.repo().branches["next"] == sha


def test_a_branch_a_commit_and_a_pull_request_can_be_held_together(norns, start, github):
    run = start(confirm_writes=True)
    held = [
        run.call("github_create_branch", branch="next"),
        run.call("github_commit_files", branch="next", message="Add", files=FILES),
        run.call("github_create_pull_request", head="next"),
    ]
    assert {each.method for each in github.requests} == {"GET"}
    for each in held:
        norns.approve(each["request"])
    assert [each["status"] for each in run.wait()] == ["done"] * 3
    assert (github.issue(1)["title"], github.files("next")["a.txt"][1]) == ("Add a greeting", b"new")


def test_one_commit_adds_changes_and_deletes_and_keeps_a_script_executable(run, github):
    github.push("main", {"bin/run": "old"}, mode="100755")
    files = [
        {"path": "bin/run", "content": "new"},
        {"path": "src/deep/empty.py", "content": ""},
        {"path": "README.md", "delete": True},
    ]
    assert (
        run.call("github_commit_files", branch="main", message="M", files=files)["sha"]
        == github.repo().branches["main"]
    )
    assert github.files("main") == {"bin/run": ("100755", b"new"), "src/deep/empty.py": ("100644", b"")}


def test_a_commit_goes_on_top_of_other_work_but_never_over_it(run, github):
    parent = github.push("main", {"a.txt": "old"})
    github.push("main", {"b.txt": "theirs"})
    commit = {"branch": "main", "message": "M", "parent": parent}
    run.call("github_commit_files", files=FILES, **commit)
    assert (
        refusal(run, "github_commit_files", files=[{"path": "b.txt", "content": "x"}], **commit).code
        == "conflict"
    )
    assert [github.files("main")[path][1] for path in ("a.txt", "b.txt")] == [b"new", b"theirs"]


def test_repeating_a_commit_makes_no_empty_one(run, github):
    first = run.call("github_commit_files", branch="main", message="M", files=FILES)
    again = run.call("github_commit_files", branch="main", message="M", files=FILES)
    assert (again["sha"], again["unchanged"]) == (first["sha"], True)


def test_a_commit_cut_off_before_the_branch_moves_is_known_not_to_have_happened(run, github):
    github.drop("POST", "/git/commits")
    assert refusal(run, "github_commit_files", branch="main", message="M", files=FILES).code == "unavailable"
    assert "a.txt" not in github.files("main")


def test_a_pull_request_needs_a_pushed_branch_without_one(run, github):
    assert "Push it first" in refusal(run, "github_create_pull_request", head="unpushed").message
    github.push("work", {"a": "a"})
    github.add_pull("work")
    assert refusal(run, "github_create_pull_request", head="work").code == "conflict"


def test_a_review_is_of_the_commit_that_the_human_saw(norns, start, github):
    run, sha, pull = start(confirm_writes=True), github.push("work", {"a": "a"}), github.add_pull("work")
    lines = [{"path": "a", "line": 1, "body": "Why?"}]
    held = run.call(
        "github_review_pull_request", number=1, event="request_changes", body="No", comments=lines
    )
    github.push("work", {"a": "later"})
    norns.approve(held["request"])
    run.wait()
    assert [(each["state"], each["commit_id"]) for each in pull["pull"]["reviews"]] == [
        ("CHANGES_REQUESTED", sha)
    ]
    assert run.call("github_get_pull_request", number=1)["review_comments"][0]["body"] == "Why?"


def test_a_head_that_moved_is_not_merged(norns, start, github):
    run, sha, pull = start(confirm_writes=True), github.push("work", {"a": "a"}), github.add_pull("work")
    held = run.call("github_merge_pull_request", number=1, sha=sha)
    github.push("work", {"a": "unreviewed"})
    norns.approve(held["request"])
    assert run.wait()[0]["error"] == "conflict"
    assert refusal(run, "github_merge_pull_request", number=1, sha=sha, method="squash").code == "conflict"
    assert (pull["state"], len(github.sent("PUT"))) == ("open", 1)


@pytest.mark.promise(6)
@pytest.mark.parametrize("status", [202, 303])
def test_a_write_that_was_accepted_without_a_result_is_never_sent_twice(run, github, status):
    github.fail("POST", "/issues", status, {}, {"Location": github.url}, commit=True)
    assert run.call("github_create_issue", title="New")["number"] == 1
    assert len(github.sent("POST")) == 1


@pytest.mark.parametrize("lost", [False, True])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_body_with_both_kinds_of_line_end_can_be_edited(run, github, end, lost):
    body = f"From a browser\r\nfrom a bot\n- [ ] one{end}- [ ] two"
    github.add_issue(body=body)
    if lost:
        github.drop("PATCH", "/issues/1")
    run.call("github_update_issue", number=1, old_text="one\n- [ ] two", new_text="one\n- [x] two")
    assert github.issue(1)["body"] == body.replace("[ ] two", "[x] two")
