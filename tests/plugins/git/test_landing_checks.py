"""A tree lands only once it has passed the card's checks."""

import os
import threading

import pytest

from norns_mcp.services import landing
from tests.plugins.git.support import (
    approve,
    edit,
    finish,
    land,
    python,
    request,
    state,
    subjects,
)
from tests.support import repos
from tests.support.cli import cli

pytestmark = [pytest.mark.promise(9), pytest.mark.usefixtures("audited")]


IMPORTS = python("import glob\nfor name in glob.glob('*.py'): __import__(name[:-3])")


def logging_check(log, code="pass"):
    return python(f"open({str(log)!r}, 'a').write('x')\n{code}")


@pytest.mark.both_databases
@pytest.mark.parametrize("mode", ["merge", "manual"])
def test_two_green_cards_that_break_each_other_never_make_main_red(norns, repo, apply, mode):
    repos.commit(repo, {"calc.py": "def add(): pass\n"})
    apply({"name": "code", "checks": [IMPORTS]}, land=mode)
    renaming, using = (norns.claim(norns.card(board="b")) for _ in range(2))
    edit(renaming, {"calc.py": "def plus(): pass\n"}).submit()
    edit(using, {"use.py": "from calc import add\n"}).submit()
    norns.drain()
    for gate in sorted(norns.inbox(), key=lambda each: each["card"]):
        norns.approve(gate["id"])
        norns.drain()
        if mode == "manual":
            land(norns, gate["card"])
    assert (state(norns, "B-1"), state(norns, "B-2")) == (("done", True), ("open", False))
    lease = norns.claim("B-2")
    assert "On top of main, B-2 fails: unit." in lease.brief and "cannot import name 'add'" in lease.brief
    edit(lease, {"use.py": "from calc import plus\n"}).submit()
    assert not (repo / "use.py").exists()
    approve(norns)
    norns.drain()
    assert (state(norns, "B-2"), (repo / "use.py").read_text()) == (("done", True), "from calc import plus\n")


def test_checks_run_again_unless_that_very_tree_has_passed(norns, repo, apply, tmp_path):
    only_here = {**python("import os; assert not os.path.exists('newer.txt')", "red"), "at_landing": False}
    apply({"name": "code", "checks": [logging_check(log := tmp_path / "runs"), only_here]})
    land(norns, finish(norns, {"1.txt": "x"}))
    assert log.read_text() == "x"
    second = finish(norns, {"2.txt": "x"})
    repos.commit(repo, {"newer.txt": "x"})
    repos.write(repo, {"2.txt": "in the way"})
    land(norns, second)
    (repo / "2.txt").unlink()
    assert "Landed" in land(norns, second)
    assert log.read_text() == "xxx"


def test_a_check_that_was_added_after_the_approval_runs_before_the_landing(norns, repo, apply, done):
    apply({"name": "code", "checks": [python("import os; assert not os.path.exists('new.txt')")]})
    assert "fails: unit" in land(norns, done)
    assert subjects(repo) == []


def test_a_failure_that_the_tip_has_too_asks_a_human(norns, repo, apply):
    apply({"name": "code", "checks": [IMPORTS]})
    card = finish(norns, {"fine.py": ""})
    repos.commit(repo, {"broken.py": "raise ValueError('not the card')"})
    result = cli(norns, "card", "land", card, password=True)
    assert result.status == 1 and "'unit' fails on main" in result.err and "norns inbox R-2" in result.err
    assert "not the card" in request(norns)["shown"]["reason"]
    repos.commit(repo, {"broken.py": None})
    approve(norns)
    norns.drain()
    assert state(norns, card) == ("done", True)


def test_cards_land_one_at_a_time_on_a_branch(norns, repo, apply, tmp_path):
    alone = f"import os, time; os.mkdir(p := {str(tmp_path / 'busy')!r}); time.sleep(0.1); os.rmdir(p)"
    apply({"name": "code", "checks": [logging_check(log := tmp_path / "runs", alone)]})
    cards = [finish(norns, {f"{number}.txt": "x"}) for number in range(4)]
    repos.commit(repo, {"newer.txt": "x"})
    threads = [threading.Thread(target=norns.land, args=[card]) for card in cards]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert [state(norns, card) for card in cards] == [("done", True)] * 4
    assert (len(subjects(repo)), log.read_text()) == (5, "x" * 8)


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe")
@pytest.mark.parametrize("meanwhile", ["cancel", "commit"])
def test_what_happens_during_the_checks_is_heeded(norns, repo, apply, tmp_path, meanwhile):
    os.mkfifo(pipe := tmp_path / "pipe")
    waits = f"import os\nif os.path.exists('wait.txt') and not os.path.exists('newer.txt'): open({str(pipe)!r}).read()"
    apply({"name": "code", "checks": [python(waits)]})
    card = finish(norns, {"a.txt": "x"})
    repos.commit(repo, {"wait.txt": "x"}, "Wait")
    (thread := threading.Thread(target=landing.land, args=[norns.me, card, ""])).start()
    with pipe.open("w"):
        if meanwhile == "cancel":
            norns.cancel(card)
        else:
            repos.commit(repo, {"newer.txt": "x"}, "Newer")
    thread.join()
    norns.drain()
    assert subjects(repo) == (["Wait"] if meanwhile == "cancel" else ["Wait", "Newer", "A card"])


@pytest.mark.skipif(os.name == "nt", reason="the hook is a shell script")
def test_what_a_new_pre_commit_hook_refuses_does_not_land(norns, repo, apply):
    repos.write(repo, {".git/hooks/pre-commit": "#!/bin/sh\n"})
    (repo / ".git/hooks/pre-commit").chmod(0o755)
    apply({"name": "code", "checks": "auto"})
    card = finish(norns, {"a.txt": "trailing  \n"})
    repos.write(repo, {".git/hooks/pre-commit": "#!/bin/sh\ngit diff --cached --check\n"})
    repos.commit(repo, {"newer.txt": "x"})
    assert "fails: pre-commit" in land(norns, card)
