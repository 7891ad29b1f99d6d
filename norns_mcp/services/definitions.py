"""Creating, changing and exporting boards' definitions."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from norns_mcp import engine
from norns_mcp.engine.revisions import Draft
from norns_mcp.errors import Refusal, Way, quoted
from norns_mcp.files import read_text
from norns_mcp.hub import boards as board_files
from norns_mcp.machine import boardfile, conditions, diagram, gates, identity, merging, plans, validation
from norns_mcp.machine.definition import Board
from norns_mcp.machine.identity import Origins
from norns_mcp.model.views.boards import Revised, Saved
from norns_mcp.model.views.editor import Comparison, EditedBoard, ShownClash
from norns_mcp.services import boards, connectors, remote
from norns_mcp.services.person import Person
from norns_mcp.values import Json, check_value, dumps, printable

BLANK = {"stage": [{"name": "work"}]}
NO_REVISION = 0
"""No board is at this revision, so a change that starts from it never replaces one unasked."""


def templates(hub: board_files.Installation) -> dict[str, Json]:
    return {name: board_files.template(hub, name)[0] for name in board_files.templates(hub)}


def validate(me: Person, file: Path) -> Json:
    return board_files.from_file(me.hub, file)[0].definition


def skippable_gates(definition: Json) -> list[conditions.SkippableGate]:
    return conditions.skippable_gates(Board(**definition))


Warn = Callable[[list[str]], None]
"""Is told what a change takes away from human gates, before the password is asked for. It may raise."""


def _apply(me: Person, draft: Draft, base: int | None, overwrite: bool, warn: Warn) -> Revised:
    if found := me.hub.read(engine.revisions.weakened, draft.definition, me.hub.plugins.weakened):
        warn(found)
    return me.hub.write(engine.revisions.apply, me.human, draft, base, overwrite)


def apply_file(me: Person, file: Path, overwrite: bool, warn: Warn) -> Revised:
    """Store a file as its board's next revision. A refusal over a newer revision has the `diff`."""
    draft, base = board_files.from_file(me.hub, file)
    return _apply(me, draft, base, overwrite, warn)


def create(me: Person, definition: Json, folder: Path | None = None, text: str = "") -> Revised:
    draft = board_files.draft(me.hub, definition, folder, text)
    return me.hub.write(engine.revisions.apply, me.human, draft, NO_REVISION)


def create_from_template(me: Person, name: str, prefix: str, template: str) -> Revised:
    """With no template, the board has one stage. With no prefix, one is made from the name."""
    me.require("admin")
    name, rows = name.strip(), me.hub.read(engine.boards.visible)
    if taken := engine.boards.by_name(rows, name):
        raise Refusal("conflict", f"There is a board '{taken.name}' already. Choose another name.")
    definition, text = board_files.template(me.hub, template) if template else (BLANK, "")
    prefix = prefix.strip().upper() or plans.prefix_for(name, [row.prefix for row in rows])
    definition = connectors.with_lobby(me.hub, {**definition, "name": name, "prefix": prefix})
    _require_valid(me, definition)
    return create(me, definition, text=text)


class CompiledPlan(NamedTuple):
    definition: Json
    from_card: list[str]
    """The plan's inputs that come from the card's body."""
    draft: Draft
    base: int | None


def compile_plan(me: Person, file: Path, name: str, prefix: str | None) -> CompiledPlan:
    text = read_text(file)
    try:
        plan = plans.compile_plan(text)
    except Refusal as refusal:
        raise Refusal(refusal.code, f"{file}, {refusal.message}", *refusal.ways) from None
    rows = boards.visible(me)
    row = engine.boards.by_name(rows, name)
    prefix = prefix or (row.prefix if row else plans.prefix_for(name, [each.prefix for each in rows]))
    definition = {"name": name, "prefix": prefix, "stage": plan.stages}
    try:
        draft = board_files.draft(me.hub, definition, source=str(file.resolve()))
    except Refusal as refusal:
        way = Way(terminal="See --name and --prefix.")
        raise Refusal(refusal.code, f"Board {quoted(name)}: {refusal.message}", *refusal.ways, way) from None
    base = None if row and row.source == draft.source else NO_REVISION
    return CompiledPlan(definition, list(plan.from_card), draft, base)


