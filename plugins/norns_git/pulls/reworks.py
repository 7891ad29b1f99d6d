"""Looking at the pull requests of cards that have gone back. No landing follows them then, but they can be merged."""

from __future__ import annotations

from norns_git.pulls import FOLLOWED, forges
from norns_git.pulls.record import Record
from norns_git.records import LANDING, origins
from norns_mcp.api import Call, Periodic, Refusal


def _look_at_all(call: Call) -> None:
    failures = []
    for key in call.remembered(FOLLOWED):
        card = call.find_card(key.removeprefix(FOLLOWED))
        try:
            if not card or card.status != "open":
                call.remember(key, None)
            elif all(each["stage"] != LANDING for each in call.get_card(card.id)["tracks"]):
                _look(call, card.id)
        except Refusal as refusal:
            failures.append(refusal)
    if failures:
        raise failures[0]


def _look(call: Call, card: str) -> None:
    for origin in origins(call, card):
        record = Record.load(call, card, origin.repository)
        forge = call.forge(record.address, forges.board_of(call, card)) if record.number else None
        if forge and record.number and not record.merged and forge.get(record.number).state == "merged":
            call.remark(
                card,
                f"{record.url} was merged after {card} had gone back. Further work gets a new pull request. If its "
                "agent finds nothing left to do, the card passes its gates and ends without one. To end it at once, "
                f"a human can run `norns card move {card} done`.",
            )


LOOKS = Periodic("reworks", 120, _look_at_all)
"""It exists only while a card has a pull request."""
