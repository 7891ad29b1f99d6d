"""The machine editor's pages and API."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from norns_mcp.services import definitions, drafts
from norns_mcp.values import View, dumps
from norns_mcp.web import guard, pages
from norns_mcp.web.auth import Body, Me, TheHub

router = APIRouter(tags=["machine"])

Format = Literal["toml", "plantuml", "mermaid", "svg"]
FILES = {
    "toml": ("toml", "application/toml"),
    "plantuml": ("puml", "text/plain"),
    "mermaid": ("mmd", "text/plain"),
    "svg": ("svg", "image/svg+xml"),
}


class Unsaved(Body):
    definition: dict[str, Any] = Field(description="The board file's keys.")


class Change(Unsaved):
    revision: Annotated[int, Field(ge=1, lt=2**31, description="The revision that the change started from.")]
    origins: list[str | None] | None = Field(
        None,
        description="Each stage's name in that revision, or null for a new stage. Default: worked out from the stages.",
    )


class Compared(Change):
    choices: dict[str, Literal["mine", "theirs"]] = Field(
        {}, description="The side to keep, by a clash's `id`. Default: `mine`."
    )


class NewBoard(Body):
    name: str
    prefix: str = Field("", description="Default: made from the name.")
    template: str = Field("", description="A template's name. Default: a board with one stage.")


@router.get("/machines/new", **pages.PAGE)
def new_page(request: Request, me: Me) -> Response:
    me.require("admin")
    return pages.render(request, "machine_new.html", templates=definitions.templates(me.hub))


@router.get("/boards/{name}/machine", **pages.PAGE)
def editor_page(request: Request, me: Me, name: str) -> Response:
    state = machine(me, name)
    start = {
        **state,
        "catalogue": drafts.catalogue(me.hub),
        "preview": drafts.preview(me.hub, state["definition"]),
    }
    return pages.render(
        request, "machine.html", name=state["name"], editable=state["editable"], start=dumps(start)
    )


@router.get("/api/machine/catalogue")
def catalogue(hub: TheHub) -> View:
    """The tools that an allowlist can name, and the keys that a board and a stage can have."""
    return drafts.catalogue(hub)


@router.post("/api/machine/preview")
def preview(hub: TheHub, given: Unsaved) -> View:
    """Validates and draws a definition, and stores nothing."""
    return drafts.preview(hub, given.definition)


@router.get("/api/boards/{name}/machine")
def machine(me: Me, name: str) -> View:
    """A board's definition, how many cards each stage holds, and agents' open proposals. `exact` is the definition
    as JSON text, for a reader whose own parser would round large numbers."""
    return definitions.for_editing(me, name)


@router.post("/api/boards", status_code=201)
def create(me: Me, given: NewBoard) -> View:
    """Creates a board, blank or from a template."""
    return definitions.create_from_template(me, given.name, given.prefix, given.template)


@router.put("/api/boards/{name}/machine")
def save(me: Me, name: str, given: Change) -> View:
    """Stores the next revision. If the board has changed since `revision`, it is a conflict.
    `weakened` lists what the change has taken away from human gates. To know that beforehand, call `compare`."""
    return definitions.save(me, name, given.definition, given.revision, given.origins)


@router.post("/api/boards/{name}/machine/compare")
def compare(me: Me, name: str, given: Compared) -> View:
    """What a change does, what others have changed since it started, and both together as JSON text.
    `clashes` lists where only one side can be kept, and `weakened` what the result takes away from human gates."""
    return definitions.compare(me, name, given.definition, given.revision, given.origins, given.choices)


@router.get("/api/boards/{name}/export", response_class=Response)
def export(me: Me, name: str, format: Format = "toml") -> Response:
    """The saved revision, as a file."""
    definition, text = definitions.export(me, name, format)
    if format != "toml":
        text += "\n"
    extension, media_type = FILES[format]
    saved_as = f"attachment; filename*=UTF-8''{pages.segment(definition['name'])}.{extension}"
    return Response(text, media_type=media_type, headers={**guard.INERT, "content-disposition": saved_as})
