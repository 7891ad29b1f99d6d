"""Calls the plugins' hooks at each step of a stage. A missing or broken plugin with rules stops the step."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from types import NoneType
from typing import TYPE_CHECKING, Any, Protocol

from norns_mcp import engine
from norns_mcp.engine.actors import NORNS, Agent
from norns_mcp.errors import Refusal, Way
from norns_mcp.hub import encoding
from norns_mcp.hub.checks import known, not_passed
from norns_mcp.hub.plugins import PluginFault
from norns_mcp.machine.definition import DONE
from norns_mcp.model.base import present
from norns_mcp.model.ids import VisitId
from norns_mcp.model.work import Observation, Submission
from norns_mcp.plugin.call import Call
from norns_mcp.plugin.contracts import Check, CheckResult, Handoff
from norns_mcp.plugin.host import Host, Transactions
from norns_mcp.values import Json, storable

if TYPE_CHECKING:
    from norns_mcp.engine.leases import Place
    from norns_mcp.hub.plugins import Plugin, Plugins
    from norns_mcp.hub.secrets.connectors import Connectors

LOAD_SECONDS = 20
WORKSPACE_SECONDS = 1800
"""Long enough to clone a large repository, or to try a project's checks."""
SECONDS = {
    "norns_before_call": 20,
    "norns_guard": 3,
    "norns_workspace": WORKSPACE_SECONDS,
    "norns_fetch": WORKSPACE_SECONDS,
    "norns_share": WORKSPACE_SECONDS,
    "norns_unshared": 120,
    "norns_leave": 120,
    "norns_brief": 20,
    "norns_submit": 120,
    "norns_checks": 120,
    "norns_checkout": 120,
    "norns_verify": 120,
    "norns_diff": 120,
    "norns_change": 120,
    "norns_land": 1800,
}
_HOW = "`norns doctor` prints the command that installs it."
_REINSTALL = Way(f"Tell the user: {_HOW}", _HOW, f"On the hub's host, {_HOW}")
_ADDED_UP = ("warnings", "evidence")
_OF_A_STAGE = ("norns_workspace", "norns_brief", "norns_submit", "norns_checks")


class RuleHost(Host, Protocol):
    """A `Host` that can also call the plugins' hooks."""

    enforcers: set[str]

    @property
    def plugins(self) -> Plugins: ...
    @property
    def connectors(self) -> Connectors: ...
    @property
    def is_ready(self) -> bool: ...
    def ready(self) -> None: ...


def note_enforcers(store: Transactions, plugins: Plugins) -> set[str]:
    """Records and returns the plugins that have rules. A broken or missing one could not be asked later."""
    known = store.read(engine.homes.enforcers)
    for plugin in plugins.load():
        if plugin.name in known:
            plugin.loaded.wait(LOAD_SECONDS)
    working = {plugin.name for plugin in plugins.working()}
    ruling = {plugin.name for plugin in plugins.working() if plugin.has_rules}
    if (now := known - working | ruling) != known:
        store.write(engine.homes.note_enforcers, ruling, working - ruling)
    return now


def require_plugins(hub: RuleHost, place: Place, fresh: bool = False) -> None:
    """Refuses unless every plugin with rules for this stage has loaded.

    `fresh` reads that list again, since another installation may have added a plugin.
    """
    if not hub.is_ready:
        hub.ready()
    found = hub.plugins.found
    if fresh or not hub.enforcers <= found.keys():
        hub.enforcers = hub.read(engine.homes.enforcers)
    for name in (*place.needs, *sorted(hub.enforcers)):
        if name not in found and name in place.needs:
            raise PluginFault(
                name, f"is not installed, and stage '{place.visit.stage}' uses its keys", _REINSTALL
            )
        if name not in found:
            forget = f"if it is gone for good, run `norns plugins forget {name}`. {_HOW}"
            way = Way(
                agent=f"Tell the user to install it; or, {forget}",
                terminal=f"Install it; or, {forget}",
                page=f"On the hub's host, install it; or, {forget}",
            )
            raise PluginFault(name, "has rules on this hub, but is not installed here", way)
        if found[name].error:
            raise PluginFault(name, f"has rules for this stage, but failed to load: {found[name].error}")


def ask(hub: RuleHost, hook: str, kind: type, agent: Agent, place: Place | None, /, **more: Any) -> list[Any]:
    """Calls a hook in every plugin, and returns the answers other than None.

    Each must be a `kind`, or for `Check` a list of them. Anything else raises `PluginFault`.
    """
    return _ask(hub, hub.plugins.implementing(hook), hook, kind, agent, place, **more)


