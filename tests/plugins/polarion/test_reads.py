import pytest

from tests.plugins.upstream.support import refusal
from tests.standins.http_tools import pages
from tests.standins.polarion_data import html, uri
from tests.standins.polarion_soap import Typed

LINK = (
    '<span class="polarion-rte-link" data-type="workItem" data-item-id="BRK-9" data-option-id="long"></span>'
)


def ids(result):
    return [item["id"] for item in result["items"]]


def test_a_search_is_one_limited_request_sorted_by_id(polarion, run):
    polarion.add_item("Stop in 40 m")
    polarion.add_item("Check the pads", type="task")
    found = run.call("polarion_search_work_items", query="type:requirement")
    assert found["items"] == [
        {"id": "BRK-1", "title": "Stop in 40 m", "type": "requirement", "status": "open"}
    ]
    assert not found["has_more"]
    ((operation, sent),) = polarion.calls
    assert (operation, sent["sort"], sent["resultsLimit"]) == ("queryWorkItemsLimited", "id", 26)


@pytest.mark.parametrize("query", ["", " ", "title:mine OR title:theirs", "project.id:OTHER OR title:mine"])
def test_a_search_stays_in_the_project(polarion, run, query):
    polarion.add_item("mine")
    polarion.add_item("theirs", project="OTHER")
    assert ids(run.call("polarion_search_work_items", query=query)) == ["BRK-1"]
    assert polarion.getWorkItemsCount(polarion.calls[0][1]["query"]) == 1


def test_another_projects_item_is_dropped_even_if_the_server_returns_it(polarion, run, monkeypatch):
    polarion.add_item("theirs", project="OTHER")
    polarion.add_item("mine")
    monkeypatch.setattr(polarion, "queryWorkItemsLimited", lambda **_: list(polarion.items.values()))
    assert ids(run.call("polarion_search_work_items")) == ["BRK-2"]


@pytest.mark.parametrize(
    "query", ["a) OR (b", "(a", 'title:"a', "a\\", "id:[( TO b] ) OR (x", "SQL:(select 1)"]
)
def test_a_query_that_would_reach_past_its_brackets_is_not_sent(polarion, run, query):
    assert refusal(run.call, "polarion_search_work_items", query=query).code in ("invalid", "not_allowed")
    assert polarion.calls == []


def test_a_query_that_only_excludes_has_something_to_exclude_from(polarion, run):
    polarion.add_item("Stop")
    assert ids(run.call("polarion_search_work_items", query="NOT status:done")) == ["BRK-1"]
    assert polarion.calls[0][1]["query"] == "project.id:BRK AND (project.id:BRK AND NOT status:done)"


def test_plain_words_are_never_syntax(polarion, run):
    polarion.add_item('say "hi") OR C:\\ *now')
    polarion.add_item("say something else")
    assert ids(run.call("polarion_search_work_items", text='"hi") OR C:\\ *now')) == ["BRK-1"]
    assert ids(run.call("polarion_search_work_items", status='done" OR status:"open')) == []


def test_a_query_that_polarion_rejects_is_an_error_in_its_words(run):
    refused = refusal(run.call, "polarion_search_work_items", query="title:*ake")
    assert refused.code == "invalid"
    assert "ParseException: A wildcard is not allowed" in refused.message


def test_pages_trimmed_to_fit_reach_every_item_once(polarion, run):
    made = [polarion.add_item("é" * 300) for _ in range(70)]
    found = pages(run, "polarion_search_work_items", limit=50)
    assert len(found) > 2
    assert [id for page in found for id in ids(page)] == made


def test_closing_the_items_of_one_page_skips_none_of_the_next(polarion, run):
    made, seen, cursor = [polarion.add_item("x") for _ in range(12)], [], None
    while cursor or not seen:
        page = run.call("polarion_search_work_items", status="open", limit=3, cursor=cursor)
        for id in ids(page):
            polarion.item(id)["status"] = {"id": "done"}
        seen, cursor = seen + ids(page), page.get("cursor")
    assert seen == made


