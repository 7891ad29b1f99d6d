"""`python -m tests.campaign`: kills Norns at every commit and outside call, then under load, and checks."""

import argparse
import gc
import itertools
import os
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.campaign import outside, points, storm
from tests.support.postgres import Postgres

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=1000, help="At points, in rounds on each database in turn.")
parser.add_argument("--faults", type=int, default=12, help="Replica kills and PostgreSQL crashes under load.")
options = parser.parse_args()


@contextmanager
def scratch():
    with TemporaryDirectory(prefix="norns-campaign-") as folder:
        os.environ[outside.VARIABLE] = folder
        yield Path(folder)


def report(title, tally):
    kept = f"{tally['acknowledged']:,} acknowledgements kept, {tally['cards']:,} cards done"
    print(f"{title}; {kept}, {tally['writes']:,} remote writes each sent once, audit passed", flush=True)


started, total = time.monotonic(), Counter()
with Postgres(durable=True) as server:
    for number in itertools.count():
        if total["kills"] >= options.kills:
            break
        with scratch() as folder, server.database() if number % 2 else nullcontext("") as url:
            # Collecting would touch every page that the forks share.
            gc.freeze()
            tally = points.run(folder, url, number, options.kills - total["kills"])
        report(
            f"{'PostgreSQL' if url else 'SQLite'}: {tally['kills']} kills of {tally['points']} points", tally
        )
        total += tally
    if options.faults:
        with scratch() as folder, server.database() as url:
            tally = storm.run(folder, server, url, options.faults)
        report(f"Under load: {tally['faults']} faults, {tally['retries']:,} calls sent again", tally)
        total += tally
seconds = time.monotonic() - started
report(f"In all, in {seconds:.0f} s: {total['kills']:,} kills and {total['faults']} faults under load", total)
