"""The rows of `norns doctor` about clients' configs and workers' profiles. Nothing that they name is run."""

import os
import shutil
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from norns_mcp import attachment, paths
from norns_mcp.clients.attaching import Plan
from norns_mcp.clients.entries import CONTROL_ROOM, URL_KEYS, argv_of, flag
from norns_mcp.clients.facts import SCOPES, Client, known
from norns_mcp.clients.probe import over_limits
from norns_mcp.errors import Refusal, counted
from norns_mcp.hub.hub import Hub
from norns_mcp.hub.tools import listing
from norns_mcp.plugin.contracts import Diagnosis
from norns_mcp.services import agents, boards, sandboxing
from norns_mcp.services.doctor import Rows, attempt, is_shared
from norns_mcp.services.person import Person
from norns_mcp.worker.profiles import Profiles
from norns_mcp.worker.readiness import describe


def clients(me: Person, project: Path) -> list[Diagnosis]:
    rows = []
    for scope in SCOPES:
        for client in known().values():
            again = f"Run `norns setup {client.name}{' --scope user' * (scope == 'user')}`."
            rows += attempt(
                f"client {client.name}", again, partial(_client, me, client, Plan(scope, project), again)
            )
    none = Diagnosis("clients", "warning", f"None is attached in {project}.", "Run `norns setup CLIENT`.")
    return rows if rows or is_shared(me) else [none]


def shared_hub(home: Path, attached: attachment.Attachment) -> list[Diagnosis]:
    from norns_mcp.laptop import attaching

    try:
        attaching.require_hub(home, attached.url)
        board = attaching.named_board(attaching.boards_of(home, attached), attached.board, attached.url)
    except Refusal as refusal:
        fix = (
            refusal.advice("terminal")
            or "Run `norns doctor` again once that is mended, or ask an admin of the hub."
        )
        return [Diagnosis("shared hub", "failed", refusal.message, fix)]
    return [Diagnosis("shared hub", "ok", f"{attached.url} serves board {board} to {attached.user}.")]


def kept_work(hub: Hub, agent: agents.Agent, attached: attachment.Attachment) -> list[Diagnosis]:
    from norns_mcp.laptop.files import CardFiles
    from norns_mcp.laptop.memory import KEPT_ADVICE

    # The row of the shared hub says why that cannot be asked.
    with suppress(Refusal), closing(CardFiles(hub, agent, attached)) as files:
        return [Diagnosis("kept work", "warning", each.what, KEPT_ADVICE) for each in files.tidy(again=True)]
    return []


def _client(me: Person, client: Client, plan: Plan, again: str) -> Rows:
    hub = me.hub
    if (found := plan.located(client)) is None:
        return
    path, entry = found
    name, argv = f"client {client.name}", argv_of(entry)
    if not (argv or entry.keys() & URL_KEYS):
        raise Refusal("invalid", f"{path} has a norns entry with neither a command nor a URL.")
    if not argv:
        yield Diagnosis(name, "ok", f"{path} attaches a hub by its URL, which was not contacted.")
        return
    if not shutil.which(argv[0]):
        raise Refusal("not_found", f"{path} starts {argv[0]}, which is not there.")
    if (home := paths.home_path(flag(argv, "--home"))).resolve() != hub.home.resolve():
        yield Diagnosis(name, "warning", f"{path} uses another home, {home}.", again)
        return
    # A shared hub's boards and plugins are not this home's.
    is_local = attachment.find(plan.project) is None
    if (board := flag(argv, "--board")) and is_local:
        boards.find(me, board)
    words = (flag(argv, "--plugins") or "").replace(",", " ").split() if is_local else []
    plugins = hub.plugins.expand(words)
    for unknown in sorted(plugins - hub.plugins.found.keys() - hub.connectors.rows.keys()):
        yield Diagnosis(
            name, "failed", f"{path} names the unknown plugin {unknown}.", "Take it out of --plugins."
        )
        return
    tools = [each["name"] for each in listing.tools(hub, agents.Agent(plugins=plugins or None))]
    if problem := over_limits(client, tools):
        fix = "Name fewer --plugins there, or leave the flag out: stage_call reaches every tool."
        yield Diagnosis(name, "failed", f"{path}: {problem}.", fix)
    elif path != (current := client.path(plan.scope, plan.project)):
        yield Diagnosis(name, "warning", f"{client.title} is moving from {path} to {current}.", again)
    elif CONTROL_ROOM not in argv and not hub.settings.public_url:
        yield Diagnosis(name, "warning", f"The server in {path} does not serve the Control Room.", again)
    elif plan.hides_worktrees(client):
        detail = f"{client.title} skips the cards' worktrees as ignored files, until {client.ignore} un-ignores them."
        yield Diagnosis(name, "warning", detail, again)
    else:
        yield Diagnosis(
            name,
            "ok",
            f"{os.path.relpath(path) if plan.scope == 'project' else path}: {counted(len(tools), 'tool')}.",
        )
    yield _hooks(client, plan, hub.home, board, again)


