from dataclasses import replace

import pytest

from norns_mcp import engine
from tests.plugins.git.support import (
    approve,
    edit,
    folder,
    land,
    observed,
    python,
    refresh,
    request,
    users_state,
)
from tests.support import repos
from tests.support.refusals import refused
from tests.support.repos import git

PLAN, REVIEW = {"name": "plan", "edits": []}, {"name": "review", "edits": []}


def test_one_card_works_in_the_checkout_without_moving_its_branch_or_index(norns, repo, start):
    repos.write(repo, {"notes.txt": "the user's", "src/b.txt": "staged"})
    git(repo, "add", "src")
    lease = edit(start(isolation="checkout"), {"a.txt": "x", "new.txt": "x"})
    assert folder(lease) == repo
    assert folder(norns.claim(norns.card(board="b"))) != repo
    before = users_state(repo)
    assert "notes.txt" not in lease.call("git_diff")["diff"]
    lease.submit()
    assert observed(norns)["files"] == ["a.txt", "new.txt"]
    approve(norns)
    assert users_state(repo) == before
    land(norns, lease.card)
    assert git(repo, "show", "--format=", "--name-only", "main").split() == ["a.txt", "new.txt"]
    assert git(repo, "status", "--porcelain").splitlines() == ["M  src/b.txt", "?? notes.txt"]
    assert git(repo, "rev-list", "--count", "main") == "2"


def test_a_worker_gets_a_worktree_with_the_work_so_far(norns, repo, start):
    edit(start("code", "more", isolation="checkout"), {"a.txt": "first"}).submit()
    approve(norns)
    norns.agent = replace(norns.agent, worker=True)
    lease = norns.claim("B-1")
    assert folder(lease) != repo and (folder(lease) / "a.txt").read_text() == "first"
    edit(lease, {"a.txt": "second"}).submit()
    approve(norns)
    land(norns, "B-1")
    assert ((repo / "a.txt").read_text(), git(repo, "status", "--porcelain")) == ("second", "")


def test_a_worker_takes_over_an_unfinished_stage_from_the_checkout(norns, repo, start):
    lease = edit(start(isolation="checkout"), {"a.txt": "half"})
    norns.call("stage_release", lease=lease.lease)
    norns.agent = replace(norns.agent, worker=True)
    lease = norns.claim("B-1")
    assert folder(lease) != repo and (folder(lease) / "a.txt").read_text() == "half"


def test_a_card_that_has_changed_nothing_moves_into_the_checkout_once_it_is_free(norns, repo, start):
    first = start(PLAN, "code", isolation="checkout")
    second = norns.claim(norns.card(board="b"))
    second.submit()
    approve(norns)
    norns.hub.write(engine.overrides.cancel, norns.human, first.card)
    lease = edit(norns.claim(second.card), {"a.txt": "x"})
    assert folder(lease) == repo and not folder(second).exists()
    lease.submit()
    assert observed(norns)["files"] == ["a.txt"]


def test_the_open_folder_may_be_a_worktree_of_the_users_own(norns, repo, start, tmp_path):
    git(repo, "worktree", "add", "-b", "feature", opened := tmp_path.resolve() / "feature")
    norns.start_in(opened)
    lease = edit(start(isolation="checkout"), {"a.txt": "x"})
    assert folder(lease) == opened
    lease.submit()
    approve(norns)
    assert "on feature" in land(norns, "B-1")
    assert git(opened, "status", "--porcelain") == ""


@pytest.mark.parametrize("uncommitted", [{}, {".mcp.json": "{}"}])
def test_what_the_user_commits_before_the_work_begins_is_not_the_cards(norns, repo, start, uncommitted):
    repos.write(repo, uncommitted)
    start(PLAN, "code", isolation="checkout").submit()
    approve(norns)
    repos.write(repo, {"pulled.txt": "x"})
    git(repo, "add", "pulled.txt")
    git(repo, "commit", "-m", "Pulled")
    edit(norns.claim("B-1"), {"a.txt": "x"}).submit()
    assert observed(norns)["files"] == ["a.txt"]


def test_an_edit_made_before_the_claim_still_shows_at_the_gate(norns, repo, start):
    start(PLAN, "code", isolation="checkout").submit()
    approve(norns)
    repos.write(repo, {"early.txt": "x"})
    norns.claim("B-1").submit()
    assert "early.txt" in request(norns)["diff"]


