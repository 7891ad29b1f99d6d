"""Remove an ended card's worktrees and branches. Work that exists nowhere else is kept until `norns prune`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path

from norns_git import evidence, history, journal, locating, remote, runs, snapshots, submodules
from norns_git.changes import Change
from norns_git.facts import observed
from norns_git.records import Origin, known_cards, origins, visit_of
from norns_git.repository import Busy, Repository, locked
from norns_git.worktree import Status, Worktree, delete
from norns_mcp.api import Card, Context, Handoff, Leftover, Refusal

FORGET = "git -c gc.reflogExpireUnreachable=now gc --prune=now"
"""Unlike `git reflog expire --all`, this keeps the user's stashes."""


@dataclass(frozen=True)
class _Item:
    what: str
    remove: Callable[[], object]
    is_work: bool = False
    """Whether it holds work that exists nowhere else."""


def after(context: Context, card: str) -> None:
    """Remove everything of an ended card that can be removed without losing work."""
    for path in (context.home / "evidence").glob(f"{card}-*"):
        delete(path)
    _clean(context, card, everything=False)


def erase(context: Context, key: str) -> list[str]:
    """Forget a card's bundles, journals and checks' output, and name the work that git still holds."""
    after(context, key)
    marks = context.remembered(f"{key} bundle ")
    for each in (
        *_bundles(context, key),
        *marks,
        *journal.keys(context, key),
        *context.remembered(f"{key} passed "),
    ):
        context.remember(each, None)
    card = context.find_card(key)
    left = [item.what for ending in (_endings(context, card) if card else ()) for item in ending.items()]
    remains = [f"In git, until `norns prune`: {'; '.join(left)}."] if left else []
    if left or any(observed(each).commit for each in context.handoffs(key)):
        remains.append(
            f"Git shows a commit by its id even after `norns prune`. To drop those that are on no branch, with their "
            f"reflog entries, then run `{FORGET}` in each clone, while no agent works there. "
            "A commit that has landed or was pushed stays until you rewrite that history."
        )
    return remains


def _bundles(context: Context, key: str) -> list[str]:
    held = [each.removeprefix(f"{key} ") for each in context.remembered(f"{key} bundle ")]
    submitted = [f"bundle {observed(each).commit}" for each in context.handoffs(key)]
    return list(filter(context.recall, (*submitted, *held)))


def leftovers(context: Context) -> list[Leftover]:
    found = []
    for card in ended_cards(context):
        if listed := [item.what for ending in _endings(context, card) for item in ending.items()]:
            found.append(Leftover(f"{card.id}: {'; '.join(listed)}", partial(_clean, context, card.id, True)))
    for folder in sorted(filter(Path.is_dir, (context.home / "cache").glob("*"))):
        found.append(Leftover(f"Check folders and packages in {folder}", partial(_drop_cache, folder)))
    return found


def ended_cards(context: Context) -> list[Card]:
    """List the ended cards for which the plugin still has a record."""
    return [card for card in known_cards(context) if card.status != "open"]


def _drop_cache(folder: Path) -> None:
    # `work` and `checks` are the sandbox's package caches.
    for name in ("packages", "outcomes", "work", "checks"):
        delete(folder / name)
    for lock in folder.glob("*.lock"):
        with suppress(Busy), locked(lock, 0):
            delete(lock.with_suffix(""))
    if all(each.suffix == ".lock" for each in folder.iterdir()):
        delete(folder)


def _endings(context: Context, card: Card) -> Iterator[_Ending]:
    board = next(each for each in context.boards() if card.id.rpartition("-")[0] == each.prefix)
    for origin in origins(context, card.id):
        with suppress(Refusal):
            repo = Repository(context, locating.successor(context, board, origin.repository))
            yield _Ending(context, card, origin, repo)


def _clean(context: Context, key: str, everything: bool) -> None:
    if (card := context.find_card(key)) is None or card.status == "open":
        return
    endings = list(_endings(context, card))
    is_clean = [each.clean(everything) for each in endings]
    if all(is_clean) and (everything or len(endings) == len(origins(context, key))):
        own = context.remembered(f"{key} ")
        pushes = [each for end in endings for each in context.remembered(f"pushed norns/{end.origin.name}")]
        pushes = [each for each in pushes if any(end.origin.owns(each.split()[1][6:]) for end in endings)]
        for each in (*_bundles(context, key), *pushes, *own, key):
            context.remember(each, None)


