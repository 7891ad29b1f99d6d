from norns_mcp.paths import shipped
from tests.plugins.git.support import request
from tests.support import repos
from tests.support.cli import cli
from tests.support.tampering import audit

TEST = """import unittest, calc
class T(unittest.TestCase):
    def test_add(self): self.assertEqual(calc.add(2, 3), 5)
"""


def through_the_testers(norns, card, findings=()):
    norns.drain()
    testers = [norns.claim(card), norns.claim(card)]
    assert len({each.workspace["path"] for each in testers}) == 2
    for each in testers:
        assert "return a + b" in each.call("git_diff")["diff"]
        each.submit("Tested.", data={"findings": list(findings)})


def test_a_scripted_agent_fixes_a_failing_test_and_the_change_lands(norns, tmp_path):
    repo = repos.make(
        tmp_path / "my café", {"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": TEST}
    )
    norns.board(shipped("boards", "delivery.toml").read_text(encoding="utf-8"))
    norns.start_in(repo)
    card = norns.card("Fix add", board="delivery")
    plan = norns.claim(card)
    assert plan.call("git_run_check")["status"] == "failed"
    plan.submit("Correct the operator.")
    norns.claim(card).submit("Sound.", recommendation="approve")
    norns.approve(request(norns)["id"])

    code = norns.claim(card)
    code.call("git_edit_file", path="calc.py", old="a - b", new="a * b")
    code.submit("Fixed.")
    norns.drain()
    code = norns.claim(card)
    assert code.stage == "code" and "6 != 5" in code.brief
    code.call("git_edit_file", path="calc.py", old="a * b", new="a + b")
    code.submit("Fixed.")
    through_the_testers(
        norns, card, [{"severity": "high", "file": "calc.py", "line": 1, "message": "No types."}]
    )

    code = norns.claim(card)
    assert code.stage == "code" and code.brief.count("No types.") == 1
    code.call("git_edit_file", path="calc.py", old="(a, b)", new="(a: int, b: int)")
    code.submit("Typed.")
    through_the_testers(norns, card)
    norns.claim(card).submit("Nothing left.", recommendation="approve")
    norns.reject(request(norns)["id"], "Add a docstring.")

    code = norns.claim(card)
    assert "Add a docstring." in code.brief
    code.call("git_edit_file", path="calc.py", old="    return", new='    """The sum."""\n    return')
    code.submit("Documented.")
    through_the_testers(norns, card)
    norns.claim(card).submit("Nothing left.", recommendation="approve")
    gate = request(norns)["id"]
    shown = cli(norns, "inbox", gate).out
    assert all(words in shown for words in ("Observed by Norns", "unittest: passed", '+    """The sum."""'))
    norns.approve(gate)

    assert "Landed DEL-1 on main" in cli(norns, "card", "land", card, password=True).out
    assert (
        repo / "calc.py"
    ).read_text() == 'def add(a: int, b: int):\n    """The sum."""\n    return a + b\n'
    assert (repos.git(repo, "status", "--porcelain"), repos.git(repo, "branch")) == ("", "* main")
    assert len(repos.git(repo, "worktree", "list").splitlines()) == 1
    assert audit(norns).ok
