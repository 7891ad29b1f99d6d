from dataclasses import replace

import pytest

from norns_mcp.errors import Refusal
from norns_mcp.testing.kit import Kit
from tests.plugins.git.support import approve, edit, folder, land, observed, python, refresh, request
from tests.support import repos
from tests.support.boards import auto, board
from tests.support.refusals import refused
from tests.support.repos import git

HOLDS_X = python("assert open('a.txt').read() == 'x'")


@pytest.fixture
def worker(norns, tmp_path_factory):
    """Claims as a worker on another host. Given a lease, does its work in a clone and pushes it."""
    norns.agent = replace(norns.agent, worker=True)
    claim = norns.claim
    norns.claim = lambda card, **more: claim(card, **{"remote": True, **more})

    def work(lease, files):
        clone = tmp_path_factory.mktemp("clone")
        git(clone, "clone", "--template=", "--branch", lease.workspace["branch"], lease.workspace["url"], ".")
        commit = repos.commit(clone, files)
        git(clone, "push")
        return commit

    return work


@pytest.fixture
def replica(norns, tmp_path):
    """The same database, and another disk."""
    home = tmp_path / "replica"
    home.mkdir()
    assert norns.human
    for name in ("hub.key", *([] if norns.url else ["hub.db"])):
        if (norns.home / name).exists():
            (home / name).symlink_to(norns.home / name)
    with Kit(home, norns.url) as kit:
        kit.human = norns.human
        yield kit


def test_a_url_is_cloned_and_a_card_lands_there(norns, repo, origin, start):
    edit(start(workspace=origin.as_uri()), {"a.txt": "x"}).submit()
    repos.commit(repo, {"newer.txt": "x"})
    git(repo, "push", "origin", "main")
    second = folder(norns.claim(norns.card(board="b")))
    assert (second / "newer.txt").exists()
    assert git(second, "status", "--short", "--branch") == "## norns/B-2"
    approve(norns)
    assert git(origin, "branch") == "* main"
    land(norns, "B-1")
    assert git(origin, "show", "main:a.txt", "main:newer.txt") == "xx"


def test_a_remote_workers_pushed_commit_is_judged_on_the_hub(norns, repo, origin, start, worker):
    lease = start({"name": "code", "edits": ["a.txt"], "checks": [HOLDS_X]})
    head = git(repo, "rev-parse", "HEAD")
    assert lease.workspace == {
        "remote": True,
        "url": str(origin),
        "branch": "norns/work/B-1",
        "push_branch": "norns/B-1",
        "base": head,
        "commit": head,
        "start": head,
        "target": "main",
    }
    half = worker(lease, {"a.txt": "wrong", "extra.txt": "x"})
    with refused("not_allowed", "extra.txt"):
        lease.submit()
    lease = norns.claim("B-1", resume=True)
    assert lease.workspace["commit"] == half
    worker(lease, {"extra.txt": None})
    lease.submit()
    norns.drain()
    lease = norns.claim("B-1")
    assert "AssertionError" in lease.brief
    commit = worker(lease, {"a.txt": "x"})
    lease.submit()
    assert observed(norns)["pushed"] == commit
    assert "extra.txt" not in git(origin, "log", "--name-only", "--format=", commit), (
        "a refused try is dropped"
    )
    worker(lease, {"late.txt": "x"})
    with refused("conflict", "moved on the remote"):
        approve(norns)
    refresh(norns)
    approve(norns)
    land(norns, "B-1")
    assert (repo / "a.txt").read_text() == "x"


def test_a_remote_workers_evidence_is_archived_and_left_out_of_history(norns, repo, origin, start, worker):
    lease = start({"name": "code", "evidence": True}, "review")
    worker(lease, {"a.txt": "x", f"{lease.workspace['evidence']}/out.txt": "proof"})
    lease.submit()
    assert ([each["name"] for each in observed(norns)["evidence"]], observed(norns)["files"]) == (
        ["out.txt"],
        ["a.txt"],
    )
    approve(norns)
    norns.claim("B-1").submit()
    assert git(repo, "log", observed(norns)["commit"], "--", ".norns") == ""
    assert git(origin, "log", "--all", "--", ".norns") == ""


def test_caches_that_a_remote_worker_pushes_are_not_the_cards_work(norns, origin, start, worker):
    lease = start({"name": "code", "edits": ["a.txt"]})
    worker(lease, {"a.txt": "x", "src/__pycache__/b.pyc": "x", ".DS_Store": "x"})
    lease.submit()
    assert observed(norns)["files"] == ["a.txt"]


def test_work_that_was_pushed_with_evidence_outlasts_a_refused_submit(norns, origin, start, worker):
    lease = start({"name": "code", "edits": ["a.txt"], "evidence": True})
    worker(lease, {"a.txt": "x", "extra.txt": "x", f"{lease.workspace['evidence']}/out.txt": "proof"})
    with refused("not_allowed", "extra.txt"):
        lease.submit()
    norns.claim("B-1", resume=True)
    assert git(origin, "show", "norns/work/B-1:a.txt") == "x"


