import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from norns_mcp.errors import Refusal
from norns_mcp.machine import validation
from norns_mcp.machine.plans import compile_plan, prefix_for
from tests.support.boards import board
from tests.support.cli import cli
from tests.support.refusals import refused

MANUAL = (Path(__file__).parents[2] / "docs" / "plans.md").read_text("utf-8")
PLAN = re.search(r"```plan\n(.*?)```", MANUAL, re.DOTALL)[1]


def shape(text):
    return {stage["name"]: (stage["inputs"], stage["next"]) for stage in compile_plan(text).stages}


def validated(text):
    definition = {"name": "b", "prefix": "B", "stage": compile_plan(text).stages}
    return validation.parse(definition, validation.Installed())


def imported(norns, text, *options, file="release-notes.plan"):
    Path(file).write_bytes(text.encode())
    return cli(norns, "board", "import", file, *options, password=True)


def test_independent_inputs_become_parallel_tracks_behind_a_stage_with_no_agent():
    assert shape(PLAN) == {
        "start": ([], ["changes", "risks"]),
        "changes": (["card"], ["release notes"]),
        "risks": (["card"], ["release notes"]),
        "release notes": (["changes", "risks"], ["done"]),
    }
    assert validated(PLAN)["start"].kind == "auto"
    assert "upgrade.\nName the setting" in validated(PLAN)["risks"].prompt


def test_a_chain_needs_no_split_and_may_name_values_from_elsewhere():
    text = "<- c\n  <- A  # the first\n  <- b\n  <= three\n<- b\n  <= two\n  <- a\n<- a\n  <= one"
    assert shape(text) == {"a": ([], ["b"]), "b": (["a"], ["c"]), "c": (["a", "b"], ["done"])}


def test_a_value_called_start_keeps_its_name():
    assert shape("<- Start\n <= x\n<- b\n <= y")["start 2"] == ([], ["Start", "b"])


@pytest.mark.parametrize(
    "saved",
    [
        PLAN.replace("\n", "\r\n"),
        PLAN.replace("    ", "\t"),
        PLAN.replace("    ", "\u00a0\u00a0"),
        PLAN.replace("\n", "  \n\n"),
        PLAN.replace("<- ", "<-").replace("<= ", "<="),
        "".join(f"  {line}\n" for line in PLAN.splitlines()),
    ],
    ids=["crlf", "tabs", "no-break spaces", "blank lines", "tight marks", "all indented"],
)
def test_a_plan_as_people_save_it_compiles_alike(saved):
    assert compile_plan(saved) == compile_plan(PLAN)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("<- a\n  <= x\n  <- b\n    <= y\n    <- a", 5, "cycle"),
        ("<- a\n  <= x\n  <- a", 3, "cycle"),
        ("<- a\n  <= x\n<- A\n  <= y", 4, "twice: here and on line 2"),
        ("<- a\n  <= x\n  <= y", 3, "twice"),
        ("<- a\n    <= x\n  <- b", 3, "indentation differs from that of line 2"),
        ("<- a\n    <= x\n\t<- b", 3, "tabs or with spaces"),
        ("<- a\n  <= x\n    <- b", 3, "beside their operation"),
        ("<- a\n<= x", 2, "produces nothing"),
        ("<- a\n  <- b", 2, "no operation beside it"),
        ("<- a\n  <= x\n<- b", 3, "nothing produces or uses 'b'"),
        ("<- a\n  <= x\n  - b", 3, "starts with '<-'"),
        ("<- a\n  <=", 2, "write an operation"),
        ("# only\n<- done\n  <= x", 2, "meaning of its own"),
        ("<- a/b\n  <= x", 1, "1 to 60 letters"),
        ("<- a\n  <= x\n  <- risk_list\n<- risk list\n  <= y", 3, "looks like 'risk list'"),
        ("<- a\n  <= x\n  <- b, notes\n<- b\n  <= y", 3, "one value to a line"),
        ("<- a\n  <= x\n  <- b <= y", 3, "a line of its own"),
        ("<- a\n  <= x\0", 2, "NUL"),
        ("", 1, "no operation"),
        pytest.param("".join(f"<- v{n}\n <= x\n" for n in range(200)), 400, "at most 199", id="long"),
    ],
)
def test_a_fault_is_reported_by_line(text, line, words):
    with refused("invalid", f"line {line}:", words):
        compile_plan(text)


