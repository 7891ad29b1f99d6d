"""Handles webhooks that file cards, and replies to questions. A signature authenticates both, not a login."""

from __future__ import annotations

import hmac
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypedDict

import orjson

from norns_mcp import engine
from norns_mcp.engine.actors import Agent
from norns_mcp.errors import Refusal
from norns_mcp.hub.imports.cards import texts
from norns_mcp.machine import automation, routing
from norns_mcp.model.base import present
from norns_mcp.model.rows import RequestRow
from norns_mcp.model.views.requests import Answered, LinkedQuestion
from norns_mcp.plugin.contracts import Item
from norns_mcp.plugin.helpers import signing
from norns_mcp.plugin.host import Transactions
from norns_mcp.values import Json, canonical, check_value, one_line

if TYPE_CHECKING:
    from norns_mcp.hub.plugins import Plugins
    from norns_mcp.hub.secrets.connectors import Connectors
    from norns_mcp.hub.secrets.vault import Vault
    from norns_mcp.store.database import Tx


class Filed(TypedDict, total=False):
    """The answer to a webhook: the card's `id`, or else `ignored`."""

    id: str
    existing: bool
    ignored: bool


class Receiver(Transactions, Protocol):
    """The secrets and the clock with which a signature is checked."""

    @property
    def plugins(self) -> Plugins: ...
    @property
    def connectors(self) -> Connectors: ...
    @property
    def vault(self) -> Vault: ...
    def ready(self) -> None: ...
    def now(self) -> float: ...


def _verified(hub: Receiver, name: str, headers: Mapping[str, str], body: bytes) -> tuple[Any, str, Json]:
    """The connector's settings, the delivery's identity and its payload."""
    hub.ready()
    hub.connectors.refresh()
    row = hub.connectors.rows.get(name)
    kinds = [each.name for each in hub.plugins.kinds().values() if each.receives]
    if row is None or row.kind not in kinds:
        raise signing.unsigned()
    config = hub.connectors.named(name).config
    delivery = signing.verify(config.secret.get_secret_value(), headers, body, hub.now())
    try:
        payload = orjson.loads(body)
    except ValueError:
        payload = None
    if not isinstance(payload, dict):
        raise Refusal("invalid", "The body must be a JSON object. Have the sender use application/json.")
    return config, delivery, payload


def file_card(hub: Receiver, name: str, headers: Mapping[str, str], body: bytes) -> Filed:
    """Creates a card from a webhook. A repeated delivery, to any process, returns the same card."""
    config, delivery, payload = _verified(hub, name, headers, body)
    field, _, wanted = (each.strip() for each in config.when.partition("="))
    if field and _text(payload, field) != wanted:
        return {"ignored": True}
    if missing := [path for path in automation.references(config.title) if not _text(payload, path).strip()]:
        raise Refusal("invalid", f"The payload has no '{missing[0]}' for the card's title.")
    title, text = (
        automation.substitute(each, lambda path: _text(payload, path)) for each in (config.title, config.body)
    )
    item = Item(f"{engine.cards.RESERVED}hook:{name}:{delivery[:32]}", title, text)
    return hub.write(_file, f"webhook:{name}", config.board, item)


def _text(payload: Json, path: str) -> str:
    value = routing.lookup(payload, path)
    if isinstance(value, dict | list):
        check_value(value, f"The payload's '{path}'")
    return "" if value is routing.MISSING or value is None else automation.as_text(value)


def _file(tx: Tx, actor: str, board: str, item: Item) -> Filed:
    row = engine.boards.named(tx, board)
    card, flow = engine.cards.insert(tx, actor, row, *texts(tx, item), external_id=item.external_id)
    return {"id": card.key} if flow else {"id": card.key, "existing": True}


def reply_by_webhook(hub: Receiver, name: str, headers: Mapping[str, str], body: bytes) -> Answered:
    config, _, payload = _verified(hub, name, headers, body)
    if not config.replies:
        raise Refusal("not_allowed", f"Connector '{name}' takes no replies. Add it again with replies=true.")
    request, answer, sender = (payload.get(key, "") for key in ("request", "answer", "by"))
    if not (request and all(isinstance(each, str) for each in (request, answer, sender))):
        raise Refusal("invalid", 'A reply is {"request": "R-7", "answer": "...", "by": "a name"}.')
    hub.read(engine.history.request, Agent(boards=frozenset([config.board])), request)
    return hub.write(engine.decisions.reply, request, answer, _sender(sender, f"webhook {name}"))


def _sender(claimed: str, channel: str) -> str:
    """Adds the channel to the sender's name, which is unverified and could otherwise pass for a user's."""
    name = one_line(claimed)[:60]
    return f"{name} (by {channel})" if name else channel


def _tokens(hub: Receiver, request: RequestRow) -> list[str]:
    """A request's reply tokens, one for each encryption key. Rotating the key invalidates the links already sent."""
    about = canonical(["norns-reply", request.id, float(request.opened_at), request.shown])
    signatures = (hmac.digest(key.encode(), about, "sha256")[:24] for key in hub.vault.keys())  # noqa: SIM118
    return [f"{request.label}.{urlsafe_b64encode(each).decode()}" for each in signatures]


def reply_token(hub: Receiver, request: RequestRow) -> str | None:
    return next(iter(_tokens(hub, request)), None) if engine.decisions.takes_reply(request) else None


def question(hub: Receiver, token: str) -> LinkedQuestion:
    """What a reply link asks. Once it is answered, the link shows nothing more."""
    try:
        request = hub.read(engine.requests.find, token.partition(".")[0])
    except Refusal as refusal:
        if refusal.code != "not_found":
            raise
        request = None
    signed = request and any(signing.matches(each, token) for each in _tokens(hub, request))
    if not (request and signed and engine.decisions.takes_reply(request)):
        raise Refusal("not_found", "This is not a reply link. Check that all of it was copied.")
    engine.decisions.require_open(request)
    found = hub.read(engine.history.request, Agent(), request.label)
    card = present(found["card"])
    return {
        "request": found["id"],
        "card": card["id"],
        "title": card["title"],
        "question": request.shown["question"],
    }


def reply_by_link(hub: Receiver, token: str, answer: str, sender: str = "") -> Answered:
    request = question(hub, token)["request"]
    return hub.write(engine.decisions.reply, request, answer, _sender(sender, "reply link"))
