"""Agents' bearer tokens. Each has an owner, and reaches no further than that person's roles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count

from norns_mcp.engine import boards, events, leases, users
from norns_mcp.engine.actors import EVERY_BOARD, Agent, Human, hashed, new_secret, token_in
from norns_mcp.errors import Refusal, quoted, run_command
from norns_mcp.model.events import TokenAdded, TokenRevoked, UserRemoved
from norns_mcp.model.ids import TokenId
from norns_mcp.model.rows import RunRow, TokenRow
from norns_mcp.model.statuses import ROLES, Role
from norns_mcp.model.views.admin import ListedToken, NewToken, Token
from norns_mcp.store import tables
from norns_mcp.store.database import Tx

PERSONAL_SECONDS = 90 * 86400


def add(
    tx: Tx,
    human: Human,
    name: str,
    scope: Sequence[str] = (),
    seconds: float | None = None,
    worker: bool = False,
) -> NewToken:
    """Create a token. The result is the only place where its secret ever appears."""
    names = sorted({boards.named(tx, board).name for board in scope})
    users.require_admin(human, names)
    name = users.check_name(name)
    _serialize(tx)
    if tx.get(tables.tokens, name=name, revoked_at=None):
        raise Refusal("conflict", f"There is a token {quoted(name)}. Revoke it, or choose another name.")
    return _insert(tx, human, name, names or None, seconds, worker=worker)


def add_personal(tx: Tx, human: Human, device: str) -> NewToken:
    """Create a token for a person's own IDE and terminal, on the boards where they may work on cards."""
    scope = _allowed(human.roles, None, "approver")
    if scope == []:
        raise Refusal(
            "not_allowed",
            f"{human.name} is not an approver on any board, which a token of their own takes. Ask an admin.",
        )
    _serialize(tx)
    wanted = users.check_name(f"{human.name}@{device.strip()}"[:54])
    names = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
    name = next(each for each in names if not tx.get(tables.tokens, name=each, revoked_at=None))
    return _insert(tx, human, name, scope, PERSONAL_SECONDS, personal=True)


def _serialize(tx: Tx) -> None:
    """Tokens change under the users' lock, so that none is made while its owner is being removed."""
    tx.serialize("users")


def _insert(
    tx: Tx,
    human: Human,
    name: str,
    scope: list[str] | None,
    seconds: float | None,
    *,
    worker: bool = False,
    personal: bool = False,
) -> NewToken:
    token = new_secret("norns")
    row = tx.insert(
        tables.tokens,
        name=name,
        hash=hashed(token),
        boards=scope,
        worker=int(worker),
        created_at=tx.now,
        expires_at=None if seconds is None else tx.now + seconds,
        owner=human.name,
        personal=int(personal),
    )
    added = TokenAdded(
        name=name,
        boards=scope,
        created_at=row.created_at,
        expires_at=row.expires_at,
        worker=worker,
        personal=personal,
    )
    events.log_signed(tx, events.HUB, human, added)
    return {**_describe(row), "expired": False, "token": token}


def revoke(tx: Tx, human: Human, name: str) -> Token:
    """Revoke one's own token, or as an admin of its boards anybody's."""
    _serialize(tx)
    row = tx.get(tables.tokens, name=name.strip(), revoked_at=None)
    if row is None:
        raise Refusal(
            "not_found",
            f"There is no token {quoted(name)}.",
            run_command("norns token list", "to see the tokens"),
        )
    if row.owner != human.name:
        users.require_admin(human, row.boards or [])
    _end(tx, human, row)
    return _describe(row)


def _end(tx: Tx, human: Human, row: TokenRow) -> None:
    """End a token and its leases, since a lease also works as a bearer token."""
    tx.update(tables.tokens, row, revoked_at=tx.now)
    for run in _live_runs(tx, row):
        leases.take_away(tx, run, human.name)
    events.log_signed(tx, events.HUB, human, TokenRevoked(name=row.name))


