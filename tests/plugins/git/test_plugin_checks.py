"""Another plugin's checks, on the tree that lands."""

import re
from pathlib import Path

import pytest

from norns_mcp.api import Check, CheckResult, NotYet, Refusal, hookimpl
from norns_mcp.hub.manifests import Manifest
from tests.plugins.git.support import approve, edit, python, request
from tests.support import repos
from tests.support.boards import auto
from tests.support.repos import git


class Limit:
    """Written as for Norns 0.1.0: the stage `code` may leave at most two `.md` files."""

    def __init__(self, **more):
        self.more, self.runs, self.is_slow = more, [], False

    @hookimpl
    def norns_checks(self, call, handoff):
        def run():
            folder = Path(call.workspace["path"])
            self.runs.append(handoff.observed["commit"])
            if self.is_slow:
                return NotYet("Counting.", seconds=5)
            names = sorted(each.name for each in folder.glob("*.md"))
            return CheckResult("failed" if len(names) > 2 else "passed", f"{handoff.summary} {names}")

        return [Check("limit", run, **self.more)] if call.stage.name == "code" else []


@pytest.mark.promise(9)
def test_a_plugins_check_judges_the_tree_that_lands_on_a_moved_tip(norns, repo, start):
    norns.install("limit", limit := Limit())
    edit(start(land="merge"), {"a.md": "a", "b.md": "b"}).submit("Two.")
    tip = repos.commit(repo, {"c.md": "c"})
    approve(norns)
    norns.drain()
    lease = norns.claim("B-1")
    assert git(repo, "rev-parse", "main") == tip and "Two. ['a.md', 'b.md', 'c.md']" in lease.brief

    edit(lease, {"b.md": None}).submit()
    repos.commit(repo, {"d.txt": "d"})
    approve(norns)
    limit.runs, limit.is_slow = [], True
    norns.drain()
    assert norns.tracks("B-1") == {"done": "landing"}
    limit.is_slow = False
    norns.advance(10)
    norns.drain()
    first, second = limit.runs
    assert first == second and not git(repo, "diff", first, "main") and (repo / "a.md").exists()
    assert '{"name":"limit","status":"passed"}' in git(repo, "notes", "--ref=norns", "show", "main")


def test_a_plugins_check_runs_once_if_the_tip_has_not_moved(norns, repo, start):
    norns.install("limit", limit := Limit())
    edit(start(land="merge"), {"a.md": "a"}).submit()
    approve(norns)
    norns.drain()
    assert len(limit.runs) == 1 and (repo / "a.md").exists()


@pytest.mark.parametrize(
    ("api", "at_landing", "lands"), [(1, None, True), (1, True, False), (2, None, False), (2, False, True)]
)
def test_a_check_may_hold_only_at_its_own_stage(norns, repo, start, api, at_landing, lands):
    norns.install("limit", Limit(at_landing=at_landing))
    edit(start(auto("code"), "docs", land="merge"), {"a.md": "a"}).submit()
    norns.hub.plugins.found["limit"].manifest = Manifest(api=api)
    norns.drain()
    edit(norns.claim("B-1"), {"b.md": "b", "c.md": "c"}).submit()
    norns.approve(request(norns)["id"])
    norns.drain()
    assert (repo / "a.md").exists() == lands
    assert norns.tracks("B-1") == ({} if lands else {"docs": "ready"})


class Pipeline:
    """Its check of the agent's `data` is made only once there is some."""

    @hookimpl
    def norns_checks(self, call, handoff):
        return [Check(f"pipeline {handoff.data['name']}", lambda: CheckResult("passed"))]


