"""Schedules. Each is one job, due at its next slot."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from norns_mcp.engine import boards, cards, jobs
from norns_mcp.engine.actors import NORNS
from norns_mcp.store import tables
from norns_mcp.store.database import Row, Tx

if TYPE_CHECKING:
    from norns_mcp.machine.definition import Board, Schedule


def _slot(schedule: Schedule, moment: float, *, latest: bool = False) -> datetime:
    """The first slot after a moment, or the latest one up to it."""
    from cronsim import CronSim

    start = datetime.fromtimestamp(int(moment) + latest, ZoneInfo(schedule.timezone))
    return next(CronSim(schedule.cron, start, reverse=latest))


def _plan(tx: Tx, board: Row, schedule: Schedule) -> None:
    payload = {"board": board.id, "name": schedule.name}
    jobs.add(tx, "schedule", f"{board.id}:{schedule.name}", payload, due=_slot(schedule, tx.now).timestamp())


def sync(tx: Tx, row: Row, old: Board | None, new: Board) -> None:
    """A schedule whose times are unchanged keeps its job, and with it any slot that it has missed."""
    before, after = (
        {(each.name, each.cron, each.timezone): each for each in (board.schedule if board else ())}
        for board in (old, new)
    )
    for times in before.keys() - after.keys():
        jobs.cancel(tx, "schedule", f"{row.id}:{before[times].name}")
    for times in after.keys() - before.keys():
        _plan(tx, row, after[times])


def fire(tx: Tx, job: Row) -> None:
    if not jobs.finish(tx, job):
        return
    board = tx.row(tables.boards, job.payload["board"])
    schedule = next(
        each for each in boards.definition(tx, board).schedule if each.name == job.payload["name"]
    )
    if not board.paused:
        slot = _slot(schedule, tx.now, latest=True)
        title = schedule.title.replace("{date}", slot.date().isoformat())[: cards.MAX_TITLE]
        external_id = f"{cards.RESERVED}schedule:{schedule.name}:{slot.isoformat()}"
        cards.insert(tx, NORNS, board, title, schedule.body, external_id=external_id)
    _plan(tx, board, schedule)
