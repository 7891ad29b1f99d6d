"""`norns connector test` and `norns card import` for a Polarion connector."""

import re
from collections.abc import Iterator

from norns_mcp.api import Connector, Item, Json, remote
from norns_polarion import lucene, text
from norns_polarion.project import Project, address

BATCH = 100

_ID = re.compile(r"(?:\w[\w.-]*/)?\w+-[0-9]+")


def test(connector: Connector) -> str:
    here = connector.shared(Project)
    name = here.about(fresh=True).get("name") or here.id
    (count,) = here.read("Tracker", "getWorkItemsCount", lucene.scoped(here.id))
    return f"Logged in. Project {name} has {int(count):,} work items that this user can read."


def cards(connector: Connector, query: str) -> Iterator[Item]:
    """The work items that a Lucene query finds, or those whose ids it lists."""
    here, words = connector.shared(Project), remote.words(query)
    if words and all(map(_ID.fullmatch, words)):
        # As Lucene, an id would also find each item that mentions it.
        found: Iterator[Json] = map(here.item, words)
    else:
        found = filter(here.holds, _matches(here, text.legal(lucene.scoped(here.id, query))))
    for item in found:
        body = text.rich(item.get("description")).shown("markdown")
        # With the project, since a Jira issue on the same board may well have the same key.
        yield Item(f"{here.id}/{item['id']}", item.get("title") or item["id"], body, here.url(item["id"]))


def _matches(here: Project, query: str) -> Iterator[Json]:
    """The service has no offset, so past the first batch the ids are listed and then fetched in batches."""

    def batch(query: str) -> list[Json]:
        return here.read(
            "Tracker", "queryWorkItemsLimited", query, "id", ["id", "title", "description"], BATCH
        )

    first = batch(query)
    yield from first
    if len(first) < BATCH:
        return
    seen = {item.get("_uri") for item in first}
    rest = [
        address(uri)[1] for uri in here.read("Tracker", "queryWorkItemUris", query, "id") if uri not in seen
    ]
    for start in range(0, len(rest), BATCH):
        yield from batch(lucene.with_ids(here.id, rest[start : start + BATCH]))
