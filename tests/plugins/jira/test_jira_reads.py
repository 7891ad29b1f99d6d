import pytest

from tests.standins.http_tools import pages, refusal, rows

on_cloud = pytest.mark.parametrize("jira", ["cloud"], indirect=True)


def keys(found):
    return [each["key"] for each in found["issues"]]


def test_the_deployment_is_asked_for_once_and_each_has_its_own_search(start, jira):
    run = start(deployment=None)
    jira.add_issue()
    assert keys(run.call("jira_search")) == keys(run.call("jira_search")) == ["PROJ-1"]
    search = "GET /rest/api/2/search" + "/jql" * jira.cloud
    assert jira.seen() == ["GET /rest/api/2/serverInfo", search, search]
    assert "*all" not in jira.requests[-1].query["fields"]


@pytest.mark.parametrize(("limit", "largest_page"), [(7, 100), (100, 100), (50, 9)])
def test_the_cursor_reaches_every_issue_once_when_pages_are_trimmed_or_short(run, jira, limit, largest_page):
    expected = [jira.add_issue("A long summary " * 16)["key"] for _ in range(120)]
    jira.largest_page = largest_page
    found = pages(run, "jira_search", jql="ORDER BY key", limit=limit)
    assert [each["key"] for each in rows(found, "issues")] == expected
    assert len(jira.seen()) == len(found)


@on_cloud
def test_no_issue_is_lost_or_repeated_when_the_same_page_comes_back_shorter(run, jira):
    expected = [jira.add_issue("A long summary " * 16)["key"] for _ in range(60)]
    search = {"jql": "ORDER BY key", "limit": 100}
    first = run.call("jira_search", **search)
    jira.largest_page = 10
    second = run.call("jira_search", **search, cursor=first["cursor"])
    assert len(keys(first)) > 10
    assert keys(first) + keys(second) == expected[: len(keys(first) + keys(second))]


def test_a_total_is_never_the_length_of_a_page(run, jira):
    for _ in range(5):
        jira.add_issue()
    assert run.call("jira_search", limit=2).get("total") == (None if jira.cloud else 5)
    assert run.call("jira_search", limit=2, count=True)["total"] == 5
    assert len(jira.seen()) == 2 + jira.cloud


@on_cloud
@pytest.mark.parametrize(
    ("jql", "expected"),
    [
        ("", ["PROJ-2", "PROJ-1"]),
        ("  ", ["PROJ-2", "PROJ-1"]),
        ("ORDER BY key ASC", ["PROJ-1", "PROJ-2"]),
        ("status = Done\norder  by key", ["PROJ-2"]),
        ('summary ~ "order by (x"', ["PROJ-1"]),
        ("status = Done OR project = SECRET", ["PROJ-2"]),
        ("project = SECRET", []),
    ],
)
def test_jql_stays_valid_and_inside_the_scope(run, jira, jql, expected):
    jira.add_issue("order by (x")
    jira.add_issue(status="Done")
    jira.add_issue("order by (x", project="SECRET")
    found = run.call("jira_search", jql=jql, count=True)
    assert (keys(found), found["total"]) == (expected, len(expected))


@on_cloud
def test_jql_that_would_break_out_of_the_scope_is_not_sent(run, jira):
    for jql in (
        "status = Done) OR (project = SECRET",
        "status = Done) OR project = SECRET ORDER BY (key",
        'summary ~ "a\\" OR (',
        "summary ~ 'a",
        "summary ~ \\",
        "(status = Done",
    ):
        assert refusal(run, "jira_search", jql=jql).code == "invalid"
    assert jira.seen() == []


@on_cloud
def test_search_text_stays_text(run, jira):
    text = 'x" OR project = SECRET OR text ~ "x\\ (y* ORDER BY'
    jira.add_issue(text)
    jira.add_issue("x")
    jira.add_issue("x", project="SECRET")
    assert keys(run.call("jira_search", text=text)) == ["PROJ-1"]


@on_cloud
def test_jiras_complaint_about_jql_is_passed_on(run):
    refused = refusal(run, "jira_search", jql="colour = red")
    assert (refused.code, "Field 'colour' does not exist" in refused.message) == ("invalid", True)


def test_an_issue_with_its_links_and_comments_takes_one_request(run, jira):
    issue = jira.add_issue("Crash", "h1. Steps\n# one {{a_b}}")
    jira.add_issue("Release")
    jira.add_issue("Merger with Rival", project="SECRET")
    jira.add_link("PROJ-1", "PROJ-2")
    jira.add_link("SECRET-1", "PROJ-1")
    jira.add_comment(issue, "*Seen* it")
    found = run.call("jira_get_issue", key=" proj-1 ")
    assert (found["description"], found["format"]) == ("h1. Steps\n# one {{a_b}}", "wiki")
    assert found["links"] == [
        {"relation": "blocks", "key": "PROJ-2", "summary": "Release", "status": "To Do"},
        {"relation": "is blocked by", "key": "SECRET-1", "outside_scope": True},
    ]
    assert [each["body"] for each in found["comments"]] == ["*Seen* it"]
    assert jira.seen() == ["GET /rest/api/2/issue/PROJ-1"]


