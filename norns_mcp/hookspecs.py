"""Every hook. A plugin implements any of them with `@hookimpl`, naming only the arguments it uses.

Except for `norns_concerns`, hooks are sync or async, and run outside any transaction, on a worker thread,
under a time limit. docs/reference/hooks.md has an example of each.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager
    from pathlib import Path

    import click

    from norns_mcp.machine.definition import Board
    from norns_mcp.model.views.cards import Drift
    from norns_mcp.plugin.call import Call
    from norns_mcp.plugin.context import Context
    from norns_mcp.plugin.contracts import (
        Check,
        CommitProof,
        Diagnosis,
        Event,
        Handoff,
        Keys,
        LandingMode,
        Leftover,
        Periodic,
        ShellCommand,
    )
    from norns_mcp.plugin.forge import Forge
    from norns_mcp.plugin.kinds import ConnectorKind
    from norns_mcp.plugin.tool import Tool

API_VERSION = 2
"""The version of this API. A plugin states the lowest that it needs as `api` in its manifest."""

hookspec = pluggy.HookspecMarker("norns")
hookimpl = pluggy.HookimplMarker("norns")
"""Marks a function as one of a plugin's hooks."""

# A plugin with one of these enforces rules: when it is broken, stages park instead of going on without it.
RULES = ("norns_before_call", "norns_submit", "norns_checks", "norns_verify")


@hookspec
def norns_tools() -> list[Tool] | None:
    """The plugin's tools. Each is exposed as `<plugin>_<function name>`."""


@hookspec
def norns_connector_kinds() -> list[ConnectorKind] | None:
    """Kinds of outside system that `norns connector add` can configure, and import cards from."""


@hookspec
def norns_keys() -> Keys | None:
    """The plugin's own board and stage keys. A stage that uses one depends on the plugin."""


@hookspec
def norns_templates() -> dict[str, str] | None:
    """Board templates: the text of a board file, by the name that `norns board template` and `norns setup` take."""


@hookspec
def norns_commands() -> list[click.Command] | None:
    """Subcommands of `norns`. `click.pass_obj` gives one a `Call` that has no card.

    It is asked only by `norns plugins`, and for a command that Norns does not have.
    """


@hookspec
def norns_periodic(context: Context) -> list[Periodic] | None:
    """Work to do once for each period. It is asked again every minute, and when a board or a connector changes."""


@hookspec
def norns_before_call(call: Call, tool: str, args: dict[str, Any]) -> None:
    """Raise `Refusal` to veto a plugin tool's call that `authorize` has allowed."""


@hookspec
def norns_guard(call: Call, files: list[Path], commands: list[ShellCommand]) -> None:
    """Raise `Refusal("not_allowed", ...)` to stop a client's own tool while its chat holds this lease.

    `files` are the resolved paths that it would change. `commands` are those of a shell command line, each as its
    words. This is only a guard rail: any failure lets the tool run, so enforce the rule in `norns_submit` too.
    """


@hookspec
def norns_concerns(call: Call) -> bool | None:
    """False leaves the plugin out of this stage's claim and submission, which saves each of its hooks a thread.

    It runs on the server's event loop, so it must only look at `call`.
    """


@hookspec
def norns_workspace(call: Call) -> dict[str, Any] | None:
    """At a claim: prepare where the agent works, and describe it.

    A `Refusal` escalates the track. One with `retry_after` gives the stage back, to be claimed again.
    """


@hookspec
def norns_fetch(call: Call) -> dict[str, Any] | None:
    """On a laptop or a remote worker, after a claim whose `call.workspace` has `remote`: put the stage's files on
    this host, and describe them as `norns_workspace` would, with `path`. See `call.on_hub`."""


@hookspec
def norns_share(call: Call, tool: str) -> str | None:
    """On that host, before `tool` ends the lease or publishes the files: make them visible to the hub. Returns a
    warning if it has left some out."""


@hookspec
def norns_unshared(call: Call, visit: int) -> str | None:
    """On a laptop, before its person approves the gate of this visit in a terminal: a sentence on what has changed
    here since the submit, which the hub cannot see. It stops the approval."""


@hookspec
def norns_leave(call: Call) -> list[Leftover] | None:
    """On that host, once a worker's run or a laptop's card has ended: remove the card's files. Returns the work
    that stays, for `norns prune` to remove. On a laptop, `call.card` says how the card has ended."""


@hookspec
def norns_brief(call: Call) -> str | None:
    """At a claim, once the workspace is ready: Markdown to add to the brief."""


