import re
import sys
from pathlib import Path

from tests.support import repos
from tests.support.repos import git

REVIEW = {"name": "review", "edits": [], "reject": "code"}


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


def refresh(norns, comment=""):
    return norns.refresh(request(norns)["id"], comment)


def land(norns, card):
    """Says what landed, or why it stopped."""
    norns.drain()
    result = norns.land(card)
    return result.get("stopped") or " ".join(result["landed"])


def cancel(norns, card):
    norns.cancel(card)
    norns.drain()


def finish(norns, files, card=None, summary="Done.", **fields):
    """Takes a card through its one stage and its gate. Returns its id."""
    lease = norns.claim(card or norns.card(board="b", **fields))
    edit(lease, files).submit(summary)
    norns.drain()
    (gate,) = (each for each in norns.inbox() if each["card"] == lease.card)
    norns.approve(gate["id"])
    return lease.card


def changed_files(diff):
    return re.findall(r"(?m)^diff --git a/(.*) b/", diff)


def configure(norns, text):
    (norns.home / "hub.toml").write_text(text, encoding="utf-8")
    norns.restart()


def users_state(repo):
    """All that Norns must leave as it is."""
    index = (repo / ".git" / "index").read_bytes()
    return index, repos.git(repo, "--no-optional-locks", "status", "--porcelain=v2", "--branch")


def state(norns, card):
    found = norns.call("card_get", card=card)
    return found["status"], found.get("landed")


def subjects(repo):
    return git(repo, "log", "--reverse", "--format=%s", "main").splitlines()[1:]
