"""What keeps a pull request from being merged: open comments, a human's move or cancel, and the card's other ones."""

import pytest

from norns_mcp import engine
from norns_mcp.services import connector_uses
from tests.standins.github_hosting import HostedGitHub
from tests.standins.receiver import Receiver
from tests.support import pulls, repos
from tests.support.boards import board
from tests.support.cli import cli
from tests.support.tampering import audit
from tests.watches.desk import Desk


@pytest.fixture
def team(norns, tmp_path):
    with pulls.hosted(norns, tmp_path) as team:
        team.board(auto_merge=True)
        yield team


def marks(team):
    return [each["status"]["state"] for each in team.github.repo().statuses]


def test_open_comments_hold_auto_merge_and_a_move_passes_them_on_once(norns, team):
    github = team.github
    card, pull = team.propose({"b.txt": "b"})
    github.say(pull, "stranger", "Strange.")
    github.say(pull, "maintainer", "Not before Monday.")
    [thread] = github.review(pull, "maintainer", "COMMENTED", comments=["Why b?"])
    team.later()
    assert "2 unresolved comments by maintainer. Move the card to code" in team.waits_for(card)

    norns.move(card, "code")
    github.fail("GET", "/reviews", 401)
    for expected in ("could not be read", "Why b?"):
        lease = norns.claim(card)
        assert expected in lease.brief
        lease.call("stage_release")
    gate = team.submit(card, {"b.txt": "c"})
    assert "Why b?" in team.brief and "Not before Monday." in team.brief and "Strange" not in team.brief
    norns.reject(gate)
    team.work(card, {"b.txt": "d"})
    assert "Why b?" not in team.brief
    team.later()
    assert "1 unresolved comment by maintainer. http" in team.waits_for(card)

    # An approval settles its author's earlier comments, but not its own.
    [nit] = github.review(pull, "maintainer", "APPROVED", "Fine.", ["One more thing."])
    team.later(3000)
    team.later(3000)
    assert "1 unresolved comment by maintainer. Move" in team.waits_for(card)
    assert "PUT merge" not in team.writes() and thread["id"] not in pull["pull"].get("resolved", ())
    github.resolve(pull, nit)
    team.later()
    assert team.is_done(card)


def test_a_move_withdraws_the_status_and_a_cancel_closes_the_pull_request_after_any_outage(norns, team):
    github = team.github
    github.required_reviews = 1
    card, pull = team.propose({"b.txt": "b"})
    norns.move(card, "code")
    norns.drain()
    assert marks(team) == ["success", "pending"] and pull["state"] == "open"
    norns.move(card, "done")
    team.later()
    assert marks(team) == ["success", "pending", "success"]

    tokens, github.tokens = github.tokens, set()
    said = cli(norns, "card", "cancel", card, password=True).out
    assert f"#{pull['number']} if it is still open, and keeps its branch." in said
    for _ in range(20):
        team.later(4000)
    assert "credentials" in norns.doctor()["job git/withdrawals"].detail and pull["state"] == "open"
    github.tokens = tokens
    github.drop("PATCH", "/pulls/")
    team.later()
    team.later()
    assert marks(team)[3:] == ["failure"] and pull["state"] == "closed" and team.head(card)
    assert team.writes().count("PATCH pulls") == 1 and not norns.inbox()
    assert "job git/withdrawals" not in norns.doctor() and audit(norns).problems == []


