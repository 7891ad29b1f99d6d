import json

import pytest

from norns_mcp import engine
from norns_mcp.api import Call, Check, CheckResult, Json, Refusal, tool
from tests.support.boards import auto, board
from tests.support.plugins import plugin
from tests.support.refusals import refused
from tests.support.tampering import audit

pytestmark = pytest.mark.both_databases
PLAN = {"ticket": "PROJ-1", "steps": ["cut", "weld"], "size": 3, "note": "${card.body}"}


def machine(name, **keys):
    return {"name": name, "kind": "auto", **keys}


def planned(norns, *stages):
    """B-1, once its plan is in and the stages with no agent have run."""
    norns.board(board(auto("plan"), *stages))
    norns.claim(norns.card("Brakes", body="Stop sooner.")).submit("The plan.", data=PLAN)
    norns.drain()
    assert audit(norns).problems == []


def handed(norns):
    lines = norns.claim("B-1").brief.splitlines()
    return json.loads(next(line for line in lines if line.startswith("Data: ")).removeprefix("Data: "))


@pytest.fixture
def sent(norns):
    sent = []

    @tool(effect="remote")
    def move(call: Call, key: str, size: int = 0, text: str = "") -> Json:
        """Transitions a ticket."""
        sent.append((key, size, text))
        if key == "refused":
            raise Refusal("invalid", "No such ticket.")
        if key == "lost":
            raise Refusal("outcome_unknown", "The line dropped.")
        return {"moved": key}

    norns.install("made", plugin(move))
    return sent


@pytest.mark.parametrize(
    ("keys", "data"),
    [
        ({}, PLAN),
        ({"pick": "previous.data.steps"}, ["cut", "weld"]),
        ({"pick": "plan.data.steps.1", "inputs": ["plan"]}, {"value": "weld"}),
        ({"pick": "card.title"}, {"value": "Brakes"}),
        (
            {"collect": True, "inputs": ["plan"]},
            {"plan": {"summary": "The plan.", "data": PLAN, "observed": {}}},
        ),
    ],
)
def test_a_stage_with_no_agent_passes_on_picks_or_collects(norns, keys, data):
    planned(norns, machine("hand", **keys), "code")
    assert handed(norns) == data


def test_it_can_split_at_the_start_and_hand_on_a_join_by_stage(norns):
    branches = [auto(name, next="join") for name in ("summary", "data")]
    norns.board(board(machine("split", next=["summary", "data"]), *branches, machine("join"), "code"))
    card = norns.card()
    assert norns.call("stage_claim")["lease"] is None
    for stage in ("summary", "data"):
        norns.drain()
        norns.claim(card, stage=stage).submit(f"From {stage}.")
    norns.drain()
    assert {stage: each["summary"] for stage, each in handed(norns).items()} == {
        "summary": "From summary.",
        "data": "From data.",
    }


@pytest.mark.parametrize(("size", "stage"), [(3, "legal"), (4, "code")])
def test_it_routes_by_what_it_hands_on(norns, size, stage):
    route = [{"field": "data.size", "eq": size, "to": "legal"}]
    planned(norns, machine("route", route=route, next="code"), "legal", "code")
    assert norns.tracks("B-1") == {stage: "ready"}


def test_a_missing_value_escalates_and_is_never_passed(norns):
    planned(norns, machine("hand", pick="previous.data.absent"), "code")
    [request] = norns.inbox()
    assert "nothing at 'previous.data.absent'" in request["about"]
    norns.approve(request["id"])
    norns.drain()
    assert norns.tracks("B-1") == {"hand": "escalated"}


def test_an_empty_value_is_not_put_into_a_text_as_null(norns, sent):
    args = {"key": "PROJ-1", "text": "Closes ${card.external_id}"}
    planned(norns, machine("close", tool="made_move", args=args, confirm_writes=False))
    assert "nothing at 'card.external_id'" in norns.inbox()[0]["about"]
    assert sent == []


def test_its_failed_check_sends_the_card_back_and_its_human_gate_still_waits(norns):
    results = [CheckResult("failed", "2 tests failed"), CheckResult("passed")]
    check = Check("unit", lambda: results.pop(0))
    norns.install("made", plugin(checks=lambda call: [check] if call.stage.name == "verify" else None))
    planned(norns, machine("verify", reject="plan", gate="human"))
    again = norns.claim("B-1")
    assert again.stage == "plan" and "2 tests failed" in again.brief
    again.submit()
    norns.drain()
    assert norns.tracks("B-1") == {"verify": "waiting_approval"}


@pytest.mark.parametrize("confirm", [True, False])
def test_it_calls_one_tool_once_with_arguments_from_its_inputs(norns, sent, confirm):
    args = {
        "key": "${previous.data.ticket}",
        "size": "${previous.data.size}",
        "text": "${card.id}: ${previous.data.note}",
    }
    planned(norns, machine("ticket", tool="made_move", args=args, confirm_writes=confirm), "code")
    if confirm:
        assert (sent, norns.tracks("B-1")) == ([], {"ticket": "waiting"})
        norns.restart()
        norns.approve("R-1")
        norns.drain()
    assert sent == [("PROJ-1", 3, "B-1: ${card.body}")]
    assert handed(norns)["moved"] == "PROJ-1"


def test_a_write_that_a_human_rejects_is_not_sent_and_does_not_let_the_card_on(norns, sent):
    planned(norns, machine("ticket", tool="made_move", args={"key": "K"}), "code")
    norns.reject("R-1")
    norns.drain()
    assert (sent, norns.tracks("B-1")) == ([], {"ticket": "escalated"})


def test_approving_the_escalation_of_a_write_that_failed_tries_it_again(norns, sent):
    planned(norns, machine("ticket", tool="made_move", args={"key": "refused"}, confirm_writes=False), "code")
    assert "No such ticket" in norns.inbox()[0]["about"]
    norns.approve(norns.inbox()[0]["id"])
    norns.drain()
    assert (len(sent), norns.tracks("B-1")) == (2, {"ticket": "escalated"})


def test_a_write_of_unknown_outcome_waits_for_a_humans_word(norns, sent):
    planned(norns, machine("ticket", tool="made_move", args={"key": "lost"}, confirm_writes=False), "code")
    [request] = norns.inbox()
    norns.answer(request["id"], "happened")
    norns.drain()
    assert (len(sent), norns.tracks("B-1")) == (1, {"code": "ready"})


def test_a_stage_that_a_dead_process_had_begun_is_taken_over(norns):
    norns.board(board(machine("start"), "code"))
    norns.card()
    job = norns.hub.write(engine.jobs.take, [], None)
    norns.hub.write(engine.claims.claim_auto, job.payload["visit"])
    norns.advance(10)
    norns.drain()
    assert norns.tracks("B-1") == {"code": "ready"}


def test_a_human_supplies_a_handoff_that_is_validated_and_routed(norns):
    output = {"type": "object", "required": ["go"]}
    route = [{"field": "data.go", "eq": False, "to": "done"}]
    planned(
        norns, {"name": "sign", "kind": "human", "prompt": "Go?", "output": output, "route": route}, "code"
    )
    [request] = norns.inbox()
    assert request["about"] == "Go?" and "The plan." in norns.review(request["id"])["shown"]["brief"]
    assert norns.call("stage_claim", card="B-1")["lease"] is None
    with refused("invalid", "go"):
        norns.answer(request["id"], "Fine.")
    norns.answer(request["id"], "Fine.", {"go": True})
    assert handed(norns) == {"go": True}
    assert audit(norns).problems == []
