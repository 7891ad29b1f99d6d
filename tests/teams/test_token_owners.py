import json

import pytest

from norns_mcp import engine
from norns_mcp.engine.actors import Agent
from norns_mcp.errors import Refusal
from norns_mcp.services import tokens, users
from norns_mcp.services.person import LoggedIn
from norns_mcp.store import maintenance, migrations
from norns_mcp.store.drivers import SQLite
from tests.teams import people
from tests.web.room import serving

pytestmark = pytest.mark.both_databases


def bearer(kit, made):
    return kit.hub.read(engine.tokens.bearer, Agent(), made["token"])


@pytest.fixture
def boards(norns):
    for name in ("shop", "docs"):
        norns.board(f'name = "{name}"\nprefix = "{name.upper()}"\n[[stage]]\nname = "work"')


def test_a_token_loses_the_boards_that_its_owner_loses_and_ends_with_them(norns, boards):
    ada = LoggedIn(norns.hub, people.add(norns, "ada", "admin"))
    own, ci = tokens.add_personal(ada, "pc"), tokens.add(ada, "ci", ["shop"], None, False)
    other = tokens.add(norns.me, "other", [], None, False)
    assert [each["owner"] for each in tokens.listing(norns.me)] == ["ada", "ada", norns.human.name]
    assert (bearer(norns, own).person, bearer(norns, ci).person) == ("ada", None)

    users.set_role(norns.me, "ada", "approver", [])
    assert bearer(norns, ci) is None and bearer(norns, own).boards is None

    users.remove(norns.me, "ada")
    assert bearer(norns, own) is None and bearer(norns, other)
    people.add(norns, "ada", "admin")
    assert bearer(norns, own) is None


def test_a_personal_token_covers_only_the_boards_where_its_owner_approves(norns, boards):
    bob = LoggedIn(norns.hub, people.add(norns, "bob", "approver", "shop", "docs"))
    first, second = tokens.add_personal(bob, "pc"), tokens.add_personal(bob, "pc")
    assert (first["name"], second["name"], first["boards"]) == ("bob@pc", "bob@pc-2", ["docs", "shop"])
    tokens.revoke(bob, "bob@pc-2")

    norns.agent = bearer(norns, first)
    kept, lost = (norns.claim(norns.card(board=name)).card for name in ("shop", "docs"))
    users.set_role(norns.me, "bob", "viewer", ["docs"])
    assert (norns.tracks(kept), norns.tracks(lost)) == ({"work": "claimed"}, {"work": "ready"})
    assert bearer(norns, first).boards == {"shop"} and bearer(norns, second) is None
    with pytest.raises(Refusal, match="not an approver"):
        tokens.add_personal(LoggedIn(norns.hub, people.add(norns, "eve", "viewer")), "pc")


def test_a_password_buys_a_token_only_in_private_and_guesses_are_slowed(norns):
    (norns.home / "hub.toml").write_text('public_url = "https://norns.example"')
    norns.restart()
    with serving(norns) as room:

        def trade(password, **headers):
            given = {"name": norns.human.name, "password": password, "device": "pc"}
            return room.anonymous(**headers).post("/api/login/token", json=given)

        plain = trade(norns.password, Host="norns.example")
        assert plain.status_code == 403 and "https" in plain.json()["message"]
        made = trade(norns.password, Host="norns.example", **{"X-Forwarded-Proto": "https"})
        assert bearer(norns, made.json()).person == norns.human.name and not made.cookies
        assert [trade("wrong").status_code for _ in range(6)] == [401] * 5 + [429]


def test_an_upgrade_gives_each_token_to_its_maker_or_else_to_the_first_admin(tmp_path):
    with maintenance.locked(SQLite(tmp_path / "hub.db")) as connection:
        migrations.run(connection, None, "0003")
        run = connection.exec_driver_sql
        for name, roles, removed_at in (
            ("gone", {}, 1.0),
            ("ada", {"shop": "admin"}, None),
            ("root", {"*": "admin"}, None),
        ):
            person = (name, json.dumps(roles), removed_at)
            run(
                "INSERT INTO users (name, roles, failures, locked_until, removed_at) VALUES (?, ?, 0, 0, ?)",
                person,
            )
        made = (("a", "gone", '["shop"]'), ("b", "ada", '["shop"]'), ("c", "ada", None))
        for seq, (name, maker, scope) in enumerate(made, 1):
            run(
                "INSERT INTO tokens (name, hash, boards, worker, created_at) VALUES (?, ?, ?, 0, 0)",
                (name, name, scope),
            )
            run(
                "INSERT INTO events (stream, seq, kind, actor, at, data, hash) "
                "VALUES ('hub', ?, 'token_added', ?, 0, ?, '')",
                (seq, maker, json.dumps({"name": name})),
            )
        migrations.run(connection, "0003", "0004")
        assert run("SELECT owner FROM tokens ORDER BY name").scalars().all() == ["root", "ada", "root"]
