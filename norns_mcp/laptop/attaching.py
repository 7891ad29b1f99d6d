"""Signing in to a shared hub, and choosing the board, for `norns setup --url`."""

import re
import socket
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from norns_mcp import __version__, attachment, paths
from norns_mcp.attachment import Attachment
from norns_mcp.errors import Code, Refusal, Way, near_miss, outage, quoted
from norns_mcp.hub.remote.link import AWAY, insist
from norns_mcp.hub.remote.response import parsed
from norns_mcp.laptop.hooks import link_to
from norns_mcp.model.views.boards import BoardWorkspace
from norns_mcp.values import dumps, one_line

PATIENCE_SECONDS = 3
_NO_ACCOUNT = Way(
    terminal="If you have forgotten the password, or have no account there now, ask an admin of the hub."
)


def sign_in(
    home: Path,
    url: str,
    user: str | None,
    ask_name: Callable[[], str | None],
    ask_password: Callable[[str], str],
) -> tuple[Attachment, list[BoardWorkspace]]:
    """Returns who is signed in, still without a board, and their boards. A token that works is used again."""
    require_hub(home, url)
    name = user or attachment.known_user(home, url) or ask_name()
    if name:
        try:
            return _signed_in(home, Attachment(url, "", name))
        except Refusal as refusal:
            if refusal.code != "not_allowed" or refusal.details.get("owner_removed"):
                raise
    owner, token = _new_token(home, url, name, ask_password(f"Norns password for {name or 'you'} at {url}"))
    (attached := Attachment(url, "", owner)).keep_token(home, token)
    return _signed_in(home, attached)


def require_hub(home: Path, url: str) -> None:
    """Refuse unless a hub of this release is at the address, and would take a password. It sends no secret."""

    def greet() -> None:
        status, body = link.post("/terminal", dumps({"version": __version__}).encode())
        match status, parsed(body):
            case 200, {"hub": "norns"}:
                return
            case 403 | 409 | 421, {"error": "not_allowed" | "conflict", "message": str(message)}:
                raise Refusal("conflict", f"{url}: {one_line(message)[:500]}")
        if status in AWAY:
            raise outage(f"{url} cannot serve just now (HTTP {status}).")
        cause = f"{url} does not answer as a hub of Norns {__version__} does (HTTP {status})."
        raise Refusal("not_found", f"{cause} Check the address, and that the hub runs this release.")

    with closing(link_to(home, Attachment(url, "", ""))) as link:
        insist(greet, PATIENCE_SECONDS)


def _signed_in(home: Path, attached: Attachment) -> tuple[Attachment, list[BoardWorkspace]]:
    boards = boards_of(home, attached)
    attachment.keep_authority(home, attached.url)
    return attached, boards


def _new_token(home: Path, url: str, name: str | None, password: str) -> tuple[str, str]:
    """Returns the owner's name, and the token."""
    device = re.sub(r"[^\w-]+", "-", socket.gethostname().partition(".")[0], flags=re.ASCII).strip("-")[:30]
    with closing(link_to(home, Attachment(url, "", ""))) as link:
        credentials = {"name": name or "", "password": password, "device": device or "laptop"}
        status, body = link.post("/api/login/token", dumps(credentials).encode())
    match status, parsed(body):
        case 200, {"token": str(token), "owner": str(owner)}:
            return owner, token
        case _, {"message": str(message)}:
            code: Code = "not_allowed" if status < 500 else "unavailable"
            raise Refusal(code, f"{url}: {one_line(message)[:500]}", *[_NO_ACCOUNT] * (status == 401))
    raise Refusal("unavailable", f"{url} answers with HTTP {status}. Try again, or ask its admin.")


def boards_of(home: Path, attached: Attachment) -> list[BoardWorkspace]:
    with closing(link_to(home, attached)) as link:
        found: list[BoardWorkspace] = link.ask("boards", {}, patience=PATIENCE_SECONDS)
    return found


def named_board(boards: list[BoardWorkspace], wanted: str, url: str) -> str:
    names = [each["name"] for each in boards]
    if found := next((each for each in names if each.casefold() == wanted.strip().casefold()), None):
        return found
    hint = near_miss(wanted, names) or f" Yours are: {', '.join(names)}."
    raise Refusal("not_found", f"{url} has no board {quoted(wanted)} for you.{hint}")


def choose_board(boards: list[BoardWorkspace], wanted: str | None, clone: paths.Repository, url: str) -> str:
    """The board of that name; else the one whose workspace is a remote of this clone; else the only one."""
    names = [each["name"] for each in boards]
    if wanted:
        return named_board(boards, wanted, url)
    remotes = set(map(_plain, clone.remotes()))
    own = [each["name"] for each in boards if _plain(each["workspace"] or "") in remotes] or names
    if len(own) != 1:
        raise Refusal(
            "invalid", f"Say with --board which board of {url} this clone is for: {', '.join(own)}."
        )
    return own[0]


def _plain(address: str) -> str:
    """A repository's host and path, which its SSH and HTTPS addresses share."""
    bare = re.sub(r"^([\w+]+://)?([^/@]+@)?", "", address.strip())
    return re.sub(r":(\d+/)?", "/", bare).rstrip("/").removesuffix(".git").casefold()
