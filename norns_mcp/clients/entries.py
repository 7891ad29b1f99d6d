"""The entry that starts Norns in a client's config: making one, and reading one back."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from norns_mcp import installation, paths
from norns_mcp.clients.facts import Client
from norns_mcp.values import Json

CONTROL_ROOM = "--control-room"
URL_KEYS = ("url", "httpUrl")
HUB_VARIABLES = ("NORNS_DATABASE_URL", "NORNS_ENCRYPTION_KEY")
"""A server needs them if they are set. They are secrets, so a config only ever names them."""
AGENTS_JOINED_BY = "-or-"
"""The `--agent` of an entry that several clients share names them all."""


def program() -> list[str]:
    """This installation by its whole path: an IDE that starts from the desktop lacks the shell's PATH."""
    if installation.is_temporary():
        return ["norns"]
    script = shutil.which("norns", path=sysconfig.get_path("scripts"))
    # -P, or a folder named like one of our imports in the user's project would be imported instead.
    return [script] if script else [sys.executable, "-P", "-m", "norns_mcp"]


def server_argv(
    home: Path, client: Client, board: str | None, old: Sequence[str] = (), agent: str | None = None
) -> list[str]:
    """Keeps what the user has chosen in the `old` command line."""
    flags = {
        "--board": board,
        "--home": "".join(paths.home_flag(home)[1:]) or None,
        "--dir": client.folder,
        "--agent": agent or flag(old, "--agent") or client.name,
        "--plugins": flag(old, "--plugins"),
    }
    words = (word for key, value in flags.items() if value for word in (key, value))
    return [*program(), "mcp", *words, CONTROL_ROOM]


def argv_of(entry: Any) -> list[str]:
    """The command line in an entry that anybody may have written."""
    parts = [entry.get("command"), entry.get("args")] if isinstance(entry, dict) else []
    return [str(word) for part in parts if part for word in (part if isinstance(part, list) else [part])]


def flag(argv: Sequence[str], name: str) -> str | None:
    for word, following in zip(argv, [*argv[1:], None], strict=False):
        if word == name:
            return following
        if word.startswith(f"{name}="):
            return word.partition("=")[2]
    return None


def entry_for(client: Client, argv: list[str], old: Json) -> Json:
    """The keys that Norns sets in its entry."""
    entry = {key: old.get(key, value) for key, value in client.entry.items()}
    entry |= {"command": argv} if client.joined else {"command": argv[0], "args": argv[1:]}
    needed = [*client.withholds, *(name for name in HUB_VARIABLES if os.environ.get(name))]
    if client.variables and needed:
        key, form = client.variables["key"], client.variables["form"]
        if form == "list":
            entry[key] = list(dict.fromkeys([*old.get(key, ()), *needed]))
        else:
            # A reference in another client's syntax would reach the server as it stands.
            kept = {
                name: value
                for name, value in old.get(key, {}).items()
                if not (name in needed and value == f"${{env:{name}}}")
            }
            entry[key] = {name: form.replace("NAME", name) for name in needed} | kept
    return entry
