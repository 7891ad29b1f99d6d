"""A secret that was pasted anywhere into a card is gone after its erasure."""

import re
from dataclasses import replace
from hashlib import sha256

import pytest
import sqlalchemy as sa

from norns_mcp import engine
from norns_mcp.api import Call, Context, Preview, Refusal, tool
from norns_mcp.engine import seals
from norns_mcp.engine.decisions import Decision
from norns_mcp.model import events as logged
from norns_mcp.model.base import fields, is_document, parts, text_fields
from norns_mcp.model.blanks import erasable
from norns_mcp.model.work import CheckOutcome, Observation, Observed, Submission
from norns_mcp.services import cards
from norns_mcp.store import ddl, tables
from norns_mcp.store import erasing as stored
from norns_mcp.testing.kit import Kit
from tests.store import history
from tests.support.boards import auto, board
from tests.support.erasing import SECRET, erase, files_holding, holding
from tests.support.plugins import plugin
from tests.support.refusals import refused
from tests.support.tampering import audit

pytestmark = pytest.mark.both_databases

TEXT = {
    "cards": "title body terms labels criteria external_id",
    "comments": "text",
    "visits": "findings feedback checks",
    "runs": "result workspace note brief instructions",
    "handoffs": "summary data observed",
    "requests": "shown decision",
    "effects": "args result",
    "events": "texts",
    "calls": "args message",
    "outputs": "text",
    "links": "ref url title",
    "memory": "key value",
    "blobs": "content",
    "pages": "text",
}
"""The columns that can hold a card's text. `planted` puts the secret into every one."""
NO_TEXT = {
    "cards": "key status repo spent holds entry filing",
    "dependencies": "kind",
    "comments": "author salt",
    "visits": "stage status repo lane outcome went wait items",
    "runs": "lease_hash agent holder author outcome usage",
    "handoffs": "stage author digest recommendation",
    "requests": "kind status stage opened_by",
    "effects": "tool connector key digest asked status",
    "events": "stream kind actor data hash",
    "calls": "agent tool outcome",
    "links": "stage kind",
    "sources": "item watch connector content step written owed trouble",
    "jobs": "kind key payload holder",
    "memory": "plugin",
    "blobs": "digest",
    "pages": "handle owner",
    "counts": "stage status",
}
NOT_OF_CARDS = {"users", "keys", "sessions", "tokens", "boards", "revisions", "connectors"}
DIGEST = re.compile("[0-9a-f]{64}")


def named(columns):
    return {f"{table}.{column}" for table, names in columns.items() for column in names.split()}


@tool(effect="remote", preview=lambda call, args: Preview(args["text"], args["text"]))
def send(call: Call, text: str) -> dict[str, str]:
    """Send a text."""
    return {"sent": text}


@tool(effect="write")
def keep(call: Call, text: str) -> str:
    """Keep a text wherever a plugin can."""
    call.remember(f"{call.card.id} {text}", {"text": text, "file": call.archive(f"kept {text}".encode())})
    call.link("page", text, f"https://example.com/{text}", text)
    return text * 2000


def veto(args):
    if text := args.get("text", "").partition("veto ")[2]:
        raise Refusal("not_allowed", f"Not {text}.")


