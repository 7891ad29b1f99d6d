"""People's IDEs on their own laptops, with two replicas on PostgreSQL behind a round-robin proxy."""

import json
import re
import stat
from pathlib import Path

import pytest

from norns_mcp import attachment, engine
from norns_mcp.errors import Refusal
from norns_mcp.store import tables
from tests.laptop.team import Team, gate, tool
from tests.standins.github_hosting import HostedGitHub
from tests.support import repos
from tests.support.boards import auto, board
from tests.support.repos import git
from tests.support.waiting import eventually
from tests.web.room import serving


def all_files(repository):
    """Every file's name in the history of any branch."""
    return git(repository, "log", "--all", "--name-only", "--format=").split()


@pytest.mark.promise(9)
@pytest.mark.promise(10)
def test_a_chat_on_a_laptop_takes_a_card_to_the_remotes_main(team):
    check = {"name": "greets", "argv": ["git", "grep", "-q", "hello"]}
    code = {"name": "code", "tools": ["git"], "edits": ["*.py"], "checks": [check], "evidence": True}
    files = {"app.py": "x = 1\n", ".gitignore": ".env\n*.log\n"}
    origin = team.project(
        "shop", code, files=files, land="merge", copy=[".env"], setup=["touch", ".installed"]
    )
    team.person("ann", can_log_in=True)
    ann, kit = team.laptop("ann", origin), team.kit
    repos.commit(ann.clone, {"private.py": "not pushed"})
    repos.write(ann.clone, {".env": "KEY=1", "app.py": "Ann's own edit"})

    assert "add `--url URL`" in ann.norns("setup", "claude", "--board", "shop").err
    wrong = ann.norns(
        "setup", "claude", "--url", team.url, "--user", "ann", "--password-stdin", stdin="wrong\n"
    )
    assert "Wrong name or password" in wrong.err and not (ann.clone / ".mcp.json").exists()
    done = ann.norns("setup", "claude", "--url", team.url, "--user", "ann", password=True)
    assert f"Using board shop of {team.url}, as ann." in done.out and done.status == 0, done.err
    assert ann.norns("setup", "claude", "--board", "shop").status == 0, "no password the second time"
    assert stat.S_IMODE(attachment.find(ann.clone).token_file(ann.home).stat().st_mode) == 0o600

    with ann.chat() as chat:
        server = chat.server
        card = server.call("card_create", title="Greet people")["id"]
        worktree = chat.claim(card)
        assert worktree == ann.clone / ".norns" / "worktrees" / card
        assert (worktree / ".env").exists() and (worktree / ".installed").exists()
        assert card in chat.run("start")["hookSpecificOutput"]["additionalContext"]
        assert f"Edit {worktree / 'app.py'} instead" in chat.write(ann.clone / "app.py")
        assert "may change only" in chat.write(worktree / "notes.txt") and not chat.write(worktree / "app.py")
        with pytest.raises(Refusal, match="does not allow card_history"):
            tool(server, chat.lease, "card_history")
        with pytest.raises(Refusal, match="closed to you"):
            tool(server, chat.lease, "git_read_file", path=".env")

        repos.commit(worktree, {"key.txt": "an early attempt"})
        with pytest.raises(Refusal, match=r"may change only \*\.py, but these changed: key\.txt"):
            chat.submit()
        tool(server, chat.lease, "git_write_file", path="key.txt", delete=True)
        tool(server, chat.lease, "git_write_file", path="app.py", content="print('hello')\n")
        assert tool(server, chat.lease, "git_run_check")["status"] == "passed"
        repos.write(worktree, {"run.log": "ignored"})
        (next((worktree / ".norns/evidence").iterdir()) / "proof.log").write_text("It greets.")
        submitted = chat.submit()
        assert "wake" in submitted and "run.log" in submitted["warnings"][0]
        assert "waits for you" in chat.woken()
        assert not chat.write(ann.clone / "app.py"), "the lease has ended"

        waiting = chat.waiting()
        kit.reject(kit.call("card_get", card=card)["request"], "Say it twice.")
        assert "Say it twice." in chat.woken(waiting)
        chat.claim(card)
        tool(server, chat.lease, "git_edit_file", path="app.py", old="'hello'", new="'hello ' * 2")
        (
            max((worktree / ".norns/evidence").iterdir(), key=lambda each: each.stat().st_mtime) / "a"
        ).write_text("1")
        chat.submit()
        assert {"key.txt", "private.py", ".env", ".installed"}.isdisjoint(all_files(origin))
        kit.approve(eventually(lambda: kit.call("card_get", card=card).get("request")))
        eventually(lambda: kit.call("card_get", card=card).get("landed"))

    assert git(origin, "log", "-1", "--format=%an <%ae> %s", "main") == "Ann <ann@example.com> Greet people"
    assert git(origin, "show", "--name-only", "--format=", "main") == "app.py"
    with ann.server() as server:
        server.request("tools/list")
        eventually(lambda: not git(ann.clone, "for-each-ref", "refs/heads/norns", "refs/norns"))
    assert not worktree.exists() and (ann.clone / ".norns/kept" / card / "run.log").exists()
    assert (ann.clone / "app.py").read_text() == "Ann's own edit" and not (ann.home / "hub.db").exists()
    rows = {each["name"]: each["status"] for each in json.loads(ann.norns("doctor", "--json").out)}
    assert rows["shared hub"] == rows["client claude"] == "ok"
    assert rows.keys().isdisjoint({"database", "key", "users", "board default", "profiles"})
    assert attachment.find(ann.clone).clones(ann.home) == [str(ann.clone)]
    assert ann.norns("setup", "claude", "--remove").status == 0 and attachment.find(ann.clone) is None


