"""What is remembered about a card's pull request in one repository. Any process can go on from it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from norns_git.records import from_stored
from norns_mcp.api import Context, Json

_KEY = " pull request "


@dataclass
class Record:
    address: str = ""
    """The remote's URL, by which the forge was found."""
    number: int | None = None
    url: str = ""
    visit: int = 0
    """The card's last visit when `commit` was made. With another one, the card has been reworked."""
    message: str = ""
    """The digest of the message that a human gave for `commit`."""
    commit: str = ""
    """What the pull request's head is, or is about to be."""
    base: str = ""
    """The commit of the target that `commit` is on."""
    round: int = 0
    """Counts the commits, for the keys of their writes."""
    opened_in: int = 0
    """The round in which Norns set out to open the pull request, which then has that round's body."""
    announced_at: float | None = None
    """When `commit` had been pushed and its pull request opened or updated."""
    withdrawal: str = ""
    """The last withdrawal of the approval's status after which that has been set again."""
    refusals: int = 0
    """How often the merge of `commit` has been refused and was tried again."""
    merged: Json | None = None
    """The landing's `message` and `commits`, once the merge is recorded. Another repository may keep the card open."""
    heads: list[str] = field(default_factory=list)
    """The commits that the branch has had and that a push may replace: Norns's own, and those a human accepted."""
    activity: str = ""
    """A digest of what last happened on the pull request, at `active_at`."""
    active_at: float = 0
    mergeable: str = ""
    looked_at: float = 0
    """When CI and the reviews were last read because `REREAD` had passed. Noting each look would cost a write."""
    waits_for: str = ""
    """What the last reading of them found, if a later one is likely to find the same."""
    trouble: str = ""
    """Why the remote or the forge has been out of reach since `trouble_at`."""
    trouble_at: float = 0

    @classmethod
    def load(cls, context: Context, card: str, repository: str) -> Record:
        return from_stored(cls, context.recall(f"{card}{_KEY}{repository}") or {})

    def save(self, context: Context, card: str, repository: str) -> None:
        if context.recall(key := f"{card}{_KEY}{repository}") != asdict(self):
            context.remember(key, asdict(self))

    def expect(self, commit: str, base: str) -> None:
        self.commit, self.base, self.round, self.announced_at = commit, base, self.round + 1, None
        self.refusals, self.merged = 0, None


def of_open_cards(context: Context) -> list[tuple[str, Record]]:
    places = (key.split(_KEY, 1) for key in context.remembered() if _KEY in key)
    return [
        (key, Record.load(context, key, repository))
        for key, repository in places
        if (card := context.find_card(key)) and card.status == "open"
    ]