@st.composite
def flows(draw):
    """What each value needs, with no cycle, in any order."""
    names = [f"v{number}" for number in range(draw(st.integers(1, 9)))]
    needs = [
        (name, draw(st.lists(st.sampled_from(["body", *names[:index]]), unique=True, max_size=4)))
        for index, name in enumerate(names)
    ]
    return dict(draw(st.permutations(needs)))


def written(needs):
    return "".join(
        f"<- {name}\n <= do\n" + "".join(f" <- {each}\n" for each in of) for name, of in needs.items()
    )


@given(flows())
@settings(max_examples=100)
def test_every_acyclic_plan_validates_and_waits_for_its_inputs_alone(needs):
    def ancestors(name):
        return {each for need in needs.get(name, ()) for each in {need, *ancestors(need)}} - {"body"}

    compiled = validated(written(needs))
    for name, inputs in needs.items():
        assert compiled[name].inputs == [each.replace("body", "card") for each in inputs]
        assert {each for each in needs if name in compiled.downstream[each]} == ancestors(name)


SLIPS = st.tuples(
    st.integers(0, 60),
    st.sampled_from(["", " ", "  ", "\t"]),
    st.sampled_from(["<- ", "<= ", "# ", ""]),
    st.sampled_from(["v0", "V1", "v5", "start", "card"]) | st.text(max_size=4),
)


@given(flows(), st.lists(SLIPS, max_size=3))
@settings(max_examples=150)
def test_any_text_compiles_to_a_valid_board_or_is_refused_with_a_line(needs, slips):
    lines = written(needs).splitlines()
    for place, *parts in slips:
        lines.insert(place % (len(lines) + 1), "".join(parts))
    text = "\n".join(lines)
    try:
        compile_plan(text)
    except Refusal as refusal:
        assert 1 <= int(re.match(r"line (\d+): ", refusal.message)[1]) <= len(text.splitlines())
    else:
        assert validated(text).stage


def test_an_imported_plan_runs_to_the_end_and_each_stage_sees_only_its_inputs(norns):
    result = imported(norns, f"\ufeff{PLAN}", "--json").json
    assert (result["name"], result["from_card"]) == ("release-notes", ["commit log"])
    card = norns.card("2.1", body="THE LOG", board="release-notes")
    norns.drain()
    assert (card, norns.tracks(card)) == ("RN-1", {"changes": "ready", "risks": "ready"})
    for stage in ("changes", "risks"):
        lease = norns.claim(card, stage=stage)
        assert "THE LOG" in lease.brief and "MADE BY" not in lease.brief
        norns.approve(lease.submit(f"MADE BY {stage}")["request"])
    lease = norns.claim(card)
    assert "MADE BY changes" in lease.brief and "MADE BY risks" in lease.brief
    assert "THE LOG" not in lease.brief
    norns.approve(lease.submit()["request"])
    assert norns.call("card_get", card=card)["status"] == "done"


def test_importing_needs_a_password_but_a_dry_run_does_not(norns):
    assert norns.human
    Path("p.txt").write_text(PLAN)
    assert "password" in cli(norns, "board", "import", "p.txt").err
    assert tomllib.loads(cli(norns, "board", "import", "p.txt", "--dry-run").out)["name"] == "p"
    assert [each["name"] for each in norns.call("board_list")["boards"]] == ["default"]


def test_importing_again_revises_its_own_board_and_spares_any_other(norns):
    imported(norns, PLAN)
    assert imported(norns, PLAN.replace("users", "admins"), "--json").json["revision"] == 2
    norns.board(board("work"))
    refusal = imported(norns, PLAN, file="b.plan")
    assert refusal.status == 1 and "--overwrite" in refusal.err and '-name = "work"' in refusal.out
    assert imported(norns, PLAN, "--overwrite", "--json", file="b.plan").json["prefix"] == "B"


def test_a_faulty_file_is_named_in_one_line(norns):
    assert imported(norns, "<- a\n<= x").err.startswith("norns: release-notes.plan, line 2: ")
    assert "--name" in imported(norns, PLAN, file="plan (1).txt").err


def test_a_prefix_recalls_the_name_and_is_free():
    names = ["delivery", "Über uns", "日本", "r", "default"]
    assert [prefix_for(name, ["DEF", "DEF2"]) for name in names] == ["DEL", "UU", "B", "R2", "DEF3"]
