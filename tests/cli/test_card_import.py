import json
import tracemalloc
import unicodedata

import pytest

from norns_mcp.hub.imports.order import in_order
from tests.standins.github import GitHub
from tests.standins.jira import Jira
from tests.support.boards import board
from tests.support.cli import cli
from tests.support.imports import items_in, loader, opened
from tests.support.refusals import refused

CLEAN = 'id,title,body,priority\nA-1,Größe,"Two, ""short""\nlines",2\nA-2,Bell,,-1\n'
CARDS = [("A-1", "Größe", 'Two, "short"\nlines', 2), ("A-2", "Bell", "", -1)]
OBJECTS = [dict(zip(("id", "title", "body", "priority"), each, strict=True)) for each in CARDS]
SAVED = {
    "clean.csv": CLEAN,
    "excel.csv": "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,,\r\n",
    "german.csv": 'sep=;\nID;Title;Body;Priority\nA-1;Größe;"Two, ""short""\nlines";2,0\nA-2;Bell;;-1,0\n',
    "pasted.txt": "Title\t\t\nOur backlog, May\n\n Key \tTITLE\tPriority\tNotes\n"
    'A-1\tGröße\t2\t"Two, ""short""\nlines"\n\nA-2\tBell\t-1\n',
    "jira.csv": (
        "Summary,Issue key,Issue id,Priority,Labels,Labels,Description\n"
        'Größe,A-1,10001,Highest,x,y,"Two, ""short""\nlines"\nBell,A-2,10002,Low,,,\n'
    ),
    "list.json": "\ufeff" + json.dumps(OBJECTS, ensure_ascii=False),
    "lines.jsonl": "\n".join(map(json.dumps, OBJECTS)),
    "search.json": json.dumps(
        {
            "total": 2,
            "issues": [
                {
                    "id": "9",
                    "key": key,
                    "fields": {"summary": title, "description": body or None, "priority": {"name": name}},
                }
                for (key, title, body, _), name in zip(CARDS, ("Highest", "Low"), strict=True)
            ],
        }
    ),
}


@pytest.fixture
def load(norns, tmp_path):
    return loader(norns, tmp_path)


def cards(norns):
    found = [norns.call("card_get", card=each["id"]) for each in norns.call("card_list")["cards"][::-1]]
    return [(each["external_id"], each["title"], each["body"], each.get("priority", 0)) for each in found]


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_items(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    items = items_in(tmp_path / name)
    assert [(each.external_id, each.title, each.body, each.priority) for each in items] == CARDS


@pytest.mark.both_databases
def test_importing_again_makes_no_second_card(norns, load):
    first = load(SAVED["jira.csv"])
    assert "Created 2 cards on 'b': B-1, B-2" in first.out and "Read as: Jira" in first.out
    again = load(CLEAN.replace("Bell", "Horn") + "A-3,Lamp\n", "--json").json
    assert (again["cards"], again["existing"], again["differing"]) == (["B-3"], 2, ["B-2"])
    assert cards(norns)[:2] == CARDS


def test_rows_without_an_id_are_known_by_their_text(load):
    assert load('Title\n"One, and more"\nTwo\n', "--json").json["created"] == 2
    assert load("title\nThree\nTwo \n", "--json", name="renamed.csv").json["cards"] == ["B-3"]


def test_a_mac_spelling_of_an_accent_makes_no_second_card(load):
    for text in ("title\nCaf\u00e9\n", "id,title\nGr\u00f6\u00dfe-1,Size\n"):
        assert load(text, "--json").json["created"] == 1
        assert load(unicodedata.normalize("NFD", text), "--json").json["created"] == 0


def test_a_named_key_that_no_json_item_has_is_refused(norns, load):
    items = '[{"title": "One"}, {"title": "Two", "text": "Body"}]'
    assert "headed 'txet'" in load(items, "--column", "body=txet").err
    assert load(items, "--column", "body=text").status == 0
    assert [each[2] for each in cards(norns)] == ["", "Body"]


def test_another_lists_row_numbers_are_not_taken_for_known_items(norns, load):
    load("id,title\n1,Brakes\n")
    assert load("id,title\n1.0,Brakes\n", "--json").json["existing"] == 1
    assert "line 3: B-1 has the id 1, but another title" in load("id,title\n2,Lamp\n1,Bell\n").err
    assert load("id,title\n1,Bell\n", "--prefix", "shop-").status == 0
    assert [each[:2] for each in cards(norns)] == [("1", "Brakes"), ("shop-1", "Bell")]
    assert "line 3: an earlier item has the id 'X'" in load("id,title\nX,One\nX,Two\n").err
    load("- [ ] T001 Pay\n", name="tasks.md")
    assert "B-3 has the id T001, but another title" in load("- [ ] T001 Ship\n", name="tasks.md").err


def test_columns_can_be_named_or_left_out(norns, load):
    text = "Nr;Aufgabe;Priority\nK-1;Bremsen;Muss\n"
    assert "headings are: 'Nr', 'Aufgabe', 'Priority'. Name one with --column title=HEADING" in load(text).err
    assert "'Muss' is no priority" in load(text, "--column", "title=aufgabe").err
    assert "headed 'Text'" in load(text, "--column", "title=aufgabe", "--column", "body=Text").err
    assert load(text, "--column", "title=Aufgabe", "--column", "id=Nr", "--column", "priority=").status == 0
    assert cards(norns) == [("K-1", "Bremsen", "", 0)]


def test_a_bad_file_is_refused_in_one_line_before_any_card_is_made(norns, load):
    for content, words in [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "A-3,,No title\n", "line 5: it has no title"),
        (CLEAN + "A-3,Stop, then go,Body,1\n", "line 5: it has more cells"),
        (CLEAN + 'A-3,"Unclosed\nA-4,Swallowed\n', "line 5: unexpected end"),
        (SAVED["jira.csv"] + "Exported on Monday\n", "line 5: it ends before"),
        (CLEAN + "1.23457E+11,Rounded\n", "line 5: a spreadsheet has rounded the id"),
        (CLEAN + "norns:schedule:x,Mine\n", "cannot start with"),
        ('[{"title": "One"},\n{"title": ', "line 2: not valid JSON"),
        ('{"master": {"tasks": [\n{"title": "One"},\n{"title": "Two",}\n]}}', "line 3: not valid JSON"),
        ('{"title": "One"}\r\n{"title": "Two", "priority": NaN}\r\n', "line 2: not valid JSON near"),
        ("[" + '{"title": "One"}, ' * 5000 + '{"priority": NaN}' + ', {"title": "Two"}' * 50 + "]", "NaN"),
        ('{"tasks": [{"title": "One"}],\n"more": [}', "line 2: not valid JSON"),
        ('[{"title": "One"}, 2]', "item 2"),
        ('[{"title": "One", "body": {"type": "doc"}}]', "body is not text"),
        ("Key,Type,Status,Priority\nA-1,Task,Open,Low\n", "The headings are: 'Key', 'Type'"),
        ("", "is empty"),
        (b"PK\x03\x04 and no more", "not a valid .xlsx"),
        ("---\nid: A-1\ntitle: a: b\n---\n", "not valid YAML"),
    ]:
        result = load(content)
        assert (result.status, result.err.count("\n")) == (1, 1) and words in result.err, result.err
    assert "Cannot read" in cli(norns, "card", "import", "absent.csv").err
    assert cards(norns) == []


