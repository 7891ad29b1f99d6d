"""Land an approved change: run the checks on top of the target branch, then add it there as one commit."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import Literal

from norns_git import advancing, authors, bases, checks, cleanup, history, notes, rechecking, sharing
from norns_git.changes import Change
from norns_git.command import named
from norns_git.facts import LandedCommit, observed
from norns_git.outputs import ran_no_test
from norns_git.records import LANDING, Work
from norns_git.repository import Busy
from norns_mcp.api import Call, Check, Handoff, Json, Landing, Refusal, digest

Step = Callable[..., None]


def land(call: Call, message: str, step: Step) -> Landing | None:
    """Land the card in every repository that it has worked in. If one of them is blocked, land in none."""
    works = works_of(call)
    done: dict[Work, Landing] = {}
    for work, advances in (*((each, False) for each in works[1:]), *((each, True) for each in works)):
        try:
            result = _land(work, message, step, advances)
        except Busy:
            return Landing("not_yet", f"Waits for its turn on {work.origin.target}.")
        if result and result.status not in ("landed", "unchanged"):
            return result
        if result:
            done[work] = result
    return together(list(done.values()))


def works_of(call: Call) -> list[Work]:
    """The card's work in each repository."""
    names = dict.fromkeys(observed(each).repository for each in call.handoffs(call.card.id))
    return list({work.repo.id: work for work in (Work(call, name) for name in names if name)}.values())


def together(done: list[Landing]) -> Landing | None:
    """One answer for all the repositories in which a card has finished landing."""
    if changed := [each for each in done if each.status == "landed"]:
        commits = [commit for each in changed for commit in each.commits]
        return Landing("landed", " ".join(each.message for each in changed), commits=commits)
    return next(iter(done), None)


def whole_change(call: Call, handoff: Handoff) -> Json | None:
    """Return the facts of the merged work, if the card ended in several branches or items."""
    work = Work(call, observed(handoff).repository)
    if len(last := history.last_submitted(work.handoffs)) == 1 and last[0].visit == handoff.visit:
        return None
    load_origin(work)
    change = history.merged_change(work, last)
    sharing.hold(work, change.commit)
    return history.facts(work, change, change.files(work.repo), list(change.conflicts)).as_json()


def load_origin(work: Work) -> None:
    with work.lock():
        work.origin = work.origin_of(work.card) or bases.begin(work)


def _land(work: Work, message: str, step: Step, advances: bool) -> Landing | None:
    last = history.last_submitted(work.handoffs)
    change, visit = history.merged_change(work, last), max(each.visit for each in last)
    if not change.files(work.repo):
        return Landing("unchanged", f"{work.card} changed nothing in {work.repo.id}.")
    load_origin(work)
    began_on, (made_at, commit) = work.origin.target, work.origin.landing or (None, "")
    tip = bases.tip_of(work, began_on)
    # An attempt that was cut off has landed it. Waiting for a turn would let a human cancel the card.
    if tip and made_at == visit and work.repo.contains(tip, commit):
        return landed(work, commit)
    target = began_on if began_on and tip else new_target(work)
    with work.repo.lock(f"landing-{digest(target)[:12]}", 0):
        if (tip := bases.tip_of(work, target)) is None:
            raise Busy
        attempt = Attempt(work, change, target, tip, visit, step)
        ended = attempt.needless() or attempt.obstacle(began_on)
        return ended or (attempt.advance(message) if advances else None)


def last_decided(work: Work) -> Handoff | None:
    return next((each for each in reversed(work.handoffs) if each.request), None)


def leave_note(work: Work, change: Change) -> str | None:
    """Write the commit's note, and push it if the target is on the remote. Return a warning if either is not done."""
    try:
        notes.attach(work, change.base, change.commit, _results(work, work.repo.tree(change.commit)))
    except notes.Unproven as why:
        return f"It has no note for `norns audit verify --range`: {why}."
    return notes.publish(work.repo) if work.follows_remote else None


def _results(work: Work, tree: str) -> list[Json]:
    """Return the results of the checks that an attempt to land has passed on this tree."""
    return list((work.call.recall(f"{work.card} passed {work.repo.id}") or {}).get(tree, ()))


def _has_late_changes(work: Work) -> bool:
    # The card has landed, even if its worktree is broken.
    with suppress(Refusal), work.lock():
        worktree, noted = work.worktree, work.worktree.notes
        known = [observed(each).commit for each in history.last_submitted(work.handoffs)]
        if noted.start and all(each.visit != noted.visit for each in work.handoffs):
            known.append(noted.start)  # A human has moved the card on from a claim.
        return worktree.exists and not cleanup.has_files_of(worktree, worktree.status(), known)
    return False