def test_a_lease_follows_the_chats_process_and_unfinished_work_follows_the_card(team):
    origin = team.project("desk", {"name": "code", "tools": ["git"], "edits": ["*.py"]})
    bob, cyd = (team.laptop(name, origin).attach("desk") for name in ("bob", "cyd"))
    card = team.kit.card(board="desk")
    git(bob.clone, "branch", f"norns/{card}")
    with bob.server() as first, bob.server() as second, bob.server() as third, cyd.server() as other:
        claim = first.call("stage_claim")
        worktree = Path(claim["workspace"]["path"])
        assert worktree.name == f"{card}.2", "Bob's own branch keeps its name"
        repos.write(worktree, {"half.py": "done", "stray.txt": "forbidden"})
        assert second.call("stage_claim", card=card, resume=True)["lease"] is None, "its chat still runs"
        first.process.kill()
        first.process.wait()

        assert tool(second, claim["lease"], "git_read_file", path="half.py")["content"] == "done"
        assert third.call("stage_claim", card=card, resume=True)["lease"] is None, (
            "it moved to the new server"
        )
        second.process.kill()
        second.process.wait()
        assert other.call("stage_claim", card=card, resume=True)["lease"] is None, (
            "only Bob's laptop can tell"
        )
        assert "a chat that has ended" in third.call("stage_claim")["reason"]
        claim = third.call("stage_claim", card=card, resume=True)
        assert "never submitted, in half.py, stray.txt" in claim["workspace"]["warning"]

        assert "stray.txt, which" in third.call("stage_release", lease=claim["lease"])["warnings"][0]
        assert "stray.txt" not in all_files(origin)
        claim = other.call("stage_claim")
        assert "half.py" in claim["brief"]
        tool(other, claim["lease"], "git_write_file", path="rest.py", content="done")
        assert (
            other.call("stage_submit", lease=claim["lease"], summary="Done.")["status"] == "waiting_approval"
        )

        team.kit.reject(team.kit.call("card_get", card=card)["request"], "Again.")
        lease = third.call("stage_claim")["lease"]
        assert (worktree / "stray.txt").exists() and (worktree / "rest.py").exists()
        team.kit.hub.write(engine.tokens.revoke, team.kit.human, "bob@laptop")
        assert team.kit.tracks(card) == {"code": "ready"}
        with pytest.raises(Refusal, match=r"refuses the token.*norns setup"):
            tool(third, lease, "git_status")

        lease = other.call("stage_claim")["lease"]
        team.kit.hub.write(engine.user_admin.remove, team.kit.human, "cyd")
        with pytest.raises(Refusal, match=r"cyd was removed.*invitation\. Stop work, and tell the user\.$"):
            tool(other, lease, "git_status")
    assert f"Work on {card} stays in this clone." in bob.norns("setup", "claude", "--remove").out
    assert (
        f"no longer shows you the card, so its work is kept on the branch norns/{card}"
        in cyd.norns("prune").out
    )
    assert not git(cyd.clone, "for-each-ref", "refs/heads/norns", "refs/norns")
    assert not (cyd.clone / ".norns/worktrees" / card).exists()


