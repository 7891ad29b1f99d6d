"""Choosing a track and leasing it, in one transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from norns_mcp.engine import boards, briefs, catalog, leases, reports
from norns_mcp.engine.actors import NORNS, Agent, hashed, new_secret
from norns_mcp.engine.flow import Flow
from norns_mcp.engine.leases import Place
from norns_mcp.errors import Refusal
from norns_mcp.store import queries, tables
from norns_mcp.store.database import Row, Tx
from norns_mcp.store.query import Query

NEVER = 1e18
_STAGES_AT_ONCE = 40
_START = (-(2**31), 0)


@dataclass(frozen=True)
class Wanted:
    board: str | None = None
    card: str | None = None
    stage: str | None = None
    resume: bool = False
    skip: Sequence[str] = ()
    """Stages that a worker leaves alone."""


@dataclass(frozen=True)
class Claim:
    lease: str
    place: Place
    brief: str


def claim(tx: Tx, agent: Agent, wanted: Wanted) -> Claim | str:
    """A claim, or the reason why there is nothing to claim."""
    if wanted.card:
        return _claim_card(tx, agent, wanted, wanted.card)
    if wanted.resume:
        raise Refusal("invalid", "resume needs `card`. Call stage_claim with both.")
    queue = _Queue(tx, agent, wanted)
    for card in queue.locked():
        flow = Flow(tx, card, queue.boards[card.board_id], agent.name)
        tracks = [track for track in flow.tracks if queue.admits(track) and _open_to(flow, track, agent)]
        if tracks and (taken := _take(flow, tracks[0], agent)):
            return taken
    return queue.reason()


def has_work(tx: Tx, agent: Agent, wanted: Wanted) -> bool:
    """Whether a claim is worth a write transaction."""
    if wanted.card:
        card = catalog.find(tx, wanted.card, agent)
        tracks = tx.find(tables.visits, card_id=card.id, ended_at=None)
        return not tracks or any(_is_due(tx, track) and track.stage not in wanted.skip for track in tracks)
    return next(iter(_Queue(tx, agent, wanted)), None) is not None


def _is_due(tx: Tx, track: Row) -> bool:
    return track.status in ("ready", "claimed") and track.due <= tx.now


class _Queue:
    """Cards with a claimable track, by priority and then age."""

    def __init__(self, tx: Tx, agent: Agent, wanted: Wanted) -> None:
        self.tx, self.agent = tx, agent
        rows = [boards.named(tx, wanted.board, agent)] if wanted.board else boards.visible(tx, agent)
        self.boards = {row.id: row for row in rows}
        anywhere = agent.worker and (agent.remote or agent.repo is None)
        self.by_repo = not wanted.board and agent.boards is None and not anywhere
        named = {(row.id, stage) for row, stage in catalog.stages(tx, rows, wanted.stage)}
        self.stages = [
            (row.id, stage.name)
            for row in rows
            if not row.paused and row.last_number
            for stage in boards.definition(tx, row).stage
            if stage.name not in wanted.skip and (not wanted.stage or (row.id, stage.name) in named)
        ]

    def admits(self, track: Row) -> bool:
        here = not self.by_repo or track.repo in (None, self.agent.repo)
        return here and (track.board_id, track.stage) in self.stages and _is_due(self.tx, track)

    def __iter__(self) -> Iterator[int]:
        after = _START
        while heads := [(head.rank, head.card_id) for head in self._ask(queries.queue_heads, after)]:
            after = min(heads)
            yield after[1]

    def locked(self) -> Iterator[Row]:
        """Passes over cards that others have locked. If those are all, it waits: a second track may be free."""
        after = _START
        if not self.tx.store.local:
            while free := list(self._ask(queries.first_free_card, after)):
                card = min(free, key=lambda each: (each.rank, each.id))
                after = card.rank, card.id
                yield card
        # Only while it holds no card, and then in the queue's order, so that two claims cannot deadlock.
        if after == _START:
            yield from (self.tx.one(queries.locked_card, card=card_id) for card_id in self)

    def _ask(self, query: Callable[[int, bool], Query], after: tuple[int, int]) -> Iterator[Row]:
        for start in range(0, len(self.stages), _STAGES_AT_ONCE):
            values = {"now": self.tx.now, "rank": after[0], "card": after[1], "repo": self.agent.repo}
            some = self.stages[start : start + _STAGES_AT_ONCE]
            for index, (board_id, stage) in enumerate(some):
                values[f"board{index}"], values[f"stage{index}"] = board_id, stage
            yield from self.tx.all(query(len(some), self.by_repo), **values)

    def reason(self) -> str:
        totals: dict[str, int] = {}
        for row in self.boards.values():
            for stage, counted in boards.counts(self.tx, row).items():
                for status, n in counted.items() if stage else ():
                    word = "paused" if row.paused else status
                    totals[word] = totals.get(word, 0) + n
        if not totals:
            return "There are no open cards. Call card_create to file one."
        others = ", ".join(f"{n} {status}" for status, n in totals.items())
        hint = (
            " Name a `board` to take another repository's cards."
            if "ready" in totals and self.by_repo
            else ""
        )
        return f"Nothing is ready for you ({others}).{hint}"


def _claim_card(tx: Tx, agent: Agent, wanted: Wanted, key: str) -> Claim | str:
    flow = Flow.of(tx, catalog.find(tx, key, agent).id, agent.name)
    if wanted.board and boards.named(tx, wanted.board, agent).id != flow.row.id:
        raise Refusal("invalid", f"{flow.card.key} is on board '{flow.row.name}'. Leave `board` out.")
    stage = flow.board.find(wanted.stage).name if wanted.stage else None
    tracks = [
        track for track in flow.tracks if stage in (None, track.stage) and track.stage not in wanted.skip
    ]
    own = [track for track in tracks if wanted.resume and _held_by(tx, track, agent)]
    due = [] if flow.row.paused else [track for track in tracks if _is_due(tx, track)]
    for track in (*own, *due):
        if _open_to(flow, track, agent) and (taken := _take(flow, track, agent)):
            return taken
    if flow.card.status != "open":
        return f"{flow.card.key} is {flow.card.status}."
    if flow.row.paused:
        return f"Board '{flow.row.name}' is paused."
    state = "; ".join(f"{track.stage} is {track.status}" for track in flow.tracks)
    if any(_held_by(tx, track, agent) for track in tracks):
        return f"{flow.card.key}: {state}, by you. If you lost the lease, call stage_claim with resume: true."
    if any(track.status == "ready" and not _open_to(flow, track, agent) for track in due):
        return f"{flow.card.key}: {state}, but separate_from keeps it for an agent that did not do the earlier work."
    return f"{flow.card.key}: {state}. Call stage_wait with the card."


def _held_by(tx: Tx, track: Row, agent: Agent) -> bool:
    return track.status == "claimed" and bool(
        tx.get(tables.runs, visit_id=track.id, ended_at=None, holder=agent.holder)
    )


def _open_to(flow: Flow, track: Row, agent: Agent) -> bool:
    separate = flow.stage(track).separate_from
    if not separate:
        return True
    earlier = {visit.id for visit in flow.visits if visit.stage in separate}
    return not any(
        run.visit_id in earlier
        for run in flow.tx.find(tables.runs, card_id=flow.card.id, author=agent.holder)
    )


def _take(flow: Flow, track: Row, agent: Agent) -> Claim | None:
    stage = flow.stage(track)
    if stage.kind != "agent":
        # The stage changed its kind while this track was leased, and that lease has run out.
        flow.interrupt(track, "replaced")
        flow.admit(track)
        return None
    if agent.worker and (spent := reports.over_budget(flow)):
        flow.escalate(track, "budget", spent)
        return None
    return _lease(flow, track, agent, flow.tx.now + stage.lease_seconds)


def claim_auto(tx: Tx, visit_id: int) -> tuple[Claim, dict[str, object]] | None:
    """Norns's own lease on a stage with no agent, with the inputs. Its job, not a due time, guards it."""
    flow = Flow.of(tx, tx.row(tables.visits, visit_id).card_id, NORNS)
    track, agent = flow.visit(visit_id), Agent(NORNS, NORNS)
    if track.wait != {"auto": True} and not _held_by(tx, track, agent):
        return None
    if flow.row.paused:
        raise Refusal("unavailable", f"Board '{flow.row.name}' is paused.", retry_after=5)
    if flow.stage(track).kind != "auto":
        flow.interrupt(track, "replaced")
        flow.admit(track)
        return None
    return _lease(flow, track, agent, NEVER), briefs.inputs(flow, track)


def _lease(flow: Flow, track: Row, agent: Agent, due: float) -> Claim:
    tx, lease = flow.tx, new_secret("lease")
    flow.interrupt(track, "replaced")
    text = tx.store.redact(briefs.write(flow, track))
    run = tx.insert(
        tables.runs,
        visit_id=track.id,
        card_id=flow.card.id,
        lease_hash=hashed(lease),
        agent=agent.name,
        holder=agent.holder,
        # Each run of a worker is a fresh process with no memory, and so an author of its own.
        author=new_secret("run") if agent.worker else agent.holder,
        revision=flow.row.revision,
        started_at=tx.now,
        brief=text,
    )
    flow.set(track, status="claimed", due=due, runs=track.runs + 1, wait=None)
    flow.log("claimed", run=run.id, visit=track.id, stage=track.stage)
    return Claim(lease, leases.place(tx, run, track, flow.card, flow.row), text)
