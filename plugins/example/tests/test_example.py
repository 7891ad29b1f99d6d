import pytest

from norns_mcp.api import Refusal


def test_a_note_is_published_once_a_human_has_confirmed_it(norns, tmp_path):
    norns.connector("notes", path=str(tmp_path / "notes.txt"))
    norns.board(tools=["example"])
    card = norns.card()
    lease = norns.claim()
    held = lease.call("example_add_note", text="Faster search")
    assert lease.call("example_list_notes") == {"notes": []}
    norns.approve(held["request"])
    assert lease.wait()[0]["result"] == {"line": 1}
    assert lease.call("example_list_notes") == {"notes": [f"Faster search ({card})"]}


def test_a_short_summary_is_refused_and_the_lease_goes_on(norns):
    norns.board(min_words=3)
    norns.card()
    lease = norns.claim()
    with pytest.raises(Refusal, match="at least 3 words"):
        lease.submit("Done.")
    assert lease.submit("Search is faster.")["status"] == "waiting_approval"
