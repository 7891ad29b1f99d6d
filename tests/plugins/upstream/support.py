"""The tiny upstream as seen from a test, and ways to watch its processes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from norns_mcp.api import Refusal
from tests.plugins.upstream import tiny

needs_ps = pytest.mark.skipif(sys.platform == "win32" or not shutil.which("ps"), reason="needs `ps`")


class Folder:
    """Where a tiny upstream reads its tools and writes its log."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        (path / "log").touch()

    def command(self, era="legacy"):
        return json.dumps([sys.executable, "-S", "-E", tiny.__file__, str(self.path), era])

    def offer(self, *definitions):
        listed = [tiny.definition(each) if isinstance(each, str) else each for each in definitions]
        (self.path / "tools.json").write_text(json.dumps(listed))

    def count(self, line):
        return Path(self.path, "log").read_text().splitlines().count(line)


def refusal(action, /, *args, **arguments):
    with pytest.raises(Refusal) as raised:
        action(*args, **arguments)
    return raised.value


def said(result):
    return json.loads(result["text"])


def living(groups):
    """The processes in those groups, other than the dead that init has yet to collect."""
    table = subprocess.run(
        ["ps", "-A", "-o", "pid=,pgid=,stat="], capture_output=True, text=True, check=True
    ).stdout
    rows = map(str.split, table.splitlines())
    return [int(pid) for pid, group, state in rows if int(group) in groups and state[0] != "Z"]
