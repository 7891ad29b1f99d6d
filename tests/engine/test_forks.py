from dataclasses import replace

import pytest

from norns_mcp import engine
from norns_mcp.engine.actors import Agent
from tests.support.boards import EXAMPLE, board
from tests.support.refusals import refused
from tests.support.tampering import audit, forge, rewrite

pytestmark = pytest.mark.both_databases


def fork(norns, card, stage, human=None):
    return norns.hub.write(engine.forks.fork, human or norns.human, card, stage)


def passes(norns, card, summary="Done.", comment="", **more):
    norns.approve(norns.claim(card).submit(summary, **more)["request"], comment)


@pytest.fixture
def planned(norns):
    norns.board(board("plan", "code", "review"))
    card = norns.card("Brakes", body="Stop sooner.", priority=3)
    passes(norns, card, "The plan.", "Mind the rain.")
    return card


def test_a_fork_reuses_the_plan_and_inherits_no_later_approval(norns, planned):
    passes(norns, planned, "The first code.")
    passes(norns, planned)
    result = fork(norns, planned, "CODE")
    assert (result["card"], result["reused"]) == ("B-2", ["plan"])
    lease = norns.claim("B-2")
    assert lease.stage == "code"
    assert all(text in lease.brief for text in ("Stop sooner.", "The plan.", "Mind the rain."))
    assert "The first code." not in lease.brief
    assert lease.submit("The first code.")["status"] == "waiting_approval"
    assert norns.call("card_get", card=planned)["status"] == "done"
    assert fork(norns, "B-2", "code")["reused"] == ["plan"]
    assert fork(norns, "B-2", "plan")["tracks"] == [{"stage": "plan", "status": "ready"}]
    assert audit(norns).problems == []


def test_a_fork_at_a_branch_runs_its_sibling_again_and_one_at_the_join_reuses_both(norns):
    norns.board(EXAMPLE)
    card = norns.card()
    passes(norns, card, data={"risk": "low"})
    for stage in ("code", "tests"):
        norns.claim(card, stage=stage).submit(f"The {stage} handoff.")
    assert norns.tracks(fork(norns, card, "code")["card"]) == {"code": "ready", "tests": "ready"}
    joined = norns.claim(fork(norns, card, "review")["card"])
    assert "The code handoff." in joined.brief and "The tests handoff." in joined.brief
    norns.reject(joined.submit()["request"])
    norns.claim(joined.card).submit()
    assert norns.tracks(joined.card) == {"review": "ready"}
    with refused("conflict", "leads to 'security'"):
        fork(norns, card, "security")
    assert audit(norns).problems == []


def test_a_handoff_that_is_undecided_skipped_or_sent_back_is_not_reused(norns, planned):
    norns.claim(planned).submit()
    with refused("conflict", "'code'", "no accepted handoff"):
        fork(norns, planned, "review")
    norns.hub.write(engine.overrides.move, norns.human, planned, "review")
    with refused("conflict", "'code'", "no accepted handoff"):
        fork(norns, planned, "review")
    norns.hub.write(engine.overrides.move, norns.human, planned, "plan")
    with refused("conflict", "--at 'plan'"):
        fork(norns, planned, "code")
    assert len(norns.call("card_list")["cards"]) == 1


def test_a_handoff_is_reused_only_while_its_stage_is_unchanged(norns, planned):
    norns.board(board("plan", {"name": "code", "prompt": "Anew."}, "review"))
    assert fork(norns, planned, "code")["reused"] == ["plan"]
    for stages in (({"name": "plan", "prompt": "Anew."}, "code"), ("plan", "legal", "code")):
        norns.board(board(*stages, "review"))
        with refused("conflict", "'plan'", "redefined"):
            fork(norns, planned, "code")


def test_a_handoff_is_reused_only_while_the_text_that_it_read_is_unchanged(norns, planned):
    norns.hub.write(engine.cards.edit, norns.human, planned, 1, priority=9)
    assert fork(norns, planned, "code")["reused"] == ["plan"]
    norns.hub.write(engine.cards.edit, norns.human, planned, 2, body="Stop later.")
    with refused("conflict", "'plan'", "changed since"):
        fork(norns, planned, "code")


def test_what_a_stage_read_is_its_brief_and_its_own_edits(norns):
    plan = {"name": "plan", "tools": ["card_update"]}
    norns.board(board(plan, "code"))
    own, edited, revised = (norns.claim(norns.card()) for _ in range(3))
    own.call("card_update", card=own.card, version=1, body="Clearer.")
    norns.hub.write(engine.cards.edit, norns.human, edited.card, 1, body="Something else.")
    for lease in (own, edited):
        norns.approve(lease.submit()["request"])
    assert fork(norns, own.card, "code")["reused"] == ["plan"]
    with refused("conflict", "changed since"):
        fork(norns, edited.card, "code")
    norns.board(board({**plan, "prompt": "Anew."}, "code"))
    norns.approve(revised.submit()["request"])
    with refused("conflict", "redefined since revision 1"):
        fork(norns, revised.card, "code")


def test_a_fork_keeps_the_ticket_that_the_card_was_filed_for(norns):
    norns.board(board("plan"))
    forked = fork(norns, norns.card(external_id="PROJ-7"), "plan")["card"]
    assert "PROJ-7" in [each["ref"] for each in norns.hub.read(engine.trace.card, Agent(), forked)["sources"]]


def test_a_forks_stages_with_no_agent_read_that_ticket_too(norns):
    norns.board(board({"name": "one", "kind": "auto", "pick": "card.external_id"}, "two"))
    forked = fork(norns, norns.card(external_id="PROJ-7"), "one")["card"]
    norns.drain()
    assert '"value":"PROJ-7"' in norns.claim(forked).brief


def test_a_fork_takes_somebody_who_could_have_approved_what_it_reuses(norns):
    norns.board(board({"name": "plan", "approvers": ["admin"]}, "code"))
    passes(norns, card := norns.card())
    with refused("not_allowed", "not approver"):
        fork(norns, card, "code", replace(norns.human, roles={"*": "viewer"}))
    with refused("not_allowed", "Only admin"):
        fork(norns, card, "code", replace(norns.human, name="other"))


def test_an_author_is_kept_from_reviewing_their_own_work_in_a_fork(norns):
    norns.board(board("code", {"name": "review", "separate_from": ["code"]}))
    passes(norns, card := norns.card())
    forked = fork(norns, card, "review")["card"]
    assert "separate_from" in norns.call("stage_claim", card=forked)["reason"]


def test_a_fork_does_not_launder_a_forged_approval_and_cannot_be_forged(norns, planned):
    forked = fork(norns, planned, "code")["card"]
    norns.claim(planned).submit()
    forge(norns, planned, lambda flow: flow.follow(flow.tracks[0], "accepted", ["review"]))
    with refused("conflict", "cannot be trusted"):
        fork(norns, planned, "review")
    rewrite(norns, forked, lambda kind, data: kind == "forked" and data.pop("signature"))
    assert "no signature" in audit(norns, card=forked).problems[0]["problem"]