def _ask(
    hub: RuleHost,
    plugins: Iterable[Plugin],
    hook: str,
    kind: type,
    agent: Agent,
    place: Place | None,
    /,
    **more: Any,
) -> list[Any]:
    answers = []
    for plugin in plugins:
        call = Call(hub, plugin.name, agent, place)
        if hook in _OF_A_STAGE and hub.plugins.declines(plugin, call):
            continue
        if (said := hub.plugins.call(plugin, hook, SECONDS[hook], call=call, **more)) is None:
            continue
        for each in said if kind is Check and isinstance(said, list | tuple) else [said]:
            if not isinstance(each, kind):
                raise PluginFault(
                    plugin.name, f"returned a {type(each).__name__} from {hook}, not a {kind.__name__}"
                )
            answers.append(replace(each, plugin=plugin.name) if isinstance(each, Check) else each)
    return answers


def concerns_any(hub: RuleHost, agent: Agent, place: Place) -> bool:
    plugins = hub.plugins
    hooked = (each for each in plugins.found.values() if not each.hooks.keys().isdisjoint(_OF_A_STAGE))
    try:
        return not all(plugins.declines(each, Call(hub, each.name, agent, place)) for each in hooked)
    except PluginFault:
        return True


def _merged(hub: RuleHost, hook: str, agent: Agent, place: Place, **more: Any) -> Json:
    """Where two plugins give one key, the later one has it, and the earlier value is kept under a numbered key."""
    merged: Json = {}
    for part in ask(hub, hook, dict, agent, place, **more):
        for key, value in encoding.plain(hub.connectors.redactor, hook, part).items():
            earlier = merged.get(key, value)
            if key in _ADDED_UP and key in merged and isinstance(earlier, list) and isinstance(value, list):
                value = earlier + value
            elif earlier != value:
                merged[next(free for n in count(2) if (free := f"{key} ({n})") not in merged)] = earlier
            merged[key] = value
    return merged


def before_call(hub: RuleHost, agent: Agent, place: Place | None, tool: str, args: Json) -> None:
    if place:
        require_plugins(hub, place)
    ask(hub, "norns_before_call", NoneType, agent, place, tool=tool, args=args)


def workspace(hub: RuleHost, agent: Agent, place: Place) -> Json | None:
    require_plugins(hub, place)
    return _merged(hub, "norns_workspace", agent, place) or None


def brief_additions(hub: RuleHost, agent: Agent, place: Place) -> list[str]:
    added = ask(hub, "norns_brief", str, agent, place)
    return [storable(encoding.plain(hub.connectors.redactor, "norns_brief", text)) for text in added if text]


def handoff_of(place: Place, submission: Submission) -> Handoff:
    return Handoff(place.visit.stage, **vars(submission), lane=place.visit.lane, item=place.visit.item)


def observe(hub: RuleHost, agent: Agent, place: Place, handoff: Handoff) -> Observation:
    """What the plugins observe about a submission that they accept."""
    require_plugins(hub, place, fresh=True)
    observed = _merged(hub, "norns_submit", agent, place, handoff=handoff)
    wanted = checks(hub, agent, place, replace(handoff, observed=observed))
    return Observation.from_json(observed, known(wanted))


def checks(hub: RuleHost, agent: Agent, place: Place, handoff: Handoff) -> list[Check]:
    found = ask(hub, "norns_checks", Check, agent, place, handoff=handoff)
    if place.stage.checks and not found:
        why = "The stage asks for checks, but none was found to run. It needs a git workspace, or `checks` as a list."
        return [Check("checks", lambda: CheckResult("could_not_run", why))]
    # An earlier stage's pass adds nothing if this stage has that check too.
    own = {(each.name, each.key) for each in found if not each.stage}
    return [each for each in found if not (each.stage and each.passed and (each.name, each.key) in own)]


def checks_to_run(hub: RuleHost, place: Place, handoff: Handoff) -> list[Check]:
    """A submission's checks, each of which finds exactly the submitted files in its workspace.

    The agent's folder may hold ignored files and later edits, or be on another host. A plugin for version 1 of the API
    still gets that folder, and one that makes checkouts needs none.
    """
    return _aimed(hub, place, handoff, checks(hub, Agent(NORNS), place, handoff))


