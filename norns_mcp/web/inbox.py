"""All that waits for a human."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from norns_mcp import engine
from norns_mcp.values import Json
from norns_mcp.web import pages
from norns_mcp.web.auth import Id, Me, TheHub

router = APIRouter(tags=["requests"])

PAGE = 200


@router.get("/", **pages.PAGE)
def inbox_page(request: Request, hub: TheHub, me: Me, kind: str = "", after: Id = 0) -> Response:
    viewer = me.as_agent()
    waiting = hub.read(engine.requests.inbox, viewer, after=after)
    chosen = [each for each in waiting if kind in ("", each["kind"])]
    unused = not waiting and not any(row.last_number for row in hub.read(engine.boards.visible, viewer))
    kinds = Counter(each["kind"] for each in waiting)
    return pages.render(
        request,
        "inbox.html",
        items=chosen[:PAGE],
        more=len(chosen) > PAGE,
        kinds=kinds,
        kind=kind,
        unused=unused,
    )


@router.get("/next", **pages.PAGE)
def next_request(hub: TheHub, me: Me, after: Id = 0) -> Response:
    """Where a decision leads: to the next request that this person may decide, or else to the inbox."""
    later = hub.read(engine.requests.inbox, me.as_agent(), after=after, limit=PAGE)
    found = next(
        (each for each in later if me.may("approver" if each["card"] else "admin", each["board"])), None
    )
    return RedirectResponse(f"/requests/{found['id']}" if found else "/", 303)


@router.get("/api/inbox")
def inbox(
    hub: TheHub,
    me: Me,
    board: str | None = None,
    after: Id = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> list[Json]:
    """Open requests, oldest first. `after` is a request's number."""
    return hub.read(engine.requests.inbox, me.as_agent(), board, after, limit)
