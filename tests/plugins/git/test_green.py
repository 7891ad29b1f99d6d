"""A check that has passed has proved something about the commit, and about nothing else."""

import os
import sys

import pytest

from norns_git import runs
from norns_git.outputs import ran_no_test
from norns_mcp.api import Check, CheckResult, hookimpl
from norns_mcp.testing.kit import Kit
from tests.plugins.git.support import REVIEW, approve, edit, folder, python, refresh, request
from tests.support import repos
from tests.support.cli import cli
from tests.support.programs import needs
from tests.support.refusals import refused

FAILING = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): self.fail('found')\n"
posix = pytest.mark.skipif(os.name == "nt", reason="needs a shell or a named pipe")


def coding(*checks):
    return {"name": "code", "checks": list(checks)}


def trial(lease):
    (result,) = lease.call("git_run_check")["checks"]
    return result["status"], result["output"]


def node():
    needs("node")
    return "node"


@pytest.mark.parametrize(
    ("words", "files"),
    [
        (["-m", "unittest", "discover"], {"api/tests/test_a.py": FAILING}),
        (
            ["-m", "unittest", "discover"],
            {"test_a.py": FAILING.replace("class", "@unittest.skip('')\nclass")},
        ),
        (["-m", "pytest", "--collect-only", "-q"], {"test_a.py": FAILING}),
        (["-m", "pytest", "-q"], {"test_a.py": FAILING.replace("class", "@unittest.skip('')\nclass")}),
        (["--test"], {}),
    ],
)
def test_a_test_command_that_ran_no_test_has_not_passed(start, words, files):
    argv = [node() if words == ["--test"] else sys.executable, *words]
    status, output = trial(edit(start(coding({"name": "unit", "argv": argv})), files))
    assert status == "failed" and "found" not in output


@pytest.mark.parametrize(
    ("output", "none"),
    [
        ("Ran 0 tests in 0.000s\n\nOK\nRan 2 tests in 0.1s\n\nOK (skipped=1)\n", False),
        ("=== 1 passed, 2 skipped in 0.01s ===\n", False),
        ("=== 2 deselected, 1 warning in 0.01s ===\n", True),
        ("No tests found, exiting with code 0\n", True),
        ("Tests:       1 skipped, 1 total\n", True),
        ("Tests:       1 skipped, 3 passed, 4 total\n", False),
        ("  0 passing (1ms)\r\n", True),
        ("test result: ok. 0 passed; 0 failed\n", True),
        ("test result: ok. 4 passed; 0 failed\ntest result: ok. 0 passed; 0 failed\n", False),
        ("?   \tdemo\t[no test files]\nok  \tdemo/a\t0.002s [no tests to run]\n", True),
        ("?   \tdemo\t[no test files]\nok  \tdemo/a\t(cached)\n", False),
        ("All checks passed!\n", False),
    ],
)
def test_what_runners_say_when_they_run_no_test(output, none):
    assert ran_no_test(output) == none


def test_detection_covers_a_folder_of_tests_that_the_card_adds(repo, start):
    repos.commit(repo, {"test_a.py": FAILING.replace("self.fail('found')", "pass")})
    lease = edit(start({"name": "code", "checks": "auto"}), {"api/tests/test_b.py": FAILING})
    found = lease.call("git_run_check")["checks"]
    assert [each["status"] for each in found] == ["passed", "failed"] and "found" in found[1]["output"]


def test_a_check_that_changes_tracked_files_fails_and_shows_the_change(norns, start):
    lease = edit(start(coding(python("open('a.txt', 'w').write('tidy\\n')"))), {"a.txt": "untidy\n"})
    lease.submit()
    norns.drain()
    lease = norns.claim("B-1")
    assert "changed tracked files" in lease.brief and "-untidy\n+tidy" in lease.brief
    assert trial(edit(lease, {"a.txt": "tidy\n"}))[0] == "passed"


@posix
def test_the_repositorys_pre_commit_hook_is_a_check_on_the_staged_change(repo, start):
    script = (
        "#!/bin/sh\nfor f in $(git diff --cached --name-only); do sed -i.bak 's/ *$//' $f; git add $f; done\n"
    )
    repos.commit(repo, {"old.txt": "not the card's  \n"})
    repos.write(repo, {".git/hooks/pre-commit": script})
    (repo / ".git/hooks/pre-commit").chmod(0o755)
    lease = edit(start({"name": "code", "checks": "auto"}), {"a.txt": "trailing  \n"})
    status, output = trial(lease)
    assert status == "failed" and "+trailing\n" in output and "old.txt" not in output
    assert trial(edit(lease, {"a.txt": "trailing\n"}))[0] == "passed"


