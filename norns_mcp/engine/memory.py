"""Data kept beside the cards: plugins' values, archived files, and the remainder of long results."""

import re
from hashlib import sha256
from typing import Any

import orjson

from norns_mcp.engine.actors import NORNS, new_secret
from norns_mcp.errors import Refusal
from norns_mcp.model.rows import CardRow
from norns_mcp.store import queries, tables
from norns_mcp.store.database import Tx
from norns_mcp.values import MAX_RESULT, dumps

PAGE_SECONDS = 3600
DIGEST = re.compile("[0-9a-f]{64}")
_HELD = "holds"


def recall(tx: Tx, plugin: str, key: str) -> Any:
    row = tx.get(tables.memory, plugin=plugin, key=key)
    return orjson.loads(row.value) if row else None


def remember(tx: Tx, plugin: str, key: str, value: Any, replace: bool = True) -> Any:
    tx.serialize(f"memory:{plugin}:{key}")
    if not replace and (stored := recall(tx, plugin, key)) is not None:
        return stored
    tx.delete(tables.memory, plugin=plugin, key=key)
    if value is not None:
        tx.insert(tables.memory, plugin=plugin, key=key, value=dumps(value))
    return value


def keys(tx: Tx, plugin: str, prefix: str) -> list[str]:
    return sorted(tx.all(queries.memory_keys, plugin=plugin, prefix=prefix))


def archive(tx: Tx, content: bytes) -> str:
    name = sha256(content).hexdigest()
    if not tx.get(tables.blobs, digest=name):
        tx.insert(tables.blobs, digest=name, content=content)
    return name


def hold(tx: Tx, card: str, name: str) -> None:
    """Note that an archived file is a card's. No other row may ever say so, for instance after a crash."""
    remember(tx, NORNS, f"{_HELD} {card} {name}", True, replace=False)


def held(tx: Tx) -> dict[str, set[str]]:
    """The archived files that each card holds."""
    found: dict[str, set[str]] = {}
    for key in keys(tx, NORNS, f"{_HELD} "):
        _, card, name = key.split()
        found.setdefault(card, set()).add(name)
    return found


def release(tx: Tx, card: str, names: set[str]) -> None:
    for name in names:
        remember(tx, NORNS, f"{_HELD} {card} {name}", None)


def _holders(tx: Tx) -> list[tuple[CardRow, set[str]]]:
    return [(card, names) for key, names in held(tx).items() if (card := tx.get(tables.cards, key=key))]


def _ended_by(before: float, ended_at: float | None) -> bool:
    return ended_at is not None and ended_at <= before


def archived(tx: Tx, name: str) -> bytes:
    row = tx.get(tables.blobs, digest=name)
    if row is None:
        raise Refusal("not_found", "No such file is archived. It may have been pruned.")
    return bytes(row.content)


def old_evidence(tx: Tx, before: float) -> dict[str, int]:
    """The size of each evidence file that only cards which ended before a time have.

    Lists of all tests count as evidence, and so do results that no log names, such as those of a landing's own run.
    """
    if tx.one(queries.any_blob) is None:
        return {}
    old: set[str] = set()
    needed: set[str] = set()
    for row in tx.all(queries.evidence):
        files = row.observed.evidence
        names = (
            each.get("digest")
            for each in (files if isinstance(files, list) else ())
            if isinstance(each, dict)
        )
        (old if _ended_by(before, row.ended_at) else needed).update(map(str, names))
    for visit in tx.all(queries.with_tests):
        is_old = _ended_by(before, visit.ended_at)
        (old if is_old else needed).update(each.tests.outcomes for each in visit.checks if each.tests)
    spare: set[str] = set()
    named: set[str] = set()
    for card, own in _holders(tx):
        # A card that has yet to land may use the results of its last attempt again.
        (needed if not _ended_by(before, card.ended_at) else named if card.landed == 0 else spare).update(own)
    if spare - named:
        # Only now, because it reads the whole log.
        named.update(name for texts in tx.all(queries.logged_checks) for name in DIGEST.findall(texts))
    old |= spare - named
    return {
        name: size for name in old - needed if (size := tx.one(queries.blob_size, digest=name)) is not None
    }


def drop_evidence(tx: Tx, before: float) -> None:
    for name in old_evidence(tx, before):
        tx.delete(tables.blobs, digest=name)
    for card, names in _holders(tx):
        if _ended_by(before, card.ended_at) and card.landed != 0:
            release(tx, card.key, names)


def keep_pages(tx: Tx, owner: str, text: str) -> str:
    tx.run(queries.drop_old_pages, now=tx.now)
    return tx.insert(
        tables.pages,
        handle=new_secret("norns_page"),
        owner=owner,
        expires_at=tx.now + PAGE_SECONDS,
        text=text,
    ).handle


def read_page(tx: Tx, owner: str, handle: str, start: int, limit: int = MAX_RESULT + 1) -> str:
    """Read from `start`: by default one character more than a page holds, which shows whether more follows."""
    text = tx.one(queries.page_text, owner=owner, handle=handle, start=min(start, 2**30) + 1, limit=limit)
    if text is None:
        raise Refusal("not_found", "That cursor has expired, or is another lease's. Leave it out.")
    return text
