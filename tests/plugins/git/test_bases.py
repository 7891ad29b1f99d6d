"""A card follows its target branch, and builds on its dependencies."""

import re

import pytest

from tests.plugins.git.support import (
    REVIEW,
    approve,
    changed_files,
    edit,
    finish,
    folder,
    land,
    observed,
    request,
)
from tests.support import repos
from tests.support.boards import auto
from tests.support.refusals import refused
from tests.support.repos import git


def test_each_claim_that_may_edit_brings_the_work_onto_the_tip_uncommitted_work_too(norns, repo, start):
    lease = edit(start({"name": "code", "edits": ["a.txt", "*.md"]}), {"a.txt": "ONE\ntwo\nthree\n"})
    lease.call("git_commit", message="Half")
    edit(lease, {"draft.md": "uncommitted"})
    tip = repos.commit(repo, {"a.txt": "one\ntwo\nTHREE\n", "newer.txt": "x"})
    lease = norns.claim("B-1", resume=True)
    assert lease.workspace["base"] == tip
    assert [(folder(lease) / name).read_text() for name in ("a.txt", "draft.md", "newer.txt")] == [
        "ONE\ntwo\nTHREE\n",
        "uncommitted",
        "x",
    ]
    assert changed_files(lease.call("git_diff")["diff"]) == ["a.txt", "draft.md"]
    lease.submit()
    assert observed(norns)["files"] == ["a.txt", "draft.md"]
    assert git(repo, "branch", "--list", "*kept*") == ""


def test_a_read_only_stage_sees_the_commit_that_was_approved(norns, repo, start):
    edit(start("code", REVIEW), {"a.txt": "x"}).submit()
    approved = observed(norns)["commit"]
    approve(norns)
    repos.commit(repo, {"a.txt": "in conflict"})
    norns.claim("B-1").submit()
    assert observed(norns)["commit"] == approved


def test_conflicts_with_the_tip_go_to_the_agent(norns, repo, start):
    edit(start({"name": "code", "edits": ["src/**"]}), {"src/b.txt": "card\n"}).submit()
    norns.reject(request(norns)["id"])
    repos.commit(repo, {"src/b.txt": "main\n"})
    lease = norns.claim("B-1")
    assert lease.workspace["conflicts"] == ["src/b.txt"]
    assert re.fullmatch(
        "<{7} target-.*\nmain\n={7}\ncard\n>{7} card-.*\n", (folder(lease) / "src/b.txt").read_text()
    )
    with refused("conflict", "markers remain in src/b.txt"):
        lease.submit("Again.")
    edit(lease, {"src/b.txt": "main\ncard\n"}).submit("Both.")
    assert request(norns)["diff"].endswith(" main\n+card\n")


def sides(lease, name="src/b.txt"):
    """The file, with each conflict marker cut to its first character."""
    return re.sub(r"(?m)^([<=>])\1{6}.*", r"\1", (folder(lease) / name).read_text()).split()


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (["second"], "< second = card >"),
        (["b"], "card"),
        (["second", "third"], "< third = card >"),
        (["second", None, "b"], "card"),
    ],
)
def test_a_conflict_that_nobody_has_resolved_follows_the_tip(norns, repo, start, later, expected):
    edit(start(land="merge"), {"src/b.txt": "card\n"}).submit()
    repos.commit(repo, {"src/b.txt": "first\n"})
    approve(norns)
    norns.drain()
    for text in later:
        repos.commit(repo, {"src/b.txt": f"{text}\n"} if text else {"other.txt": "x"})
        lease = norns.claim("B-1", resume=True)
        edit(lease, {"draft.txt": "unfinished"})
    assert sides(lease) == expected.split()
    assert lease.workspace.get("conflicts") == (["src/b.txt"] if "<" in expected else None)
    edit(lease, {"src/b.txt": "both\n"}).submit("Both.")
    assert observed(norns)["files"] == ["draft.txt", "src/b.txt"]
    approve(norns)
    norns.drain()
    assert (repo / "src/b.txt").read_text() == "both\n"


