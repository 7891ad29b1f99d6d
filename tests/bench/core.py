"""Norns over stdio: beside its peers, on growing boards, and as a process."""

import json
import subprocess
import time
from contextlib import ExitStack

from norns_mcp import engine
from norns_mcp.testing import Kit
from norns_mcp.testing.kit import PASSWORD
from tests.bench import timing
from tests.bench.corpus import Corpus
from tests.bench.peers import BARE, PEERS
from tests.support.programs import NORNS
from tests.support.wire import Wire, result_of

SHARED = ("create", "get", "list", "search", "update")


class Norns:
    """A server on one seeded home. Each method makes one timed call, with new arguments each time."""

    def __init__(self, stack, home, size, seed):
        self.kit = stack.enter_context(Kit(home))
        self.kit.human = engine.users.unlock(self.kit.hub.store, None, PASSWORD)
        self.wire = stack.enter_context(Wire.to(self.kit))
        self.wire.request("tools/list")
        time.sleep(0.1)
        self.size, self.text = size, Corpus(seed)
        self.text.random.seed()
        self.fresh = {self.wire.call("card_create", title="t")["id"]: 1 for _ in range(20)}

    def time(self, tool, /, **arguments):
        elapsed, text = timing.call(self.wire, tool, arguments)
        self.last = json.loads(text)
        return elapsed

    def some(self):
        return f"CARD-{self.text.random.randint(1, self.size)}"

    def update(self):
        card = self.text.random.choice(list(self.fresh))
        self.fresh[card] += 1
        return self.time("card_update", card=card, version=self.fresh[card] - 1, body=self.text.body())

    def claim(self):
        # A card of its own, so that a small board never runs out, and one that goes first.
        self.wire.call("card_create", title=self.text.title(), body=self.text.body(), priority=1)
        return self.time("stage_claim")

    def leased(self, tool, **arguments):
        self.claim()
        return self.time(tool, lease=self.last["lease"], **arguments)

    def samplers(self):
        text = self.text
        return {
            "create": lambda: self.time("card_create", title=text.title(), body=text.body()),
            "get": lambda: self.time("card_get", card=self.some()),
            "list": lambda: self.time("card_list"),
            "search": lambda: self.time("card_list", query=text.query()),
            "update": self.update,
            "list a stage": lambda: self.time("card_list", stage="code"),
            "list done cards": lambda: self.time("card_list", status="done"),
            "search a stage": lambda: self.time("card_list", stage="code", query=text.query()),
            "board_list": lambda: self.time("board_list"),
            "board_get": lambda: self.time("board_get"),
            "stage_call": lambda: self.time("stage_call", tool="card_get", args={"card": self.some()}),
            "stage_wait": lambda: self.time("stage_wait", card=self.some(), seconds=0),
            "stage_claim": self.claim,
            "stage_brief": lambda: self.leased("stage_brief"),
            "stage_submit": lambda: self.leased("stage_submit", summary=text.words(60)),
            "stage_ask": lambda: self.leased("stage_ask", question=text.words(12)),
            "stage_release": lambda: self.leased("stage_release", note=text.words(12)),
            "claim plus submit": lambda: (
                self.claim() + self.time("stage_submit", lease=self.last["lease"], summary=text.words(60))
            ),
            "machine_set_prompt": lambda: self.time(
                "machine_set_prompt", stage="plan", prompt=text.words(20)
            ),
        }


def beside_peers(folder, homes, seed):
    for size in sorted(homes.keys() & {1000, 10_000}):
        with ExitStack() as stack:
            ours = Norns(stack, homes[size], size, seed).samplers()
            peers = [kind(folder / f"{kind.__name__}-{size}", size, Corpus(seed)) for kind in PEERS]
            wires = [stack.enter_context(peer.start()) for peer in peers]
            rows = []
            for name in SHARED:
                theirs = {
                    peer.name: lambda wire=wire, make=make: timing.call(wire, *make())[0]
                    for peer, wire in zip(peers, wires, strict=True)
                    if (make := peer.operations().get(name))
                }
                found = timing.medians({"Norns": ours[name], **theirs}, calls=20)
                lead = min(found[each] for each in theirs) / found["Norns"]
                rows.append([name, found["Norns"], *(found.get(peer.name) for peer in peers), f"{lead:.1f}x"])
        timing.table(
            f"Beside the peers, {size:,} cards (ms)",
            ["", "Norns", *(peer.name for peer in peers), "lead"],
            rows,
        )


