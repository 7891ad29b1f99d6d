"""What a program on a laptop can do with the token that is stored there, through every route that takes it."""

import inspect
import itertools
from contextlib import closing
from importlib import import_module

import pytest

from norns_mcp import __version__, engine
from norns_mcp.engine.actors import hashed
from norns_mcp.errors import Refusal, Way
from norns_mcp.hub.remote.link import HubLink
from norns_mcp.model.views.leases import OUT_OF_SIGHT
from norns_mcp.services import remote, remote_calls
from norns_mcp.store import tables
from norns_mcp.testing.kit import Kit
from tests.standins.github import GitHub
from tests.support.boards import board
from tests.teams import people
from tests.web.room import serving

UNSIGNED = {"cards.create", "cards.edit", "cards.start", "cards.place", "importing._file", "tasks.file"}
"""The services that may change a board with no password, as on one machine."""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Kit(tmp_path_factory.mktemp("hub")) as kit:
        for name in ("shop", "secret"):
            text = board(
                "plan", "code", name=name, prefix=name.upper(), connectors={"github": f"{name}_issues"}
            )
            kit.board(text)
        ada = people.add(kit, "ada", "admin", "shop")
        kit.token = kit.hub.write(engine.tokens.add_personal, ada, "pc")["token"]
        with serving(kit) as kit.room, kit.room.anonymous(Authorization=f"Bearer {kit.token}") as kit.client:
            yield kit


def call(hub, service, usual=None, /, **keywords):
    body = {"version": __version__, "board": usual, "arguments": [], "keywords": keywords}
    return hub.client.post(f"/terminal/{service}", json=body)


def filed(external_id):
    return [[{"external_id": external_id, "title": "Filed"}, [], False]]


def every_call(hub, name):
    """Each service, with fitting arguments that aim at a card of this board which waits at a gate."""
    card, waiting = hub.card("Classified", board=name), hub.card("Classified", board=name, backlog=True)
    request = hub.claim(card).submit("Classified")["request"]
    item = {"external_id": "1", "title": "Other"}
    values = {
        **dict.fromkeys(("board", "name"), name),
        **dict.fromkeys(("request", "request_id"), request),
        **dict.fromkeys(("status", "query", "cursor", "seen", "days", "seconds")),
        **dict.fromkeys(("title", "text", "message", "digest", "new"), "x"),
        **dict.fromkeys(("limit", "count"), 10),
        **{
            "card": card,
            "cards": [waiting],
            "stage": "plan",
            "stages": ["code"],
            "paused": True,
            "form": "toml",
        },
        **{"run_id": hub.history(card)["visits"][0]["runs"][0]["id"], "given": {"verdict": "approve"}},
        **{"item": item, "parents": ["1"], "others": [], "source": "github", "batch": filed("1"), "how": {}},
        **{"task": {"title": "Classified", "body": ""}, "scope": [name], "worker": True},
    }
    special = {
        "cards.edit": {"body": "x"},
        "cards.place": {"before": waiting},
        "stats.report": {"cards": 10},
        "importing._all_from_connector": {"query": ""},
    }
    for module in remote_calls.MODULES:
        import_module(f"norns_mcp.services.{module}")
    for service in remote.SERVICES.values():
        parameters = list(inspect.signature(service.function).parameters.values())[1:]
        needed = [
            each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD
        ]
        yield service.name, {each: values[each] for each in needed} | special.get(service.name, {})


def logged(hub):
    return hub.hub.read(lambda tx: tx.find(tables.events))


def test_no_service_shows_or_changes_a_board_that_is_not_theirs(hub):
    for service, keywords in every_call(hub, "secret"):
        before = logged(hub)
        answer = call(hub, service, "secret", **keywords)
        assert answer.status_code in (200, 403, 404) and "Classified" not in answer.text, (
            service,
            answer.text,
        )
        assert logged(hub) == before, service
        if answer.status_code == 200:
            assert "secret" not in answer.text.casefold(), service


def test_without_the_password_only_what_is_unsigned_on_one_machine_changes_anything(hub):
    changed = set()
    for service, keywords in every_call(hub, "shop"):
        before = logged(hub)
        answer = call(hub, service, **keywords)
        assert "is wrong" not in answer.text and answer.status_code != 500, (service, answer.text)
        changed |= {service} if logged(hub) != before else set()
    assert {"cards.create", "cards.start"} <= changed <= UNSIGNED
    reserved = filed("norns:schedule:nightly:2030-01-01")
    assert call(hub, "importing._file", board="shop", source="x", batch=reserved, how={}).status_code == 400


def test_another_boards_tracker_cannot_be_imported_from(hub):
    with GitHub() as github:
        for name in ("shop", "secret"):
            hub.connector("github", f"{name}_issues", **github.settings)
        asked = {"board": "shop", "query": "", "how": {"dry_run": True}}
        before = len(github.requests)
        refused = call(hub, "importing._all_from_connector", source="secret_issues", **asked)
        assert refused.status_code == 403 and len(github.requests) == before
        for source in ("github", "shop_issues"):
            assert call(hub, "importing._all_from_connector", source=source, **asked).status_code == 200


def test_a_laptops_methods_tell_nothing_of_other_boards_or_other_tokens_leases(hub):
    hub.cancel(ended := hub.card("Classified", board="secret"))
    hidden, others = (hub.claim(hub.card("Classified", board=name)).lease for name in ("secret", "shop"))
    ready = hub.card("Classified", board="secret")
    told = {hashed(each): [] for each in (hidden, others)}
    with closing(HubLink(hub.room.url, lambda: hub.token, Way())) as link:
        assert [each["name"] for each in link.ask("boards", {})] == ["shop"]
        assert not link.ask("in_flight", {"board": "secret"})
        unseen = [ended, "SECRET-1", "SECRET-99"]
        assert link.ask("ended", {"cards": unseen}) == dict.fromkeys(unseen, OUT_OF_SIGHT), (
            "as if none existed"
        )
        assert not link.ask("needed", {"told": told}) and not link.ask("news", {"told": told})
        for lease, method in itertools.product((hidden, others), ("stage", "tie")):
            with pytest.raises(Refusal):
                link.ask(method, {"lease": lease})
        for name, usual in itertools.product(("card_get", "stage_claim"), ("secret", None)):
            request = {"name": name, "arguments": {"card": ready}, "key": "k", "board": usual, "card": ready}
            assert link.ask("call", request)["refused"], (name, usual)
