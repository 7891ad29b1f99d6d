"""A server for many clients, while another process holds SQLite's write lock."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest
from starlette.testclient import TestClient

from norns_mcp.engine.actors import Agent
from norns_mcp.server import http
from tests.support.wire import result_of
from tests.teams.replicas import message, token


def test_a_write_that_waits_for_the_lock_holds_up_no_other_client(norns, monkeypatch):
    if norns.url:
        pytest.skip("With PostgreSQL every call has a thread.")
    headers = {
        "Authorization": f"Bearer {token(norns, 'ci')}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
    }
    writing, write = Event(), norns.hub.write
    monkeypatch.setattr(norns.hub, "write", lambda *args, **more: writing.set() or write(*args, **more))
    with (
        TestClient(http.create(norns.hub, Agent()), "http://127.0.0.1", headers=headers) as client,
        ThreadPoolExecutor(2) as pool,
        closing(norns.hub.store.driver.connect()) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        created = pool.submit(client.post, "/mcp", content=message("card_create", {"title": "t"}))
        assert writing.wait(20)
        listed = pool.submit(client.post, "/mcp", content=message("card_list", {}))
        assert result_of(listed.result(20).json()) == {"cards": []}
        other.execute("ROLLBACK")
        assert result_of(created.result(20).json()) == {"id": "CARD-1"}