def test_work_passes_between_local_and_remote_agents(norns, origin, start, worker):
    lease = start(auto("one"), auto("two"), "three")
    worker(lease, {"1.txt": "x"})
    edit(norns.claim("B-1", resume=True, remote=False), {"2.txt": "x"}).submit()
    lease = norns.claim("B-1")
    worker(lease, {"3.txt": "x"})
    lease.submit()
    edit(norns.claim("B-1", remote=False), {"4.txt": "x"}).submit()
    assert observed(norns)["files"] == ["1.txt", "2.txt", "3.txt", "4.txt"]


@pytest.mark.promise(9)
def test_a_remote_worker_gets_no_earlier_attempt_and_its_branch_goes_with_the_card(
    norns, origin, start, worker
):
    lease = start(land="merge")
    lease = edit(norns.claim("B-1", resume=True, remote=False), {"key.txt": "SECRET"})
    lease.call("git_commit", message="Add the key")
    edit(lease, {"key.txt": None, "a.txt": "x"}).submit()
    norns.reject(request(norns)["id"])
    worker(lease := norns.claim("B-1"), {"b.txt": "y"})
    assert "SECRET" not in git(origin, "log", "--all", "--patch")
    lease.submit()
    approve(norns)
    norns.drain()
    assert git(origin, "for-each-ref", "--format=%(refname)") == "refs/heads/main"


@pytest.mark.promise(9)
def test_the_users_unpushed_commits_do_not_go_to_a_remote_worker(norns, repo, origin, start, worker):
    repos.commit(repo, {"private.txt": "x"}, "Not ready")
    with pytest.raises(AssertionError, match=r"Not ready.*Push main"):
        start()
    assert git(origin, "branch") == "* main"
    git(repo, "push", "origin", "main")
    approve(norns)
    assert norns.claim("B-1").workspace["commit"] == git(repo, "rev-parse", "main")


def test_a_strangers_branch_of_the_same_name_is_not_replaced(repo, origin, start, worker):
    theirs = git(origin, "commit-tree", "-m", "Theirs", "-p", "main", "main^{tree}")
    git(origin, "branch", "norns/work/B-1", theirs)
    with pytest.raises(AssertionError, match="not this card's"):
        start()
    assert git(origin, "rev-parse", "norns/work/B-1") == theirs


@pytest.mark.parametrize("elsewhere", [True, False])
def test_a_replica_with_its_own_clone_checks_shows_and_lands_the_commit(
    norns, origin, start, worker, replica, elsewhere
):
    lease = start({"name": "code", "checks": [HOLDS_X]}, "review", workspace=origin.as_uri())
    if elsewhere:
        worker(lease, {"a.txt": "x"})
    else:
        lease = edit(norns.claim("B-1", resume=True, remote=False), {"a.txt": "x"})
    lease.submit()
    shown = request(replica)
    assert (shown["checks"][0]["status"], "+x" in shown["diff"], shown.get("stale")) == ("passed", True, None)
    approve(replica)
    review = replica.claim("B-1")
    assert folder(review).is_relative_to(replica.home)
    edit(review, {"b.txt": "y"}).submit()
    approve(norns)
    land(norns, "B-1")
    assert git(origin, "show", "main:a.txt", "main:b.txt") == "xy"


def test_a_replica_takes_over_a_join_that_another_began(norns, origin, start, replica):
    stages = auto("plan", next=["left", "right"]), auto("left", next="join"), auto("right"), "join"
    start(*stages, workspace=origin.as_uri()).submit()
    for name in ("left", "right"):
        edit(norns.claim("B-1", stage=name), {name: "x"}).submit()
    norns.call("stage_release", lease=norns.claim("B-1").lease)
    replica.claim("B-1").submit()
    assert observed(replica)["files"] == ["left", "right"]


def test_a_claim_escalates_once_the_remote_has_been_out_of_reach_for_long(norns, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", repos.make(tmp_path / "source"), origin := tmp_path / "o.git")
    norns.board(board("code", workspace=origin.as_uri()))
    norns.claim(norns.card(board="b"))
    origin.rename(tmp_path / "gone")
    card = norns.card(board="b")
    assert norns.call("stage_claim", card=card)["retry_after"] and norns.tracks(card) == {"code": "ready"}
    norns.advance(601)
    assert "git fetch failed" in norns.call("stage_claim", card=card)["reason"]
    assert norns.tracks(card) == {"code": "escalated"}


def test_a_submit_is_refused_if_the_work_was_pushed_to_the_cards_branch_from_another_clone(norns, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", source := repos.make(tmp_path / "source"), "origin.git")
    norns.board(board({"name": "code", "tools": ["git"]}, workspace=(tmp_path / "origin.git").as_uri()))
    lease = norns.claim(card := norns.card(board="b"))
    repos.commit(source, {"new.py": "x"})
    git(source, "push", "--quiet", tmp_path / "origin.git", f"HEAD:refs/heads/norns/{card}")
    with pytest.raises(Refusal, match=r"which Norns did not push.*git_write_file.*--url"):
        lease.submit()
    lease.call("git_write_file", path="new.py", content="x")
    assert lease.submit()["status"] == "waiting_approval"