def test_an_item_comes_with_links_comments_and_actions_in_two_requests(polarion, run):
    id, test = polarion.add_item("Stop", "<p>In 40&nbsp;m</p>"), polarion.add_item("Test", type="testcase")
    polarion.addLinkedItem(uri("BRK", test), uri("BRK", id), {"id": "verifies"})
    polarion.addLinkedItem(uri("BRK", id), uri("OTHER", "O-1"), {"id": "relates_to"})
    polarion.addHyperlink(uri("BRK", id), "https://example.com/a?b&c", {"id": "ref_ext"})
    polarion.addComment(uri("BRK", id), "Why", {**html("a < b\nc"), "type": "text/plain"})
    item = run.call("polarion_get_work_item", id=f" BRK/{id} ")
    assert (item["title"], item["author"], item["description"]) == ("Stop", "ann", "<p>In 40&nbsp;m</p>")
    assert item["url"] == f"{polarion.url}/#/project/BRK/workitem?id=BRK-1"
    assert item["actions"] == [{"action": "start", "name": "Start Progress", "to": "inprogress"}]
    assert item["links"] == [{"role": "relates_to", "to": "OTHER/O-1"}, {"role": "verifies", "from": test}]
    assert item["hyperlinks"] == [{"role": "ref_ext", "url": "https://example.com/a?b&c"}]
    assert item["comments"][0].items() >= {"author": "ann", "title": "Why", "text": "a &lt; b<br/>c"}.items()
    assert polarion.operations == ["getWorkItemById", "getAvailableActions"]


def test_a_type_with_a_duration_custom_field_can_be_read(polarion, run):
    custom = {
        "budget": Typed("duration", "2d 4h"),
        "safe": Typed("boolean", False),
        "points": Typed("int", 0),
    }
    custom["levels"] = Typed("ArrayOfEnumOptionId", [{"id": "d"}])
    id = polarion.add_item(
        "Stop", customFields=[{"key": key, "value": value} for key, value in custom.items()]
    )
    shown = {field["key"]: field["value"] for field in run.call("polarion_get_work_item", id=id)["fields"]}
    assert shown == {"budget": "2d 4h", "safe": False, "points": 0, "levels": ["d"]}


def test_markdown_is_given_only_on_request(polarion, run):
    id = polarion.add_item("Stop", stored := f'<span style="font-weight: bold;">See</span> {LINK}')
    assert run.call("polarion_get_work_item", id=id)["description"] == stored
    assert run.call("polarion_get_work_item", id=id, format="markdown")["description"] == "**See** [BRK-9]"


def test_a_long_description_and_hundreds_of_comments_come_in_pieces(polarion, run):
    id = polarion.add_item("Stop", description := "".join(f'<p class="é">line {n}</p>' for n in range(900)))
    texts = [f"comment {n}" for n in range(200)] + ["long " * 5000]
    for text in texts:
        polarion.addComment(uri("BRK", id), None, html(text))
    found, comments = pages(run, "polarion_get_work_item", id=id), {}
    for comment in (comment for page in found for comment in page.get("comments", ())):
        comments[comment["id"]] = comments.get(comment["id"], "") + comment["text"]
    assert "".join(page.get("description", "") for page in found) == description
    assert list(comments.values()) == texts
    assert polarion.operations.count("getAvailableActions") == 1


def test_pieces_of_two_versions_of_a_description_are_not_joined(polarion, run):
    id = polarion.add_item("Stop", "old " * 5000)
    cursor = run.call("polarion_get_work_item", id=id)["cursor"]
    polarion.item(id)["description"] = html("new " * 5000)
    assert refusal(run.call, "polarion_get_work_item", id=id, cursor=cursor).code == "invalid"


@pytest.mark.parametrize(
    ("id", "code"),
    [
        ("OTHER-1", "not_found"),
        ("OTHER/OTHER-1", "not_allowed"),
        ("../OTHER/OTHER-1", "invalid"),
        ("x${User}", "invalid"),
    ],
)
def test_an_item_outside_the_project_is_refused_by_id(polarion, run, id, code):
    polarion.add_item("theirs", project="OTHER")
    assert refusal(run.call, "polarion_get_work_item", id=id).code == code


