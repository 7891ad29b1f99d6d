import html
import json
import tomllib

from norns_mcp.engine.actors import Agent
from norns_mcp.hub import boards
from norns_mcp.services import definitions
from tests.support.agents import token
from tests.support.boards import EXAMPLE, auto, board
from tests.support.cli import cli
from tests.teams.people import add

URL = "/api/boards/b/machine"


def definition(*stages, **keys):
    return tomllib.loads(board(*stages, **keys))


def test_a_save_from_an_older_revision_is_refused_with_a_diff(norns, client):
    norns.board(board("a"))
    assert client.put(URL, json={"definition": definition("a", "b"), "revision": 1}).json()["revision"] == 2
    late = client.put(URL, json={"definition": definition("a", "c"), "revision": 1})
    assert late.status_code == 409 and '-name = "b"' in late.json()["diff"]
    assert client.get(URL).json()["definition"] == definition("a", "b")


def test_saving_and_creating_never_replace_another_board(norns, client):
    norns.board(board("a"))
    other = client.put(URL, json={"definition": definition("a", name="default"), "revision": 1})
    assert other.status_code == 400 and "keeps its name" in other.text
    assert client.post("/api/boards", json={"name": " B "}).status_code == 409
    assert [each["revision"] for each in norns.call("board_list")["boards"]] == [1, 1]


def test_every_template_makes_a_board_under_the_chosen_name(norns, client):
    refusal = client.post("/api/boards", json={"name": "early", "template": "steward"}).json()
    assert "there is no board 'coding'" in refusal["message"]
    norns.board(board("job", name="coding", prefix="JOB"))
    for name, template in definitions.templates(norns.hub).items():
        made = client.post("/api/boards", json={"name": f"my {name}", "template": name})
        assert made.status_code == 201, made.text
        found = client.get(f"/api/boards/my {name}/machine").json()["definition"]
        assert found["stage"] == template["stage"]
        assert "<svg" in client.get(f"/api/boards/my {name}/export?format=svg").text


def test_only_a_boards_admin_changes_it_and_only_its_viewers_see_it(norns, room):
    norns.board(board("a"))
    change = {"definition": definition("z"), "revision": 1}
    with (
        room.client(add(norns, "ann", "approver")) as ann,
        room.client(add(norns, "bo", "admin", "default")) as bo,
    ):
        assert ann.get(URL).json()["editable"] is False
        for person in (ann, bo):
            assert person.put(URL, json=change).status_code == 403
            assert person.post(f"{URL}/compare", json=change).status_code == 403
            assert person.post("/api/boards", json={"name": "new"}).status_code == 403
        for path in (
            URL,
            "/api/boards/b/export",
            "/boards/b/machine",
            "/api/boards/b/stats",
            "/stats?board=b",
        ):
            assert bo.get(path).status_code == 403
    with room.anonymous() as nobody:
        assert nobody.get("/api/machine/catalogue").status_code == 401


def test_each_export_is_a_file_named_after_the_board(norns, client):
    norns.board(EXAMPLE.replace("delivery", "Übergabe"))
    starts = {"toml": "name =", "plantuml": "@startuml", "mermaid": "flowchart", "svg": "<svg"}
    for form, start in starts.items():
        answer = client.get(f"/api/boards/Übergabe/export?format={form}")
        assert answer.text.lstrip().startswith(start)
        assert answer.headers["content-disposition"].startswith("attachment; filename*=UTF-8''%C3%9Cbergabe.")


def test_a_malformed_definition_gets_problems_and_never_a_crash(norns, client):
    norns.board(board("a"))
    odd = [None, 3, "x", [None], [["a"]], [{}], [{"name": []}], [{"name": "a"}] * 2, [{"name": "done"}]]
    odd += [[{"name": "a", key: [{}]}] for key in ("next", "tools", "route", "connectors", "tool")]
    for stages in [*odd, [{"name": "a", "next": "nowhere"}]]:
        given = {"name": "b", "prefix": "B", "stage": stages}
        assert client.post("/api/machine/preview", json={"definition": given}).json()["problems"]
        assert client.put(URL, json={"definition": given, "revision": 1}).status_code == 400
        assert client.post(f"{URL}/compare", json={"definition": given, "revision": 1}).status_code in (
            200,
            400,
        )


