"""The agents' clients: what is known about each, and attaching Norns to them."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

from norns_mcp.clients.documents import document
from norns_mcp.clients.entries import entry_for, server_argv
from norns_mcp.clients.facts import SERVER, known


class Snippet(TypedDict):
    client: str
    title: str
    path: str
    text: str


def snippets(home: Path, board: str | None) -> list[Snippet]:
    """For each client, its project config with nothing in it but Norns."""
    found: list[Snippet] = []
    for client in known().values():
        path = client.files["project"][0]
        config = document("", path)
        for key, value in client.defaults.items():
            config.put([key], value)
        config.put([client.servers, SERVER], entry_for(client, server_argv(home, client, board), {}))
        found.append({"client": client.name, "title": client.title, "path": path, "text": config.text})
    return found
