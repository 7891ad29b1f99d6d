"""All that waits for a human."""

from fastapi import APIRouter, Request, Response

from norns_mcp.web import pages

router = APIRouter(tags=["requests"])


@router.get("/", **pages.PAGE)
def inbox_page(request: Request) -> Response:
    return pages.render(request, "base.html")
