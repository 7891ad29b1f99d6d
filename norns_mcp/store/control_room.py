"""The statements that only the Control Room needs."""

import sqlalchemy as sa
from sqlalchemy import bindparam as param

from norns_mcp.store.query import Query
from norns_mcp.store.tables import OPEN, boards, keys, requests, sessions, users

drop_old_sessions = Query(lambda _: sessions.delete().where(sessions.c.expires_at <= param("now")))

session_user = Query(
    lambda _: (
        sa.select(users.c.name, users.c.roles, keys.c.public, sessions.c.wrapped)
        .select_from(sessions.join(keys).join(users))
        .where(
            sessions.c.hash == param("hash"),
            sessions.c.expires_at > param("now"),
            keys.c.retired_at.is_(None),
            users.c.removed_at.is_(None),
        )
    )
)

open_requests = Query(
    lambda _: (
        sa.select(
            boards.c.name.label("board"), sa.func.count().label("n"), sa.func.max(requests.c.id).label("last")
        )
        .select_from(requests.outerjoin(boards))
        .where(sa.text(f"requests.{OPEN}"))
        .group_by(boards.c.name)
    )
)
