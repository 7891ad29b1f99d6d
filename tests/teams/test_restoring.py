"""Restoring a backup does not give back access that was taken away since, and says which cards it sets back."""

from pathlib import Path

import pytest

from norns_mcp import engine
from norns_mcp.services import home, tokens, users
from norns_mcp.testing.kit import Kit
from tests.support import repos
from tests.support.agents import token
from tests.support.boards import board
from tests.support.cli import cli
from tests.teams import people


@pytest.mark.both_databases
def test_what_was_withdrawn_after_the_backup_stays_withdrawn(norns, tmp_path):
    norns.board()
    for name in ("ada", "bob", "eve"):
        people.add(norns, name, "admin")
    kept, leaked, card = token(norns, "kept"), token(norns, "leaked"), norns.card()
    login = norns.hub.write(engine.sessions.start, norns.human)
    backup = home.back_up(norns.me, tmp_path / "backup")
    tokens.revoke(norns.me, "leaked")
    users.remove(norns.me, "eve")
    users.set_role(norns.me, "bob", "viewer", [])
    norns.hub.write(engine.sessions.end, login.secret)
    # Twice, so that the newest backup in the home is of an empty hub.
    for _ in range(2):
        home.start_afresh(norns.hub, "admin", norns.password)

    result = cli(norns, "import", backup, password=True)

    assert (
        "Withdrawn again, as before the restore: the token leaked, the user eve, roles of bob." in result.err
    )
    assert norns.tracks(card) and norns.hub.read(engine.tokens.valid, kept)
    assert not norns.hub.read(engine.tokens.valid, leaked)
    assert not norns.hub.read(engine.sessions.resume, login.secret)
    assert {each["name"]: each["roles"]["*"] for each in norns.hub.read(engine.user_admin.listing)} == {
        "admin": "admin",
        "ada": "admin",
        "bob": "viewer",
    }
    assert cli(norns, "audit", "verify").status == 0


@pytest.mark.both_databases
def test_it_names_the_cards_that_it_sets_back(norns, tmp_path):
    project = repos.make(tmp_path / "shop")
    norns.board(board("code", workspace=str(project), land="merge"))
    landed, cancelled, _untouched = (norns.card(board="b") for _ in range(3))
    backup = home.back_up(norns.me, tmp_path / "backup")
    repos.write((lease := norns.claim(landed)).workspace["path"], {"fix.txt": "Fixed.\n"})
    norns.approve(lease.submit()["request"])
    norns.drain()
    norns.cancel(cancelled)
    newer = norns.card(board="b")
    home.start_afresh(norns.hub, "admin", norns.password)

    said = cli(norns, "import", backup, password=True).err

    assert f"Landed since the backup, but not landed in this data: {landed}." in said
    assert f"now open again: {cancelled}." in said and f"now gone: {newer}." in said


@pytest.mark.both_databases
def test_no_id_is_given_out_twice(norns, tmp_path):
    def at_a_gate(name="b"):
        card = norns.card(board=name)
        return card, norns.claim(card).submit()["request"]

    def restore(backup):
        home.start_afresh(norns.hub, "admin", norns.password)
        assert cli(norns, "import", backup, password=True).status == 0

    later_board = board("code", name="c", prefix="C")
    norns.board(board("code"))
    assert at_a_gate() == ("B-1", "R-1")
    first = home.back_up(norns.me, tmp_path / "first")
    norns.board(later_board)
    assert [at_a_gate(), at_a_gate("c")] == [("B-2", "R-2"), ("C-1", "R-3")]
    # The second time, only the first restore's record knows of those ids.
    restore(first)
    restore(first)

    assert [at_a_gate(), at_a_gate()] == [("B-3", "R-4"), ("B-4", "R-5")]
    assert "There is no request 'R-2'" in cli(norns, "approve", "R-2", password=True).err
    norns.approve("R-4")
    norns.board(later_board)
    assert norns.card(board="c") == "C-2"
    assert norns.hub.read(engine.boards.summary, norns.hub.read(engine.boards.named, "b"))["open"] == 2
    traced = norns.hub.read(lambda tx: list(engine.trace.matrix(tx, norns.me.viewer, "b")))
    assert [each["card"] for each in traced] == ["B-1", "B-3", "B-4"]
    assert cli(norns, "audit", "verify").status == 0


def test_a_new_home_leaves_alone_the_worktree_of_a_card_whose_id_it_gives_out_again(norns, tmp_path):
    project = repos.make(tmp_path / "shop")
    norns.board(board("code", workspace=str(project), land="merge"))
    backup = home.back_up(norns.me, tmp_path / "backup")
    repos.write(old := Path(norns.claim(norns.card(board="b")).workspace["path"]), {"old.txt": "Old."})
    with Kit(tmp_path / "new") as new:
        assert new.human and cli(new, "import", backup, password=True).status == 0
        lease = new.claim(new.card(board="b"))
        assert (lease.card, lease.workspace["branch"]) == ("B-1", "norns/B-1.2")
        repos.write(lease.workspace["path"], {"new.txt": "New."})
        assert cli(new, "approve", lease.submit()["request"], password=True).status == 0
        assert cli(new, "prune", password=True).status == 0
    assert repos.git(project, "show", "--name-only", "--format=", "main") == "new.txt"
    assert (old / "old.txt").exists()


def test_it_takes_the_password_of_the_time_and_names_a_password_that_is_back(norns, tmp_path):
    leaked = token(norns, "leaked")
    backup = home.back_up(norns.me, tmp_path / "backup")
    tokens.revoke(norns.me, "leaked")
    norns.hub.write(
        engine.user_admin.change_password, norns.human, engine.users.NewKey.under("a newer password")
    )
    home.start_afresh(norns.hub, "admin", "a newer password")

    def restore(then):
        return cli(norns, "import", backup, "--password-stdin", stdin=f"a newer password\n{then}\n")

    assert "the password that an admin had then" in restore("a guess").err
    assert not norns.hub.read(engine.tokens.valid, leaked)
    assert "An earlier password works again for admin" in restore(norns.password).err
    assert not norns.hub.read(engine.tokens.valid, leaked)
