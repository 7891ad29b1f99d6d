"""The command line of each hook, and its entry in a client's config. The user's own hooks are left alone."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from norns_mcp import paths
from norns_mcp.clients.documents import Document, document
from norns_mcp.clients.entries import program
from norns_mcp.clients.facts import Client, Hook
from norns_mcp.clients.hooks import WAKE_STATUS, filled
from norns_mcp.files import read_text
from norns_mcp.values import Json

State = Literal["none", "outdated", "current"]

RELAY = Path(__file__).with_name("relay.py")
_OURS = re.compile(
    r"norns_mcp[/\\]+clients[/\\]+hooks[/\\]+relay\.py| hook (tie|wake|start) --client \w+ --home "
)
_SPARE_SECONDS = 30
"""How much longer than the wake hook's own limit the client waits for it."""


def command_lines(client: Client, home: Path, board: str | None) -> dict[Hook, list[str]]:
    home = home.resolve()

    def through_norns(hook: Hook) -> list[str]:
        return [*program(), "hook", hook, "--client", client.name, "--home", str(home)]

    return {
        # Without `site`, whose .pth files can take longer than the whole hook.
        "guard": [sys.executable, "-I", "-S", str(RELAY), str(home / paths.CHATS), client.name],
        "tie": through_norns("tie"),
        "wake": through_norns("wake"),
        "start": [*through_norns("start"), *(["--board", board] if board else [])],
    }


def _for_shell(client: Client, hook: Hook, argv: list[str]) -> str:
    """A failure, such as that of a program that was uninstalled, would deny the tool call in some clients."""
    # Claude Code runs hooks with Git Bash on Windows, where a backslash would escape the next character.
    line = paths.command_line([word.replace(os.sep, "/") for word in argv])
    if hook == "wake" and client.hooks.wakes_by_status:
        return f"{line}; test $? -ne {WAKE_STATUS} || exit 2"
    return f"{line} || exit 0"


def entries(client: Client, home: Path, board: str | None) -> dict[str, Json]:
    """Norns's entry for each of the client's events."""
    hooks = client.hooks
    values: Json = {
        hook.upper(): _for_shell(client, hook, argv)
        for hook, argv in command_lines(client, home, board).items()
    }
    values |= {
        "TOOLS": hooks.guarded_tools,
        "SECONDS": hooks.wait_seconds + _SPARE_SECONDS,
        "MILLISECONDS": (hooks.wait_seconds + _SPARE_SECONDS) * 1000,
    }
    found: dict[str, Json] = filled(hooks.entries, values)
    return found


def script(client: Client, home: Path, board: str | None) -> str:
    """The whole file, for a client whose hooks are code."""
    hooks = client.hooks
    settings = {"commands": command_lines(client, home, board), "tools": hooks.guarded_tools}
    return read_text(paths.shipped(str(hooks.script))).replace("SETTINGS", json.dumps(settings))


def is_ours(value: Any) -> bool:
    return _OURS.search(value if isinstance(value, str) else json.dumps(value)) is not None


def _installed(config: Document) -> Iterator[tuple[str, Any]]:
    for event, listed in (config.get(["hooks"], dict) or {}).items():
        if isinstance(listed, list):
            yield from ((event, entry) for entry in listed if isinstance(entry, dict) and is_ours(entry))


def _commands(found: Iterable[Json]) -> list[str]:
    handlers = (each for entry in found for each in entry.get("hooks", [entry]))
    return sorted(each["command"] for each in handlers if is_ours(each))


def state(text: str, name: str, client: Client, home: Path, board: str | None) -> State:
    """Compares a file's hooks with those that setup would write. Timeouts and matchers are the user's to change."""
    if client.hooks.script:
        return (
            "none" if not is_ours(text) else "current" if text == script(client, home, board) else "outdated"
        )
    if not (found := _commands(entry for _, entry in _installed(document(text, name)))):
        return "none"
    return "current" if found == _commands(entries(client, home, board).values()) else "outdated"


def _take_out(config: Document, event: str, entry: Json) -> None:
    # The user may have added a handler to the group that setup wrote.
    if others := [each for each in entry.get("hooks", ()) if not is_ours(each)]:
        config.add(["hooks", event], {**entry, "hooks": others})
    config.discard(["hooks", event], entry)


def install(config: Document, client: Client, wanted: dict[str, Json]) -> None:
    for key, value in client.hooks.defaults.items():
        if config.get([key]) is None:
            config.put([key], value)
    for event, entry in wanted.items():
        config.add(["hooks", event], entry)
    for event, entry in list(_installed(config)):
        if entry != wanted.get(event):
            _take_out(config, event, entry)


def remove(config: Document, client: Client) -> None:
    found = list(_installed(config))
    for event, entry in found:
        _take_out(config, event, entry)
    if found and config.get([]) == client.hooks.defaults:
        for key in client.hooks.defaults:
            config.drop([key])
