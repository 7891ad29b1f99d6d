"""`norns setup`."""

import difflib
import json
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NotRequired, TypedDict

import click

from norns_mcp import attachment
from norns_mcp.cli import setup_hub
from norns_mcp.cli.init import first_credentials
from norns_mcp.cli.session import Session, with_session
from norns_mcp.clients.attaching import Change, Plan
from norns_mcp.clients.entries import argv_of, flag
from norns_mcp.clients.facts import SCOPES, Client, known
from norns_mcp.clients.probe import Probed, probe
from norns_mcp.errors import Refusal
from norns_mcp.hub.hub import Hub
from norns_mcp.services import setup_board, users

_STRING = re.compile(r"""("(?:[^"\\]|\\.)*"|'[^']*')(\s*[:=])?""")


class _Tried(Probed):
    client: str
    title: str
    next: str


class _File(TypedDict):
    path: str
    action: str


class _Attached(TypedDict):
    board: NotRequired[str]
    """Missing after `--remove`."""
    created: NotRequired[bool]
    url: NotRequired[str]
    """With `user`: the shared hub that has the board."""
    user: NotRequired[str]
    notes: list[str]


class _Result(_Attached):
    dry_run: bool
    clients: list[_Tried]
    files: NotRequired[list[_File]]


@click.command("setup")
@click.argument(
    "names", nargs=-1, required=True, metavar="CLIENT...", type=click.Choice([*known(), "all"], False)
)
@click.option("--scope", type=click.Choice(SCOPES), default="project", help="Whose config. Default: project.")
@click.option("--url", help="Attach to your team's hub at this address, instead of a board on this machine.")
@click.option("--board", help="Attach this board. On this machine, create it if there is none of that name.")
@click.option("--template", help="What a new board starts from. Default: plan, code, review.")
@click.option(
    "--approve/--no-approve", default=None, help="Pre-approve Norns's tools. Default: ask on a terminal."
)
@click.option(
    "--no-hooks", is_flag=True, help="Leave out the hooks that wake and guard a chat, or remove them."
)
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
@click.option("--remove", is_flag=True, help="Detach the client. The board and its cards stay.")
@with_session(human=True)
def setup(
    session: Session,
    names: tuple[str, ...],
    scope: str,
    url: str | None,
    board: str | None,
    template: str | None,
    approve: bool | None,
    no_hooks: bool,
    dry_run: bool,
    remove: bool,
) -> None:
    """Give this repository a board, and attach claude, codex, cursor, gemini, opencode, vscode or all."""
    clients = [client for name, client in known().items() if name in names or "all" in names]
    plan = Plan(scope, Path(session.agent.checkout or os.getcwd()).resolve())
    result: _Result = {"dry_run": dry_run, "notes": [], "clients": []}
    if remove:
        for client in clients:
            plan.detach(client)
    else:
        result = {**result, **_attach(session, plan, clients, url, board, template, approve, dry_run)}
        result["notes"] += _hooks(plan, clients, session.home, not no_hooks)
    changes = plan.changes()
    result["files"] = [{"path": str(each.path), "action": each.action} for each in changes]
    if not dry_run:
        plan.carry_out()
        if remove and not any(Plan(each, plan.project).has_clients() for each in SCOPES):
            result["notes"] += setup_hub.detach(session)
    if not (dry_run or remove):
        result["clients"] = _try_out(session.hub, plan, clients, result["board"])
    own = {word for client in clients for word in argv_of(plan.entry(client))}
    session.emit(result, "\n".join(_lines(result, changes, plan.project, own)))
    for failed in (each for each in result["clients"] if not each["ok"]):
        raise Refusal(
            "unavailable", f"{failed['title']}: {failed['detail'].rstrip('.')}. Run `norns doctor`."
        )


