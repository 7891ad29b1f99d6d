"""`python -m tests.bench [PART ...]` prints the tables of docs/performance.md."""

import argparse
import compileall
import os
import platform
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench import core, homes, surfaces
from tests.support.programs import ROOT

OWN_COMMANDS = ("git", "upstream", "trackers", "polarion", "web", "worker", "durable", "load")
PARTS = ("peers", "tools", "http", "commands", "pages", "process", "reading", *OWN_COMMANDS)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"Default: all of {', '.join(PARTS)}.")
parser.add_argument(
    "--sizes", type=int, nargs="+", default=[100, 1000, 10_000, 100_000], help="Cards on a board."
)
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
    folder, seeded = Path(scratch), {}
    os.chdir(folder)

    def copies():
        """Each part changes its homes, so each gets its own."""
        seeded.update(seeded or homes.seeded(folder, options.sizes, options.seed))
        shutil.rmtree(folder / "copies", ignore_errors=True)
        made = {size: shutil.copytree(home, folder / "copies" / str(size)) for size, home in seeded.items()}
        os.sync()
        return made

    middle = 10_000 if 10_000 in options.sizes else max(options.sizes)
    run = {
        "peers": lambda: core.beside_peers(folder, copies(), options.seed),
        "tools": lambda: core.tools(copies(), options.seed),
        "http": lambda: surfaces.http_tools(copies(), options.seed),
        "commands": lambda: surfaces.commands(folder, copies(), options.seed),
        "pages": lambda: surfaces.pages(copies(), options.seed),
        "process": lambda: core.process(copies()[middle], middle, options.seed),
        "reading": lambda: core.reading(folder),
    }
    for part in options.parts or PARTS:
        if part in run:
            run[part]()
        else:
            print(f"\n{part}\n", flush=True)
            subprocess.run(
                [sys.executable, "-m", f"tests.bench.{part}"],
                env={**os.environ, "PYTHONPATH": str(ROOT)},
                check=True,
            )
