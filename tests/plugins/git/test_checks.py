import json
import os
import signal
import sys
import threading
from pathlib import Path

import pytest

from tests.plugins.git.support import approve, configure, edit, folder, observed, python, refresh, request
from tests.support import repos
from tests.support.boards import board
from tests.support.cli import cli
from tests.support.refusals import refused
from tests.support.servers import announce_control_room
from tests.support.tampering import audit
from tests.support.waiting import eventually
from tests.support.wire import Wire

posix = pytest.mark.skipif(os.name == "nt", reason="needs named pipes and process groups")


def coding(*checks):
    return {"name": "code", "checks": list(checks)}


def entries(norns, card):
    return sum(event["kind"] == "entered" for event in norns.events(card))


def test_a_check_sees_the_submitted_commit_and_nothing_else(norns, start):
    code = (
        "import os; assert open('a.txt').read() == 'x' and not os.path.exists('aid.log'); open('litter', 'w')"
    )
    lease = edit(start(coding(python(code))), {"a.txt": "x", "aid.log": "ignored"})
    assert lease.submit()["status"] == "checking"
    edit(lease, {"a.txt": "changed after the submit"})
    assert request(norns)["checks"][0]["status"] == "passed"
    assert not (folder(lease) / "litter").exists()


def test_a_failed_check_sends_the_track_back_with_the_end_of_its_output(norns, start):
    code = "import os; print('noise ' * 10**6); assert not os.path.exists('x.log'); open('x.log', 'w'); open('fix')"
    start(coding(python(code))).submit()
    norns.drain()
    lease = norns.claim("B-1")
    assert "FileNotFoundError" in lease.brief and len(lease.brief) < 20_000
    assert lease.call("git_run_check")["status"] == "failed"
    assert edit(lease, {"fix": "x"}).call("git_run_check", name="unit")["status"] == "passed"
    with refused("not_found", "The checks: unit"):
        lease.call("git_run_check", name="rm")
    lease.submit()
    assert request(norns)["kind"] == "gate"


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ([{"name": "unit", "argv": ["pytest -q"]}], "There is no shell"),
        ([{"name": "unit", "argv": [sys.executable, "-m", "absent"]}], "No module named absent"),
        ("auto", "found no test"),
    ],
)
def test_a_check_that_cannot_run_escalates_without_spending_a_visit(norns, start, checks, words):
    start({"name": "code", "gate": "auto", "checks": checks}).submit()
    assert words in request(norns)["shown"]["reason"]
    assert (norns.tracks("B-1"), entries(norns, "B-1")) == ({"code": "escalated"}, 1)


@pytest.mark.promise(7)
def test_no_secret_reaches_a_check_nor_does_a_shell_or_the_servers_input(norns, start, monkeypatch):
    norns.connector("github", repo="a/b", token="ghp_0123456789abcdef")
    monkeypatch.setenv("SOME_TOKEN", "ghp_0123456789abcdef")
    check = python(
        "import os, sys; print([n for n in os.environ if 'NORNS' in n or 'SOME' in n],"
        " repr(sys.stdin.read()), sys.argv[1])"
    )
    check["argv"].append("$HOME;*")
    start(coding(check)).submit()
    assert request(norns)["checks"][0]["output"].strip() == "[] '' $HOME;*"


def test_setup_runs_again_for_the_checks_only_when_dependencies_change(norns, start, tmp_path):
    log = tmp_path / "runs"
    code = (
        f"open({str(log)!r}, 'a').write('x'); open('installed', 'w').write(open('requirements.txt').read())"
    )
    setup = [sys.executable, "-S", "-c", f"import os\nif os.path.exists('requirements.txt'): {code}"]
    lease = start(coding(python("print(open('installed').read())")), setup=setup)
    for files, installed, runs in [
        ({"requirements.txt": "1"}, "1", 1),
        ({"a.txt": "x"}, "1", 1),
        ({"requirements.txt": "2"}, "2", 2),
    ]:
        assert edit(lease, files).call("git_run_check")["checks"][0]["output"].strip() == installed
        assert len(log.read_text()) == runs


@pytest.fixture
def hanging(tmp_path):
    """A check that hangs with a child until `go` exists. Both hold a pipe open, so its end is theirs."""
    os.mkfifo(pipe := tmp_path / "pipe")
    code = (
        f"import os, signal, time\nif not os.path.exists({str(tmp_path / 'go')!r}):\n"
        f" signal.signal(signal.SIGTERM, signal.SIG_IGN); held = open({str(pipe)!r}, 'w'); os.fork(); time.sleep(300)"
    )
    return code, pipe


@posix
def test_a_check_that_times_out_ends_with_all_that_it_started(norns, start, hanging):
    code, pipe = hanging
    start(coding(python(code, timeout=1.5))).submit()
    (draining := threading.Thread(target=norns.drain)).start()
    assert pipe.read_text() == ""
    draining.join()
    assert "timed out after 1.5 s" in norns.claim("B-1").brief