@pytest.mark.parametrize("had_conflict", [False, True])
def test_unfinished_rework_gets_one_conflict_with_the_tip(norns, repo, start, had_conflict):
    edit(start(), {"src/b.txt": "card\n"}).submit()
    norns.reject(request(norns)["id"])
    repos.commit(repo, {"src/b.txt" if had_conflict else "other.txt": "first\n"})
    edit(norns.claim("B-1"), {"src/b.txt": "rework\n", "draft.txt": "unfinished"})
    repos.commit(repo, {"src/b.txt": "second\n"})
    lease = norns.claim("B-1", resume=True)
    assert sides(lease) == ["<", "second", "=", "rework", ">"]
    assert sides(lease, "draft.txt") == ["unfinished"]
    with refused("conflict", "markers remain in src/b.txt"):
        lease.submit("Again.")


def test_no_merge_driver_resolves_a_conflict(norns, repo, start):
    repos.commit(repo, {".gitattributes": "b.txt merge=union\n"})
    edit(start(), {"src/b.txt": "card\n"})
    repos.commit(repo, {"src/b.txt": "main\n"})
    assert sides(norns.claim("B-1", resume=True)) == ["<", "main", "=", "card", ">"]


def test_the_diff_since_a_rejection_leaves_out_what_others_have_landed(norns, repo, start):
    edit(start(), {"a.txt": "x"}).submit()
    norns.reject(request(norns)["id"])
    repos.commit(repo, {"newer.txt": "x"})
    edit(norns.claim("B-1"), {"fix.txt": "x"}).submit()
    shown = request(norns)
    assert (changed_files(shown["diff"]), changed_files(shown["diff_since_rejection"])) == (
        ["a.txt", "fix.txt"],
        ["fix.txt"],
    )


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_what_an_agent_brings_in_from_the_target_itself_is_not_its_change(norns, repo, start, how):
    lease = start({"name": "code", "edits": ["a.txt"]})
    repos.commit(folder(lease), {"a.txt": "x"})
    tip = repos.commit(repo, {"newer.txt": "x"})
    git(folder(lease), how, "main")
    lease.submit()
    assert (observed(norns)["files"], observed(norns)["base"]) == (["a.txt"], tip)


def test_a_rewritten_target_brings_back_nothing_that_it_dropped(norns, repo, start):
    repos.commit(repo, {"mistake.txt": "x"})
    edit(start(), {"a.txt": "x"})
    git(repo, "reset", "--hard", "HEAD~")
    lease = norns.claim("B-1", resume=True)
    assert not (folder(lease) / "mistake.txt").exists()
    lease.submit()
    assert observed(norns)["files"] == ["a.txt"]


def test_parallel_tracks_keep_their_splits_base_and_their_join_moves_on(norns, repo, start):
    stages = auto("plan", next=["left", "right"]), auto("left", next="join"), auto("right")
    first = start(*stages, {"name": "join", "reject": "left"})
    edit(first, {"plan.txt": "plan\n"}).submit()
    tip = repos.commit(repo, {"newer.txt": "x"})
    for name in ("left", "right"):
        lease = norns.claim("B-1", stage=name)
        assert lease.workspace["base"] == first.workspace["base"]
        edit(lease, {f"{name}.txt": "1\n"}).submit()
    norns.claim("B-1").submit()
    norns.reject(request(norns)["id"])
    edit(norns.claim("B-1"), {"right.txt": "2\n"}).submit()
    norns.claim("B-1").submit()
    assert (observed(norns)["base"], observed(norns)["files"]) == (tip, ["left.txt", "plan.txt", "right.txt"])
    assert git(repo, "show", f"{observed(norns)['commit']}:right.txt") == "2"