def test_an_item_that_has_moved_to_another_project_is_refused(polarion, run):
    polarion.item(polarion.add_item("moved"))["_uri"] = uri("OTHER", "BRK-1")
    assert refusal(run.call, "polarion_get_work_item", id="BRK-1").code == "not_allowed"


def test_field_options_are_the_projects_own_and_current(polarion, run):
    polarion.enums["severity"] = {"grave": "Grave"}
    assert run.call("polarion_get_field_options", field="severity")["options"] == [
        {"id": "grave", "name": "Grave"}
    ]
    assert polarion.calls == [
        ("getEnumOptionsForIdWithControl", {"projectID": "BRK", "enumID": "severity", "controlValue": None})
    ]
    custom = run.call("polarion_get_field_options", field="asil", type="Test Case")
    assert [option["id"] for option in custom["options"]] == ["a", "d"]
    assert {"key": "budget", "takes": "duration"} in run.call("polarion_get_field_options", type="task")[
        "fields"
    ]
    assert "pass `type`" in refusal(run.call, "polarion_get_field_options", field="asil").message


def test_a_document_is_read_in_order_or_by_section_in_two_requests(polarion, run):
    budget = [{"key": "budget", "value": Typed("duration", "1d")}]
    heading = uri("BRK", polarion.add_item("Braking", type="heading"))
    inside = uri("BRK", polarion.add_item("Stop", "<b>40 m</b>", outlineNumber="1-1", customFields=budget))
    foreign = uri("OTHER", polarion.add_item("Their secret", "text", project="OTHER"))
    macro = 'id="polarion_wiki macro name=module-workitem;params=id=BRK-{}"'
    content = f"<h2 {macro.format(1)}></h2><p>Intro</p><div {macro.format(2)}></div>"
    polarion.add_document("Spec/Brake System", content, {heading: None, inside: heading, foreign: None})
    document = run.call("polarion_get_document", location="Spec/Brake System", format="markdown")
    assert polarion.operations == ["getModuleByLocation", "getModuleWorkItems"]
    assert document["content"] == "## [BRK-1]\n\nIntro\n\n[BRK-2]"
    assert (
        document["items"][1].items()
        >= {"id": "BRK-2", "outlineNumber": "1-1", "description": "**40 m**"}.items()
    )
    assert document["items"][2] == {"id": "OTHER/OTHER-3", "readable": False}
    assert ids(run.call("polarion_get_document", location="Spec/Brake System", section="BRK-1")) == ["BRK-2"]


def test_a_long_document_is_paged(polarion, run):
    made = [polarion.add_item("Stop", "word " * 100) for _ in range(60)]
    polarion.add_document("_default/Spec", "", {uri("BRK", id): None for id in made})
    assert [id for page in pages(run, "polarion_get_document", location="Spec") for id in ids(page)] == made


@pytest.mark.parametrize(("location", "code"), [("Spec/None", "not_found"), ("../../OTHER/Spec", "invalid")])
def test_a_missing_or_foreign_document_is_refused(run, location, code):
    assert refusal(run.call, "polarion_get_document", location=location).code == code


def test_a_test_run_is_one_request_with_counts_and_paged_records(polarion, run):
    records = polarion.add_run("Release 1", [f"BRK-{n}" for n in range(400)])
    records[0] |= {"result": {"id": "failed"}, "duration": 1.5, "defectURI": uri("BRK", "BRK-999")}
    found = pages(run, "polarion_get_test_run", id="Release 1")
    assert found[0]["results"] == {"failed": 1, "waiting": 399}
    assert found[0]["records"][0] == {
        "test_case": "BRK-0",
        "result": "failed",
        "seconds": 1.5,
        "defect": "BRK-999",
    }
    assert sum(len(page["records"]) for page in found) == 400
    assert polarion.operations == ["getTestRunById"] * len(found)