def apply_plan(me: Person, plan: CompiledPlan, overwrite: bool, warn: Warn) -> Revised:
    """A board that did not come from this plan's file is replaced only with `overwrite`."""
    try:
        return _apply(me, plan.draft, plan.base, overwrite, warn)
    except Refusal as refusal:
        if "diff" not in refusal.details:
            raise
        raise Refusal(
            "conflict",
            f"Board '{plan.definition['name']}' holds changes that did not come from this plan.",
            Way(terminal="Choose another --name, or replace it with --overwrite."),
            **refusal.details,
        ) from None


@remote.reads(tuple)
def export(me: Person, name: str | None, form: str) -> tuple[Json, str]:
    """A board's definition with its `revision`, and its text: a `toml` file, or a diagram."""
    definition, revision, text = me.hub.read(board_files.stored, me.viewer, name)
    exported = {**definition, "revision": revision}
    if form == "toml":
        return exported, boardfile.render(exported, text)
    return exported, diagram.render(Board(**definition), form)


def for_editing(me: Person, name: str) -> EditedBoard:
    found = me.hub.read(engine.editor.state, me.viewer, name, me.hub.plugins.weakened)
    editable = me.may("admin", found["name"])
    approvers = me.hub.read(engine.editor.approvers, found["name"]) if editable else []
    return {**found, "exact": dumps(found["definition"]), "editable": editable, "approvers": approvers}


def _require_editable(me: Person, name: str, definition: Json) -> None:
    row = boards.find(me, name)
    me.require("admin", row.name)
    if definition.get("name") != row.name:
        raise Refusal("invalid", f"A board keeps its name, '{row.name}'. Create a new board for another.")


def _problems(me: Person, definition: Json) -> list[validation.Problem]:
    return validation.problems(definition, board_files.installed(me.hub))


def _require_valid(me: Person, definition: Json) -> None:
    """Refuse in sentences, for someone who has filled in a form and has no file."""
    if found := _problems(me, definition):
        raise Refusal("invalid", " ".join(each.sentence for each in found[:5]))


def save(me: Person, name: str, definition: Json, base: int, origins: Origins | None = None) -> Saved:
    """Store the next revision, unless the board has changed since revision `base`."""
    _require_editable(me, name, definition)
    _require_valid(me, definition)
    draft = board_files.draft(me.hub, definition)
    saved = me.hub.write(engine.revisions.apply, me.human, draft, base, False, origins)
    if not saved["changed"]:
        return {**saved, "weakened": []}
    before = me.hub.read(engine.editor.since, name, base).start
    return {**saved, "weakened": gates.weakened(before, draft.definition, origins, me.hub.plugins.weakened)}


def compare(
    me: Person,
    name: str,
    mine: Json,
    base: int,
    origins: Origins | None = None,
    choices: Mapping[str, merging.Side] | None = None,
) -> Comparison:
    """Merge an edit with what others have changed since revision `base`, and say what saving that would weaken."""
    _require_editable(me, name, mine)
    check_value(mine, "the board")
    merging.require_stages(mine)
    start, current, their_origins, revision = me.hub.read(engine.editor.since, name, base)
    own = merging.Edit(mine, identity.origins(start, mine, origins))
    merged = merging.merge(start, own, merging.Edit(current, their_origins), choices)
    is_valid = not _problems(me, merged.definition)
    return {
        "mine": printable(boardfile.diff(start, mine, own.origins)),
        "theirs": printable(boardfile.diff(start, current, their_origins)),
        "merged": dumps(merged.definition),
        "origins": list(merged.origins),
        "clashes": [_shown(clash) for clash in merged.clashes],
        "weakened": gates.weakened(current, merged.definition, merged.origins, me.hub.plugins.weakened)
        if is_valid
        else [],
        "current": dumps(current),
        "revision": revision,
    }


def _shown(clash: merging.Clash) -> ShownClash:
    return {
        "id": clash.id,
        "kind": clash.kind,
        "stage": clash.stage and printable(clash.stage),
        "key": printable(clash.key),
        "mine": printable(boardfile.excerpt(clash.mine)),
        "theirs": printable(boardfile.excerpt(clash.theirs)),
    }


def add_to_lobby(me: Person, name: str | None, tools: list[str]) -> Revised:
    return board_files.add_to_lobby(me.hub, me.human, me.viewer, name, tools)
