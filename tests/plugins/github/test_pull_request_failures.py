"""A pull request's landing when the connector fails or is missing, and when Norns is killed."""

import shlex

import pytest

from norns_mcp.api import Context, Refusal
from norns_mcp.services import connectors, doctor, setup_board
from tests.support.cli import cli


def test_the_advice_on_a_failed_connector_can_be_followed(norns, team):
    github = team.github
    assert norns.doctor()["connector github"].status == "ok"
    tokens, github.tokens = github.tokens, set()
    [row] = [each for each in doctor.examine(norns.me, False) if each.name == "connector github"]
    assert "connector test" not in row.detail and "may have expired" in row.detail
    github.tokens = tokens
    words = shlex.split(row.fix.split("`")[1])[1:]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEW_TOKEN", github.settings["token"])
        cli(norns, *words, "--secret-env", "token=NEW_TOKEN", password=True)
    assert "acme/app" in connectors.test(norns.me, "github")
    busy = Refusal("unavailable", "The rate limit is reached.", retry_after=60)
    assert "Try again later" in connectors.fix(norns.hub, "github", busy)


@pytest.mark.promise(6)
def test_outages_limits_and_an_expired_token_show_and_lose_nothing(norns, team):
    github, card = team.github, norns.card(board="b")
    away = github.bare.rename(github.bare.with_name("away"))
    team.work(card, {"b.txt": "b"})
    assert "git fetch failed" in team.waits_for(card)
    away.rename(github.bare)
    tokens, github.tokens = github.tokens, set()
    team.later()
    assert "rejected the connector's credentials" in team.waits_for(card)
    row = norns.doctor()["pull requests"]
    assert row.status == "failed" and card in row.detail and "norns connector test github" in row.detail

    github.tokens = tokens
    github.fail("POST", "/statuses/", 403, {"message": "secondary rate limit"}, {"Retry-After": "3000"})
    team.later()
    assert "rate limit" in team.waits_for(card) and github.seen()
    team.later()
    assert not github.seen()
    github.drop("POST", "/pulls$")
    norns.restart()
    team.later(3000)
    assert github.web(team.pull(card)) in team.waits_for(card) and len(github.sent("POST", "/pulls$")) == 1
    assert norns.doctor()["pull requests"].status == "ok" and not norns.inbox()
    team.later(3 * 86400)
    github.press_merge(team.pull(card))
    team.later()
    assert team.is_done(card)


def test_a_kill_after_any_step_repeats_no_write(norns, team, monkeypatch):
    """Each try is cut off at its next write to the plugin's memory, before that is stored."""
    card, remember, cut = norns.card(board="b"), Context.remember, set()
    team.board(auto_merge=True)
    gate = team.submit(card, {"b.txt": "b"})
    is_dead = False

    def dying(context, key, value, **more):
        nonlocal is_dead
        step = key, tuple(name for name, each in value.items() if each) if isinstance(value, dict) else ()
        if is_dead or step not in cut:
            is_dead = True
            cut.add(step)
            raise Refusal("conflict", "Killed.", retry_after=1)
        return remember(context, key, value, **more)

    monkeypatch.setattr(Context, "remember", dying)
    norns.approve(gate)
    for _ in range(20):
        is_dead = False
        team.later(130)
    assert team.is_done(card) and len(cut) > 4
    assert team.writes() == ["POST statuses", "POST pulls", "PUT merge"]
    pushes = [
        each for each in norns.history(card)["visits"][-1]["writes"] if each["tool"] == "git_set_branch"
    ]
    assert [bool(each["args"]["commit"]) for each in pushes] == [True, False]


def test_without_a_connector_nothing_is_pushed_and_setup_offers_the_mode_only_with_one(norns, team):
    def land(answer, template=None):
        asked = []
        choice = setup_board.choose(
            norns.hub, team.repo, True, "new", template, (), True, lambda text: asked.append(text) or answer
        )
        return choice.draft.definition["land"], len(asked), " ".join(choice.notes)

    assert land(True)[:2] == ("pull-request", 1) and land(False)[:2] == ("merge", 1)
    norns.connector("github", **{**team.github.settings, "repo": "acme/api"})
    assert land(True)[:2] == ("merge", 0) and "No connector can open" in land(True, "coding")[2]
    assert norns.doctor()["pull requests of b"].status == "warning"
    card, _ = team.propose({"b.txt": "b"})
    assert "No connector can open a pull request" in team.reason(card) and team.head(card) is None
    norns.connector("github", **team.github.settings)
    team.overrule(card)
    assert team.pull(card)
