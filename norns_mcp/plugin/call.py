"""What a tool or a hook is given: the current card, and Norns's operations with the caller's permissions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Unpack, overload

from norns_mcp import engine
from norns_mcp.errors import Refusal, Way
from norns_mcp.model.base import plain
from norns_mcp.model.planning import CardEntry, CardFields, CardFilters, Edit, NewCard
from norns_mcp.plugin import views
from norns_mcp.plugin.caller import Caller, Progress
from norns_mcp.plugin.context import Context
from norns_mcp.plugin.contracts import Card, Check, Handoff, ImportOptions, LandingMode, Track, Write
from norns_mcp.values import Json, fit, one_line, storable

if TYPE_CHECKING:
    import threading

    from norns_mcp.engine.actors import Agent
    from norns_mcp.engine.leases import Place
    from norns_mcp.machine.definition import Board, Stage
    from norns_mcp.model.rows import CardRow
    from norns_mcp.plugin import results
    from norns_mcp.plugin.connector import Config, Connector, NamedKind
    from norns_mcp.plugin.host import Host


class Call(Context):
    """A `Context`, and the card, stage and agent for which a tool or a hook runs."""

    def __init__(
        self,
        host: Host,
        plugin: str,
        agent: Agent,
        place: Place | None,
        *,
        kind: str | None = None,
        connector: str | None = None,
        write: Write | None = None,
        caller: Caller | None = None,
        card: CardRow | None = None,
        may_send: bool = False,
    ) -> None:
        super().__init__(host, plugin, may_send=may_send)
        self._given_card = card
        self._agent = agent
        self._place = place
        self._kind = kind
        self._connector = connector
        self._write = write
        self._given_caller = caller

    @property
    def on_hub(self) -> bool:
        """False on a laptop or a remote worker. There the call has the card, board, stage and track, but it cannot
        reach the hub's database or connectors, and `recall` and `remember` are that host's own."""
        return True

    @property
    def has_card(self) -> bool:
        """False in the lobby, where `card`, `stage` and `track` refuse."""
        return self._place is not None

    @property
    def _at(self) -> Place:
        if self._place is None:
            raise Refusal(
                "not_allowed",
                "This needs a card.",
                Way(agent="Call stage_claim, then pass its lease.", tool="stage_claim"),
            )
        return self._place

    @property
    def _card(self) -> CardRow:
        return self._given_card or self._at.card

    def _named_or_own(self, card: str | None) -> CardRow:
        return self._host.read(engine.lookup.find, card, self._agent) if card else self._card

    def _sent_for(self, card: str | None) -> tuple[CardRow, Place | None]:
        row = self._named_or_own(card)
        return row, self._place if self._place and self._place.card.id == row.id else None

    @cached_property
    def card(self) -> Card:
        """The card that is being worked, or that `context.send` is writing for."""
        return views.card(self._card)

    @cached_property
    def board(self) -> Board:
        """The board's definition. A plugin's own keys are in `board.extra` and `stage.extra`."""
        if self._place is not None:
            return self._place.definition
        return self._host.read(engine.boards.default_definition, self._agent)

    @property
    def stage(self) -> Stage:
        """The definition of the stage that is being worked."""
        return self._at.stage

    @property
    def track(self) -> Track:
        """The card's present visit to that stage."""
        return Track(self._at.visit.id, self._at.visit.lane, self._at.visit.runs, self._at.visit.item)

    @property
    def workspace(self) -> Json | None:
        """What `norns_workspace` returned at the claim: `path`, `branch` and `base` with git."""
        if (place := self._place) is None:
            return None
        return place.other_workspace or (place.last_run.workspace if place.last_run else None)

    @property
    def agent(self) -> Agent:
        """Who calls: `name`, `worker`, `remote`, and `checkout`, the git checkout that the server runs in."""
        return self._agent

    @cached_property
    def _caller(self) -> Caller:
        return self._given_caller or Caller()

    @property
    def cancelled(self) -> threading.Event:
        """Set when nobody waits for this tool any more: the client has cancelled or gone, or `timeout` has passed.

        It is never set once the tool has answered, nor in a hook or a remote write. The lease is not affected.
        """
        return self._caller.cancelled

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Tells the client how far a tool has got, which also keeps some clients from timing out. It never blocks.

        A report is dropped unless `done` has grown, and if the client asked for none.
        """
        said = fit(one_line(storable(self._host.connectors.redactor.text(message))), 500)
        self._caller.report(Progress(done, total, said))

    @property
    def write(self) -> Write:
        """The journal entry, while a remote write is sent or reconciled."""
        if self._write is None:
            raise RuntimeError("call.write exists only while a remote write is sent or reconciled")
        return self._write

    @overload
    def connector(self, kind: NamedKind[Config], name: str | None = None) -> Connector[Config]: ...
    @overload
    def connector(self, kind: str | None = None, name: str | None = None) -> Connector: ...
    def connector(self, kind: NamedKind | str | None = None, name: str | None = None) -> Connector:
        """The connector with this name, or else the one that the stage or board chose.

        `kind` is one of the plugin's own. The default is the tool's, or else the plugin's only one. Give the
        `ConnectorKind` instead of its name, and a type checker knows the connector's `config`.
        """
        if (kind := (kind if kind is None or isinstance(kind, str) else kind.name) or self._kind) is None:
            if len(kinds := self._host.kinds_of(self._plugin)) != 1:
                raise RuntimeError("name a kind, here or in @tool(connector=...)")
            kind = kinds[0]
        named = name or (self._connector if kind == self._kind else None)
        return self._host.connectors.choose(kind, named or self._chosen(kind), self._plugin)

    def _chosen(self, kind: str) -> str | None:
        if self._place is not None and kind in self.stage.connectors:
            return self.stage.connectors[kind]
        return self.board.connectors.get(kind)

    def previous(self) -> list[Handoff]:
        """The handoffs that led here by forward lines: several at a join."""
        return self._host.read(views.previous, self._at)

    def sent_back(self) -> Handoff | None:
        """The handoff whose rejection, or failed check, began this visit."""
        return self._host.read(views.sent_back, self._at)

    def unlanded_dependencies(self) -> list[Card]:
        """The cards that this one depends on, directly or not, whose changes have yet to land; in landing order."""
        return (
            self._host.read(views.unlanded_dependencies, self._at.card)
            if self._at.card.has_dependencies
            else []
        )

    @property
    def landing_mode(self) -> LandingMode | None:
        """The mode that the board's `land` names. None for `manual`, and if its plugin is missing."""
        return self._host.landing_mode(self.board.land)

    def overruled(self) -> list[str]:
        """The reasons of this visit's escalations after which a human has told it to go on, oldest first."""
        return self._host.read(engine.requests.overruled, self._at.visit)

    def holdup(self) -> str | None:
        """A line for `NotYet`, while a landing must take no step by itself: the board is paused, or the card's
        watched source has changed."""
        return self._host.read(engine.approvals.holdup, self._card)

    def approved_board(self) -> Board | None:
        """The board as it was when a human last approved a gate of the card. Do no more than its promise said."""
        return self._host.read(engine.approvals.approved_board, self._card)

    def criteria(self) -> list[results.Criterion]:
        """The card's acceptance criteria, each with the tests that its latest work named."""
        return self._host.read(views.criteria, self._card)

    def links(self) -> list[results.Link]:
        """The card's links, oldest first. The item that it was imported from has the kind `source`."""
        return self._host.read(engine.history.links_of, self._card)

    @property
    def confined(self) -> bool:
        """Whether the card may hold code of an agent that ran in a sandbox. Run such code only in `sandbox()`."""
        cards = (self.card, *self.unlanded_dependencies())
        return any(self._host.read(engine.sandboxing.is_confined, each.id) for each in cards)

    def landing_checks(self, handoff: Handoff, workspace: Json | None = None) -> list[Check]:
        """For a landing mode: the checks that other plugins give to one of the card's handoffs, and that a landing
        must pass too.

        To aim them at the files that land, give the handoff with their facts in `observed`, and a `workspace` whose
        `path` holds them. The plugins see both as that stage's own.
        """
        return self._host.landing_checks(self._plugin, handoff, workspace)

    def trial_checks(self, observed: Json) -> list[Check]:
        """Before a submit: the checks that other plugins would give to work with these facts. Run only those that
        have `trial`. The list is empty on another host than the hub's."""
        return self._host.trial_checks(self._plugin, self._place, observed) if self._place else []

    def run_checks(self, checks: Iterable[Check], on: str | None = None) -> list[Json]:
        """For a landing mode: the results, in the form in which Norns stores them.

        If a check answers `NotYet` and none has failed, this raises a `Refusal`. Let it pass: the landing then waits,
        and is called again. `on` names what is checked, such as a tree. While it is the same, a check that has passed
        is not run again. It also raises if the checks pass, but with removed or skipped tests that no human has seen.
        A gate then opens. Each check is taken from `checks` just before it runs.
        """
        own = (replace(each, plugin=each.plugin or self._plugin) for each in checks)
        results = self._host.run_checks(own, self._place, on)
        if self._place and self._place.after_checks:
            self._place.after_checks(results)
        return [plain(each) for each in results]

    def link(
        self, kind: str, ref: str, url: str | None = None, title: str = "", *, card: str | None = None
    ) -> None:
        """Records, once, something that this stage created or changed elsewhere; or with `card`, links that card."""
        row = self._named_or_own(card)
        stage = self.stage.name if self._place and not card else None
        clean = self._host.redactor().value({"kind": kind, "ref": ref, "url": url, "title": title})
        try:
            self._host.write(engine.links.add, row.id, stage, **clean)
        except Refusal as refusal:
            if self._write is None:
                raise
            # Any other code would say that the write before it was never sent.
            raise Refusal("outcome_unknown", refusal.message) from None

    def list_boards(self) -> results.BoardList:
        """The boards that the caller may use."""
        return self._host.read(engine.boards.listing, self._agent)

    def get_board(self, board: str | None = None) -> results.BoardDescription:
        """Stages, lines and counts, and the further tools that need no lease there."""
        found = self._host.read(engine.boards.describe, self._agent, board)
        return {**found, "lobby": self._host.catalogue.lobby(self._agent, found["lobby"])}

    def propose(self, board: str | None, edit: Callable[[Json], None], reason: str = "") -> results.Proposal:
        """Asks a human to accept the board's definition as `edit` leaves it."""
        return self._host.propose(self._agent, board, edit, reason)

    def propose_board(self, definition: Json, reason: str = "") -> results.Proposal:
        """Asks a human to accept a new board."""
        return self._host.propose_board(self._agent, definition, reason)

    def create_card(self, title: str, **fields: Unpack[CardFields]) -> results.Created:
        """Takes the arguments of `card_create`."""
        return self._host.write(engine.cards.create, self._agent, title, by_agent=True, **fields)

    def create_cards(self, cards: Iterable[CardEntry], board: str | None = None) -> results.Filed:
        """Takes the arguments of `card_create_many`."""
        new = [NewCard.of(each) for each in cards]
        return self._host.write(engine.filing.create_many, self._agent, board, new, by_agent=True)

    def withdraw_card(self, card: str) -> results.Withdrawn:
        """Cancels a card that this agent filed and nobody has claimed."""
        return self._host.write(engine.withdrawals.withdraw, self._agent, card)

    def comment(self, card: str, text: str) -> results.Commented:
        """Takes the arguments of `card_comment`."""
        return self._host.write(
            engine.comments.by_agent, self._agent, card, text, self._granting("card_comment")
        )

    def get_card(self, card: str, cursor: str | None = None) -> results.Card:
        """What `card_get` returns."""
        return self._host.read(engine.lookup.get, self._agent, card, cursor)

    def card_history(self, card: str, cursor: str | None = None) -> results.HistoryPage:
        """Refuses unless the card's own board grants `card_history`: in its lobby, or to the caller's stage."""
        row = self._host.read(engine.lookup.find, card, self._agent)
        board = self._host.read(engine.boards.of_card, row)
        own = self.stage.allowlist if self._place and self._place.board.id == row.board_id else []
        if not self._host.catalogue.grants(
            [*own, *([] if self._agent.lease else board.lobby)], "card_history"
        ):
            raise Refusal("not_allowed", f"The board of {row.key} does not grant you card_history.")
        return self._host.read(engine.recap.page, row, cursor)

    def list_cards(self, **filters: Unpack[CardFilters]) -> results.CardPage:
        """Takes the arguments of `card_list`."""
        return self._host.read(engine.card_lists.page, self._agent, **filters)

    def update_card(self, card: str, version: int, **fields: Unpack[Edit]) -> results.Edited:
        """Takes the arguments of `card_update`."""
        granted = self._granting("card_update")
        return self._host.write(engine.card_edits.update, self._agent, card, version, granted, **fields)

    def _granting(self, tool: str) -> Place | None:
        """The caller's lease, if its stage grants this tool."""
        return self._place if self._place and self._host.catalogue.grants(self.stage.tools, tool) else None

    def import_cards(
        self,
        kind: str,
        query: str,
        limit: int,
        *,
        backlog: bool = False,
        include_finished: bool = False,
        dry_run: bool = False,
        connector: str | None = None,
    ) -> results.Imported:
        """Makes a card of each unfinished item that a query finds, once. `connector` defaults to the board's."""
        how = ImportOptions(backlog, include_finished, dry_run)
        return self._host.import_cards(
            self._agent, self.board.name, kind, connector or self._chosen(kind), query, limit, how
        )

    def delegate(self, board: str, title: str, body: str, key: str | None) -> results.Created:
        """Creates a child card, or finds the one that an earlier try created."""
        return self._host.write(engine.parking.delegate, self._agent, self._at, board, title, body, key)

    def park(
        self, *, until: float | None = None, children: bool = False, note: str = "", once: bool = False
    ) -> results.TrackLeft | results.Woken:
        """Ends the lease. The track is ready again at `until`, or once every child card has ended.

        A stage with no agent then calls its tool again. There, this returns `woken` instead of parking a second time
        if there is nothing left to wait for, or with `once`. To poll, return `NotYet` instead.
        """
        return self._host.write(engine.parking.park, self._at, until, children, note, once)
