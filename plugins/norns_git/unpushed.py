"""Find a person's unpushed commits that an agent has merged or picked, and make the files without them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from norns_git import remote
from norns_git.changes import Change
from norns_git.command import named, readable
from norns_git.records import Work, one_line
from norns_mcp.api import Refusal, Way

_MADE_A_COMMIT = re.compile(
    r"$|commit|cherry-pick|revert|am:|[^:]*\((pick|reword|edit|squash|fixup|continue)\)|.*: Merge made"
)
"""How the reflog's entry for a new commit starts. Those of Norns are empty."""
_MADE_A_COPY = re.compile(
    r"cherry-pick|commit \((cherry-pick|amend)\)|am:|[^:]*\((pick|reword|edit|continue)\)"
)
"""The same for a commit that has the author, the date and usually the subject of another."""


@dataclass(frozen=True)
class Unpushed:
    parents: dict[str, list[str]]
    """Of each such commit, the newest first."""
    tree: str
    """The files without those commits' changes."""
    mixed: list[str]
    """The files in which the agent's changes cannot be told from theirs. `tree` has neither."""


def commits(work: Work, heads: list[str], handed: str) -> dict[str, list[str]]:
    """Find the commits behind `heads` that the remote lacks, and that are or were on a branch of the person's.

    Return each with its parents. A commit that was made in the worktree is the agent's, on whatever branch, unless
    it is a copy of one of the person's.
    """
    git, public = work.repo.git, (handed, f"--remotes={remote.NAME}")
    if not (work.repo.has_checkout and heads):
        return {}
    lines = git("rev-list", "--topo-order", "--parents", *heads, "--not", *public).splitlines()
    if not (new := {commit: parents for commit, *parents in map(str.split, lines)}):
        return {}
    branches = ("--exclude=norns/*", "--branches")
    former = git.maybe("rev-list", "--walk-reflogs", *branches) or ""
    theirs = git(
        "rev-list", "--stdin", "--ignore-missing", "HEAD", *branches, "--not", *public, stdin=former.encode()
    )
    if not (private := set(theirs.split())):
        return {}
    made, copies = _made_here(work)
    private -= made
    found = new.keys() & private
    if private and (picked := new.keys() & copies):
        found |= _copies_of(work, private, picked, made - copies)
    return {commit: parents for commit, parents in new.items() if commit in found}


def _made_here(work: Work) -> tuple[set[str], set[str]]:
    """The commits that were made in the worktree, and those of them that are copies."""
    if not work.worktree.exists:
        return set(), set()
    options = ("--walk-reflogs", "--no-show-signature", "--format=%H %gs")
    log = work.worktree.git.maybe("log", *options, "HEAD", f"refs/heads/{work.branch}", "--")
    entries = [each.partition(" ") for each in (log or "").split("\n") if each]
    return (
        {commit for commit, _, what in entries if _MADE_A_COMMIT.match(what)},
        {commit for commit, _, what in entries if _MADE_A_COPY.match(what)},
    )


def _stamps(work: Work, *options: str, among: Iterable[str] = ()) -> dict[str, str]:
    """For each commit, what a copy of it keeps: the author's date, their address and the subject."""
    shown = ("--no-commit-header", "--format=%H %at %ae %s", "--ignore-missing")
    lines = work.repo.git("rev-list", *shown, *options, "--stdin", stdin="\n".join(among).encode())
    return {commit: stamp for commit, _, stamp in (each.partition(" ") for each in lines.split("\n") if each)}


def _copies_of(work: Work, private: set[str], picked: set[str], own: set[str]) -> set[str]:
    """Those of `picked` that copy a private commit. The person may also have copied one of the agent's `own`."""
    stamps = _stamps(work, "--no-walk", among=private | picked | own)
    theirs = {stamps.get(each) for each in private} - {stamps.get(each) for each in own}
    if not (found := {each for each in picked if stamps[each] in theirs}):
        return found
    # A commit that was rebased and then pushed is still in the reflog as it was before.
    oldest = min(int(stamps[each].partition(" ")[0]) for each in found)
    public = _stamps(work, f"--max-age={oldest}", f"--remotes={remote.NAME}")
    pushed = {stamp: commit for commit, stamp in public.items()}
    return {
        each
        for each in found
        if stamps[each] not in pushed or not Change(f"{each}^", each).is_in(work.repo, pushed[stamps[each]])
    }


def find(work: Work, heads: list[str], handed: str, commit: str, start: str) -> Unpushed | None:
    """`commit` has the worktree's files, and `start` those from before the agent's changes."""
    repo = work.repo
    if not (parents := commits(work, heads, handed)):
        return None
    files, mixed = commit, list[str]()
    inner = {each for its in parents.values() for each in its}
    for tip in (each for each in parents if each not in inner):
        public = repo.newest(sorted(_below(parents, tip)))
        before = public[0] if public else repo.git("hash-object", "-w", "-t", "tree", "--stdin", stdin=b"")
        tree, conflicts = repo.transplant(tip, before, files)
        paths = dict.fromkeys([*repo.changed(files, tree), *repo.changed(before, tip)])
        mixed += [path for path in paths if readable(path) in conflicts]
        files = repo.taking(mixed, start, tree)
    return Unpushed(parents, files, mixed)


def _below(parents: dict[str, list[str]], tip: str) -> set[str]:
    """The other commits on which the run of such commits that ends in `tip` is built."""
    reached = {tip}
    for commit, its in parents.items():
        if commit in reached:
            reached.update(its)
    return reached - parents.keys()


def describe(work: Work, found: Unpushed) -> str:
    subject = work.repo.git("rev-list", "-1", "--no-commit-header", "--format=%s", next(iter(found.parents)))
    return f"{len(found.parents)} commit(s) that the user has not pushed, such as {one_line(readable(subject))[:100]!r}"


def refusal(work: Work, found: Unpushed, commit: str, without: str, target: str | None) -> Refusal:
    """`without` is a commit of the agent's work alone."""
    redo = (
        f" Redo your changes to {named(found.mixed)}, which commit {commit[:12]} has." if found.mixed else ""
    )
    follow = f" To follow {target}, merge {remote.NAME}/{target}." if target else ""
    return Refusal(
        "not_allowed",
        f"Your files include {describe(work, found)}, and handing them over would publish those.",
        Way(
            agent=f"To take them out and keep your own work, run `git reset --keep {without[:12]}` in "
            f"{work.worktree.path}.{redo} Then call again.{follow} If the card needs them, ask the user to push them, "
            "with stage_ask."
        ),
    )