@hookspec
def norns_submit(call: Call, handoff: Handoff) -> dict[str, Any] | None:
    """Raise `Refusal` to veto a handoff, or return facts to bind to it as observed by Norns.

    A gate shows each under its key: a value, a link, or a list of dicts as a table.
    Norns itself reads a few of them. With `commit` and `files`, the card has a change to land. `base` is what the
    commit is compared with. An approval signs `commit`, `target`, `tree` and `fingerprint`. The agent gets `warnings`.
    With `fingerprint`, an approval is also signed apart from the log, as `Handoff.approval`.
    """


@hookspec
def norns_checks(call: Call, handoff: Handoff) -> list[Check] | None:
    """The checks that a handoff must pass. Return quickly: Norns runs them later, in the background."""


@hookspec
def norns_checkout(call: Call, handoff: Handoff) -> AbstractContextManager[Path] | None:
    """For another plugin's check: a folder that holds exactly the submitted files, for the length of a `with` block.

    A `conflict` refusal on entering it fails the check. After any other, the check could not run.
    """


@hookspec
def norns_verify(call: Call, handoff: Handoff) -> None:
    """Before an approval: raise `Refusal("conflict", ...)` if what was observed no longer holds."""


@hookspec
def norns_diff(
    call: Call, handoff: Handoff, since: Handoff | None, ignore_space: bool, whole: str | None
) -> str | None:
    """For the human at a gate: a unified diff of the card's work, or of what changed after `since`.

    With `ignore_space`, leave out changes of white space. `whole` names one changed file, wanted with all its lines.
    """


@hookspec
def norns_change(call: Call, handoff: Handoff) -> dict[str, Any] | None:
    """For a landing's gate: if the card ended in several branches or items, of which `handoff` is the last in its
    `repository`, the facts of all their work together, in the form of `norns_submit`."""


@hookspec
def norns_landing_modes() -> list[LandingMode] | None:
    """Values for a board's `land`, each with the function that lands a card's change."""


@hookspec
def norns_forge(context: Context, url: str, connectors: dict[str, str]) -> Forge | None:
    """The host of pull requests for a git remote's URL, if one of the plugin's connectors reaches it. Make no request.

    `connectors` are the board's choices, by kind.
    """


@hookspec
def norns_land(call: Call) -> str | None:
    """Once a card's change has landed, or on `norns card land` if it has none: deliver its work elsewhere too,
    and say what was done, or raise `Refusal`."""


@hookspec
def norns_commit(context: Context, repository: str, commit: str) -> dict[str, Any] | None:
    """`norns audit verify --commit`: a commit's `tree` and `fingerprint`, to compare with the signed ones."""


@hookspec
def norns_range(
    repository: Path, revisions: str, distrust: Callable[[object], str | None]
) -> list[CommitProof] | None:
    """`norns audit verify --range`: each commit, with the approvals that cover its change. There is no home.

    `distrust(approval)` says why a `Handoff.approval` does not count, or returns None if it does.
    """


@hookspec
def norns_drift(context: Context, repository: str, commit: str) -> Drift | None:
    """`norns card fork`: the checkout's `head`, and how many commits it has `gained` and `lost` since `commit`."""


@hookspec
def norns_prune(context: Context) -> list[Leftover] | None:
    """`norns prune`: what ended cards have left behind."""


@hookspec
def norns_erase(context: Context, card: str) -> list[str] | None:
    """`norns card erase`: forget a card's text. Returns a line for each copy that the plugin cannot remove."""


@hookspec
def norns_pack(context: Context) -> list[str] | None:
    """Before an export and after an import: `remember` what another host needs. Returns what stays behind."""


@hookspec
def norns_setup(
    context: Context, repository: Path, board: dict[str, Any], dry_run: bool, ask: Callable[[str], bool]
) -> list[str] | None:
    """`norns setup`: adapt a new board's definition, in place, to a repository. Returns lines to print.

    With `dry_run` it runs and writes nothing. `ask(question)` is the user's yes, and false with no terminal.
    """


@hookspec
def norns_events(context: Context) -> list[str] | None:
    """The kinds of event that `norns_event` wants. Without this hook it gets all of them.

    It is asked again whenever a connector changes.
    """


@hookspec
def norns_event(context: Context, event: Event) -> None:
    """React to a committed event, in the background, at least once. It is retried if it raises."""


@hookspec
def norns_uses(context: Context, board: Board) -> dict[str, str] | None:
    """What the plugin does for a board through a connector, other than by tools: a few words, by the connector's name.

    A human is shown this before removing the connector.
    """


@hookspec
def norns_doctor(context: Context) -> list[Diagnosis] | None:
    """Rows for `norns doctor`."""