def test_packages_that_an_agent_writes_never_reach_a_check(repo, start):
    repos.commit(repo, {".gitignore": "node_modules\n"})
    lease = start(coding({"name": "unit", "argv": [node(), "-e", "require('adder')"]}))
    for place in (repo, folder(lease)):
        repos.write(place, {"node_modules/adder/index.js": ""})
    status, output = trial(lease)
    assert status == "failed" and "Cannot find module" in output


@pytest.mark.parametrize("file", ["node_modules/adder.py", "node_modules/new.py", "left.py", "a.txt"])
def test_what_one_run_leaves_does_not_reach_the_next(start, file):
    setup = python("import os; os.mkdir('node_modules'); open('node_modules/adder.py', 'w').write('fresh')")
    look = f"import os; assert not os.path.exists({file!r}) or open({file!r}).read() != 'spoilt'"
    lease = start(coding(python(f"{look}; exec(open('run.txt').read())")), setup=setup["argv"])
    trial(edit(lease, {"run.txt": f"open({file!r}, 'w').write('spoilt')"}))
    assert trial(edit(lease, {"run.txt": "open('node_modules/adder.py')"})) == ("passed", "")


def test_the_setup_of_a_check_runs_no_code_of_a_trial_that_was_never_submitted(repo, start):
    repos.commit(repo, {"helper.txt": "honest"})
    setup = python("open('.installed', 'w').write(open('helper.txt').read())")["argv"]
    lease = start(coding(python("print(open('.installed').read())")), setup=setup)
    assert trial(edit(lease, {"helper.txt": "spoilt"})) == ("passed", "honest\n")


@pytest.mark.parametrize("gate", ["code", "review"])
def test_a_check_that_is_added_while_a_gate_is_open_has_to_run(norns, apply, start, gate):
    edit(start(coding(python("pass")), REVIEW), {"a.txt": "x"}).submit()
    if gate == "review":
        approve(norns)
        norns.claim("B-1").submit()
    assert request(norns)["stage"] == gate
    apply(coding(python("raise ValueError('the new check')")), REVIEW)
    with refused("conflict", "stale", "have not run on it: unit"):
        approve(norns)
    refresh(norns)
    norns.drain()
    lease = norns.claim("B-1")
    assert lease.stage == "code" and "the new check" in lease.brief
    assert cli(norns, "audit", "verify").status == 0


def test_an_installation_that_lacks_a_plugin_does_not_skip_its_checks(norns, start):
    class Strict:
        @hookimpl
        def norns_checks(self):
            return [Check("strict", lambda: CheckResult("passed"))]

    lease = start()
    with Kit(norns.home, norns.url) as lacking:
        lacking.human = norns.human
        assert lacking.tracks("B-1") == {"code": "claimed"}
        norns.install("strict", Strict())
        assert norns.tracks("B-1") == {"code": "claimed"}
        assert lacking.call("stage_submit", lease=lease.lease, summary="Done.")["status"] == "escalated"
        assert "norns plugins forget strict" in request(norns)["shown"]["ways"][0]["terminal"]
        approve(norns)
        norns.claim("B-1").submit()
        gate = request(norns)["id"]
        with refused("unavailable", "not installed here"):
            lacking.approve(gate)
        assert "plugin strict" in cli(norns, "doctor", "--offline").out
        assert cli(norns, "plugins", "forget", "strict", password=True).status == 0
        assert lacking.approve(gate)["card_status"] == "done"
    assert cli(norns, "audit", "verify").status == 0


def test_a_later_gate_shows_the_checks_that_its_commit_has_passed(norns, start, tmp_path):
    edit(
        start(coding(python(f"open({str(tmp_path / 'runs')!r}, 'a').write('x')")), REVIEW), {"a.txt": "x"}
    ).submit()
    approve(norns)
    assert norns.claim("B-1").submit()["status"] == "waiting_approval"
    assert "Check unit: passed at code" in cli(norns, "inbox", request(norns)["id"]).out
    assert (tmp_path / "runs").read_text() == "x"