def _hooks(client: Client, plan: Plan, home: Path, board: str | None, again: str) -> Diagnosis:
    name, path = f"hooks {client.name}", plan.hooks_path(client)
    match plan.hooks_state(client, home, board):
        case "none":
            # They may have been left out on purpose, with --no-hooks.
            return Diagnosis(
                name, "ok", f"None, so a chat is neither woken nor guarded. {again[:-1]} for them."
            )
        case "outdated":
            detail = f"Those in {path} are incomplete, or are for another installation or home."
            return Diagnosis(name, "warning", detail, again)
    shown = os.path.relpath(path) if plan.scope == "project" else path
    return Diagnosis(name, "ok", f"{shown}: wake, guard and start. {client.hooks.note}".strip())


def profiles(me: Person, is_attached: bool) -> Rows:
    """In a team, workers may run on any host. So only the profiles that this one has set up are checked."""
    hub, in_team = me.hub, is_attached or is_shared(me)
    known = Profiles(hub.settings)
    wanted = dict.fromkeys(hub.settings.profiles, False)
    """For each profile, whether a board that uses it has a budget in dollars."""
    try:
        default = known.name_for(None)
    except Refusal as refusal:
        default = None
        fix = refusal.advice("terminal") or refusal.message
        if not in_team:
            yield Diagnosis("profiles", "warning", "`norns work` has no default agent.", fix)
    for profile, budgeted in [(None, False)] if is_attached else agents.profiles_in_use(me):
        if (name := profile or default) and (not in_team or name in (default, *wanted)):
            wanted[name] = wanted.get(name, False) or budgeted
    if any(map(known.confines, wanted)):
        yield _sandbox(me, known)
    for name, budgeted in wanted.items():
        look = partial(_profile, hub, known, name, budgeted)
        yield from attempt(
            f"profile {name}", f"Correct [profiles.{name}] in hub.toml, or what it names.", look
        )


def _sandbox(me: Person, known: Profiles) -> Diagnosis:
    found = sandboxing.status(me)
    said = sandboxing.describe(found, known.unconfined)
    if not found["missing"] or found["waived"]:
        return Diagnosis("sandbox", "ok", said)
    fix = "On Linux, install bubblewrap and allow it user namespaces. Or run `norns sandbox --waive`."
    return Diagnosis("sandbox", "warning", said, fix)


def _profile(hub: Hub, known: Profiles, name: str, budgeted: bool) -> Rows:
    chain = known.chain(name)
    yield Diagnosis(
        f"profile {name}", "ok", ", then ".join(describe(choice, hub.connectors.named) for choice in chain)
    )
    for choice in chain if budgeted else ():
        if not choice.price and choice.profile.output not in ("claude", "opencode"):
            detail = f"{choice.name} may report no cost, and a card with a budget in usd then escalates."
            yield Diagnosis(
                f"profile {name}", "warning", detail, "Give its model usd_per_million in hub.toml."
            )
