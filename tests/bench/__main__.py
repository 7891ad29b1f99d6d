"""`python -m tests.bench [PART ...]` prints the tables of docs/performance.md."""

import argparse
import compileall
import os
import platform
import random
import tempfile
from pathlib import Path

from tests.bench import (
    background,
    commands,
    comparison,
    durable,
    git,
    hooks,
    items,
    laptop,
    load,
    outside,
    pages,
    peers,
    planning,
    process,
    starts,
    timing,
    tools,
    upstream,
    web,
    worker,
    worktrees,
)
from tests.bench.homes import Homes
from tests.support.programs import ROOT

PARTS = {
    "peers": peers.main,
    "tools": tools.main,
    "postgresql": tools.on_postgresql,
    "planning": planning.main,
    "items": items.main,
    "pages": pages.main,
    "commands": commands.main,
    "starts": starts.main,
    "hooks": hooks.main,
    "laptop": laptop.main,
    "process": process.main,
    "reading": process.reading,
    "load": load.main,
    "git": git.main,
    "waits": worktrees.waits,
    "packages": worktrees.packages,
    "landing": worktrees.landing,
    "comparison": comparison.main,
    "upstream": upstream.main,
    "web": web.main,
    "worker": worker.main,
    "durable": durable.main,
    "outside": outside.main,
    "background": background.main,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"Default: all of {', '.join(PARTS)}.")
sizes = timing.scaled([100, 1000, 10_000, 100_000], [30])
parser.add_argument("--sizes", type=int, nargs="+", default=sizes, help="Cards on a board.")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="Default: a new one each time.")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

for source in ("norns_mcp", "plugins"):
    compileall.compile_dir(ROOT / source, quiet=1)
print(
    f"Seed {options.seed}; Python {platform.python_version()}; {os.cpu_count()} cores; {platform.machine()}"
)

with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    homes = Homes(Path(scratch), sorted(options.sizes), options.seed)
    for part in options.parts or PARTS:
        PARTS[part](homes)