@dataclass
class _Ending:
    """An ended card in one repository."""

    context: Context
    card: Card
    origin: Origin
    repo: Repository

    def clean(self, everything: bool) -> bool:
        """Remove the card's items, and return whether none is left.

        Unless `everything` is set, keep those that hold work.
        """
        with ExitStack() as held:
            held.enter_context(self.repo.lock(self.card.id))
            now = self.context.find_card(self.card.id)
            if now != self.card:
                return False  # It is landing, or has been sent back.
            for each in journal.of_card(self.context, self.repo, self.card.id) if self.repo.url else ():
                each.catch_up()
            for worktree in self._worktrees():
                for place in (str(worktree.path), f"{worktree.path} trial"):
                    runs.stop(place)
                held.enter_context(self.repo.lock(f"{worktree.path.name}.setup"))
                if worktree.exists and not holds_work(worktree, self._landed):
                    save_ignored(worktree)
            is_clean = True
            for item in self.items():
                if item.is_work and not everything:
                    is_clean = False
                else:
                    item.remove()
            # With a URL, the commits may be only in the database.
            if self._is_to_land and (self._branches() or self._is_bundled()):
                return False
        for file in self.repo.private.glob(f"{self.origin.name}*.lock") if is_clean else ():
            if self.origin.owns(re.sub(r"(\.setup|\.check)?\.lock$", "", file.name)):
                file.unlink(missing_ok=True)
        return is_clean

    @property
    def _is_to_land(self) -> bool:
        return self.card.status == "done" and self.card.landed is False

    def _is_bundled(self) -> bool:
        return bool(self.repo.url and self.context.remembered(f"{self.card.id} bundle "))

    def _own(self, folder: Path, suffix: str = "") -> list[Path]:
        found = folder.glob(f"{self.origin.name}*{suffix}")
        return sorted(each for each in found if self.origin.owns(each.name.removesuffix(suffix)))

    def _worktrees(self) -> list[Worktree]:
        names = (each.name for each in self._own(self.repo.common / "worktrees") if each.suffix != ".check")
        return [Worktree.named(self.repo, name) for name in names]

    def _branches(self) -> list[list[str]]:
        """List the commit and ref of each of the card's branches, and the folder that has it checked out."""
        patterns = (f"refs/heads/norns/{self.origin.name}", f"refs/heads/norns/{self.origin.name}-*")
        lines = self.repo.git("for-each-ref", "--format=%(objectname) %(refname) %(worktreepath)", *patterns)
        return [line.split(" ", 2) for line in lines.splitlines()]

    def items(self) -> Iterator[_Item]:
        """Yield what the card has left, in the order in which it can be removed."""
        repo, staying = self.repo, set()
        for worktree in self._worktrees():
            is_work = worktree.exists and holds_work(worktree, self._landed)
            note = ", with changes that were never submitted" if is_work else ""
            yield _Item(f"the worktree {worktree.path}{note}", worktree.remove, is_work)
            staying |= {str(worktree.path)} if is_work else set()
        for folder in self._own(repo.root / ".norns" / "kept"):
            yield _Item(f"ignored files in {folder}", partial(delete, folder), True)
        yield from self._branch_items(staying)
        yield from self._exchange_items()
        # Norns 0.1.0 had a check folder for each card, and kept its last push and its evidence in these places.
        old = [
            *self._own(repo.common / "worktrees", ".check"),
            *self._own(repo.root / ".norns" / "checks", ".check"),
        ]
        for path in (*old, *self._own(repo.root / evidence.FOLDER)):
            yield _Item(str(path), partial(delete, path))
        patterns = (self.origin.held_refs, f"refs/norns/{self.origin.name}")
        for ref in repo.git("for-each-ref", "--format=%(refname)", *patterns).split():
            yield _Item(ref, partial(repo.git, "update-ref", "-d", ref))

    def _branch_items(self, staying: set[str]) -> Iterator[_Item]:
        repo, origin = self.repo, self.origin
        target = origin.target and repo.find(
            remote.tracking(origin.target) if repo.url else f"refs/heads/{origin.target}"
        )
        submitted = [observed(each) for each in self._handoffs]
        visit = visit_of(self.context, self.card.id, origin, "")
        starts = {
            origin.base,
            *(each.base for each in submitted),
            *([visit.base] if visit else []),
        }
        # Once a change is on its target, the attempts that led to it are of no use.
        safe = [target, *(each.commit for each in submitted if self._landed)]
        last = submitted and Change(submitted[-1].base, submitted[-1].commit)
        own = {str(each.path) for each in self._worktrees()}
        for tip, ref, folder in self._branches():
            if folder and folder not in own:
                continue
            is_work = not any(repo.contains(each, tip) for each in safe if each) and all(
                repo.git.maybe("diff-tree", "--quiet", each, tip) is None for each in (*starts, *self._landed)
            )
            if self._is_to_land and is_work and not (last and target and last.is_in(repo, target)):
                continue
            lost = "were not found on its target" if self.card.landed else "have not landed"
            note = f", with commits that {lost}" if is_work else ""
            remove = partial(repo.git, "update-ref", "-d", ref, tip)
            stays = is_work or folder in staying or self._is_to_land
            yield _Item(f"the branch {ref.removeprefix('refs/heads/')}{note}", remove, stays)

    @cached_property
    def _handoffs(self) -> list[Handoff]:
        return [
            each
            for each in self.context.handoffs(self.card.id)
            if (name := observed(each).repository) and self.repo.is_named(name)
        ]

    @cached_property
    def _landed(self) -> list[str]:
        """The submitted commits that together hold the card's change, once that is on its target."""
        last = [
            Change(each.base, each.commit) for each in map(observed, history.last_submitted(self._handoffs))
        ]
        return [each.commit for each in last] if self.card.landed and self._is_on_target(last) else []

    def _is_on_target(self, last: list[Change]) -> bool:
        """Return whether git shows the change on its target. Another plugin's landing mode may have pushed nothing."""
        repo, target, landing = self.repo, self.origin.target, self.origin.landing
        refs = (f"refs/heads/{target}", remote.tracking(target)) if target else ()
        return any(
            (landing and repo.contains(tip, landing[1]))
            or all(repo.find(each.commit) and each.is_in(repo, tip) for each in last)
            for tip in filter(None, map(repo.find, refs))
        )

    def _exchange_items(self) -> Iterator[_Item]:
        for key in self.context.remembered(f"{self.card.id} exchange "):
            branch = key.rpartition(" ")[2]
            with suppress(Refusal):
                there = remote.fetch(self.repo, branch)
                remove = partial(self._drop_exchange, key, branch, there)
                yield _Item(
                    f"{branch} on {remote.NAME}", remove, there not in (None, self.context.recall(key))
                )

    def _drop_exchange(self, key: str, branch: str, there: str | None) -> None:
        if there:
            remote.push(self.repo, "", branch, there)
        self.repo.git("update-ref", "-d", remote.tracking(branch))
        self.context.remember(key, None)


