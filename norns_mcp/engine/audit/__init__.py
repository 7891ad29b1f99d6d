"""Replay the logs and compare them with the current state. Run these functions in `store.snapshot`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from operator import itemgetter

from norns_mcp.engine import events, numbering
from norns_mcp.engine.audit import state
from norns_mcp.engine.audit.cards import CardLog
from norns_mcp.engine.audit.detached import distrust
from norns_mcp.engine.audit.governance import BoardLog, HubLog
from norns_mcp.engine.audit.pins import Pins
from norns_mcp.engine.audit.report import MALFORMED, MAX_PROBLEMS, Report
from norns_mcp.engine.audit.streams import Trust
from norns_mcp.errors import Refusal, counted, quoted, run_command
from norns_mcp.model.views.audit import CommitDecision
from norns_mcp.store import audit as stored
from norns_mcp.store import tables
from norns_mcp.store.database import Tx

__all__ = ["Pins", "Report", "approvals", "distrust", "pin", "verify"]

CARDS_AT_ONCE = 50


def verify(tx: Tx, pins: Pins | None = None, commit: str | None = None, card: str | None = None) -> Report:
    """Audit the home, or only one `card`. With `commit`, the report also lists the decisions on that commit."""
    wanted = None if commit is None else _commit(commit)
    report, trust = Report(), Trust(pins)
    with _reporting_bad_types(tx, report):
        _audit(tx, report, trust, wanted, card)
    if len({each["commit"] for each in report.decisions}) > 1:
        raise Refusal("invalid", f"Several commits start with {wanted}. Give the whole hash.")
    return report


@contextmanager
def _reporting_bad_types(tx: Tx, report: Report) -> Iterator[None]:
    """Report a stored value that has the wrong type. Any other error is a bug, and is raised."""
    try:
        yield
    except MALFORMED:
        found = list(stored.mistyped(tx))
        if not found:
            raise
        report.stopped = True
        for column, row in found:
            report.add(
                events.HUB, f"{column} has a value of the wrong type in row {row}. The audit stops here."
            )
    except tx.store.driver.dbapi.OperationalError as error:
        cause = str(error).partition(" with text")[0]
        if "decode" not in cause:
            raise
        report.stopped = True
        report.add(events.HUB, f"Some stored text is not UTF-8 ({cause}). The audit stops here.")


def _audit(tx: Tx, report: Report, trust: Trust, wanted: str | None, card: str | None) -> None:
    boards = _govern(tx, report, trust)[1]
    logs = _card_logs(tx, report, trust, boards, card)
    while batch := list(islice(logs, CARDS_AT_ONCE)):
        report.cards += len(batch)
        state.compare(tx, batch)
        for log in batch if wanted else ():
            report.decisions += [
                {**each, "card_status": log.status}
                for each in log.commits.decisions_on(wanted or "", log.links)
            ]
    if card is None:
        _missing_cards(tx, report, boards)


def _commit(given: str) -> str:
    if not re.fullmatch("[0-9a-f]{7,64}", commit := given.strip().lower()):
        ref = given.strip() if re.fullmatch(r"\w[\w./@~^-]{0,79}", given.strip()) else "REF"
        way = run_command(f"git rev-parse {ref}", "to get its id")
        raise Refusal("invalid", f"A commit is 7 to 64 hex digits, not {quoted(given)}.", way)
    return commit


def approvals(report: Report, stage: str | None = None) -> list[CommitDecision]:
    """The approvals of the commit, except those that a later rejection on the same card has overruled."""
    standing: dict[str, list[CommitDecision]] = {}
    for decision in report.decisions:
        earlier = standing.get(decision["card"], [])
        standing[decision["card"]] = [*earlier, decision] if decision["verdict"] == "approve" else []
    found = [each for some in standing.values() for each in some]
    return [each for each in found if stage is None or each["stage"].casefold() == stage.strip().casefold()]


def pin(tx: Tx) -> tuple[Pins, Report]:
    """Audit the logs of the hub and the boards. Returns every key and each log's last hash, and the report."""
    report, trust, heads = Report(), Trust(None), {}
    with _reporting_bad_types(tx, report):
        hub, boards = _govern(tx, report, trust)
        heads = {log.name: log.head for log in (hub, *boards.values()) if log.head}
    approvers = {
        user: sorted({board for board, _ in held if trust.ever(user, "approver", board)})
        for user, held in trust.held.items()
    }
    return Pins(trust.owners, heads, approvers), report


def _govern(tx: Tx, report: Report, trust: Trust) -> tuple[HubLog, dict[str, BoardLog]]:
    hub = HubLog(report, trust)
    boards = {row[1]: BoardLog(row, report, trust) for row in tx.all(stored.boards)}
    logs: list[HubLog | BoardLog] = [hub, *boards.values()]
    for log in logs:
        log.replay(stored.log(tx, log.name))
        log.compare(tx)
    asked = {name: each for log in logs for name, each in log.requests.items()}
    try:
        for problem in state.compare_requests(asked, tx.all(stored.hub_requests)):
            hub.problem(problem)
    except MALFORMED:
        hub.problem("A request is malformed.")
    for name in trust.pins.logs.keys() - {log.name for log in logs} if trust.pins else ():
        report.add(name, "The key file pins this board, but it is gone.")
    return hub, boards


def _card_logs(
    tx: Tx, report: Report, trust: Trust, boards: dict[str, BoardLog], only: str | None
) -> Iterator[CardLog]:
    replayed = {events.HUB, *(log.name for log in boards.values())}
    unseen = only
    for name, rows in groupby(stored.log(tx, only), itemgetter(0)):
        unseen = None
        if name not in replayed:
            log = CardLog(name, report, trust, boards)
            log.replay(rows)
            yield log
    if unseen:
        report.add(unseen, "The card has no log.")


def _missing_cards(tx: Tx, report: Report, boards: dict[str, BoardLog]) -> None:
    for key in tx.all(stored.unlogged_cards):
        report.add(key, "The card has no log.")
    for board in boards.values():
        if board.cards != board.last_number:
            board.problem(
                f"The board has numbered {counted(board.last_number, 'card')}, but {board.cards} have a log."
            )
            looked_for = min(max(board.last_number, 0), board.cards + MAX_PROBLEMS - 1)
            for key in islice(numbering.card_keys(tx, board.prefix), looked_for):
                if not tx.get(tables.cards, key=key) and not events.length(tx, key):
                    report.add(key, "The card was deleted, with its log.")