def test_approved_work_has_to_reach_review_unchanged_unless_a_human_says_otherwise(norns, repo, start):
    edit(start("code", REVIEW, isolation="checkout"), {"a.txt": "x"}).submit()
    approve(norns)
    repos.write(repo, {"late.txt": "x"})
    with refused("not_allowed", "late.txt", "norns card move B-1 review"):
        norns.claim("B-1").submit()
    norns.hub.write(engine.overrides.move, norns.human, "B-1", "review")
    norns.claim("B-1").submit()
    assert observed(norns)["files"] == ["a.txt", "late.txt"]


@pytest.mark.parametrize("second_edit", [{"a.txt": "second\n"}, {"src/b.txt": "second\n"}])
def test_cards_that_follow_one_another_unlanded_land_as_a_commit_each(norns, repo, start, second_edit):
    edit(start(isolation="checkout"), {"a.txt": "first\n"}).submit()
    approve(norns)
    edit(norns.claim(norns.card(board="b")), second_edit).submit()
    approve(norns)
    if "a.txt" in second_edit:
        with refused("conflict", "a.txt", "land or commit those first"):
            land(norns, "B-2")
    land(norns, "B-1")
    assert git(repo, "show", "main:a.txt") == "first"
    land(norns, "B-2")
    assert (git(repo, "status", "--porcelain"), git(repo, "rev-list", "--count", "main")) == ("", "3")
    assert git(repo, "show", f"main:{next(iter(second_edit))}") == "second"


def test_work_that_the_user_has_committed_already_lands_as_nothing(norns, repo, start):
    edit(start(isolation="checkout"), {"a.txt": "x"}).submit()
    head = repos.commit(repo, {})
    approve(norns)
    assert "already holds" in land(norns, "B-1")
    assert git(repo, "rev-parse", "HEAD") == head


def test_a_branch_made_before_the_work_begins_is_where_it_lands(norns, repo, start):
    start(PLAN, "code", isolation="checkout").submit()
    approve(norns)
    git(repo, "switch", "-c", "feature")
    edit(norns.claim("B-1"), {"a.txt": "x"}).submit()
    approve(norns)
    assert "on feature" in land(norns, "B-1")
    assert (git(repo, "status", "--porcelain"), git(repo, "rev-list", "--count", "main")) == ("", "1")


def test_work_that_was_committed_half_way_lands_as_it_was_approved(norns, repo, start):
    lease = start(isolation="checkout")
    repos.commit(repo, {"a.txt": "draft", "debug.txt": "x"})
    edit(lease, {"a.txt": "final", "debug.txt": None}).submit()
    commit = observed(norns)["commit"]
    approve(norns)
    land(norns, "B-1")
    assert (git(repo, "diff", commit, "main"), git(repo, "status", "--porcelain")) == ("", "")


@pytest.fixture
def reviewing(norns, start):
    code = {"name": "code", "checks": [python("assert 'good' in open('a.txt').read()")]}
    edit(start(code, {**REVIEW, "reject": "code"}, isolation="checkout"), {"a.txt": "good"}).submit()
    approve(norns)
    return norns.claim("B-1")


def test_changes_that_a_refresh_takes_in_have_to_pass_the_earlier_checks(norns, repo, reviewing):
    reviewing.submit()
    assert request(norns)["checks"] == []
    repos.write(repo, {"a.txt": "good too"})
    refresh(norns)
    assert [each["status"] for each in request(norns)["checks"]] == ["passed"]
    repos.write(repo, {"a.txt": "bad"})
    refresh(norns)
    norns.drain()
    norns.claim("B-1").submit("Looks fine to me.")
    norns.drain()
    assert norns.inbox() == []
    edit(norns.claim("B-1"), {"a.txt": "good"}).submit("It is as approved again.")
    assert request(norns)["kind"] == "gate"


def test_changes_that_a_move_takes_in_are_checked_and_can_be_rejected(norns, repo, reviewing):
    repos.write(repo, {"a.txt": "bad"})
    norns.hub.write(engine.overrides.move, norns.human, "B-1", "review")
    assert norns.claim("B-1").submit()["status"] == "checking"
    norns.drain()
    lease = norns.claim("B-1")
    assert 'recommend "reject"' in lease.brief
    assert lease.submit(recommendation="reject")["status"] == "waiting_approval"
