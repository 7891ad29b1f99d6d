"""`norns connector test` and `norns card import` for a Polarion connector."""

from collections.abc import Iterator

from norns_mcp.api import Connector, Item
from norns_polarion import lucene, text
from norns_polarion.project import Project, address

BATCH = 100


def test(connector: Connector) -> str:
    here = connector.shared(Project)
    name = here.about(fresh=True).get("name") or here.id
    (count,) = here.read("Tracker", "getWorkItemsCount", lucene.scoped(here.id))
    return f"Logged in. Project {name} has {int(count):,} work items that this user can read."


def cards(connector: Connector, query: str) -> Iterator[Item]:
    """The service has no offset, so the ids come first and the items in batches."""
    here = connector.shared(Project)
    uris = here.read("Tracker", "queryWorkItemUris", text.legal(lucene.scoped(here.id, query)), "id")
    for start in range(0, len(uris), BATCH):
        ids = [id for owner, id in map(address, uris[start : start + BATCH]) if owner == here.id]
        if not ids:
            continue
        wanted = ["id", "title", "description"]
        found = here.read(
            "Tracker", "queryWorkItemsLimited", lucene.with_ids(here.id, ids), "id", wanted, BATCH
        )
        for item in filter(here.holds, found):
            body = text.rich(item.get("description")).shown("markdown")
            yield Item(item["id"], item.get("title") or item["id"], body, here.url(item["id"]))