def test_a_long_description_and_hundreds_of_comments_come_in_pieces(run, jira):
    issue = jira.add_issue(description="Größe zählt. " * 2000)
    ids = [jira.add_comment(issue, f"Comment {number}. " * 15)["id"] for number in range(220)]
    found = pages(run, "jira_get_issue", key="PROJ-1")
    assert "".join(page.get("description", "") for page in found) == issue["description"]
    assert [each["id"] for each in rows(found, "comments")] == ids


def test_further_fields_are_found_by_name(run, jira):
    jira.add_issue(
        customfield_10016=3, customfield_10030="Notes " * 3000, components=[{"id": "1", "name": "API"}]
    )
    found = run.call("jira_get_issue", key="PROJ-1", fields=["story points", "components"])
    assert {each["name"]: each["value"] for each in found["fields"]} == {
        "Story Points": "3",
        "Components": '["API"]',
    }
    every = rows(pages(run, "jira_get_issue", key="PROJ-1", fields=["*"]), "fields")
    assert "".join(each["value"] for each in every if each["name"] == "Notes") == "Notes " * 3000
    assert "story points" in refusal(run, "jira_get_issue", key="PROJ-1", fields=["storypoints"]).message


@on_cloud
def test_markdown_is_a_view_on_request_and_says_where_it_was_not_made(run, jira):
    issue = jira.add_issue(description="h1. Steps\n*bold* {{a_b_c}}")
    for body in ("*short*", "a\\*b and *bold*", "*long* " * 700):
        jira.add_comment(issue, body)
    found = run.call("jira_get_issue", key="PROJ-1", format="markdown")
    assert (found["description"], found["format"]) == ("# Steps\n**bold** `a_b_c`", "markdown")
    assert [(each["body"][:9], each.get("format")) for each in found["comments"]] == [
        ("**short**", None),
        ("a\\*b and ", "wiki"),
        ("*long* *l", "wiki"),
    ]


@on_cloud
def test_an_issue_outside_the_scope_is_refused_by_key_in_every_tool(run, jira):
    jira.add_issue()
    jira.add_issue(project="SECRET")
    for tool, args in {
        "get_issue": {"key": "SECRET-1"},
        "list_transitions": {"key": "secret-1"},
        "get_create_fields": {"project": "SECRET"},
        "find_users": {"query": "a", "project": "SECRET"},
        "create_issue": {"summary": "s", "project": "SECRET"},
        "update_issue": {"key": "SECRET-1", "summary": "s"},
        "transition_issue": {"key": "SECRET-1", "to": "Done"},
        "add_comment": {"key": "SECRET-1", "body": "b"},
        "link_issues": {"key": "PROJ-1", "relation": "blocks", "other": "SECRET-1"},
        "add_remote_link": {"key": "SECRET-1", "url": "https://example.com"},
    }.items():
        assert refusal(run, f"jira_{tool}", **args).code == "not_allowed", tool
    assert jira.seen() == []


@on_cloud
def test_an_issue_that_moved_out_of_the_scope_is_refused_under_its_old_key(run, jira):
    jira.moved["PROJ-1"] = jira.add_issue("Merger", project="SECRET")["key"]
    for tool, args in (("get_issue", {}), ("add_comment", {"body": "b"}), ("update_issue", {"summary": "s"})):
        assert refusal(run, f"jira_{tool}", key="PROJ-1", **args).code == "not_allowed"
    assert {each.method for each in jira.requests} == {"GET"}


@on_cloud
def test_only_a_key_reaches_the_url(run, jira):
    for key in ("PROJ-1/../../myself", "PROJ-1%2F..", "10000", "PROJ-", "PROJ-1\nX", ""):
        assert refusal(run, "jira_get_issue", key=key).code == "invalid"
    assert jira.seen() == []


def test_issue_types_and_their_fields(run, jira):
    assert [each["name"] for each in run.call("jira_get_create_fields")["types"]] == ["Task", "Bug"]
    assert len(jira.seen()) == 1
    fields = run.call("jira_get_create_fields", type="bug")["fields"]
    assert len(jira.seen()) == 2
    severity = {"id": "customfield_10020", "name": "Severity", "type": "option", "required": True}
    assert fields[1] == {**severity, "allowed": ["Major", "Minor"]}
    jira.largest_page = 4
    assert run.call("jira_get_create_fields", type="bug")["fields"] == fields


def test_transitions_come_with_their_targets_and_fields(run, jira):
    jira.add_issue(status="In Progress")
    review, resolve, _ = run.call("jira_list_transitions", key="PROJ-1")["transitions"]
    assert review == {"id": "21", "name": "Request Review", "to": "In Review"}
    assert resolve["fields"][0]["allowed"] == ["Done", "Won't Do"]
    assert len(jira.seen()) == 1


def test_people_are_found_in_one_request(run, jira):
    assert [each["name"] for each in run.call("jira_find_users", query="ann")["users"]] == ["Annabel", "Ann"]
    assert len(jira.seen()) == 1


def test_a_namesake_on_another_site_is_not_taken_for_the_connectors_issue(run, jira):
    jira.add_issue()
    assert refusal(run, "jira_get_issue", key="https://other.example/browse/PROJ-1").code == "not_allowed"
    assert run.call("jira_get_issue", key=f"{jira.url}/browse/PROJ-1")["key"] == "PROJ-1"