def landed(work: Work, commit: str) -> Landing:
    target, decided = work.origin.target, last_decided(work)
    said = f"Landed {work.card} on {target} in {work.repo.id} as {commit[:12]}."
    if warning := leave_note(work, Change(work.repo.git("rev-parse", f"{commit}^"), commit)):
        said += f" {warning}"
    if _has_late_changes(work):
        said += f" Changes that were made after the last submit have not landed, and stay in {work.worktree.path}."
    made = LandedCommit(commit=commit, target=target, request=decided.request if decided else None)
    return Landing("landed", said, commits=[dict(made)])


def stopped(
    work: Work, change: Change, status: Literal["send_back", "needs_approval"], why: str, results: list[Json]
) -> Landing:
    """Stop a landing with a handoff of this change."""
    sharing.hold(work, change.commit)
    facts = history.facts(work, change, change.files(work.repo), list(change.conflicts))
    edit = history.last_edit(work, work.handoffs)
    return Landing(status, why, facts._replace(editor=edit.stage if edit else LANDING).as_json(), results)


def _checking_stages(work: Work) -> set[str]:
    """Name the stages whose checks a landing must pass.

    These are the stages that the card visited, and the unavoidable ones that it skipped because it was moved or the
    board changed.
    """
    board, visited = work.call.board, {each.stage for each in work.handoffs}
    workspaces = {each.workspace for each in board.stage if each.name in visited} or {None}
    others = (each for each in board.stage if each.checks and each.workspace in workspaces)
    return visited | {each.name for each in others if _is_unavoidable(work.call, each.name)}


def _is_unavoidable(call: Call, name: str) -> bool:
    board, avoiding = call.board, {LANDING}
    for stage in reversed(board.stage):
        can_pass = stage.name != name or stage.when or stage.each
        if can_pass and any(avoiding.issuperset(line) for line in board.lines_of(stage)):
            avoiding.add(stage.name)
    return board.stage[0].name not in avoiding


def new_target(work: Work) -> str:
    """Make the checked-out branch the card's target. No human has approved that target, so a gate will open."""
    old, new = work.origin.target, bases.current_branch(work)
    if not (new and bases.tip_of(work, new)):
        why = f"The branch {old} is gone" if old else f"{work.card} began on no branch"
        raise Refusal("conflict", f"{why}. In {work.repo.id}, check out the branch on which it should land.")
    work.origin = replace(work.origin, target=new)
    work.origin.save(work.call, work.card)
    return new


