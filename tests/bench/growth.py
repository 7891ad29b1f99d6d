"""The same calls on homes of each size. A call's name starts with the tool, command or page that it times."""

import re

from tests.bench import timing

LIMIT = 1.5


def rows(samplers, **pace):
    """`samplers` holds, for each size, the same named samplers. A growth past the limit is in bold."""
    sizes = sorted(samplers)
    for name in samplers[sizes[0]]:
        found = timing.medians({size: samplers[size][name] for size in sizes}, **pace)
        growth = found[sizes[-1]] / found.get(1000, found[sizes[0]])
        yield [name, *found.values(), f"**{growth:.2f}**" if growth > LIMIT else f"{growth:.2f}"]


def table(title, sizes, found):
    timing.table(f"{title}, by number of cards (ms)", ["", *sizes, "Growth"], found)


def require(every, timed):
    """Fails unless all that the product has is among the names."""
    missing = set(every) - {re.split(r",| \+", name)[0] for name in timed}
    assert not missing, f"the benchmark does not time {', '.join(sorted(missing))}"