def growth_table(title, samplers, **pace):
    """`samplers` holds, for each size, the same named samplers."""
    sizes, rows = sorted(samplers), []
    base = 1000 if 1000 in sizes else sizes[0]
    for name in samplers[base]:
        found = timing.medians({size: samplers[size][name] for size in sizes}, **pace)
        rows.append([name, *found.values(), f"{found[sizes[-1]] / found[base]:.2f}x"])
    timing.table(title, ["", *sizes, f"{sizes[-1]:,} against {base:,}"], rows)


@timing.on_one_core()
def tools(homes, seed):
    with ExitStack() as stack:
        samplers = {size: Norns(stack, home, size, seed).samplers() for size, home in homes.items()}
        # Reads go first, while the small boards are still small.
        writes = ("create", "stage_", "claim", "machine")
        ordered = {
            size: dict(sorted(each.items(), key=lambda item: item[0].startswith(writes)))
            for size, each in samplers.items()
        }
        growth_table("Tools over stdio, by number of cards (ms)", ordered, calls=20)


def _start(argv, env):
    started = time.perf_counter()
    with Wire(argv, env, stderr=subprocess.DEVNULL) as wire:
        wire.request("tools/list")
        return (time.perf_counter() - started) * 1000


def _wake(norns):
    """From just before a decision in this process to the waiting server's answer."""
    norns.leased("stage_submit", summary="s")
    norns.wire.send("tools/call", name="stage_wait", arguments={"card": norns.last["card"]})
    time.sleep(0.1 + norns.text.random.random() / 10)
    return timing.elapsed(lambda: (norns.kit.approve(norns.last["request"]), result_of(norns.wire.read())))


def process(home, size, seed, calls=100_000):
    with ExitStack() as stack:
        norns = Norns(stack, home, size, seed)
        starts = {
            "ours": lambda: _start([*NORNS, "mcp"], norns.kit.env),
            "bare": lambda: _start(BARE, norns.kit.env),
        }
        start = timing.medians(starts, calls=1, rounds=11)
        wakes = [_wake(norns) for _ in range(20)]
        samplers, memory = norns.samplers(), []
        mix = [
            samplers[name]
            for name in ("get", "list", "search", "get", "update", "board_get", "get", "create")
        ]
        for number in range(calls):
            mix[number % len(mix)]()
            if number + 1 in (calls // 10, calls):
                memory.append(timing.resident_mb(norns.wire.process))
        listed = len(json.dumps(norns.wire.request("tools/list")["result"], separators=(",", ":")))
    rows = [
        ["start to `tools/list`, ms", start["ours"]],
        ["the same for a bare SDK server, ms", start["bare"]],
        ["ratio", start["ours"] / start["bare"]],
        ["`tools/list`, bytes", listed],
        ["`stage_wait` waking, worst of 20, ms", max(wakes)],
        [f"resident after {calls // 10:,} calls, MiB", memory[0]],
        [f"resident after {calls:,} calls, MiB", memory[1]],
    ]
    timing.table(f"The server process, {size:,} cards", ["", ""], rows)


def reading(folder):
    """What an agent reads to take one card through the default board's three stages."""
    with Kit(folder / "reading") as kit, Wire.to(kit) as wire:
        card, read = (
            kit.card("Handle empty input", body=Corpus(0).body()),
            dict.fromkeys(["claim", "submit", "wait"], 0),
        )
        for _ in range(3):
            claimed = timing.call(wire, "stage_claim", {})[1]
            submitted = timing.call(
                wire, "stage_submit", {"lease": json.loads(claimed)["lease"], "summary": "x" * 200}
            )[1]
            kit.approve(json.loads(submitted)["request"])
            waited = timing.call(wire, "stage_wait", {"card": card})[1]
            for name, text in zip(read, (claimed, submitted, waited), strict=True):
                read[name] += len(text.encode())
    rows = [
        *([f"three of `stage_{name}`", count] for name, count in read.items()),
        ["in all", sum(read.values())],
    ]
    timing.table("Bytes that an agent reads for one card", ["", "bytes"], rows)
