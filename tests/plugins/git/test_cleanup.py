import pytest

from norns_mcp import engine
from tests.plugins.git.support import approve, cancel, edit, finish, folder, land, python, request
from tests.support import repos
from tests.support.boards import auto
from tests.support.cli import cli
from tests.support.refusals import refused
from tests.support.repos import git
from tests.support.tampering import audit


def traces(norns, repo):
    """All that names a card in the repository, or among the plugin's records."""
    files = [str(path.relative_to(repo)) for path in repo.rglob("*B-*") if "remotes" not in path.parts]
    refs = git(repo, "for-each-ref", "--format=%(refname)", "refs/heads/norns", "refs/norns").split()
    return sorted({*files, *refs, *norns.hub.read(engine.memory.keys, "git", "")})


def prune(norns, *options):
    return cli(norns, "prune", *options, password=True)


@pytest.mark.both_databases
def test_a_landed_card_leaves_nothing_behind(norns, repo, origin, start):
    checks = [python("pass")]
    stages = auto("plan", next=["left", "right"]), auto("left", next="join", checks=checks), auto("right")
    start(*stages, auto("join"), land="merge", setup=python("pass")["argv"]).submit()
    for name in ("left", "right"):
        edit(norns.claim("B-1", stage=name), {name: "x"}).submit()
    norns.drain()
    repos.commit(repo, {"newer.txt": "x"})
    join = norns.claim("B-1")
    norns.approve(join.call("git_push")["request"])
    join.submit()
    approve(norns)
    norns.drain()
    assert (repo / "left").exists() and traces(norns, repo) == []
    assert len(git(repo, "worktree", "list").splitlines()) == 1


@pytest.mark.parametrize("command", ["reset HEAD~", "reset --soft HEAD~", "commit --amend -m Reworded"])
def test_files_that_have_landed_are_no_leftover_whatever_became_of_their_commit(norns, repo, start, command):
    lease = edit(start(), {"a.txt": "card\n", "new.txt": "card\n", "notes.log": "ignored"})
    lease.submit()
    approve(norns)
    git(folder(lease), *command.split())
    repos.commit(repo, {"newer.txt": "x"})
    assert land(norns, "B-1").count(". ") == 0
    norns.drain()
    assert not folder(lease).exists() and git(repo, "branch") == "* main"
    assert (repo / ".norns/kept/B-1/notes.log").read_text() == "ignored"


@pytest.mark.promise(10)
@pytest.mark.parametrize("rejected", ["other\n", "late\n"])
def test_a_landing_names_the_worktree_that_holds_a_late_change(norns, repo, start, rejected):
    edit(start(), {"a.txt": rejected}).submit()
    norns.reject(request(norns)["id"])
    lease = edit(norns.claim("B-1"), {"a.txt": "card\n"})
    lease.submit()
    approve(norns)
    edit(lease, {"a.txt": "late\n"})
    assert f"have not landed, and stay in {folder(lease)}." in land(norns, "B-1")
    norns.drain()
    assert [(each / "a.txt").read_text() for each in (repo, folder(lease))] == ["card\n", "late\n"]


def test_following_the_tip_is_no_late_change(norns, repo, start):
    edit(start("code", "polish", land="merge"), {"a.txt": "card\n"}).submit()
    approve(norns)
    repos.commit(repo, {"newer.txt": "x"})
    norns.claim("B-1")
    said = cli(norns, "card", "move", "B-1", "done", password=True).out + cli(norns, "card", "log", "B-1").out
    norns.drain()
    said += cli(norns, "card", "log", "B-1").out
    assert (repo / "a.txt").read_text() == "card\n" and "Landed B-1" in said and "have not landed" not in said


@pytest.mark.promise(10)
def test_a_cancelled_card_leaves_only_work_that_exists_nowhere_else_until_it_is_pruned(norns, repo, start):
    idle = start()
    repos.commit(repo, {"newer.txt": "x"})
    norns.claim(idle.card, resume=True)
    dirty, submitted, detached = (norns.claim(norns.card(board="b")) for _ in range(3))
    edit(dirty, {"draft.txt": "draft"})
    edit(submitted, {"a.txt": "committed"}).submit()
    git(folder(detached), "checkout", "--detach")
    repos.commit(folder(detached), {"a.txt": "on no branch"})
    leases = (idle, dirty, submitted, detached)
    for lease in leases:
        cancel(norns, lease.card)
    assert [folder(lease).exists() for lease in leases] == [False, True, False, True]
    assert not [each for each in traces(norns, repo) if "B-1" in each]
    assert git(repo, "show", "norns/B-3:a.txt") == "committed"
    assert git(repo, "worktree", "prune", "--dry-run", "--verbose") == ""

    before, listed = traces(norns, repo), cli(norns, "prune", "--dry-run").out
    assert "B-2: the worktree" in listed and "norns/B-3, with commits that have not landed" in listed
    assert "password" in cli(norns, "prune").err and traces(norns, repo) == before
    assert prune(norns).out.endswith("Removed.\n")
    assert traces(norns, repo) == [] and "nothing to remove" in prune(norns).out
    assert audit(norns).ok


def test_prune_keeps_what_is_open_or_has_yet_to_land_unless_it_was_merged_by_hand(norns, repo, start):
    working = edit(start(), {"draft.txt": "x"})
    waiting, merged = finish(norns, {"1.txt": "x"}), finish(norns, {"2.txt": "x"})
    repos.commit(repo, {"2.txt": "x"}, "Squashed by a pull request")
    norns.drain()
    prune(norns)
    assert git(repo, "branch", "--list", f"norns/{merged}") == ""
    assert (folder(working) / "draft.txt").exists()
    assert "Landed" in land(norns, waiting)


@pytest.mark.both_databases
def test_prune_removes_old_evidence_but_not_a_file_that_an_open_card_has_too(norns, start):
    def submit(lease, files):
        repos.write(lease.workspace["evidence"], files)
        lease.submit()
        return {each["name"]: each["digest"] for each in request(norns)["handoff"]["observed"]["evidence"]}

    old = submit(start({"name": "code", "evidence": True}), {"own": "old", "shared": "both"})
    approve(norns)
    submit(norns.claim(norns.card(board="b")), {"shared": "both"})
    assert "evidence" not in prune(norns).out
    assert "1 evidence file" in prune(norns, "--days", "0").out
    assert norns.hub.read(engine.memory.archived, old["shared"]) == b"both"
    with refused("not_found", "pruned"):
        norns.hub.read(engine.memory.archived, old["own"])
    assert audit(norns).ok