def test_comparing_gives_both_diffs_and_the_merge(norns, client):
    norns.board(board("a"))
    norns.board(board("a", max_rounds=3))
    found = client.post(f"{URL}/compare", json={"definition": definition("a", "b"), "revision": 1}).json()
    assert "+max_rounds = 3" in found["theirs"] and '+name = "b"' in found["mine"]
    assert json.loads(found["merged"]) == definition("a", "b", max_rounds=3)


def test_a_stage_is_followed_through_several_revisions_of_renames(norns, client):
    norns.board(board("a", {"name": "b", "prompt": "B."}))
    swapped = definition({"name": "b", "prompt": "Was a."}, {"name": "a", "prompt": "Was b."})
    assert client.put(URL, json={"definition": swapped, "revision": 1, "origins": ["a", "b"]}).is_success
    norns.board(board({"name": "b", "prompt": "Was a."}, {"name": "z", "prompt": "Was b."}))
    change = {"definition": definition("a", {"name": "b", "prompt": "B.", "hold": True}), "revision": 1}
    found = client.post(f"{URL}/compare", json=change).json()
    assert json.loads(found["merged"])["stage"] == [
        {"name": "b", "prompt": "Was a."},
        {"name": "z", "prompt": "Was b.", "hold": True},
    ]
    assert (found["clashes"], found["origins"]) == ([], ["b", "z"])
    for origins in (["a"], ["a", "a"], ["a", "nowhere"]):
        assert "one entry for each" in client.post(f"{URL}/compare", json=change | {"origins": origins}).text
        assert client.put(URL, json=change | {"origins": origins, "revision": 3}).status_code == 400
    assert cli(norns, "audit", "verify").status == 0


def test_a_form_is_refused_in_plain_sentences(norns, client):
    norns.board(board("a"))
    wrong = definition({"name": "a", "max_visits": 0, "checks": [{"name": "", "argv": ["x"]}]})
    assert client.put(URL, json={"definition": wrong, "revision": 1}).json()["message"] == (
        "Stage 'a', max visits: it must be at least 1. Stage 'a', checks 1 name: it cannot be empty."
    )
    assert (
        client.post("/api/boards", json={"name": "n", "prefix": "1"})
        .json()["message"]
        .startswith("Prefix: a")
    )


def test_a_save_that_weakens_a_gate_takes_a_login_with_its_csrf_token_and_says_what_it_did(
    norns, room, client
):
    norns.board(board("a", "b"))
    change = {"definition": definition("a", auto("b")), "revision": 1}
    with room.anonymous() as agent:
        bearer = {"authorization": f"Bearer {token(norns, 'bot')}"}
        assert agent.put(URL, json=change, headers=bearer).status_code == 401
    assert client.put(URL, json=change, headers={"x-csrf-token": ""}).status_code == 403
    saved = client.put(URL, json=change).json()
    assert saved["revision"] == 2 and "The gate of 'b' becomes automatic" in saved["weakened"][0]
    renamed = {"definition": definition("z", auto("b")), "revision": 2, "origins": ["a", "b"]}
    assert client.put(URL, json=renamed).json()["weakened"] == []


def test_a_file_and_a_proposal_say_first_which_gate_they_weaken(norns, client, tmp_path):
    norns.board(board("a", "b"))
    said = "The gate of 'b' becomes automatic"
    boards.propose(norns.hub, Agent("bot"), "b", lambda found: found["stage"][1].update(gate="auto"), "")
    assert said in cli(norns, "inbox", "R-1").out
    assert said in html.unescape(client.get("/requests/R-1").text)
    assert said in client.get(URL).json()["proposals"][0]["weakened"][0]
    (file := tmp_path / "b.toml").write_text(board("a", auto("b")))
    unsigned = cli(norns, "board", "apply", file, "--overwrite")
    assert unsigned.err.index(said) < unsigned.err.index("password")
    assert said in cli(norns, "board", "apply", file, "--overwrite", password=True).err
    file.write_text(board("a", "b"))
    stricter = cli(norns, "board", "apply", file, password=True)
    assert "revision 3" in stricter.out and "weakens" not in stricter.err