@pytest.mark.promise(10)
def test_a_picked_commit_stays_on_the_laptop_until_its_person_has_pushed_it(team):
    origin = team.project("yard", {"name": "code"})
    team.person("joy", can_log_in=True)
    joy, card = team.laptop("joy", origin).attach("yard"), team.kit.card(board="yard")
    git(joy.clone, "checkout", "--quiet", "-b", "ideas")
    shared = repos.commit(joy.clone, {"shared.py": "1"}, "Share this")
    private = [repos.commit(joy.clone, {name: "private"}, f"Try {name}") for name in ("one.py", "two.py")]
    with joy.server() as server:
        claim = server.call("stage_claim", card=card)
        worktree = Path(claim["workspace"]["path"])
        git(worktree, "cherry-pick", private[0])
        own = repos.commit(worktree, {"own.py": "1"}, "The agent's own")
        git(worktree, "cherry-pick", "-x", private[1])
        git(worktree, "cherry-pick", own, "--keep-redundant-commits")
        git(joy.clone, "cherry-pick", own)
        with pytest.raises(Refusal, match=r"2 commit\(s\) that the user has not pushed") as refused:
            server.call("stage_submit", lease=claim["lease"], summary="Picked.")
        git(worktree, *re.search(r"`git (.*?)`", str(refused.value))[1].split())

        git(joy.clone, "checkout", "--quiet", "main")
        repos.commit(joy.clone, {"first.txt": "1"}, "First")
        git(joy.clone, "cherry-pick", shared)
        git(joy.clone, "push", "--quiet", "origin", "main:elsewhere")
        git(worktree, "cherry-pick", shared)
        request = server.call("stage_submit", lease=claim["lease"], summary="Done.")["request"]
    assert team.kit.review(request)["handoff"]["observed"]["files"] == ["own.py", "shared.py"]
    assert {"one.py", "two.py"}.isdisjoint(all_files(origin))
    assert joy.norns("approve", request, password=True).status == 0


def test_a_card_does_not_get_the_files_of_an_earlier_card_with_its_id(team):
    origin = team.project("loft", {"name": "code"})
    lea, kit = team.laptop("lea", origin).attach("loft"), team.kit
    card = kit.card(board="loft")
    with lea.server() as server:
        claim = server.call("stage_claim", card=card)
        server.call("stage_release", lease=claim["lease"])
        repos.write(old := Path(claim["workspace"]["path"]), {"old.py": "never pushed"})
        # All that the laptop sees of a hub that was restored into a new home, and has given the id out again.
        kit.hub.write(lambda tx: tx.update(tables.cards, engine.lookup.find(tx, card), created_at=tx.now))
        claim = server.call("stage_claim", card=card)
    assert "An earlier card also had the id" in claim["tell_user"] and (old / "old.py").exists()
    assert not Path(claim["workspace"]["path"], "old.py").exists()


