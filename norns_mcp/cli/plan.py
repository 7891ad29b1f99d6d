"""`norns board import`."""

from pathlib import Path

import click

from norns_mcp import engine
from norns_mcp.cli.board import FILE, store
from norns_mcp.cli.session import Session, with_session
from norns_mcp.errors import Refusal, quoted
from norns_mcp.files import read_text
from norns_mcp.hub import boards
from norns_mcp.machine import boardfile, plans


@click.command("import")
@click.argument("file", type=FILE)
@click.option("--name", help="The board's name. Default: the file's, without its extension.")
@click.option("--prefix", help="Starts each card's id. Default: made from the name.")
@click.option("--dry-run", is_flag=True, help="Print the board file, and store nothing.")
@click.option("--overwrite", is_flag=True, help="Replace a board that was made or changed in another way.")
@with_session(human=True)
def import_plan(
    session: Session, file: Path, name: str | None, prefix: str | None, dry_run: bool, overwrite: bool
) -> None:
    """Compile an indented data-flow plan into a board.

    \b
    <- report                 a value, and the stage that produces it
        <= Write the report.  that stage's prompt
        <- notes              an input; with no operation, the card's body
    """
    text, name = read_text(file), name or file.stem
    try:
        plan = plans.compile_plan(text)
    except Refusal as refusal:
        raise Refusal(refusal.code, f"{file}, {refusal.message}") from None
    rows = session.hub.read(engine.boards.visible)
    row = engine.boards.by_name(rows, name)
    prefix = prefix or (row.prefix if row else plans.prefix_for(name, [each.prefix for each in rows]))
    definition = {"name": name, "prefix": prefix, "stage": plan.stages}
    try:
        draft = boards.draft(session.hub, definition, source=str(file.resolve()))
    except Refusal as refusal:
        raise Refusal(
            refusal.code, f"Board {quoted(name)}: {refusal.message}. See --name and --prefix."
        ) from None
    if dry_run:
        return session.emit(definition, boardfile.render(definition).rstrip())
    # No board is at revision 0, so one that came from elsewhere is never replaced unasked.
    base = None if row and row.source == draft.source else 0
    try:
        result, said = store(session, draft, base, overwrite)
    except Refusal as refusal:
        if "diff" not in refusal.details:
            raise
        raise Refusal(
            "conflict",
            f"Board '{name}' holds changes that did not come from this plan. "
            "Choose another --name, or replace it with --overwrite.",
        ) from None
    names = [stage["name"] for stage in plan.stages]
    lines = [said, f"Stages: {', '.join(names)}."]
    if plan.from_card:
        lines.append(f"Taken from the card's body: {', '.join(plan.from_card)}.")
    session.emit({**result, "prefix": prefix, "stages": names, "from_card": plan.from_card}, "\n".join(lines))
