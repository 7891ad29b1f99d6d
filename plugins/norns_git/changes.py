"""A card's own change: the difference between a base and a commit, which can be put on another base."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from norns_git.command import readable
from norns_git.repository import Repository
from norns_mcp.api import results

_MARKER = re.compile(rb"^(<{7}|>{7}) \S*[0-9a-f]{40}", re.MULTILINE)
_COMMITS_SEARCHED = 20


@dataclass(frozen=True)
class Change:
    """The difference between `base` and `commit`.

    `commit` descends from every earlier attempt, so that parallel work merges. Only its tree lands, never its
    history.
    """

    base: str
    commit: str
    conflicts: Sequence[str] = ()
    """The files that a merge left for an agent to resolve."""

    def files(self, repo: Repository) -> list[str]:
        return repo.changed(self.base, self.commit)

    def onto(self, repo: Repository, base: str, message: str) -> Change:
        if base == self.base:
            return self
        if self.commit == self.base:
            return Change(base, base)
        tree, conflicts = repo.transplant(self.base, self.commit, base)
        if set(conflicts) & set(self.conflicts) and (earlier := self._before_last_move(repo)):
            # Merging the markers again would nest them, around a version that the target no longer has.
            redone = earlier.onto(repo, base, message)
            commit = repo.commit(repo.tree(redone.commit), [redone.commit, self.commit], message)
            return Change(base, commit, redone.conflicts)
        commit = repo.commit(tree, [self.commit, base], message)
        return Change(base, commit, sorted({*self.conflicts, *conflicts}))

    def _before_last_move(self, repo: Repository) -> Change | None:
        """Return the change from which `onto` made this one. None if somebody has edited the files since."""
        commit = repo.find(f"{self.commit}^")
        if not (commit and (base := repo.git.maybe("merge-base", commit, self.base))):
            return None
        tree, added = repo.transplant(base, commit, self.base)
        older = {*self.conflicts} - {*added} | {*with_markers(repo, commit, added)}
        return Change(base, commit, sorted(older)) if tree == repo.tree(self.commit) else None

    def is_in(self, repo: Repository, tip: str) -> bool:
        """Return whether the branch at `tip` has merged or squashed this change, even if it altered the files later."""
        if repo.contains(tip, self.commit):
            return True
        since = repo.git("rev-list", "--reverse", f"{self.base}..{tip}", "--", *self.files(repo)[:1]).split()
        return any(
            repo.transplant(self.base, self.commit, each) == (repo.tree(each), [])
            for each in dict.fromkeys([tip, *since[:_COMMITS_SEARCHED]])
        )


def merged(repo: Repository, changes: list[Change], message: str) -> Change:
    """Merge several changes into one, on the newest of their bases."""
    by_commit = {each.commit: each for each in changes if each.commit != each.base}
    if not by_commit:
        return changes[-1]
    result, *others = (by_commit[commit] for commit in repo.newest(by_commit))
    for other in others:
        tree, conflicts = repo.merged_tree(result.commit, other.commit)
        result = Change(
            result.base if repo.contains(result.commit, other.base) else other.base,
            repo.commit(tree, [result.commit, other.commit], message),
            sorted({*result.conflicts, *other.conflicts, *conflicts}),
        )
    return result


def drift_since(repo: Repository, commit: str) -> results.Drift | None:
    """Count the commits that the checkout has gained and lost since `commit`."""
    if not (head := repo.git.maybe("rev-parse", "HEAD")):
        return None
    counts = repo.git.maybe("rev-list", "--left-right", "--count", "--end-of-options", f"{commit}...{head}")
    if not counts:
        return None
    lost, gained = map(int, counts.split())
    return {"head": head, "gained": gained, "lost": lost}


def with_markers(repo: Repository, commit: str, paths: Sequence[str]) -> list[str]:
    """Return those of `paths` that still hold conflict markers in `commit`."""
    wanted = set(paths)
    names = repo.git.files(commit) if wanted else []
    found = (name for name in names if readable(name) in wanted)
    return [readable(name) for name in found if _MARKER.search(repo.read(commit, name))]
