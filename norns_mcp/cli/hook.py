"""`norns hook tie|wake|start --client NAME --home FOLDER [--board NAME]`, which only a client runs.

It does not go through click, whose usage error is status 2: to a client, that blocks. Whatever goes wrong, it exits 0
with no decision. The guard hook is a script of its own, `clients/hooks/relay.py`.
"""

from __future__ import annotations

import json
import os
import select
import sys
from pathlib import Path

from norns_mcp import attachment
from norns_mcp.clients.entries import flag
from norns_mcp.clients.facts import Hook, Hooks, known
from norns_mcp.clients.hooks import WAKE_STATUS, filled
from norns_mcp.clients.hooks.payloads import Payload
from norns_mcp.hub.chats import Tie, ties


def run(arguments: list[str]) -> int:
    try:
        return _run(arguments)
    except Exception as error:
        print(f"norns hook: {type(error).__name__}: {error}", file=sys.stderr)
        return 0


def _run(arguments: list[str]) -> int:
    hook, client, home = next(iter(arguments), ""), flag(arguments, "--client"), flag(arguments, "--home")
    if hook not in ("tie", "wake", "start") or client not in known() or not home:
        raise ValueError("This command is for the hooks that `norns setup` installs.")
    hooks, payload = known()[client].hooks, Payload(sys.stdin.buffer.read())
    # An agent of `norns work` has one stage, and its worker does the waiting.
    if os.environ.get("NORNS_CARD") or payload.is_foreign(hooks):
        return 0
    if hook == "wake" and (payload.was_interrupted or not ties(Path(home), payload.chat)):
        return 0

    lease = payload.claimed_lease() or ""
    if hook == "tie" and not lease:
        return 0

    if shared := _shared_hub(Path(home), hook, payload, lease):
        from norns_mcp.laptop.hooks import SharedHub

        laptop = SharedHub(Path(home), shared)
        if hook == "start":
            return _say(hooks, "start", laptop.in_flight(flag(arguments, "--board")))
        if hook == "wake":
            return _say(hooks, "wake", laptop.wait_for_news(payload.chat, hooks.wait_seconds, _is_heard))
        laptop.tie(payload.chat, lease)
        return 0
    # Opening a home would create it.
    if not Path(home, "hub.toml" if os.environ.get("NORNS_DATABASE_URL") else "hub.db").exists():
        return 0

    from norns_mcp.hub.hub import Hub
    from norns_mcp.services import chats

    with Hub(home) as hub:
        if hook == "start":
            agent = chats.in_folder(payload.folder, flag(arguments, "--board"))
            return _say(hooks, "start", chats.in_flight(hub, agent))
        if hook == "wake":
            return _say(hooks, "wake", chats.wait_for_news(hub, payload.chat, hooks.wait_seconds, _is_heard))
        chats.tie(hub, payload.chat, lease)
    return 0


def _shared_hub(home: Path, hook: str, payload: Payload, lease: str) -> attachment.Attachment | None:
    """The hub that a hook is about, unless that is the home's own. A chat with a lease may have left its folder."""
    if hook == "start":
        return attachment.find(payload.folder)
    if hook == "tie":
        return remote.hub if (remote := Tie.of(home, lease).remote) else None
    return next((each.remote.hub for each in ties(home, payload.chat) if each.remote), None)


def _say(hooks: Hooks, hook: Hook, text: str | None) -> int:
    if text and hook == "wake" and hooks.wakes_by_status:
        print(text, file=sys.stderr, flush=True)
        return WAKE_STATUS
    if text:
        print(json.dumps(filled(hooks.answers[hook], {"TEXT": text})), flush=True)
    return 0


def _is_heard() -> bool:
    """Whether the client still reads this process's output. One that was killed has not stopped its hooks."""
    if sys.platform == "win32":
        return True
    watch = select.poll()
    watch.register(sys.stdout, select.POLLOUT)
    return not any(events & (select.POLLERR | select.POLLHUP) for _, events in watch.poll(0))
