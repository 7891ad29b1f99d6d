"""The landing mode: what each look at a card's pull request leads to, and when to look again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from norns_git import bases, history, landing, remote
from norns_git.pulls import merges_itself, texts
from norns_git.pulls.proposal import OutOfReach, Proposal, reaching
from norns_git.records import one_line
from norns_mcp.api import Call, CiCheck, Landing, NotYet, PullRequest, Refusal, ReviewComment, Reviews, digest

SOONEST = 30
LATEST = 600
"""Seconds between two looks: a quarter of the time for which nothing has happened, within these limits."""
LIVELY = 1800
"""For this long after something has happened, each look reads CI and the reviews too."""
REREAD = 7200
"""After that a look is one request, but they are read again each time that this has passed."""
CI_STARTS = 120
"""No merge comes sooner after a push, since a check that has not started yet is invisible."""
CI_STARTS_LATE = 900
"""The same, while the head has no check at all but its base has."""
CI_ENDS = 900
"""How long a failure waits for the other checks, so that the agent hears of all failures at once."""
MERGE_RETRIES = 2
"""A merge is also refused when another one has just moved the target."""
DEADLINE = 30 * 86400
MAX_LINE = 300


class _Wait(NamedTuple):
    what: str
    settled: bool = False
    """Whether it ends only by something that the pull request itself would show."""
    seconds: float | None = None


class _Again:
    """The commit has changed, and has to be announced."""


def land(call: Call, message: str, step: landing.Step) -> Landing | NotYet | None:
    """A card that has worked in several repositories has a pull request in each, and is done when all are merged.

    Norns merges none of them before all can be merged.
    """
    works = landing.works_of(call)
    looks = [_Look(Proposal(work, message, step), may_merge=len(works) == 1) for work in works]
    answer = _together(looks)
    if isinstance(answer, NotYet) and all(each.is_ready for each in looks):
        return _together([_Look(Proposal(work, message, step), may_merge=True) for work in works])
    return answer


def _together(looks: Sequence[_Look]) -> Landing | NotYet | None:
    done: list[Landing] = []
    waits: list[NotYet] = []
    for look in looks:
        if isinstance(answer := look.answer(), NotYet):
            waits.append(answer)
        elif answer.status in ("landed", "unchanged"):
            done.append(answer)
        else:
            return answer
    if waits:
        return NotYet(" ".join(each.message for each in waits), min(each.seconds for each in waits), DEADLINE)
    return landing.together(done)


def _names(checks: Sequence[CiCheck]) -> str:
    names = list(dict.fromkeys(one_line(each.name)[:40] for each in checks))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _with(state: str, checks: Sequence[CiCheck]) -> list[CiCheck]:
    return [each for each in checks if each.state == state]


class _Look:
    def __init__(self, proposal: Proposal, *, may_merge: bool) -> None:
        self.proposal, self.record, self.work = proposal, proposal.record, proposal.work
        self.now = proposal.call.now()
        self.is_wanted = merges_itself(proposal.call.board)
        self.merges = self.is_wanted and merges_itself(proposal.call.approved_board())
        """Only if the gate promised the merge too."""
        self.may_merge = may_merge
        self.is_ready = False
        """Whether it has landed, or is held back only for the card's other pull requests."""

    def answer(self) -> Landing | NotYet:
        record, since = self.record, self.record.trouble_at if self.record.trouble else self.now
        record.trouble = ""
        try:
            found = self._advance()
        except OutOfReach as failure:
            refusal = failure.refusal
            record.trouble, record.trouble_at = refusal.for_record()[:1000], since
            seconds = max(refusal.details.get("retry_after") or 0, self._pause(since))
            return self._not_yet(f"Will try again. {record.trouble}", seconds)
        finally:
            self.proposal.save()
        if isinstance(found, Landing):
            self.is_ready = True
            return found
        return self._not_yet(found.what, found.seconds or self._pause(record.active_at))

    def _pause(self, since: float) -> float:
        return min(max((self.now - since) / 4, SOONEST), LATEST)

    def _not_yet(self, what: str, seconds: float) -> NotYet:
        url = self.record.url
        return NotYet(f"{what[: MAX_LINE - len(url) - 1]} {url}".strip(), min(seconds, DEADLINE), DEADLINE)

    def _advance(self) -> Landing | _Wait:
        proposal, record = self.proposal, self.record
        if record.merged and record.visit == proposal.visit:
            return Landing("landed", record.merged["message"], commits=record.merged["commits"])
        if not (proposal.is_current or record.number or proposal.change.files(proposal.repo)):
            return Landing("unchanged", f"{self.work.card} changed nothing in {proposal.repo.id}.")
        with reaching():
            forge = proposal.forge
            pull = forge.get(record.number) if record.number else None
            if pull and pull.state != "open":
                if ended := self._ended(pull):
                    return ended
                pull = None
        if not proposal.is_current and (stop := proposal.prepare()):
            return stop
        with reaching():
            if record.announced_at is None:
                if stop := proposal.announce(pull):
                    return stop
                record.active_at, record.waits_for = self.now, ""
                return _Wait(
                    "Waits for CI and a review." if self.merges else "Waits for CI, a review and the merge."
                )
            assert pull
            found = self._open(pull)
        return self._advance() if isinstance(found, _Again) else found

    def _ended(self, pull: PullRequest) -> Landing | _Wait | None:
        """None if the card needs a new pull request."""
        proposal, record = self.proposal, self.record
        if pull.state == "closed":
            proposal.ask(
                f"{pull.url} was closed without a merge.",
                "Approve to open a new pull request, or reopen it first. Reject to cancel the card.",
                "Open a new pull request, unless this one is open again",
            )
        # Somebody may have merged an earlier head while the card was being reworked.
        elif record.visit == proposal.visit and (
            pull.head == record.commit or (record.announced_at and pull.head not in record.heads)
        ):
            return proposal.finish(pull) or _Wait(f"Is merged, and waits for {remote.NAME} to show that.")
        elif pull.head not in record.heads:
            record.heads.append(pull.head)
        proposal.forget_pull_request()
        return None

    def _open(self, pull: PullRequest) -> Landing | _Wait | _Again:
        record, target = self.record, self.proposal.target
        if (activity := digest([pull.updated, pull.head])) != record.activity:
            record.activity, record.active_at = activity, self.now
        if pull.target != target:
            raise Refusal(
                "conflict",
                f"{pull.url} now leads to {pull.target}, but {self.work.card} was approved for {target}. "
                "Change it back, then approve this.",
            )
        if pull.head != record.commit:
            return self._moved()
        self.proposal.restore_mark()
        # Each push to the target makes that unknown for a moment, which is no news.
        is_same = pull.mergeable in (record.mergeable, "unknown")
        is_stale = self.now - max(record.looked_at, record.active_at) >= REREAD
        is_quiet = self.now - record.active_at > LIVELY and not is_stale
        if record.waits_for and is_same and is_quiet:
            return _Wait(record.waits_for)
        found = self._judge(pull)
        record.mergeable = pull.mergeable
        if is_stale:
            record.looked_at = self.now
        record.waits_for = found.what if isinstance(found, _Wait) and found.settled else ""
        return found

    def _moved(self) -> Landing | _Wait | _Again:
        proposal, record = self.proposal, self.record
        there = remote.fetch(proposal.repo, self.work.branch)
        if there in (None, record.commit):
            return _Wait(f"Waits for {proposal.forge.name} to show the push.")
        assert there
        if stop := proposal.take_in(there):
            return stop
        record.expect(
            there, proposal.base_of(there, bases.tip_of(self.work, proposal.target, False) or there)
        )
        return _Again()

    def _judge(self, pull: PullRequest) -> Landing | _Wait | _Again:
        proposal, forge = self.proposal, self.proposal.forge
        checks, reviews = forge.checks(pull.head), forge.reviews(pull.number)
        failed, pending = _with("failed", checks), _with("pending", checks)
        asked = [each for each in reviews.change_requests if each.id not in proposal.relayed]
        new = [each for each in failed if self._id(each) not in proposal.relayed]
        if new and pending and not asked and self.now - self.record.active_at < CI_ENDS:
            return _Wait(f"{_names(failed)} failed. Waits for the rest of CI: {_names(pending)}.")
        own, other = self._blame(new) if new else ([], None)
        if own or asked:
            reasons = (
                [f"CI failed on {pull.head[:12]} in {pull.url}", *texts.failures(forge, own)] if own else []
            )
            if asked:
                who = ", ".join(dict.fromkeys(one_line(each.author) for each in asked))
                reasons.append(f"{who} asked for changes in {pull.url}")
            return proposal.send_back(
                reasons, [*map(self._id, own), *(each.id for each in asked if not each.text)]
            )
        if isinstance(other, str):
            proposal.ask(
                self._broken_target,
                f"They are: {other}. Fix {proposal.target}, and approve this: Norns then updates the pull request.",
                f"Wait until {proposal.target} is fixed",
            )
            return _Wait(f"Waits for {proposal.target} to be fixed, where {other} fails too.")
        if other:
            return other
        # Updating each pull request after every merge would keep CI busy for nothing.
        is_held = failed or pending or reviews.objectors or self._unanswered(reviews)
        is_due = not is_held and (self.merges or reviews.approved)
        if (pull.mergeable == "conflicts" or (pull.mergeable == "behind" and is_due)) and self._is_outdated():
            return self._onto_tip()
        return self._unready(pull, checks, reviews) or self._merge(pull, checks)

    @property
    def _broken_target(self) -> str:
        where = f"{self.record.commit[:12]} in {self.record.url}"
        return f"CI fails on {where}, and the same checks fail on {self.proposal.target} without {self.work.card}."

    def _id(self, check: CiCheck) -> str:
        return f"ci-{digest([self.record.commit, check.name])[:16]}"

    def _is_outdated(self) -> bool:
        return bases.tip_of(self.work, self.proposal.target) != self.record.base

    def _onto_tip(self) -> _Again:
        self.record.message = ""
        return _Again()

    def _blame(self, failed: list[CiCheck]) -> tuple[list[CiCheck], str | _Wait | _Again | None]:
        """The failures that are the card's own. For the others: their names if the target has them, or what to do."""
        forge, target, base = self.proposal.forge, self.proposal.target, self.record.base
        tip = bases.tip_of(self.work, target) or base
        on_base = {each.name: each.state for each in forge.checks(base)}
        on_tip = on_base if tip == base else on_base | {each.name: each.state for each in forge.checks(tip)}
        is_early = self.now - self.record.active_at < CI_ENDS

        def where(state: str, results: Mapping[str, str]) -> list[CiCheck]:
            return [each for each in failed if results.get(each.name) == state]

        shared, inherited = where("failed", on_tip), where("failed", on_base)
        if tip != base and self.proposal.is_overruled(self._broken_target):
            inherited = failed
        running = [each for each in where("pending", on_tip) if is_early or each in inherited]
        own = [each for each in failed if each not in (*shared, *inherited, *running)]
        if shared:
            return own, _names(shared)
        if running:
            return own, _Wait(f"{_names(running)} failed. Waits for its result on {target}.")
        return own, self._onto_tip() if inherited and not own else None

    def _unanswered(self, reviews: Reviews) -> list[ReviewComment]:
        """A comment outside a thread cannot be resolved, so it is answered once the agent has had it."""
        return [each for each in reviews.open_comments if each.place or each.id not in self.proposal.relayed]

    def _for_comments(self, comments: Sequence[ReviewComment]) -> _Wait:
        """Not `settled`, because resolving a thread does not show on the pull request itself."""
        who = one_line(", ".join(dict.fromkeys(each.author for each in comments)))[:60]
        what = f"Waits on {len(comments):,} unresolved comment{'s' * (len(comments) > 1)} by {who}."
        edit = history.last_edit(self.work, self.work.handoffs)
        if edit and any(each.id not in self.proposal.relayed for each in comments):
            return _Wait(f"{what} Move the card to {edit.stage} to pass them to its agent.")
        return _Wait(what)

    def _unready(self, pull: PullRequest, checks: Sequence[CiCheck], reviews: Reviews) -> _Wait | None:
        if pending := _with("pending", checks):
            return _Wait(f"Waits for CI: {_names(pending)}.")
        if stopped := [*_with("failed", checks), *_with("cancelled", checks)]:
            return _Wait(f"Waits for a re-run of {_names(stopped)}, which did not pass.")
        if reviews.objectors:
            return _Wait(f"Waits for {one_line(', '.join(reviews.objectors))} to review again.", True)
        if comments := self._unanswered(reviews):
            return self._for_comments(comments)
        forge, target = self.proposal.forge.name, self.proposal.target
        rules = f"Waits for what {target}'s rules require"
        match pull.mergeable:
            case "draft":
                return _Wait("Waits for the draft to be marked ready.", True)
            case "blocked" if not self.proposal.mark_approved():
                return _Wait(
                    f"{rules}. The connector may not set Norns's status.",
                    True,
                )
            case "blocked" | "behind":
                return _Wait(f"{rules}, such as a review or a merge queue.", True)
            case "conflicts":
                return _Wait(f"Waits for {forge}, which sees a conflict with {target} that git does not.")
        if self.merges:
            return None
        what = "Waits for the merge." if reviews.approved else "Waits for a review and the merge."
        return _Wait(
            what + " Norns does not merge it: it was approved without auto_merge." * self.is_wanted, True
        )

    def _merge(self, pull: PullRequest, checks: Sequence[CiCheck]) -> Landing | _Wait:
        proposal, forge = self.proposal, self.proposal.forge
        age = self.now - (self.record.announced_at or self.now)
        if age < CI_STARTS or (not checks and age < CI_STARTS_LATE and forge.checks(self.record.base)):
            return _Wait("Waits for further checks to start." if checks else "Waits for CI to start.")
        if pull.mergeable != "yes":
            return _Wait(f"Waits for {forge.name} to work out whether it can be merged.")
        if holdup := proposal.call.holdup():
            return _Wait(holdup)
        if not self.may_merge:
            self.is_ready = True
            return _Wait(f"Waits for the other pull requests of {self.work.card}.")
        proposal.step("Merging the pull request.", last=True)
        try:
            proposal.send(forge.merge(pull.number, pull.head), str(self.record.refusals))
        except Refusal as refusal:
            if refusal.code in ("unavailable", "outcome_unknown", "lease_lost"):
                raise
            return self._refused(pull, refusal)
        merged = forge.get(pull.number)
        done = proposal.finish(merged) if merged.state == "merged" else None
        return done or _Wait(
            f"Waits for {forge.name} to show the merge.", seconds=5 if age < LIVELY else None
        )

    def _refused(self, pull: PullRequest, refusal: Refusal) -> _Wait:
        """After the last retry the journal gives its refusal again, and sends nothing until a human says so."""
        forge = self.proposal.forge.name
        if refusal.code == "conflict" and self.record.refusals < MERGE_RETRIES:
            self.record.refusals += 1
            return _Wait(f"Will try the merge again. {refusal.message}", seconds=SOONEST)
        self.proposal.ask(
            f"Norns cannot merge {pull.head[:12]} in {pull.url}.",
            f"{refusal.message} Merge it on {forge}, add it to the merge queue, or remove the cause. "
            "Then approve this: Norns tries once more, and otherwise waits for the merge.",
            "Try the merge once more, and otherwise wait for it",
        )
        return _Wait(f"Waits for a person or a merge queue to merge it. {refusal.message}")
