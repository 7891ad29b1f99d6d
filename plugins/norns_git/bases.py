"""The base of a card's change: the tip of its target branch, plus the dependencies that have not landed yet."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

from norns_git import early, history, locating, remote
from norns_git.changes import Change
from norns_git.command import Git
from norns_git.facts import Facts, observed
from norns_git.records import LANDING, Origin, Visit, Work, origins
from norns_mcp.api import Card, Handoff, Refusal

_INTERRUPTED = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")


def open_folder(work: Work) -> Git | None:
    """The user's checkout: the one that the agent's server runs in, if that is one of this repository's."""
    repo, opened = work.repo, work.call.agent.checkout
    usable = (
        opened and not work.call.stage.workspace and not Path(opened).is_relative_to(repo.root / ".norns")
    )
    found = repo.users_git(Path(opened)) if opened and usable else None
    return (found or repo.users_git(repo.checkout)) if repo.has_checkout else None


def branch_of(git: Git) -> str | None:
    """The branch that a checkout is on, or will be on again after a rebase or a bisection."""
    files = (git.gitdir / name for name in _INTERRUPTED)
    names = [os.fsdecode(file.read_bytes()).strip() for file in files if file.exists()]
    head = os.fsdecode((git.gitdir / "HEAD").read_bytes()).strip()
    if head.endswith("/.invalid"):  # The repository keeps its refs in a table, not in files.
        head = f"ref: {git.maybe('symbolic-ref', '--quiet', 'HEAD') or ''}"
    name = names[0] if names else head.partition("ref: ")[2]
    return name.removeprefix("refs/heads/") if name else None


def current_branch(work: Work) -> str | None:
    """The branch that a card would land on if it began now."""
    repo = work.repo
    if not work.follows_remote:
        return branch_of(open_folder(work) or repo.git)
    remote.url(repo)  # Refuses if there is no remote.
    chosen: str | None = work.call.board.extra.get("base_branch")
    try:
        default = remote.default_branch(repo)
    except Refusal:
        last = repo.git.maybe("symbolic-ref", "--quiet", remote.tracking("HEAD")) or ""
        if not (_may_lag(work) and (default := chosen or last.removeprefix(remote.tracking("")))):
            raise
    if chosen and not repo.find(remote.tracking(chosen)):
        raise Refusal(
            "conflict", f"{remote.NAME} has no branch {chosen}, which the board's `base_branch` names."
        )
    return chosen or default


def _may_lag(work: Work) -> bool:
    """While the remote is out of reach, work in a checkout goes on from what was last fetched. A landing does not."""
    return not work.repo.url and work.call.stage.name != LANDING


def tip_of(work: Work, branch: str | None, fetch: bool = True) -> str | None:
    if not (branch and work.follows_remote):
        return work.repo.tip(branch) if branch else None
    if fetch:
        try:
            return remote.fetch(work.repo, branch)
        except Refusal:
            if not _may_lag(work):
                raise
    return work.repo.find(remote.tracking(branch))


def begin(work: Work) -> Origin:
    """Record the card's target branch and name at its first claim in this repository."""
    repo, card, target = work.repo, work.card, current_branch(work)
    for other in origins(work.call, card):
        if os.path.isabs(other.repository):
            # Refuses if the card's work is in a folder that is gone, rather than begin again without it.
            locating.find(work.call, Path(other.repository))
    own = remote.tracking(target or "") if work.follows_remote else f"refs/heads/{target}"
    # As a glob, the first matches that one branch, and not all below it.
    patterns = ("refs/heads/norn[s]", f"refs/heads/norns/{card}*", f"refs/remotes/*/norns/{card}*", own)
    lines = repo.git("for-each-ref", "--format=%(refname) %(objectname)", *patterns).splitlines()
    refs = dict(line.rsplit(" ", 1) for line in lines)
    if not (target and (head := refs.get(own))):
        if work.follows_remote:
            raise Refusal(
                "conflict", f"{remote.tracking(target or '')} is missing. Fetch, then approve this."
            )
        target, head = None, (open_folder(work) or repo.git).maybe("rev-parse", "--verify", "-q", "HEAD")
    if not head:
        raise Refusal("conflict", f"{repo.id} has no commits yet. Make a first commit, then approve this.")
    if "refs/heads/norns" in refs:
        raise Refusal(
            "conflict",
            f"Git cannot make the branch norns/{card} while {repo.id} has one named norns. "
            "Rename that with `git branch -m norns NAME`, then approve this.",
        )
    origin = unused_origin(work, refs, target, head)
    if work.call.remember(card, [asdict(origin)], replace=False) != [asdict(origin)]:
        if raced := work.origin_of(card):
            return raced
        origin.save(work.call, card)
    return origin


