"""The cards that have files on a laptop. Once a card has ended they are removed, except work that has not landed."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import TYPE_CHECKING

from norns_mcp.hub.remote.workspace import RemoteWorkspace
from norns_mcp.laptop.hooks import link_to
from norns_mcp.laptop.memory import FolderMemory, KeptNews, folder_of
from norns_mcp.model.views.leases import OUT_OF_SIGHT

if TYPE_CHECKING:
    from norns_mcp.attachment import Attachment
    from norns_mcp.engine.actors import Agent
    from norns_mcp.hub.hub import Hub
    from norns_mcp.hub.remote.protocol import LeasedStage
    from norns_mcp.model.views.leases import CardEnd
    from norns_mcp.plugin.contracts import Leftover

_CARDS = "norns files of "
"""Starts the key of each card that has files here. The value is its last stage."""


class CardFiles:
    def __init__(self, hub: Hub, agent: Agent, attached: Attachment) -> None:
        """`hub` is this laptop's own, of which only the plugins and settings are used."""
        self._hub, self._agent, self._link = hub, agent, link_to(hub.home, attached)
        self._memory = FolderMemory(folder_of(agent.repo, attached.url))
        self.news = KeptNews(agent.repo, attached.url)
        self._noting = threading.Lock()

    def close(self) -> None:
        self._link.close()

    def workspace(self, leased: LeasedStage) -> RemoteWorkspace:
        return RemoteWorkspace(self._hub, self._agent, leased, self._memory)

    def note(self, leased: LeasedStage) -> None:
        """Call it before a stage's files are fetched."""
        with self._noting:
            card = leased["card"]["id"]
            earlier, filed_at = self._memory.get(_CARDS + card, {}), leased.get("filed_at")
            self.news.pop(card, None)
            if earlier.get("filed_at", filed_at) != filed_at:
                # The hub was restored into a new home. Without records, the old files are not taken for this card's.
                self._forget(card)
                self.news[card] = (
                    f"An earlier card also had the id {card}. Its files stay in this clone until you delete them "
                    "with git."
                )
            self._memory[_CARDS + card] = leased

    def _forget(self, card: str) -> None:
        for key in [_CARDS + card, *(each for each in self._memory if each.split(" ")[1:2] == [card])]:
            del self._memory[key]

    def unshared(self, card: str, visit: int) -> list[str]:
        """What has changed here since this visit's submit."""
        leased: LeasedStage | None = self._memory.get(_CARDS + card)
        return self.workspace(leased).ask("norns_unshared", visit=visit) if leased else []

    def cards(self) -> list[str]:
        return [key.removeprefix(_CARDS) for key in self._memory if key.startswith(_CARDS)]

    def tidy(self, again: bool = False) -> list[Leftover]:
        """Removes the files of cards that have ended, and returns what stays.

        Only with `again` does it look at a card whose files have stayed before, unless that has landed since.
        """
        cards = self.cards()
        kept = []
        for start in range(0, len(cards), 500):
            asked = {"cards": cards[start : start + 500]}
            for card, end in self._link.ask("ended", asked, patience=0).items():
                with self._noting:
                    kept += self._leave(card, end, again)
        return kept

    def abandon(self) -> list[Leftover]:
        """As `tidy`, for a person who was removed from the hub. For them every card has ended."""
        with self._noting:
            return [each for card in self.cards() for each in self._leave(card, OUT_OF_SIGHT, again=True)]

    def _leave(self, card: str, end: CardEnd, again: bool) -> list[Leftover]:
        leased: LeasedStage | None = self._memory.get(_CARDS + card)
        if not leased:
            return []
        ended: LeasedStage = {**leased, "card": {**leased["card"], **end}}
        if ended == leased and not again:
            return []
        kept = [replace(each, what=f"{card}: {each.what}") for each in self.workspace(ended).leave()]
        if not kept:
            self._forget(card)
        elif ended != leased:
            self.news[card] = " ".join(each.what for each in kept)
            self._memory[_CARDS + card] = ended
        if again or not kept:
            self.news.pop(card, None)
        return kept
