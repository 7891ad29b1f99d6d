"""The commit from which a visit starts."""

from __future__ import annotations

from dataclasses import asdict
from itertools import count

from norns_git import remote
from norns_git.records import Origin, Visit, Work
from norns_mcp.api import Handoff, Refusal


def begin(work: Work) -> Origin:
    """Notes where the card begins, at its first claim in this repository."""
    repo, card = work.repo, work.card
    revision = f"refs/remotes/origin/{remote.default_branch(repo)}" if repo.url else "HEAD"
    globs = (f"--glob=refs/heads/norns/{card}*", f"--glob=refs/remotes/*/norns/{card}*")
    found = repo.git.attempt("rev-parse", f"{revision}^{{commit}}", "--symbolic-full-name", revision, *globs)
    if found.returncode:
        if b"unknown revision" not in found.stderr:
            raise repo.git.failure(found)
        raise Refusal("conflict", f"{repo.id} has no commits yet. Make a first commit, then approve this.")
    head, ref, *others = found.stdout.decode(errors="replace").splitlines()
    taken = [other.rpartition("/")[2] for other in others]
    name = next(
        name
        for name in (f"{card}.{number}" if number > 1 else card for number in count(1))
        if not any(each == name or each.startswith(f"{name}-") for each in taken)
        and not (repo.common / "worktrees" / name).exists()
    )
    target = ref.removeprefix("refs/remotes/origin/").removeprefix("refs/heads/") if ref != "HEAD" else None
    # A forked card goes on from the work that it was given.
    given = work.handoffs[-1].observed if work.handoffs else {}
    origin = Origin(repo.id, name, given.get("base", head), given.get("head", head), target)
    if work.call.remember(card, [asdict(origin)], replace=False) != [asdict(origin)]:
        if raced := work.find_origin():
            return raced
        origin.save(work.call, card)
    return origin


def latest_by_lane(handoffs: list[Handoff]) -> list[Handoff]:
    return list({each.lane: each for each in handoffs}.values())


def earlier_try(work: Work) -> Handoff | None:
    """This stage's own last handoff, if the card has come back to it with nothing new from before it."""
    arrived = [each for each in work.call.previous() if work.is_here(each)]
    ended = [each for each in work.handoffs if each.outcome]
    last = next(
        (each for each in reversed(ended) if each.stage == work.call.stage.name or each in arrived), None
    )
    return last if last and last.stage == work.call.stage.name else None


def _sources(work: Work, again: Handoff | None) -> list[Handoff]:
    call, handoffs = work.call, work.handoffs
    arrived = [each for each in call.previous() if work.is_here(each)]
    if (back := call.sent_back()) and work.is_here(back):
        return [*arrived, *([again] if again else []), back]
    if again:
        # A join that findings sent back has made no commit, so this is what it would have merged.
        later = call.board.downstream[call.stage.name]
        since = handoffs[handoffs.index(again) :]
        return [
            again,
            *latest_by_lane([each for each in since if each.stage in later and each.outcome == "accepted"]),
        ]
    if len(arrived) == len(call.previous()) and arrived:
        return arrived
    # A human moved the card here, or the stage before worked in another repository.
    done = [each for each in handoffs if each.current and each.outcome in ("accepted", "moved")]
    mine = [each for each in done if not work.lane or each.lane in ("", work.lane)]
    return [*arrived, *latest_by_lane(mine)]


def plan(work: Work) -> Visit:
    call, origin = work.call, work.origin
    if not work.handoffs:
        return Visit(call.track.visit, call.stage.name, origin.base)
    again = earlier_try(work)
    sources = _sources(work, again)
    for handoff in sources:
        remote.obtain(call, work.repo, handoff.observed)
    # What came before the card moved into the checkout, and so to another base, held no change.
    commits = [each.observed["commit"] for each in sources if each.observed["base"] == origin.base]
    joined = ", ".join(dict.fromkeys(each.stage for each in sources))
    start, conflicts = work.repo.merge(commits or [origin.base], work.message(f"Merge {joined}."))
    inherited = [path for each in sources for path in each.observed.get("unresolved", ())]
    inherited += again.observed.get("conflicts", ()) if again else ()
    carry = not work.lane or again is not None or not sources
    handed = again.observed.get("handed") if again else None
    return Visit(
        call.track.visit, call.stage.name, start, sorted({*conflicts, *inherited}), carry, handed=handed
    )