@pytest.fixture
def planted(norns):
    """B-1 has had the secret in every field, has a fork B-2, and is claimed. B-3 was filed before it was changed."""
    s = SECRET
    norns.install("made", plugin(send, keep, before_call=veto))
    norns.board(board({"name": "plan", "tools": ["made"]}, {"name": "sign", "kind": "human"}, "code"))
    norns.agent = replace(norns.agent, worker=True)
    fields = {"body": s, "labels": [s], "criteria": [s]}
    card = norns.call("card_create_many", cards=[{"ref": "a", "title": s, **fields}])["ids"]["a"]
    cards.edit(norns.me, card, body=f"{'word ' * 5000}{s}")
    norns.call("card_comment", card=card, text=s)
    norns.comment(card, s)
    norns.hub.write(lambda tx: tx.update(tables.cards, engine.lookup.find(tx, card), external_id=s))
    norns.answer(norns.call("stage_ask", lease=norns.claim(card).lease, question=s)["request"], s)
    asked = norns.call("stage_ask", lease=norns.claim(card).lease, question=s)["request"]
    norns.hub.write(engine.decisions.reply, asked, s, "chat")
    norns.call("stage_release", lease=norns.claim(card).lease, note=s)
    lease = norns.claim(card)
    norns.call("stage_report", lease=lease.lease, output=s, instructions={"before": s, "after": s})
    lease.call("made_keep", text=s)
    with refused("not_allowed"):
        lease.call("made_keep", text=f"veto {s}")
    norns.approve(lease.call("made_send", text=s)["request"], s)
    norns.reject(lease.call("made_send", text=f"{s} again")["request"], s)

    def submit(tx):
        at = engine.leases.of_run(tx, tx.find(tables.runs, ended_at=None)[0].id)
        engine.leases.amend(tx, at, f"A brief with {s}", {"note": s})
        evidence = [{"name": s, "digest": engine.memory.archive(tx, s.encode()), "size": 1}]
        facts = Observed(files=[s], evidence=evidence, warnings=[s], own=s)
        seen = Observation(facts=facts, checks=[CheckOutcome(name=s, status="passed", output=s)])
        return engine.handoffs.submit(tx, at, Submission(summary=s, data={s: s}), seen)["request"]

    lines = [{"file": s, "line": 1, "comment": s}]
    norns.hub.write(
        engine.decisions.decide, norns.human, norns.hub.write(submit), Decision("approve", s, lines)
    )
    norns.answer(norns.inbox()[0]["id"], s, {"pin": s})
    norns.fork(card, "code")
    norns.cancel("B-2", s)
    norns.hold(card, ["plan"])
    norns.move(card, "plan", s)
    norns.approve(norns.inbox()[0]["id"], s)
    norns.hub.write(lambda tx: tx.update(tables.visits, tx.row(tables.visits, 1), findings=[{"text": s}]))
    norns.lease = norns.claim(card)
    assert audit(norns).problems == []
    return norns


def test_every_column_is_known_to_hold_a_cards_text_or_not():
    """A new column goes in NO_TEXT, or else in TEXT, in `planted` and in `engine/erasing`."""
    columns = {
        f"{table.name}.{column.name}"
        for table in ddl.metadata.sorted_tables
        for column in table.c
        if table.name not in NOT_OF_CARDS and isinstance(column.type, sa.Text | sa.LargeBinary)
    }
    assert columns == named(TEXT) | named(NO_TEXT)


def test_no_byte_of_a_secret_is_left(planted, database, tmp_path):
    assert holding(planted) == named(TEXT)
    assert {"backup", "export"} <= files_holding(planted, tmp_path / "before")
    report = erase(planted, "B-1")
    assert (report["cards"], report["cancelled"], report["purged"]) == (["B-1", "B-2"], ["B-1"], True)
    assert holding(planted) == set()
    assert files_holding(planted, tmp_path / "after") == set()
    assert audit(planted).problems == []
    assert planted.call("card_list", query=SECRET)["cards"] == []
    if database == "postgresql":
        assert "write-ahead log" in report["remains"][0]


def test_postgresqls_files_of_tables_and_indexes_do_not_hold_it(planted, database):
    if database != "postgresql":
        pytest.skip("Only PostgreSQL keeps files outside the home.")

    def files(tx):
        tx.cursor.execute("CHECKPOINT")
        found = tx.cursor.execute(
            "SELECT relname FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'i', 't') AND "
            f"position('{SECRET}'::bytea IN pg_read_binary_file(pg_relation_filepath(oid))) > 0"
        )
        return {name for (name,) in found.fetchall()}

    assert {"cards", "events", "handoffs"} <= planted.hub.read(files)
    erase(planted, "B-1")
    assert planted.hub.read(files) == set()


def test_no_digest_is_left_from_which_a_secret_could_be_guessed(planted):
    def digests():
        rows = history.rows(planted.hub.store)
        rows["events"] = [each for each in rows["events"] if engine.events.is_card_stream(each.stream)]
        found = set(DIGEST.findall(repr([each for name, each in rows.items() if name not in NOT_OF_CARDS])))
        salted = [(each.hash, each.texts and seals.digest_of(each.texts)) for each in rows["events"]]
        comments = [each.data for each in rows["events"] if each.kind == "commented"]
        return found - set(
            DIGEST.findall(repr([salted, comments, [each.lease_hash for each in rows["runs"]]]))
        )

    before = digests()
    erase(planted, "B-1")
    assert len(before) > 20
    assert before & digests() == set()