@pytest.mark.parametrize(
    "line",
    ["T-{n},{text},T-{next}", '{{"id": "T-{n}", "title": "{text}", "depends_on": "T-{next}"}}'],
    ids=["csv", "json"],
)
def test_a_file_is_read_in_constant_memory(tmp_path, line):
    rows = [line.format(n=n, next=n + 1, text="word " * 1000) for n in range(1000)]
    (file := tmp_path / "many").write_text("\n".join(["id,title,depends on"] * (line[0] == "T") + rows))
    items_in(file)
    tracemalloc.start()
    try:
        with opened(file) as read:
            assert sum(1 for _ in in_order(read.items)) == 1000
        assert tracemalloc.get_traced_memory()[1] < file.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_a_query_that_is_cut_off_goes_on_where_it_was_and_knows_an_exports_cards(norns, load):
    with Jira() as jira:
        for number in range(130):
            jira.add_issue(f"Issue {number}")
        norns.connector("jira", "work", **jira.settings)
        load("Issue key,Summary\nPROJ-1,Issue 0\n")
        jira.fail("POST", "search", 401, after=1)
        jira.fail("GET", "search", 401, after=1)
        failed = cli(norns, "card", "import", "jira", "project = PROJ")
        assert failed.status == 1 and "made so far stay" in failed.err
        result = cli(norns, "card", "import", "work", "project", "=", "PROJ", "--json").json
        assert (result["existing"], result["created"]) == (100, 30)
        assert "work QUERY" in cli(norns, "card", "import", "work").err
    assert "github connector is missing" in cli(norns, "card", "import", "github", "is:open").err


@pytest.fixture
def github(norns):
    with GitHub() as standin:
        for title in ("One", "Two", "Three"):
            standin.add_issue(title)
        norns.connector("github", **standin.settings)
        yield standin


def test_a_stage_that_grants_the_tool_imports_onto_its_own_board_in_steps(norns, github):
    norns.board(board({"name": "plan", "tools": ["card_import"]}))
    norns.board(board("plan", name="other", prefix="O"))
    lease, query = norns.claim(norns.card(board="b")), {"source": "github", "query": "is:open"}
    assert lease.call("card_import", **query, limit=2) == {
        "created": ["B-2", "B-3"],
        "existing": [],
        "has_more": True,
    }
    assert lease.call("card_import", **query) == {
        "created": ["B-4"],
        "existing": ["B-2", "B-3"],
        "has_more": False,
    }
    assert github.web(github.issue(3)) in cli(norns, "card", "trace", "B-4").out
    with refused("invalid", "limit"):
        lease.call("card_import", **query, limit=0)
    with refused("not_allowed"):
        norns.claim(norns.card(board="other")).call("card_import", **query)


def test_without_a_lease_the_tool_needs_the_boards_lobby(norns, github):
    norns.board(board("plan"))
    with refused("not_allowed"):
        norns.call("card_import", source="github", query="#2")
    norns.board(board("plan", lobby=["card_import"]))
    assert norns.call("card_import", source="github", query="#2")["created"] == ["B-1"]
    assert cards(norns)[0][:2] == ("acme/app#2", "Two")