def test_an_agent_hears_of_plugins_checks_and_tries_those_that_allow_it(norns, start):
    plugins = {"tried": Limit(trial=True), "later": Notes(), "old": Limit(trial=True), "needy": Pipeline()}
    for name, plugin in plugins.items():
        norns.install(name, plugin)
    norns.hub.ready()
    for name in ("tried", "later", "needy"):
        norns.hub.plugins.found[name].manifest = Manifest(api=2)
    lease = edit(start({"name": "code", "tools": ["git"]}), {"a.md": "a", "b.md": "b", "c.md": "c"})
    assert re.search(r"checks of plugins: ('limit', 'notes'|'notes', 'limit')\.", lease.brief)

    failed = {"name": "limit", "status": "failed", "output": " ['a.md', 'b.md', 'c.md']"}
    assert lease.call("git_run_check") == {"status": "failed", "checks": [failed], "at_submit": ["notes"]}
    assert edit(lease, {"c.md": None}).call("git_run_check", name="limit")["status"] == "passed"
    with pytest.raises(Refusal, match="only after you submit: notes"):
        lease.call("git_run_check", name="notes")
    assert not plugins["old"].runs


class Notes:
    """Each change needs a `.md` file, and no two of those may start alike."""

    @hookimpl
    def norns_checks(self, call, handoff):
        def run():
            starts = [each.name[0] for each in Path(call.workspace["path"]).glob("*.md")]
            if len(starts) > len(set(starts)):
                return CheckResult("failed", "Two notes have one number.")
            has_note = any(each.endswith(".md") for each in handoff.observed["files"])
            return CheckResult("passed") if has_note else CheckResult("failed", "Add a note.")

        return [Check("notes", run)]


@pytest.mark.parametrize(("landed", "status"), [(["1b.md"], "ready"), (["2a.md", "2b.md"], "escalated")])
def test_the_target_is_blamed_only_for_a_failure_that_it_has_alone(norns, repo, start, landed, status):
    norns.install("notes", Notes())
    edit(start(land="merge"), {"1a.md": "a"}).submit()
    repos.commit(repo, dict.fromkeys(landed, "b"))
    approve(norns)
    norns.drain()
    assert list(norns.tracks("B-1").values()) == [status]
    said = norns.claim("B-1").brief if status == "ready" else norns.inbox()[0]["about"]
    assert "Two notes have one number." in said


@pytest.mark.promise(9)
def test_a_plugins_check_sees_the_submitted_files_and_not_the_agents_folder(norns, repo, start):
    norns.install("limit", Limit())
    norns.hub.plugins.found["limit"].manifest = Manifest(api=2)
    repos.commit(repo, {".gitignore": "ignored.md\n"})
    lease = edit(start(), dict.fromkeys(["a.md", "b.md", "c.md", "ignored.md"], "x"))
    lease.submit("Three.")
    edit(lease, {"b.md": None, "c.md": None})
    norns.drain()
    assert "Three. ['a.md', 'b.md', 'c.md']" in norns.claim("B-1").brief


def test_a_card_that_breaks_the_setup_goes_back_from_a_plugins_check(norns, repo, start):
    norns.install("limit", Limit())
    norns.hub.plugins.found["limit"].manifest = Manifest(api=2)
    repos.commit(repo, {"requirements.txt": ""})
    setup = python("assert not open('requirements.txt').read(), 'No such package'")["argv"]
    edit(start(setup=setup), {"requirements.txt": "missing"}).submit()
    norns.drain()
    assert norns.tracks("B-1") == {"code": "ready"}
    assert 'Check "limit" failed' in norns.claim("B-1").brief


@pytest.mark.parametrize(("plugin", "shown"), [(Limit, ("limit", "code")), (Notes, ("notes", None))])
def test_a_later_gate_shows_a_plugins_check_once_beside_the_boards(norns, start, plugin, shown):
    norns.install("plugin", plugin())
    edit(start(auto("code", checks=[python("")]), "review"), {"a.md": "a"}).submit()
    norns.drain()
    norns.claim("B-1").submit()
    gate = request(norns)
    assert [(each["name"], each.get("stage")) for each in gate["handoff"]["checks"]] == [
        ("unit", "code"),
        shown,
    ]
    assert norns.approve(gate["id"])["status"] == "approved"
