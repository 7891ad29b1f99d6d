"""Many open pages answer one beat with the same question. It is worked out once for all who have the same roles."""

import asyncio
from collections.abc import Hashable

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from norns_mcp.engine.actors import hashed
from norns_mcp.web.auth import cookie_name
from norns_mcp.web.live import Beat

SHARED = {"x-shared": "roles"}
"""The headers of an answer that depends on nothing but its address and the reader's roles."""
_MARK = (b"x-shared", b"roles")


def _key(request: Request, beat: Beat) -> Hashable | None:
    """A logout or a new role is a commit, and so ends the beat whose sessions are trusted here."""
    if request.method != "GET" or request.headers.get("x-beat") != beat.token:
        return None
    session = beat.sessions.get(hashed(request.cookies.get(cookie_name(request), "")))
    if session is None or session.expires_at <= beat.now():
        return None
    return request.scope["path"], request.scope["query_string"], frozenset(session.roles.items())


class Sharing:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        beat: Beat = scope["app"].state.pulse.beat
        key = _key(Request(scope), beat) if scope["type"] == "http" else None
        if key is not None and key not in beat.answers:
            beat.answers[key] = answer = asyncio.Future[list[Message]]()
            return await self._record(scope, receive, send, answer)
        if key is None or not (messages := await asyncio.shield(beat.answers[key])):
            return await self._app(scope, receive, send)
        for message in messages:
            await send(dict(message))

    async def _record(
        self, scope: Scope, receive: Receive, send: Send, answer: asyncio.Future[list[Message]]
    ) -> None:
        kept: list[Message] = []

        async def keep(message: Message) -> None:
            if kept or _MARK in message.get("headers", ()):
                kept.append(dict(message))
            await send(message)

        try:
            await self._app(scope, receive, keep)
        finally:
            answer.set_result(kept if len(kept) > 1 else [])