NAMES = (
    "key signature epic board beside stage to of child tool error commit request card author target stages hash now "
    "problems approve leads_to reject tree by base fingerprint name path skips drops"
)
"""The names of the fields that are logged as they are. Each holds an id, a board's own word or a hash of git's."""


def test_every_text_field_of_an_event_is_sealed_or_known_to_be_an_id():
    """A new field is a `str`, or a `TextDigest` if it is a digest of text. Only an id is a `Name`."""

    def verbatim(document):
        for name, hint in fields(document).items():
            inner = [part for part in parts(hint) if is_document(part)]
            for each in inner:
                yield from verbatim(each)
            if str in parts(hint) and name not in erasable(document):
                yield f"{document.__name__}.{name}"

    kinds = list(logged.TYPES)
    of_cards = [logged.TYPES[each] for each in kinds[: kinds.index("board_revised")]]
    found = {each for event in of_cards for each in verbatim(event)}
    salted = {"Commented.content"}
    assert {each for each in found if each.partition(".")[2] not in NAMES.split()} == salted
    assert all(set(text_fields(each)) <= set(erasable(each)) for each in of_cards)


def test_a_live_lease_ends_and_its_agent_can_add_no_text(planted):
    other = Kit(planted.home, planted.url)
    other.agent = planted.agent
    with other:
        other.call("card_list", query=SECRET)
        erase(planted, "B-1")
    with refused("lease_lost"):
        planted.lease.submit(SECRET)
    planted.call("stage_report", lease=planted.lease.lease, output=SECRET)
    assert holding(planted) == set()
    assert planted.history("B-1")["status"] == "cancelled"
    with refused("conflict", "was erased"):
        planted.fork("B-1", "plan")
    assert audit(planted).problems == []


def test_erasing_again_removes_what_was_added_since(planted):
    erase(planted, "B-1")
    planted.comment("B-1", SECRET)
    assert audit(planted).problems == []
    erase(planted, "B-1")
    assert (holding(planted), audit(planted).problems) == (set(), [])


def test_a_fork_that_is_kept_is_named_and_keeps_its_evidence(planted):
    before = planted.history("B-2"), planted.events("B-2")
    report = erase(planted, "B-1", keep_forks=True)
    assert (report["cards"], report["related"]) == (["B-1"], ["B-2"])
    assert (planted.history("B-2"), planted.events("B-2")) == before
    assert cards.evidence(planted.me, "B-2", sha256(SECRET.encode()).hexdigest())[1] == SECRET.encode()
    assert erase(planted, "B-2")["related"] == []
    assert (holding(planted), audit(planted).problems) == (set(), [])


def test_a_secret_that_was_edited_out_first_is_gone_too(norns, tmp_path):
    norns.board(board("plan"))
    maker = norns.claim(norns.card("Files another"))
    card = norns.card(f"Use {SECRET}")
    filed = norns.call("card_create", title=f"Use {SECRET}", lease=maker.lease)["id"]
    for each in (card, filed):
        cards.edit(norns.me, each, title="Use the vault")
    assert holding(norns) == {"calls.args"}
    for each in (card, filed):
        erase(norns, each)
    assert files_holding(norns, tmp_path / "after") == set()


def test_a_parents_briefs_lose_the_childs_text_and_the_parent_goes_on(norns):
    waits = {"name": "waits", "kind": "auto", "tool": "card_wait_children"}
    tools = ["card_delegate", "card_wait_children"]
    norns.board(board(auto("work"), name="kids", prefix="K"))
    norns.board(board(auto("split", tools=tools, delegates=["kids"]), waits, {"name": "last", "hold": True}))
    lease = norns.claim(parent := norns.card("The parent", board="b"))
    children = [lease.call("card_delegate", board="kids", title=f"{SECRET} {n}")["id"] for n in (1, 2)]
    lease.call("card_wait_children")
    for each in children:
        norns.claim(each).submit(SECRET, data={"key": SECRET})
    lease = norns.claim(parent)
    assert SECRET in lease.brief
    lease.submit()
    norns.drain()
    (hold,) = norns.inbox()
    assert SECRET in norns.review(hold["id"])["shown"]["brief"]
    for each in children:
        report = erase(norns, each)
        assert (report["copies"], report["related"]) == ([parent], [parent])
        assert audit(norns).problems == []
    assert holding(norns) == set()
    norns.approve(hold["id"])
    lease = norns.claim(parent)
    assert "The parent" in lease.brief
    norns.approve(lease.submit()["request"])
    assert (norns.history(parent)["status"], audit(norns).problems) == ("done", [])


