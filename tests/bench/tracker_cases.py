"""What the trackers' stand-ins hold, and the arguments of each of their tools.

A case is given the stand-in and the round. A write differs from round to round, or the journal would answer it.
"""

from tests.standins.polarion_data import uri

TEXT = "Steps to reproduce the fault, and what was expected instead. " * 20
CODE = "".join(f"def step_{number}():\n    return {number}\n\n\n" for number in range(50))


def stock_github(github):
    for number in range(20):
        issue = github.add_issue(f"Issue {number}", TEXT)
    for _ in range(3):
        github.add_comment(issue, TEXT[:200])
    for number in range(5):
        github.add_comment(_pull(github, f"stock-{number}"), TEXT[:200])
    sha = github.repo().branches["stock-0"]
    github.repo().check_runs += [
        {"id": id, "head_sha": sha, "name": f"test {id}", "status": "completed", "conclusion": "success"}
        for id in range(5)
    ]
    github.add_log(
        1, b"2026-01-05T10:00:00.0000000Z tests/test_app.py::test_step \x1b[32mPASSED\x1b[0m\n" * 1000
    )


def _branch(github, name):
    github.push(name, {"src/app.py": f"# {name}\n{CODE}"})
    return name


def _pull(github, branch):
    return github.add_pull(_branch(github, branch), body=TEXT)


def _mergeable(github, n):
    return {"number": _pull(github, f"merge-{n}")["number"], "sha": github.repo().branches[f"merge-{n}"]}


GITHUB = {
    "search_issues": lambda *_: {"text": "fault"},
    "get_issue": lambda *_: {"number": 20},
    "get_file": lambda *_: {"path": "src/app.py", "ref": "stock-0"},
    "list_pull_requests": lambda *_: {},
    "get_pull_request": lambda *_: {"number": 21},
    "get_pull_request_diff": lambda *_: {"number": 21},
    "get_checks": lambda *_: {"ref": "stock-0"},
    "get_job_log": lambda *_: {"job": 1},
    "create_issue": lambda _, n: {"title": f"Fault {n}", "body": TEXT},
    "update_issue": lambda _, n: {"number": 1, "title": f"Title {n}"},
    "add_comment": lambda _, n: {"number": 2, "body": f"Comment {n}"},
    "create_branch": lambda _, n: {"branch": f"new-{n}"},
    "commit_files": lambda _, n: {
        "message": "Change a file",
        "files": [{"path": "src/app.py", "content": f"# {n}\n{CODE}"}],
        "branch": "stock-1",
    },
    "create_pull_request": lambda github, n: {"head": _branch(github, f"pull-{n}"), "body": TEXT},
    "review_pull_request": lambda _, n: {"number": 23, "event": "comment", "body": f"Review {n}"},
    "merge_pull_request": _mergeable,
}


def stock_jira(jira):
    for number in range(20):
        issue = jira.add_issue(f"Issue {number}", TEXT)
    for _ in range(3):
        jira.add_comment(issue, TEXT[:200])


def _issue(jira):
    return jira.add_issue("An issue", TEXT)["key"]


def new_jira_issue(jira, _):
    return {"source": "jira", "query": _issue(jira)}


JIRA = {
    "search": lambda *_: {},
    "get_issue": lambda *_: {"key": "PROJ-20"},
    "get_create_fields": lambda *_: {"type": "Bug"},
    "list_transitions": lambda *_: {"key": "PROJ-1"},
    "find_users": lambda *_: {"query": "ann"},
    "create_issue": lambda _, n: {"summary": f"Fault {n}", "description": TEXT},
    "update_issue": lambda _, n: {"key": "PROJ-1", "summary": f"Title {n}"},
    "transition_issue": lambda jira, _: {"key": _issue(jira), "to": "In Progress"},
    "add_comment": lambda _, n: {"key": "PROJ-2", "body": f"Comment {n}"},
    "link_issues": lambda jira, _: {"key": _issue(jira), "relation": "blocks", "other": _issue(jira)},
    "add_remote_link": lambda jira, n: {"key": _issue(jira), "url": f"https://example.com/{n}"},
}


def stock_polarion(polarion):
    ids = [_item(polarion) for _ in range(30)]
    polarion.add_document("Spec/Brakes", "<p>Introduction</p>", {uri("BRK", id): None for id in ids[:10]})
    polarion.add_run("R", ids[:10])


def _item(polarion):
    return polarion.add_item("A requirement", f"<p>{TEXT[:200]}</p>")


def _waiting_case(polarion, n):
    polarion.add_run(f"R{n}", [f"BRK-{number}" for number in range(1, 11)])
    return {"run": f"R{n}", "test_case": "BRK-1", "result": "passed"}


POLARION = {
    "search_work_items": lambda *_: {"query": "type:requirement"},
    "get_work_item": lambda *_: {"id": "BRK-1"},
    "get_field_options": lambda *_: {"field": "severity"},
    "get_document": lambda *_: {"location": "Spec/Brakes"},
    "get_test_run": lambda *_: {"id": "R"},
    "create_work_item": lambda _, n: {"type": "task", "title": f"Task {n}"},
    "update_work_item": lambda _, n: {"id": "BRK-2", "title": f"Title {n}"},
    "transition_work_item": lambda polarion, _: {"id": _item(polarion), "action": "start"},
    "add_comment": lambda polarion, _: {"id": _item(polarion), "body": "Done.", "format": "markdown"},
    "link_work_items": lambda polarion, _: {
        "id": _item(polarion),
        "role": "verifies",
        "target": _item(polarion),
    },
    "add_hyperlink": lambda polarion, _: {"id": _item(polarion), "url": "https://example.com/1"},
    "record_test_result": _waiting_case,
}