def test_a_card_in_two_repositories_is_merged_only_once_both_can_be(norns, team, tmp_path):
    with HostedGitHub(repos=["acme/api"]) as other:
        api = repos.make(tmp_path / "api", pulls.FILES)
        other.serve(api, tmp_path / "api.git")
        norns.connector("github", "other", **other.settings, writes_per_minute="0")
        stages = {"name": "app", "tools": ["git"]}, {"name": "api", "tools": ["git"], "workspace": str(api)}
        team.board(*stages, auto_merge=True)
        card = norns.card(board="b")
        assert team.work(card, {"b.txt": "b"}) is None
        first = team.work(card, {"c.txt": "c"})
        [second] = other.pulls()
        assert {team.github.web(first), other.web(second)} <= set(team.waits_for(card).split())

        other.add_run(other.tip(f"norns/{card}"), {"test": "failure"})
        team.later()
        assert norns.tracks(card) == {"api": "ready"} and first["state"] == "open"
        team.work(card, {"c.txt": "fixed"})
        other.required_reviews = 1
        team.later()
        assert "the other pull requests" in team.waits_for(card) and first["state"] == "open"

        other.review(second, "maintainer", "APPROVED")
        other.fail("PUT", "/merge", 405, {"message": "Base branch was modified."})
        team.later()
        assert (first["state"], second["state"]) == ("closed", "open") and team.github.seen()
        team.later()
        assert team.is_done(card) and not team.github.seen()
        assert team.writes() == ["POST statuses", "POST pulls", "PUT merge"]
        assert other.git("show", "main:c.txt") == "fixed"
        landed = {each["ref"] for each in norns.history(card)["links"] if each["kind"] == "commit"}
        assert landed == {team.github.tip(), other.tip()}
        for each in (team.github, other):
            assert card in each.git("notes", "--ref=norns", "show", "main")


def work_a_watched_ticket(norns, team):
    desk = Desk.connected(norns)
    item = desk.add()
    team.board(auto_merge=True, watch=[{"connector": "desk", "query": "norns", "backlog": False}])
    team.later()
    team.work("B-1", {"b.txt": "b"})
    return desk, item


def test_a_ticket_that_was_closed_meanwhile_holds_auto_merge_until_a_human_decides(norns, team):
    desk, item = work_a_watched_ticket(norns, team)
    desk.edit(item, status="Closed")
    team.later(61)
    team.later()
    request = team.request("B-1")["id"]
    assert request in team.waits_for("B-1") and "PUT merge" not in team.writes()
    norns.answer(request, "keep")
    team.later()
    assert team.is_done("B-1")


def test_a_pause_holds_auto_merge_and_a_text_taken_after_the_approval_opens_a_gate(norns, team):
    desk, item = work_a_watched_ticket(norns, team)
    norns.pause("b")
    desk.edit(item, body="Something else")
    team.later()
    team.later()
    assert "to be resumed" in team.waits_for("B-1")
    norns.resume("b")
    assert "again after the pause" in norns.hub.read(
        engine.approvals.holdup, norns.hub.read(engine.lookup.find, "B-1")
    )
    team.later()
    norns.answer(team.request("B-1")["id"], "take")
    norns.drain()
    gate = norns.review(team.request("B-1")["id"])
    assert "approved for the old text" in gate["handoff"]["summary"] and gate["reject"] == ["code"]
    assert marks(team) == ["success", "pending"] and "PUT merge" not in team.writes()
    team.overrule("B-1")
    team.later()
    assert team.is_done("B-1") and marks(team)[-1] == "success" and audit(norns).problems == []


def test_auto_merge_leaves_alone_what_was_approved_without_it(norns, team):
    team.board()
    early, _ = team.propose({"b.txt": "b"})
    gate = team.submit(late := norns.card(board="b"), {"c.txt": "c"})
    proposal = norns.hub.propose(norns.agent, "b", lambda each: each.update(auto_merge=True), "Faster.")
    assert "no human has to merge" in norns.review(proposal["request"])["weakened"][0]
    norns.approve(proposal["request"])
    norns.approve(gate)
    for _ in range(3):
        team.later()
    assert team.is_done(late) and "approved without auto_merge" in team.waits_for(early)


def test_a_connector_is_in_use_for_pull_requests_watches_and_notifications(norns, team):
    norns.board(board("work", name="c", prefix="C", watch=[{"connector": "github", "query": "is:open"}]))
    with Receiver() as chat:
        norns.connector("webhook", "chat", boards="C", **chat.settings)
        assert connector_uses.uses(norns.me) == {
            "github": ["b (pull requests)", "c (watch)"],
            "chat": ["c (notifications)"],
        }