@posix
def test_a_trial_says_what_it_runs_and_ends_when_its_call_is_cancelled(norns, start, hanging, tmp_path):
    code, pipe = hanging
    lease = start(coding(python(code) | {"name": "slow"}))
    running = lease.start("git_run_check")
    with pipe.open() as held:
        eventually(lambda: "Running slow (1 of 1)" in [each.message for each in running.progress])
        running.cancel()
        assert held.read() == ""
    assert running.result()["status"] == "running"
    (tmp_path / "go").touch()
    assert lease.call("git_run_check")["status"] == "passed"


@posix
@pytest.mark.promise(5)
@pytest.mark.parametrize("killed", [True, False])
def test_after_a_crash_in_mid_check_nothing_runs_on_and_the_check_resumes(norns, repo, hanging, killed):
    code, pipe = hanging
    norns.board(board(coding(python(code)), workspace=str(repo)))
    card = norns.card(board="b")
    with Wire.to(norns) as server:
        lease = server.call("stage_claim", card=card)
        Path(lease["workspace"]["path"], "a.txt").write_text("x")
        server.call("stage_submit", lease=lease["lease"], summary="Done.")
        with pipe.open() as held:
            server.process.send_signal(signal.SIGKILL if killed else signal.SIGTERM)
            assert held.read() == ""
    pipe.with_name("go").touch()
    norns.advance(60)
    assert (request(norns)["checks"][0]["status"], observed(norns)["files"]) == ("passed", ["a.txt"])
    assert entries(norns, card) == 1


@pytest.mark.parametrize("way", ["job", "refresh", "submit", "trial"])
def test_a_process_without_the_public_url_runs_nothing_on_a_public_hub(
    norns, start, tmp_path, monkeypatch, way
):
    ran = tmp_path / "ran"
    monkeypatch.setenv("NORNS_PUBLIC_URL", "https://hub.example")
    # As where only the service's own home names a runner.
    configure(norns, f"check_runner = {json.dumps(python('pass')['argv'])}")
    lease = start(coding(python(f"open({str(ran)!r}, 'w')")))
    if way in ("job", "refresh"):
        lease.submit()
    if way == "refresh":
        assert request(norns)["kind"] == "gate"
    monkeypatch.delenv("NORNS_PUBLIC_URL")
    configure(norns, "")
    if way == "refresh":
        refresh(norns, "Name it better.")
    elif way != "job":
        assert way == "submit" or lease.call("git_run_check")["status"] == "could_not_run"
        lease.submit()
    assert "check_runner" in request(norns)["shown"].get("reason", "") and not ran.exists()
    if way == "refresh":
        approve(norns)
        assert "Name it better." in norns.claim("B-1").brief


def test_a_hub_that_was_public_once_runs_checks_again_until_it_is_public_again(norns, start):
    configure(norns, 'public_url = "https://hub.example"')
    lease = start(coding(python("pass")))
    assert "has a public URL" in cli(norns, "private", password=True).err
    configure(norns, "")
    announce_control_room(norns, "https://hub.example")
    assert "has a public URL" in cli(norns, "private", password=True).err
    announce_control_room(norns, "http://127.0.0.1:8765")
    assert "norns private" in lease.call("git_run_check")["checks"][0]["output"]
    assert cli(norns, "private").status == 1
    assert lease.call("git_run_check")["status"] == "could_not_run"
    assert cli(norns, "private", password=True).status == 0
    assert lease.call("git_run_check")["status"] == "passed"
    assert norns.events("hub")[-1]["kind"] == "made_private" and audit(norns).ok
    configure(norns, 'public_url = "https://hub.example"')
    assert lease.call("git_status")
    configure(norns, "")
    assert lease.call("git_run_check")["status"] == "could_not_run"


@pytest.mark.parametrize("step", ["setup", "check"])
def test_a_hub_that_serves_other_hosts_runs_nothing_without_a_runner(norns, start, tmp_path, step):
    configure(norns, 'public_url = "https://hub.example"')
    check = python(f"open({str(tmp_path / 'ran')!r}, 'w')")
    if step == "setup":
        with pytest.raises(AssertionError, match="check_runner"):
            start(setup=check["argv"])
    else:
        lease = start(coding(check))
        assert lease.call("git_run_check")["status"] == "could_not_run"
        lease.submit()
    assert "check_runner" in request(norns)["shown"]["reason"]
    approve(norns)
    assert not (tmp_path / "ran").exists()


def test_the_users_own_test_runner_finds_no_second_copy_after_a_check(norns, repo, start):
    edit(start(coding(python("pass"))), {"a.test.js": "x"}).submit()
    assert request(norns)["checks"][0]["status"] == "passed"
    assert list(repo.rglob("a.test.js")) == [repo / ".norns/worktrees/B-1/a.test.js"]
    approve(norns)
    norns.drain()
    assert len(repos.git(repo, "worktree", "list").splitlines()) == 1