def unused_origin(work: Work, refs: Iterable[str], target: str | None, base: str) -> Origin:
    """An origin whose name neither these branches nor a worktree has."""
    repo, taken = work.repo, [ref.rpartition("/")[2] for ref in refs if "/norns/" in ref]
    names = (f"{work.card}.{number}" if number > 1 else work.card for number in count(1))
    return next(
        each
        for each in (Origin(repo.id, name, target, base) for name in names)
        if not any(map(each.owns, taken)) and not (repo.common / "worktrees" / each.name).exists()
    )


def dependencies(work: Work) -> Iterator[tuple[Card, list[Handoff]]]:
    """Yield each card whose accepted change this card builds on, with its accepted handoffs."""
    for card in work.call.unlanded_dependencies():
        accepted = [each for each in work.handoffs_of(card.id) if each.outcome == "accepted"]
        if accepted and work.origin_of(card.id):
            yield card, accepted


def require_landed_dependencies(work: Work) -> None:
    """Asks a human, once, if a dependency has landed on another branch and the card's own lacks it."""
    call, target = work.call, work.origin.target
    for key in call.get_card(work.card).get("depends_on", ()):
        card, handoffs = call.find_card(key), work.handoffs_of(key)
        facts = observed(handoffs[-1]) if card and card.landed and handoffs else Facts()
        if facts.target in (None, target) or not work.repo.find(facts.commit):
            continue
        change, asked = Change(facts.base, facts.commit), f"{work.card} asked about {key}"
        if not (change.is_in(work.repo, tip_of(work, target) or work.origin.base) or call.recall(asked)):
            call.remember(asked, True)
            raise Refusal(
                "conflict",
                f"{work.card} depends on {key}, whose target was {facts.target}, but {target} lacks its "
                f"change. Merge {facts.target} into {target} and try again, or go on without it.",
            )


def on_top_of(work: Work, tip: str) -> Change:
    """Add the card's dependencies to `tip`, one commit for each. The same inputs give the same commit."""
    repo, base, conflicts = work.repo, tip, set[str]()
    for card, accepted in dependencies(work):
        last = history.last_submitted(accepted)
        change = history.merged_change(work, last)
        tree, clashes = repo.transplant(change.base, change.commit, base)
        if not (change.is_in(repo, tip) if clashes else tree == repo.tree(base)):
            message = history.commit_message(card, history.summary(work, accepted))
            base = repo.commit(tree, [base], message, dated_as=observed(last[-1]).commit)
            conflicts.update(clashes)
    return Change(tip, base, sorted(conflicts))


def follow(work: Work, visit: Visit, tip: str) -> Visit:
    """Return the visit with its change moved onto `tip`, a commit of the target branch."""
    below = on_top_of(work, tip)
    moved = early.rest(work, Change(visit.base, visit.start, visit.conflicts), tip).onto(
        work.repo, below.commit, work.message(f"Follow {work.origin.target}.")
    )
    conflicts = {*moved.conflicts, *(below.conflicts if work.may_edit else ())}
    return replace(visit, base=moved.base, start=moved.commit, conflicts=sorted(conflicts))


def catch_up(work: Work, heads: list[str]) -> Visit:
    """Move the visit's base if the agent has merged or rebased onto the target, whose commits are not the card's
    change.
    """
    visit, repo = work.visit, work.repo
    tip = heads != [visit.start] and tip_of(work, work.origin.target, fetch=False)
    shared = tip and repo.git.maybe("merge-base", tip, *heads)
    return follow(work, visit, shared) if shared and not repo.contains(visit.start, shared) else visit