def test_a_card_starts_on_its_unlanded_dependencies_and_its_brief_names_them(norns, repo, apply):
    apply()
    first = finish(norns, {"first.txt": "1\n"}, summary="Added the first.", title="First")
    second = finish(
        norns, {"first.txt": "1\n2\n"}, summary="Extended it.", title="Second", depends_on=[first]
    )
    repos.commit(repo, {"newer.txt": "x"})
    lease = norns.claim(norns.card(board="b", depends_on=[second]))
    assert ((folder(lease) / "first.txt").read_text(), (folder(lease) / "newer.txt").exists()) == (
        "1\n2\n",
        True,
    )
    assert all(words in lease.brief for words in ("B-1", "Added the first.", "B-2", "Second", "Extended it."))
    assert norns.claim(lease.card, resume=True).workspace["base"] == lease.workspace["base"]
    land(norns, first)
    lease = norns.claim(lease.card, resume=True)
    assert "Added the first." not in lease.brief and "Extended it." in lease.brief
    edit(lease, {"third.txt": "x"}).submit()
    assert changed_files(request(norns)["diff"]) == ["third.txt"]


def test_a_card_builds_on_the_children_of_an_epic_and_the_epic_lands_them(norns, repo, apply):
    apply()
    epic = norns.card(board="b")
    first, second = (norns.card(board="b", parent=epic) for _ in range(2))
    finish(norns, {"first.txt": "1"}, first)
    with refused("conflict", "is open"):
        norns.land(epic)
    finish(norns, {"second.txt": "2"}, second)
    lease = norns.claim(norns.card(board="b", depends_on=[epic]))
    assert {"first.txt", "second.txt"} <= {each.name for each in folder(lease).iterdir()}
    land(norns, epic)
    assert {"first.txt", "second.txt"} <= {each.name for each in repo.iterdir()}
    assert "No child of B-1 has a change left" in land(norns, epic)


@pytest.mark.promise(8)
def test_a_stage_that_is_not_shown_the_card_is_not_shown_its_dependencies_summaries(norns, apply):
    apply({"name": "code", "inputs": []})
    first = finish(norns, {"first.txt": "x"}, summary="Added the first.")
    brief = norns.claim(norns.card(board="b", depends_on=[first])).brief
    assert "B-1" in brief and "Added the first." not in brief


def test_a_dependency_that_was_merged_by_hand_and_changed_since_is_not_applied_again(norns, repo, apply):
    apply()
    first = finish(norns, {"a.txt": "first\n"})
    repos.commit(repo, {"a.txt": "first\n"}, "Squashed by a pull request")
    tip = repos.commit(repo, {"a.txt": "changed since\n"})
    lease = norns.claim(norns.card(board="b", depends_on=[first]))
    assert (lease.workspace["base"], "conflicts" in lease.workspace) == (tip, False)


def test_a_dependency_that_landed_on_another_branch_is_not_silently_missing(norns, repo, apply):
    apply(land="merge")
    git(repo, "switch", "-c", "feature")
    lease = edit(norns.claim(norns.card(board="b")), {"first.txt": "x"})
    git(repo, "switch", "main")
    assert lease.submit()["warnings"] == [
        "B-1 lands on feature, where it began, although main is checked out now."
    ]
    approve(norns)
    norns.drain()
    with pytest.raises(AssertionError, match="B-1, whose target was feature, but main lacks"):
        norns.claim(norns.card(board="b", depends_on=["B-1"]))
    git(repo, "merge", "feature")
    approve(norns)
    assert (folder(norns.claim("B-2")) / "first.txt").exists()
    assert norns.claim(norns.card(board="b", depends_on=["B-1"])).card == "B-3"


def test_the_conflicts_of_an_agents_own_merge_are_not_submitted(norns, repo, start):
    lease = start()
    repos.commit(folder(lease), {"a.txt": "card\n"})
    repos.commit(repo, {"a.txt": "main\n"})
    with pytest.raises(AssertionError, match="CONFLICT"):
        git(folder(lease), "merge", "main")
    with refused("conflict", "Your own merge left conflicts in a.txt"):
        lease.submit()
    edit(lease, {"a.txt": "main\ncard\n"}).call("git_commit", message="Resolve")
    lease.submit()
    assert request(norns)["diff"].endswith(" main\n+card\n")
