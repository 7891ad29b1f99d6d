"""Logging in and out, and choosing the first password."""

import threading
from typing import Annotated

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from pydantic import Field

from norns_mcp import engine
from norns_mcp.engine.actors import Human, hashed, new_secret
from norns_mcp.engine.users import NewKey
from norns_mcp.errors import Refusal
from norns_mcp.hub.hub import Hub
from norns_mcp.values import Json
from norns_mcp.web import auth, pages
from norns_mcp.web.auth import Body, Me, TheHub

router = APIRouter(tags=["session"])

WRONG = "Wrong name or password."
Short = Annotated[str, Field(max_length=1024)]


class Credentials(Body):
    name: Short | None = Field(None, description="Needed if there are several users.")
    password: Short


class Pass(Body):
    secret: Short


class FirstHuman(Pass):
    name: Short
    password: Short


def first_path(app: FastAPI, guest: Human | None = None) -> str:
    """Where to open the browser. A secret stands in the fragment, which reaches no log."""
    hub: Hub = app.state.hub
    if guest:
        secret = new_secret("pass")
        app.state.passes[hashed(secret)] = guest
        return f"/login#{secret}"
    return "/" if hub.read(engine.users.everyone) else f"/setup#{hub.write(engine.sessions.invite)}"


def _start(request: Request, response: Response, hub: Hub, human: Human) -> Json:
    login = hub.write(engine.sessions.start, human)
    auth.set_cookie(request, response, login.cookie, engine.sessions.SECONDS)
    return {"name": human.name, "roles": human.roles, "csrf": login.proof}


@router.get("/login", **pages.PAGE)
@router.get("/setup", **pages.PAGE)
def login_page(request: Request, hub: TheHub) -> Response:
    people = len(hub.read(engine.users.everyone))
    template = "login.html" if people else "setup.html"
    return pages.render(request, template, several=people > 1)


@router.post("/api/login")
def log_in(request: Request, response: Response, hub: TheHub, given: Credentials) -> Json:
    """Starts a session of eight hours. After five wrong passwords in a row, attempts have to wait."""
    hashing: threading.Semaphore = request.app.state.hashing
    if not hashing.acquire(timeout=2):
        raise Refusal("unavailable", "Too many logins at once. Try again.", retry_after=1)
    try:
        human = engine.users.unlock(hub.store, given.name or None, given.password)
    except Refusal as refusal:
        if refusal.code not in ("not_found", "not_allowed"):
            raise
        raise HTTPException(401, WRONG if given.name else refusal.message) from None
    finally:
        hashing.release()
    return _start(request, response, hub, human)


@router.post("/api/setup")
def set_up(request: Request, response: Response, hub: TheHub, given: FirstHuman) -> Json:
    """Creates the first human, with the secret from the link that `norns run` printed."""
    hub.read(engine.sessions.require_invitation, given.secret)
    human = hub.write(engine.sessions.accept, given.secret, given.name, NewKey.under(given.password))
    return _start(request, response, hub, human)


@router.post("/api/enter", include_in_schema=False)
def enter(request: Request, response: Response, hub: TheHub, given: Pass) -> Json:
    guest = request.app.state.passes.pop(hashed(given.secret), None)
    if guest is None:
        raise HTTPException(401, "That link has been used. Log in with the password.")
    return _start(request, response, hub, guest)


@router.post("/api/logout")
def log_out(request: Request, response: Response, hub: TheHub, me: Me) -> Json:
    hub.write(engine.sessions.end, request.cookies[auth.cookie_name(request)])
    auth.set_cookie(request, response, "", 0)
    return {"name": me.name}


@router.get("/api/me")
def who(me: Me) -> Json:
    return {"name": me.name, "roles": me.roles}


@router.get("/manifest.webmanifest", include_in_schema=False)
def manifest(request: Request) -> Response:
    text = pages.fragment(request, "manifest.json")
    return Response(text, media_type="application/manifest+json")