def save_ignored(worktree: Worktree) -> None:
    """Move the ignored files that an agent made to `.norns/kept`, or they would be deleted with the worktree."""
    for name in snapshots.ignored_work(worktree, worktree.status()):
        # A card that its landing sent back ends more than once.
        suffixes = (f"-{number}" if number > 1 else "" for number in count(1))
        targets = (
            worktree.repo.root / ".norns" / "kept" / (worktree.path.name + each) / name for each in suffixes
        )
        target = next(each for each in targets if _is_free(each))
        target.parent.mkdir(parents=True, exist_ok=True)
        (worktree.path / name).rename(target)


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) and not any(each.is_file() for each in path.parents)


def has_files_of(worktree: Worktree, status: Status, commits: Iterable[str]) -> bool:
    """Return whether the worktree's files are those of one of the commits."""
    repo = worktree.repo
    return worktree.tree(status) in map(repo.tree, filter(repo.has, commits))


def holds_work(worktree: Worktree, landed: Iterable[str] = ()) -> bool:
    """Return whether removing the worktree would lose work. Files that equal a commit in `landed` are none."""
    repo, status = worktree.repo, worktree.status()
    edited = submodules.edited(repo, repo.checkout, worktree.path, worktree.git, status.head)
    loose = status.branch is None and not repo.git("for-each-ref", "--count=1", "--contains", status.head)
    # Git also lists a file that differs only in line endings that a commit would convert.
    changed = status.changes and not has_files_of(worktree, status, [status.head, *landed])
    return bool(changed or status.nested or loose or any(edited) or (worktree.git.gitdir / "locked").exists())