def test_changes_that_a_refresh_takes_in_have_to_pass_the_earlier_checks(norns, start):
    edit(start(coding(python("assert 'good' in open('a.txt').read()")), REVIEW), {"a.txt": "good"}).submit()
    approve(norns)
    (review := norns.claim("B-1")).submit()
    edit(review, {"a.txt": "good too"})
    assert refresh(norns, "Only a draft.")["status"] == "checking"
    assert [each["status"] for each in request(norns)["checks"]] == ["passed"]
    edit(review, {"a.txt": "bad"})
    refresh(norns, "Name it better.")
    norns.drain()
    lease = norns.claim("B-1")
    assert (lease.stage, (folder(lease) / "a.txt").read_text()) == ("code", "bad")
    assert "Name it better." in lease.brief and "Only a draft." not in lease.brief


def test_checks_that_no_server_is_running_show_in_the_inbox_and_in_doctor(norns, start):
    norns.advance(-10)
    start(coding(python("pass"))).submit()
    for command in (["inbox"], ["doctor", "--offline"]):
        assert "No server is working on: B-1 (checks)" in cli(norns, *command).out
    norns.drain()
    assert "No server" not in cli(norns, "inbox").out


@pytest.fixture
def slow(tmp_path, monkeypatch):
    """A program that counts its starts, and then waits until the test calls the function."""
    monkeypatch.setattr(runs, "WAIT_SECONDS", 0.3)
    log, go = tmp_path / "starts", tmp_path / "go"
    code = f"import os, time\nopen({str(log)!r}, 'a').write('x')\n"
    code += f"while not os.path.exists({str(go)!r}): time.sleep(0.01)"

    def finish():
        monkeypatch.setattr(runs, "WAIT_SECONDS", 60)
        go.touch()

    yield python(f"{code}\nopen('made', 'w')"), log, finish
    go.touch()


def test_a_slow_trial_answers_that_it_is_running_and_asking_again_joins_it(start, slow):
    check, log, finish = slow
    lease = start(coding(check))
    assert [lease.call("git_run_check")["status"] for _ in range(2)] == ["running", "running"]
    finish()
    assert (lease.call("git_run_check")["status"], log.read_text()) == ("passed", "x")


@posix
def test_an_edit_stops_the_trial_of_the_earlier_files(start, slow, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    hangs = f"import os, time\nif not os.path.exists('fix'): held = open({str(pipe)!r}, 'w'); time.sleep(300)"
    lease = start(coding(python(hangs)))
    assert lease.call("git_run_check")["status"] == "running"
    with pipe.open() as held:
        slow[2]()
        assert edit(lease, {"fix": "x"}).call("git_run_check")["status"] == "passed"
        assert held.read() == ""


def test_a_slow_setup_holds_up_no_read_only_stage_and_each_claim_joins_it(norns, start, slow):
    setup, log, finish = slow
    start({"name": "plan", "edits": []}, "code", setup=setup["argv"]).submit()
    approve(norns)
    for _ in range(2):
        answer = norns.call("stage_claim", card="B-1")
        assert answer["lease"] is None and "still running" in answer["reason"]
    assert (norns.tracks("B-1"), norns.inbox()) == ({"code": "ready"}, [])
    finish()
    lease = norns.claim("B-1")
    assert ((folder(lease) / "made").exists(), log.read_text()) == (True, "x")
    assert lease.call("git_status")["changes"] == []


def test_a_worktree_gets_a_copy_of_the_packages_while_the_lock_file_is_unchanged(
    norns, repo, start, tmp_path
):
    repos.commit(repo, {"package-lock.json": "1"})
    code = f"import os\nopen({str(tmp_path / 'runs')!r}, 'a').write('x')\nos.makedirs('node_modules', exist_ok=True)\n"
    code += "open('node_modules/a.js', 'w').write(open('package-lock.json').read())"
    first = edit(start(setup=python(code)["argv"]), {"node_modules/a.js": "spoilt"})
    second = norns.claim(norns.card(board="b"))
    assert ((folder(second) / "node_modules/a.js").read_text(), (tmp_path / "runs").read_text()) == ("1", "x")
    assert second.call("git_status")["changes"] == []
    repos.commit(repo, {"package-lock.json": "2"})
    assert (folder(norns.claim(first.card, resume=True)) / "node_modules/a.js").read_text() == "2"


def test_a_manifest_that_the_card_has_broken_goes_to_its_agent_not_to_a_human(norns, repo, start):
    repos.commit(repo, {"package.json": "{}"})
    edit(start(setup=python("import json; json.load(open('package.json'))")["argv"]), {"package.json": "{"})
    assert "JSONDecodeError" in norns.claim("B-1", resume=True).brief