@pytest.mark.promise(10)
def test_only_a_cards_own_work_leaves_a_laptop_and_none_is_lost_or_loses_its_author(team):
    code = auto("code", tools=["git"], edits=["*.py"])
    origin = team.project("barn", code, {"name": "review", "edits": []}, land="merge")
    team.person("hal", can_log_in=True)
    (hal, ida), kit = (team.laptop(name, origin).attach("barn") for name in ("hal", "ida")), team.kit
    card, doomed = kit.card(board="barn"), kit.card(board="barn")
    with hal.server() as first, ida.server() as server:
        claim = first.call("stage_claim", card=doomed)
        repos.write(claim["workspace"]["path"], {"doomed.py": "1"})
        first.call("stage_submit", lease=claim["lease"], summary="Done.")

        away = origin.rename(origin.with_suffix(".away"))
        claim = first.call("stage_claim", card=card)
        assert "cannot reach its git remote" in claim["reason"] and kit.tracks(card) == {"code": "ready"}
        away.rename(origin)
        claim = first.call("stage_claim", card=card)
        worktree = Path(claim["workspace"]["path"])
        repos.write(worktree, {"half.py": "0"})
        tool(first, claim["lease"], "git_commit", message="Begin")
        git(worktree, "checkout", "--quiet", "-b", "the-agents-own")
        repos.commit(worktree, {"half.py": "1"})
        repos.commit(hal.clone, {"hals.py": "not pushed"})
        git(worktree, "merge", "--no-edit", "main")
        assert "of 1 commit(s) that" in first.call("stage_release", lease=claim["lease"])["warnings"][0]
        claim = first.call("stage_claim", card=card)
        assert "-kept-" in claim["workspace"]["warning"] and not (worktree / "hals.py").exists()
        first.call("stage_release", lease=claim["lease"])

        claim = server.call("stage_claim", card=card)
        worktree = Path(claim["workspace"]["path"])
        repos.commit(source := team.folder / "barn-source", {"news.txt": "on the target"})
        git(source, "push", "--quiet", origin, "main")
        git(ida.clone, "pull", "--quiet", "--ff-only")
        repos.commit(ida.clone, {"idas.py": "not pushed", "app.py": "x = 'private'\n"})
        git(worktree, "merge", "--no-edit", "main")
        repos.write(worktree, {"rest.py": "2", "app.py": "x = 'private' * 2\n", "stray.txt": "forbidden"})
        with pytest.raises(Refusal, match=r"has not pushed.*Redo your changes to app\.py") as refused:
            server.call("stage_submit", lease=claim["lease"], summary="Merged.")
        git(worktree, *re.search(r"`git (.*?)`", str(refused.value))[1].split())
        with pytest.raises(Refusal, match=r"these changed: stray\.txt\."):
            server.call("stage_submit", lease=claim["lease"], summary="With the target's commit.")
        (worktree / "stray.txt").unlink()
        server.call("stage_submit", lease=claim["lease"], summary="Done.")

        lease = server.call("stage_claim", card=card)["lease"]
        repos.write(worktree, {"notes.py": "forbidden"})
        asked = server.call("stage_ask", lease=lease, question="May I?")
        assert "notes.py" in asked["warnings"][0]
        assert {"hals.py", "idas.py", "stray.txt", "notes.py"}.isdisjoint(all_files(origin))
        kit.answer(asked["request"], "No.")
        lease = server.call("stage_claim", card=card)["lease"]
        (worktree / "notes.py").unlink()
        server.call("stage_submit", lease=lease, summary="Fine.")
        repos.write(worktree, {"late.py": "3"})
        assert "since the submit: late.py. They would not land" in ida.norns("approve", gate(team, card)).err
        kit.approve(gate(team, card))
        eventually(lambda: kit.call("card_get", card=card).get("landed"))
    assert git(origin, "show", "--name-only", "--format=%an", "main").split() == ["Ida", "half.py", "rest.py"]
    trailers = "--format=%(trailers:key=Co-authored-by)"
    assert git(origin, "show", "-s", trailers, "main").strip() == "Co-authored-by: Hal <hal@example.com>"

    with ida.server() as server:
        server.request("tools/list")
        assert "late.py" in eventually(lambda: ida.norns("inbox").err)
    assert not ida.norns("inbox").err, "she is told once"
    assert "late.py" in ida.norns("prune", "--dry-run").out and (worktree / "late.py").exists()
    assert ida.norns("prune").out.endswith("Removed.\n") and not worktree.exists()

    kept = f"cancelled, so its work is kept on the branch norns/{doomed}"
    assert kept in hal.norns("card", "cancel", doomed, password=True).err
    assert not (hal.home / "hub.db").exists() and kept in hal.norns("doctor").out
    assert git(hal.clone, "show", f"norns/{doomed}:doomed.py") == "1"
    assert f"norns/{card}-kept-" in hal.norns("prune").out
    for each in (hal, ida):
        assert not git(each.clone, "for-each-ref", "refs/heads/norns", "refs/norns")
        assert "nothing to remove" in each.norns("prune").out