def _attach(
    session: Session,
    plan: Plan,
    clients: list[Client],
    url: str | None,
    name: str | None,
    template: str | None,
    approve: bool | None,
    dry_run: bool,
) -> _Attached:
    asks = session.on_terminal and not (session.as_json or dry_run)

    def ask(question: str) -> bool:
        return asks and click.confirm(question, default=True, err=True)

    def tell(text: str) -> None:
        if asks:
            click.echo(text, err=True)

    if url := _shared_hub(session, url, name, template, asks):
        shared = setup_hub.attach(session, url, name, template, dry_run)
        # In a user's config, a board of this hub would be asked of every other repository too.
        notes = _configure(
            session, plan, clients, shared.board if plan.scope == "project" else None, approve, asks
        )
        return {"board": shared.board, "created": False, "url": url, "user": shared.user, "notes": notes}
    hub, repo = _hub(session, dry_run), session.agent.repo
    attached = filter(None, [flag(argv_of(plan.read_by(client)), "--board") for client in clients])
    board = setup_board.choose(
        hub, Path(repo or plan.project), bool(repo), name, template, attached, dry_run, ask, tell
    )
    # A user's config serves every repository, and the server finds each one's board by itself.
    named = board.name if plan.scope == "project" or name else None
    notes = [*board.notes, *_configure(session, plan, clients, named, approve, asks)]
    if not dry_run and not users.count(hub):
        if asks or session.password_stdin:
            users.create_first(hub, *first_credentials(session))
        else:
            notes.append("Nobody can decide a gate yet. In your own terminal, run `norns init`.")
    if not dry_run:
        setup_board.store(session.me, board)
    return {"board": board.name, "created": board.draft is not None, "notes": notes}


def _shared_hub(
    session: Session, url: str | None, board: str | None, template: str | None, asks: bool
) -> str | None:
    """The address of the team's hub that is meant, or None for this machine's own."""
    if url is not None:
        return attachment.hub_url(url)
    if found := attachment.find(os.curdir):
        return found.url
    if board and not template and not (_has_home(session) and setup_board.exists(session.hub, board)):
        return setup_hub.ask_where(board, asks)
    return None


def _configure(
    session: Session, plan: Plan, clients: list[Client], board: str | None, approve: bool | None, asks: bool
) -> list[str]:
    notes = []
    for client in clients:
        plan.attach(client, session.home, board)
    if approve is None and (waiting := [each for each in clients if not plan.is_approved(each)]):
        titles = ", ".join(each.title for each in waiting)
        question = f"Let {titles} call Norns's tools without asking? Gates still need your password"
        approve = asks and click.confirm(question, default=True, err=True)
        if not asks:
            notes.append("To let the client call Norns's tools without asking, add --approve.")
    for client in clients if approve else ():
        plan.approve(client)
        notes += filter(None, [client.approval_note])
    return notes


def _hooks(plan: Plan, clients: list[Client], home: Path, wanted: bool) -> Iterator[str]:
    for client in clients:
        if wanted:
            plan.install_hooks(client, home, flag(argv_of(plan.entry(client)), "--board"))
            yield from filter(None, [client.hooks.note])
        else:
            plan.remove_hooks(client)


def _has_home(session: Session) -> bool:
    return (session.home if session.hub.url else session.home / "hub.db").exists()


def _hub(session: Session, dry_run: bool) -> Hub:
    """Opening a home creates it, so a dry run plans in a throwaway one if there is none."""
    if not dry_run or _has_home(session):
        return session.hub
    return session.closing.enter_context(Hub(session.closing.enter_context(TemporaryDirectory())))


def _try_out(hub: Hub, plan: Plan, clients: list[Client], board: str) -> list[_Tried]:
    def attempt(client: Client) -> _Tried:
        found = probe(client, plan.entry(client) or {}, plan.project, board)
        return {"client": client.name, "title": client.title, "next": client.next, **found}

    running = [hub.threads.submit(partial(attempt, each)) for each in clients]
    return [each.result() for each in running]


def _preview(change: Change, own: set[str]) -> Iterator[str]:
    """A diff of one config file. Existing values may be secrets, so mask all but those in `own`."""
    old, new = change.old or "", change.new or ""
    shown = {json.dumps(each, ensure_ascii=False) for each in own}

    def masked(found: re.Match[str]) -> str:
        return found[0] if found[2] or found[1] in shown or found[1] not in old else '"…"'

    for line in list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=0))[2:]:
        if not line.startswith("@@"):
            yield f"  {_STRING.sub(masked, line)}"


def _lines(result: _Result, changes: list[Change], project: Path, own: set[str]) -> Iterator[str]:
    def did(action: str) -> str:
        return f"Would {action}" if result["dry_run"] else f"{action.capitalize()}d"

    if "url" in result:
        yield f"Using board {result['board']} of {result['url']}, as {result['user']}."
    elif "board" in result:
        yield f"{did('create') if result['created'] else 'Using'} board {result['board']}."
    for change in changes:
        path = change.path
        shown = path.relative_to(project) if project in path.parents else path
        yield f"{did(change.action)} {shown}" + f", {change.why}" * bool(change.why)
        if result["dry_run"] and path.suffix not in (".md", ".js"):
            yield from _preview(change, own)
    if not changes:
        yield "No file needs to change."
    yield from result["notes"]
    for each in result["clients"]:
        if each["ok"]:
            yield f"{each['title']}: {each['detail']}. {each['next']}"