def follow_roles(tx: Tx, signer: Human, owner: str, roles: Mapping[str, Role]) -> None:
    """Take from a user's tokens each board where the new roles could not make them. One with no board left ends."""
    for row in tx.find(tables.tokens, owner=owner, revoked_at=None):
        left = _allowed(roles, row.boards, "approver" if row.personal else "admin")
        if left == []:
            _end(tx, signer, row)
        elif left is not None and left != row.boards:
            tx.update(tables.tokens, row, boards=left)
            for run in _live_runs(tx, row):
                if tx.row(tables.boards, tx.row(tables.cards, run.card_id).board_id).name not in left:
                    leases.take_away(tx, run, signer.name)


def _allowed(roles: Mapping[str, Role], scope: list[str] | None, role: Role) -> list[str] | None:
    """The part of `scope` on which these roles include `role`. None stands for every board."""
    held = sorted(board for board, each in roles.items() if ROLES.index(each) >= ROLES.index(role))
    if EVERY_BOARD in held:
        return scope
    return [board for board in held if scope is None or board in scope]


def listing(tx: Tx) -> list[ListedToken]:
    rows = tx.find(tables.tokens, revoked_at=None)
    return [{**_describe(row), "expired": _if_valid(tx, row) is None} for row in rows]


def valid(tx: Tx, token: str) -> TokenRow | None:
    return _if_valid(tx, tx.get(tables.tokens, hash=hashed(token)))


def why_ended(tx: Tx, token: str) -> Refusal | None:
    """What became of a personal token. Only its holder can ask, so a stranger learns no name.

    The detail `owner_removed` says that signing in again cannot help.
    """
    row = tx.get(tables.tokens, hash=hashed(token))
    if row is None or not row.personal or _if_valid(tx, row):
        return None
    if is_removed := all(each.name != row.owner for each in users.everyone(tx)):
        logged = map(
            events.as_json, reversed(tx.find(tables.events, stream=events.HUB, kind=UserRemoved.kind))
        )
        by = next((each["actor"] for each in logged if each["data"]["user"] == row.owner), "an admin")
        why = f"{row.owner} was removed from the hub by {by}. To get back in, ask an admin for an invitation."
    elif row.revoked_at is None:
        why = f"{row.name} has expired."
    else:
        why = f"{row.name} was revoked."
    return Refusal("not_allowed", why, owner_removed=is_removed)


def bearer(tx: Tx, base: Agent, token: str) -> Agent | None:
    """The agent that a token stands for. `base` holds the restrictions of the server's own flags."""
    if (row := valid(tx, token)) is None:
        return None
    return _within(replace(base, name=row.name, holder=holder(row), worker=bool(row.worker)), row)


def holder(row: TokenRow) -> str:
    return f"token:{row.id}"


def _live_runs(tx: Tx, row: TokenRow) -> list[RunRow]:
    return [run for run in tx.find(tables.runs, ended_at=None) if token_in(run.holder) == holder(row)]


def _held_by(tx: Tx, holder: str) -> TokenRow | None:
    kind, _, number = (token_in(holder) or "").partition(":")
    return tx.get(tables.tokens, id=TokenId(int(number))) if kind == "token" else None


def confined(tx: Tx, agent: Agent) -> Agent | None:
    """Restrict an agent to the boards of its token, if it has one. None if that token has expired or was revoked."""
    if not agent.token:
        return agent
    row = _if_valid(tx, _held_by(tx, agent.holder))
    return _within(agent, row) if row else None


def _within(agent: Agent, row: TokenRow) -> Agent:
    if row.personal:
        agent = replace(agent, person=row.owner)
    if row.boards is None:
        return agent
    # The repository in which the server was started may be another board's, so the token's cards do not get it.
    return replace(agent, boards=frozenset(filter(agent.sees, row.boards)), repo=None)


def _if_valid(tx: Tx, row: TokenRow | None) -> TokenRow | None:
    good = row and row.revoked_at is None and (row.expires_at is None or row.expires_at > tx.now)
    return row if good else None


def _describe(row: TokenRow) -> Token:
    return {
        "name": row.name,
        "boards": row.boards,
        "created_at": row.created_at,
        "expires_at": row.expires_at,
        "worker": bool(row.worker),
        "owner": row.owner,
        "personal": bool(row.personal),
    }
