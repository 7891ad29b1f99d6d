import sys
from pathlib import Path

from norns_mcp.hub import deciding
from tests.support import repos


def folder(lease):
    return Path(lease.workspace["path"])


def edit(lease, files):
    repos.write(folder(lease), files)
    return lease


def python(code, name="unit", **keys):
    """A check."""
    return {"name": name, "argv": [sys.executable, "-S", "-c", code], **keys}


def request(norns):
    """The one open request, once background work is done."""
    norns.drain()
    (found,) = norns.inbox()
    return norns.review(found["id"])


def observed(norns):
    return request(norns)["handoff"]["observed"]


def approve(norns):
    return norns.approve(request(norns)["id"])


def refresh(norns):
    return deciding.refresh(norns.hub, norns.human, request(norns)["id"])


def land(norns, card):
    norns.drain()
    return " ".join(deciding.land(norns.hub, norns.human, card)["landed"])


def configure(norns, text):
    (norns.home / "hub.toml").write_text(text, encoding="utf-8")
    norns.restart()


def users_state(repo):
    """All that Norns must leave as it is."""
    index = (repo / ".git" / "index").read_bytes()
    return index, repos.git(repo, "--no-optional-locks", "status", "--porcelain=v2", "--branch")