def test_a_claim_that_escalates_on_the_hub_wakes_the_laptops_chat(team):
    origin = team.project("kiln", {"name": "code"})
    kim, kit = team.laptop("kim", origin).attach("kiln"), team.kit
    assert kim.norns("setup", "claude", "--board", "kiln").status == 0
    card = kit.card("Fire it", board="kiln")
    origin.rename(origin.with_name("kiln-gone"))
    with kim.chat() as chat:
        assert chat.claim(card) is None
        waiting = chat.waiting()
        kit.approve(kit.call("card_get", card=card)["request"])
        assert f"{card} is ready at code" in chat.woken(waiting)


def test_a_laptop_pushes_with_consent_and_resolves_a_conflict_with_the_target(team):
    origin = team.project("mill", {"name": "code", "tools": ["git", "git_push"]}, land="merge")
    eve, kit = team.laptop("eve", origin).attach("mill"), team.kit
    card = kit.card("Raise x", board="mill")
    with eve.server("--plugins", "git,card") as server:
        listed = {each["name"] for each in server.request("tools/list")["result"]["tools"]}
        assert {"git_push", "card_get", "stage_claim"} <= listed and "board_list" not in listed
        with pytest.raises(Refusal):
            server.call("board_list")
        claim = server.call("stage_claim")
        lease, worktree = claim["lease"], Path(claim["workspace"]["path"])
        server.call("git_write_file", lease=lease, path="app.py", content="x = 2\n")
        held = server.call("git_push", lease=lease)["request"]
        assert "+x = 2" in json.dumps(kit.review(held)) and not git(
            origin, "branch", "--list", f"norns/{card}"
        )
        repos.write(worktree, {"later.py": "not shown"})
        kit.approve(held)
        eventually(lambda: git(origin, "branch", "--list", f"norns/{card}"))
        assert git(origin, "show", "--name-only", "--format=%an", f"norns/{card}").split() == [
            "Eve",
            "app.py",
        ]
        server.call("stage_submit", lease=lease, summary="Raised.")

        theirs = repos.commit(source := team.folder / "mill-source", {"app.py": "x = 3\n"})
        git(source, "push", "--quiet", origin, "main")
        kit.approve(gate(team, card))
        eventually(lambda: kit.tracks(card) == {"code": "ready"})
        claim = server.call("stage_claim")
        assert (
            claim["workspace"]["conflicts"] == ["app.py"] and "<<<<<<<" in (worktree / "app.py").read_text()
        )
        with pytest.raises(Refusal, match="Conflict markers remain"):
            server.call("stage_submit", lease=claim["lease"], summary="Not yet.")
        repos.write(worktree, {"app.py": "x = 5\n"})
        server.call("stage_submit", lease=claim["lease"], summary="Combined.")
    kit.approve(gate(team, card))
    eventually(lambda: kit.call("card_get", card=card).get("landed"))
    assert git(origin, "log", "-1", "--format=%an %P", "main") == f"Eve {theirs}"
    assert git(origin, "show", "main:app.py", "main:later.py") == "x = 5\nnot shown"


def test_a_laptops_card_lands_as_a_pull_request_with_its_person_as_author(tmp_path):
    with HostedGitHub() as github, Team(tmp_path, count=0) as team:
        kit = team.kit
        origin = github.serve(checkout := repos.make(team.folder / "app"), team.folder / "app.git")
        kit.connector("github", **github.settings, writes_per_minute="0")
        kit.board(board("code", name="app", prefix="APP", workspace=str(checkout), land="pull-request"))
        team.url = team.enter_context(serving(kit)).url
        fay, card = team.laptop("fay", origin).attach("app"), kit.card("Add a bell", board="app")
        with fay.server() as server:
            for sound in ("ding", "dong"):
                claim = server.call("stage_claim")
                repos.write(claim["workspace"]["path"], {"bell.txt": sound})
                server.call("stage_submit", lease=claim["lease"], summary="It rings.")
                kit.approve(gate(team, card))
                kit.drain()
                assert git(origin, "log", "-1", "--format=%an", f"norns/{card}") == "Fay"
                assert git(origin, "show", f"norns/{card}:bell.txt") == sound
                if sound == "ding":
                    github.review(github.pulls()[0], "maintainer", "CHANGES_REQUESTED", "Lower.")
                    kit.advance(601)
                    kit.drain()
        github.press_merge(github.pulls()[0])
        kit.advance(601)
        kit.drain()
        assert kit.call("card_get", card=card)["landed"]
    assert git(origin, "show", "main:bell.txt") == "dong"