def test_childrens_briefs_lose_their_epics_text_and_they_can_still_be_forked(norns):
    norns.board(board(auto("plan"), {"name": "code", "hold": True, "separate_from": "plan"}))
    epic = norns.card(SECRET, body=f'{SECRET}\n"quoted" }}')
    cards.comment(norns.me, epic, SECRET)
    lease = norns.claim(child := norns.card("The child", parent=epic))
    assert lease.brief.count(SECRET) == 3
    lease.submit()
    cards.comment(norns.me, epic, "A later word.")
    fork = norns.fork(child, "code")["card"]
    report = erase(norns, epic)
    assert report["copies"] == report["related"] == [child, fork]
    assert (holding(norns), audit(norns).problems) == (set(), [])
    assert norns.fork(child, "code")["reused"] == ["plan"]


def test_other_cards_keep_all_that_they_had(norns):
    norns.board(board("plan"))
    epic = norns.card("An epic")
    card = norns.card(SECRET, parent=epic)
    sibling, dependent = norns.card("A sibling", parent=epic), norns.card("Next", depends_on=[card])
    norns.approve(norns.claim(card).submit(SECRET)["request"], SECRET)
    for each in (sibling, dependent):
        norns.reject(norns.claim(each).submit("Tried.")["request"], "Try again.")

    def seen():
        return [(norns.events(each), norns.history(each)["visits"]) for each in (epic, sibling, dependent)]

    before, runs = seen(), [norns.run(2), norns.run(3)]
    assert erase(norns, card)["cancelled"] == []
    assert (seen(), [norns.run(2), norns.run(3)]) == (before, runs)
    assert (holding(norns), audit(norns).problems) == (set(), [])
    assert erase(norns, epic)["cancelled"] == [epic, sibling]
    assert (norns.history(sibling)["title"], audit(norns).problems) == ("A sibling", [])


def test_plugins_get_an_events_text_until_it_is_erased(norns):
    got = []
    norns.install("made", plugin(event=lambda event: got.append(event.data), events=lambda: ["cancelled"]))
    norns.board(board("plan"))
    for _ in range(2):
        norns.cancel(norns.card(), SECRET)
    erase(norns, "B-1")
    norns.drain()
    got.sort(key=lambda each: "erased" not in each)  # Events come in no fixed order.
    assert [{name: each[name] for name in each.keys() - {"key", "signature"}} for each in got] == [
        {"comment": "[erased]", "erased": True},
        {"comment": SECRET},
    ]


def test_a_plugin_with_the_hook_decides_what_it_forgets_and_its_failure_is_named(norns):
    def refuse(card):
        raise Refusal("unavailable", "Its disk is full.")

    norns.install("tidy", plugin(erase=lambda card: [f"A printout of {card}."]))
    norns.install("stuck", plugin(erase=refuse))
    norns.board(board("plan"))
    for name in ("tidy", "plain"):
        for key in ("B-1", "B-10 note", "AB-1"):
            Context(norns.hub, name).remember(key, True)
    remains = erase(norns, norns.card())["remains"]
    assert "A printout of B-1." in remains
    assert any("stuck" in each and "disk is full" in each for each in remains)
    assert Context(norns.hub, "tidy").remembered() == ["AB-1", "B-1", "B-10 note"]
    assert Context(norns.hub, "plain").remembered() == ["AB-1", "B-10 note"]


def test_a_long_read_delays_the_purge_until_the_next_try(norns, monkeypatch, tmp_path):
    monkeypatch.setattr(stored, "WAIT_SECONDS", 0.05)
    norns.board(board("plan"))
    card = norns.card(SECRET)

    def meanwhile(tx):
        engine.lookup.find(tx, card)
        return erase(norns, card)

    report = norns.hub.store.snapshot(meanwhile)
    assert not report["purged"] and "Erase the card again" in report["remains"][0]
    assert erase(norns, card)["purged"]
    assert files_holding(norns, tmp_path / "after") == set()