class Attempt:
    """One attempt to land, on one particular tip of the target branch."""

    def __init__(self, work: Work, change: Change, target: str, tip: str, visit: int, step: Step) -> None:
        self.work, self.repo, self.step = work, work.repo, step
        self.target, self.tip, self.visit, self.submitted = target, tip, visit, change
        self.change = change.onto(self.repo, tip, work.message(f"Follow {target}."))
        self.conflicts = list(self.change.conflicts)
        self.tree = self.repo.tree(self.change.commit)

    def needless(self) -> Landing | None:
        """Report the card as landed if a person has already put its change on the target.

        An unchanged tree is no proof if there are conflicts: one in a binary or deleted file also leaves the tree as
        it is.
        """
        repo = self.repo
        if self.submitted.is_in(repo, self.tip) if self.conflicts else self.tree == repo.tree(self.tip):
            # The commit that holds it there has no note, and finds this one by its change.
            leave_note(self.work, self.submitted)
            return Landing("landed", f"{self.target} already holds the change of {self.work.card}.")
        return None

    def obstacle(self, began_on: str | None) -> Landing | None:
        card = self.work.card
        if self.conflicts:
            return self._stop(
                "send_back", f"{card} conflicts with {self.target} in {named(self.conflicts)}.", []
            )
        results = self._check(self.change)
        if failed := [each for each in results if each["status"] != "passed"]:
            self._require_own_fault(failed)
            names = ", ".join(each["name"] for each in failed)
            return self._stop("send_back", f"On top of {self.target}, {card} fails: {names}.", results)
        if why := self._unapproved(began_on):
            return self._stop("needs_approval", f"{why} Approve to land it on {self.target}.", results)
        self.work.call.remember(f"{card} passed {self.repo.id}", {self.tree: results})
        return None

    def _of_stages(self, change: Change, passed: list[Json]) -> list[Check]:
        return checks.of_stages(self.work, change, _checking_stages(self.work), passed, landing=True)

    def _checks(self, change: Change, reuse: bool) -> Generator[Check]:
        """Yield the stages' checks, and then other plugins'. With `reuse`, a pass on exactly this tree still counts."""
        work = self.work
        same = [each for each in work.handoffs if reuse and observed(each).tree == self.tree]
        kept = _results(work, self.tree) if reuse else []
        passed = [*(result for each in same for result in each.checks), *kept]
        yield from self._of_stages(change, passed)
        at_gates = [result for each in same if each.stage == LANDING for result in each.checks]
        yield from rechecking.of_plugins(work, change, kept or at_gates)

    def _check(self, change: Change, only: list[str] | None = None) -> list[Json]:
        def announced(found: Iterator[Check]) -> Iterator[Check]:
            for check in (each for each in found if only is None or each.name in only):
                if not check.passed:
                    self.step(f"Running {check.name} {'on top of' if only is None else 'on'} {self.target}.")
                yield check

        with closing(self._checks(change, reuse=only is None)) as found:
            return self.work.call.run_checks(announced(found), on=self.repo.tree(change.commit))

    def _require_own_fault(self, failed: list[Json]) -> None:
        for each in (each for each in failed if each["status"] == "could_not_run"):
            raise Refusal("unavailable", f"Check '{each['name']}' could not run: {each['output'][-1000:]}")
        on_tip = self._check(Change(self.tip, self.tip), [each["name"] for each in failed])
        broken = [each for each in on_tip if each["status"] == "failed" and not ran_no_test(each["output"])]
        # A plugin's check may demand something of the change, such as a release note, and the tip alone has none.
        own = {each.name for each in self._of_stages(self.change, [])}
        said = {(each["name"], each["output"]) for each in failed}
        if broken := [
            each for each in broken if each["name"] in own or (each["name"], each["output"]) in said
        ]:
            raise Refusal(
                "conflict",
                f"Check '{broken[0]['name']}' fails on {self.target} ({self.tip[:12]}) even without "
                f"{self.work.card}. Fix {self.target} first. Its output there:\n{broken[0]['output'][-1000:]}",
            )

    def _unapproved(self, began_on: str | None) -> str | None:
        card, last = self.work.card, last_decided(self.work)
        if last is None:
            return f"No human has approved the change of {card}."
        if last.outcome != "accepted":
            return f"A human last rejected {card}, at {last.request}."
        if (approved := observed(last).target or began_on) != self.target:
            return f"{card} was approved for {approved or 'no branch'}."
        if self._is_same_change(last, change := history.change_of(self.work, last)):
            return None
        said = f"The change of {card} is not the one that was approved at {last.request}."
        if change != self.submitted:
            return said
        files = {*change.files(self.repo), *self.change.files(self.repo)}
        touched = [path for path in self.repo.changed(change.base, self.tip) if path in files]
        return f"{said} Since then, {self.target} has changed or moved {named(touched)}." if touched else said

    def _is_same_change(self, approved: Handoff, change: Change) -> bool:
        if change != self.submitted and self.repo.transplant(change.base, change.commit, self.tip) != (
            self.tree,
            [],
        ):
            return False
        # Part of it may have reached the target in another way. Norns 0.1.0 recorded no fingerprint.
        return not observed(approved).fingerprint or bool(
            history.recognized(self.work, approved, self.change)
        )

    def _stop(self, status: Literal["send_back", "needs_approval"], why: str, results: list[Json]) -> Landing:
        return stopped(self.work, self.change, status, why, results)

    def commit(self, given: str) -> str:
        """Make the one commit that holds the card's change on the tip."""
        work, repo = self.work, self.repo
        message = history.commit_message(work.call.card, history.summary(work, work.handoffs), given)
        if work.follows_remote and not given.strip():
            message = history.closing_nothing(message)
        author, co_authors = authors.credit(work)
        signs = repo.git.maybe("config", "--type=bool", "commit.gpgSign") == "true"
        return repo.commit(self.tree, [self.tip], message + co_authors, sign=signs, author=author)

    def advance(self, given: str) -> Landing:
        work, repo = self.work, self.repo
        self.step(f"Committing to {self.target}.")
        commit = self.commit(given)
        replace(work.origin, landing=(self.visit, commit)).save(work.call, work.card)
        self.step(f"Advancing {self.target}.", last=True)
        if repo.url:
            # CI starts when the branch moves, and must find the note then.
            leave_note(work, Change(self.tip, commit))
        try:
            advancing.advance(repo, self.target, self.tip, commit)
        except Refusal as refusal:
            if bases.tip_of(work, self.target) != self.tip:
                raise Busy from None
            raise Refusal(
                refusal.code, f"{work.card} cannot land on {self.target}. {refusal.message}", *refusal.ways
            ) from None
        return landed(work, commit)
