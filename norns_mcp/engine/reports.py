"""What a worker reports about a run: output, usage and failure."""

from __future__ import annotations

from typing import TYPE_CHECKING

from norns_mcp.engine import leases, requests
from norns_mcp.engine.actors import Agent
from norns_mcp.engine.flow import Flow
from norns_mcp.errors import Refusal
from norns_mcp.store import tables
from norns_mcp.store.database import Tx
from norns_mcp.values import Json, check_text

if TYPE_CHECKING:
    from norns_mcp.engine.leases import Place

MAX_FAILURES = 3
BACK_OFF_SECONDS = 5


def report(tx: Tx, agent: Agent, at: Place, output: str, usage: Json | None, failure: str | None) -> Json:
    """Says whether the lease is still live. Output and usage are also taken after it has ended."""
    flow = Flow.of(tx, at.card.id, agent.name)
    run, visit = tx.row(tables.runs, at.lease.id), flow.visit(at.visit.id)
    if run.holder != agent.holder:
        raise Refusal(
            "not_allowed",
            "Only the worker that claimed a lease reports on it. Call stage_claim for your own.",
        )
    if output:
        tx.insert(tables.outputs, run_id=run.id, text=tx.store.redact(check_text(output, "output")))
    if usage:
        # Usage is the run's total so far, so a repeated report counts once.
        before, spent = _amounts(run.usage), flow.card.spent or {}
        added = {key: spent.get(key, 0) + amount - before[key] for key, amount in _amounts(usage).items()}
        tx.update(tables.runs, run, usage=usage)
        tx.update(tables.cards, flow.card, spent=added)
    if failure and run.ended_at is None:
        leases.give_up(flow, visit, run, "failed", failure, {})
        flow.set(
            visit,
            status="ready",
            failures=visit.failures + 1,
            due=tx.now + BACK_OFF_SECONDS * 4**visit.failures,
        )
        if visit.failures >= MAX_FAILURES:
            flow.escalate(
                visit, "failures", f"The agent failed {visit.failures} times. Last: {failure[-1000:]}"
            )
    elif run.ended_at is None:
        flow.set(visit, due=tx.now + flow.stage(visit).lease_seconds)
    request = {"request": requests.label(flow.opened[0])} if flow.opened else {}
    over = {"over_budget": why} if usage and (why := over_budget(flow)) else {}
    return {"outcome": run.outcome or "live", "status": visit.status, **(run.result or {}), **request, **over}


def _amounts(usage: Json | None) -> dict[str, float]:
    usage = usage or {}
    return {
        "usd": usage.get("usd") or 0,
        "tokens": (usage.get("input_tokens") or 0) + (usage.get("output_tokens") or 0),
    }


def over_budget(flow: Flow) -> str | None:
    budget, spent = flow.board.budget, flow.card.spent or {}
    for unit, limit in (("usd", budget.usd), ("tokens", budget.tokens)) if budget else ():
        if limit is not None and spent.get(unit, 0) >= limit:
            return f"{flow.card.key} has used {spent[unit]:,g} {unit}; its budget is {limit:,g}."
    return None