def trial_checks(hub: RuleHost, asking: str, place: Place, observed: Json) -> list[Check]:
    """The checks of work that has not been submitted, without those of the plugin that is `asking`.

    A plugin for version 1 of the API expects to be asked only about submissions.
    """
    handoff = replace(
        handoff_of(place, Submission(summary="", data=None, recommendation=None)), observed=observed
    )
    found: list[Check] = []
    for plugin in hub.plugins.implementing("norns_checks"):
        if plugin.name != asking and plugin.manifest.api > 1:
            # Its hook may need the summary or the data. Any other fault stops the submit.
            with suppress(Refusal):
                found += _ask(hub, [plugin], "norns_checks", Check, Agent(NORNS), place, handoff=handoff)
    return _aimed(hub, place, handoff, found)


def _aimed(hub: RuleHost, place: Place, handoff: Handoff, found: list[Check]) -> list[Check]:
    def aimed(index: int, check: Check) -> Check:
        plugin = hub.plugins.found.get(check.plugin)
        if plugin is None or plugin.manifest.api == 1 or "norns_checkout" in plugin.hooks:
            return check
        number = sum(_identity(each) == _identity(check) for each in found[:index])
        return replace(check, run=partial(_run_in_checkout, hub, place, handoff, check, number))

    return [aimed(index, check) for index, check in enumerate(found)]


def _identity(check: Check) -> tuple[str, str, str]:
    return check.plugin, check.name, check.key


def _run_in_checkout(hub: RuleHost, place: Place, handoff: Handoff, check: Check, number: int) -> Any:
    """`number` tells apart checks that have the same name and key."""
    agent, plugin = Agent(NORNS), hub.plugins.found[check.plugin]
    if not (offered := ask(hub, "norns_checkout", AbstractContextManager, agent, place, handoff=handoff)):
        return hub.plugins.guard(plugin.name, f"its check '{check.name}'", None, check.run)
    with ExitStack() as held:
        try:
            folder = held.enter_context(offered[-1])
        except Refusal as refusal:
            if refusal.code != "conflict":
                raise
            return CheckResult("failed", refusal.message)
        workspace = Call(hub, plugin.name, agent, place).workspace or {}
        there = replace(place, other_workspace={**workspace, "path": str(folder)})
        # Asked again, because the hook may have read the workspace before it made the check.
        again: list[Check] = _ask(hub, [plugin], "norns_checks", Check, agent, there, handoff=handoff)
        if not (same := [each for each in again if _identity(each) == _identity(check)][number:]):
            raise PluginFault(plugin.name, f"did not give its check '{check.name}' for the submitted files")
        return hub.plugins.guard(plugin.name, f"its check '{check.name}'", None, same[0].run)


def landing_checks(hub: RuleHost, asking: str, handoff: Handoff, workspace: Json | None) -> list[Check]:
    """The checks of an earlier handoff that a landing must pass, without those of the plugin that is `asking`."""
    if not (
        others := {
            each.name: each for each in hub.plugins.implementing("norns_checks") if each.name != asking
        }
    ):
        return []
    place = replace(hub.read(engine.leases.of_visit, VisitId(handoff.visit)), other_workspace=workspace)
    if place.visit.stage not in place.definition.position:
        return []
    require_plugins(hub, place)
    # As the checks first saw it, and not as a human may have amended it.
    summary = present(hub.read(engine.history.handoff, place.visit))["summary"]
    submitted = replace(handoff, summary=summary, checks=())
    found: list[Check] = _ask(
        hub, others.values(), "norns_checks", Check, Agent(NORNS), place, handoff=submitted
    )

    def is_wanted(check: Check) -> bool:
        if check.at_landing is not None:
            return check.at_landing
        # A plugin for version 1 had no way to say that a check holds only at its own stage.
        return others[check.plugin].manifest.api > 1 or not hub.read(
            engine.landing.is_edited_after, place.visit
        )

    return [replace(each, stage=each.stage or handoff.stage) for each in found if is_wanted(each)]


def verify(hub: RuleHost, agent: Agent, place: Place, handoff: Handoff) -> None:
    """Refuses with `conflict` if a submission at a gate is stale."""
    require_plugins(hub, place, fresh=True)
    ask(hub, "norns_verify", NoneType, agent, place, handoff=handoff)
    # A landing runs its checks again after its gate.
    wanted = [] if place.visit.stage == DONE else checks(hub, agent, place, handoff)
    if missing := not_passed(wanted, handoff.checks):
        raise Refusal("conflict", f"These checks have not run on it: {', '.join(missing)}.")
