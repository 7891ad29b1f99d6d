"""The Control Room's speed: `python -m tests.bench.web`. It drives `norns run` with Chromium, on Linux."""

import asyncio
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import click

from norns_mcp import engine
from norns_mcp.testing.kit import Kit
from tests.support.boards import auto, board
from tests.web import scenes
from tests.web.browser import chromium, visitor
from tests.web.room import running

USABLE = (
    """() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"""
)


def fill(kit, name, count):
    """Cards in every column, a tenth of them waiting for a human."""
    kit.board(board("plan", "code", "review", name=name, prefix=name.upper()))

    def add(tx):
        for number in range(count):
            card = engine.cards.create(tx, kit.agent, f"Card {number} about payouts", board=name)["id"]
            if stage := (None, "code", "review", "done")[number % 4]:
                engine.overrides.move(tx, human, card, stage)

    human = kit.human
    kit.hub.write(add)
    for _ in range(count // 10):
        kit.claim(board=name).submit()


def served(client, path, rounds=30):
    def once():
        started = time.perf_counter()
        client.get(path).raise_for_status()
        return (time.perf_counter() - started) * 1000

    return statistics.median(once() for _ in range(rounds))


def opened(page, path, rounds=7):
    """From the start of the navigation to the first frame after every script has run; and the page's CPU time."""
    devtools = page.context.new_cdp_session(page)

    def cpu():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "ThreadTime") * 1000

    def once():
        page.goto("/settings/tokens")
        page.evaluate(USABLE)
        devtools.send("Performance.enable")
        before = cpu()
        page.goto(path)
        return page.evaluate(USABLE), cpu() - before

    return "{:.0f} ms ({:.0f} CPU)".format(
        *map(statistics.median, zip(*(once() for _ in range(rounds)), strict=True))
    )


def followed(kit, page, rounds=7):
    """From another process's commit to the column's new count on the screen."""
    page.goto("/boards/big")

    def once():
        before = page.locator(".total").first.inner_text()
        kit.card("New", board="big")
        started = time.perf_counter()
        page.wait_for_function(
            "(before) => document.querySelector('.total').textContent !== before", arg=before
        )
        return (time.perf_counter() - started) * 1000

    return max(once() for _ in range(rounds))


class Connection:
    """Bare HTTP, so that the load costs this process next to nothing."""

    def __init__(self, url, headers):
        self._address = url.removeprefix("http://")
        self._headers = "".join(
            f"{name}: {value}\r\n" for name, value in {"Host": self._address, **headers}.items()
        )

    async def __aenter__(self):
        self.reader, self._writer = await asyncio.open_connection(*self._address.split(":"))
        return self

    async def __aexit__(self, *_):
        self._writer.close()

    async def ask(self, line, body=b"", more=""):
        self._writer.write(
            f"{line} HTTP/1.1\r\n{self._headers}{more}Content-Length: {len(body)}\r\n\r\n".encode() + body
        )
        head = (await self.reader.readuntil(b"\r\n\r\n")).decode()
        assert head.startswith("HTTP/1.1 200"), head
        return await self.reader.readexactly(int((head.partition("content-length: ")[2] or "0").split()[0]))


async def tab(url, cookie):
    """The worst case: a visible board in a browser of its own. Hidden tabs, and tabs of one browser, cost less."""
    async with Connection(url, cookie) as stream, Connection(url, cookie) as page:
        await stream.ask("GET /api/live")
        async for line in stream.reader:
            if line.startswith(b"data:"):
                await page.ask("GET /boards/flow/columns", more=f"X-Beat: {json.loads(line[5:])['beat']}\r\n")


async def agent(url, token, seconds):
    """The time of each call, while it creates, claims and submits without a pause."""
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json",
    }
    times, until = [], time.perf_counter() + seconds
    async with Connection(url, headers) as connection:

        async def call(name, **arguments):
            message = {
                "jsonrpc": "2.0",
                "id": 1,
                "method": "tools/call",
                "params": {"name": name, "arguments": arguments},
            }
            started = time.perf_counter()
            result = json.loads(await connection.ask("POST /mcp", json.dumps(message).encode()))["result"]
            times.append(time.perf_counter() - started)
            assert not result.get("isError"), result
            return json.loads(result["content"][0]["text"])

        while time.perf_counter() < until:
            await call("card_create", title="Work", board="flow")
            await call(
                "stage_submit", lease=(await call("stage_claim", board="flow"))["lease"], summary="Done."
            )
    return times


def cpu_seconds(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


async def crowding(room, server, tabs, rounds, seconds):
    """For each round: the mean time of a call, and the server's CPU time for one, with tabs over without."""
    token = room.kit.hub.write(engine.tokens.add, room.kit.human, "bench")["token"]
    cookie = {"Cookie": f"{room.cookie_name}={room.login().cookie}"}

    async def measure(count):
        open_tabs = [asyncio.create_task(tab(room.url, cookie)) for _ in range(count)]
        await agent(room.url, token, 1.2)
        before = cpu_seconds(server)
        times = await agent(room.url, token, seconds)
        cpu = cpu_seconds(server) - before
        assert not any(each.done() for each in open_tabs)
        for each in open_tabs:
            each.cancel()
        return statistics.mean(times), cpu / len(times)

    pairs = [(await measure(0), await measure(tabs)) for _ in range(rounds)]
    return [[crowded[part] / alone[part] for alone, crowded in pairs] for part in (0, 1)]


def report(name, value, target=""):
    click.echo(f"{name:<58}{value:>18}   {target}")


@click.command()
@click.option("--cards", default=10_000)
@click.option("--lines", default=5_000)
@click.option("--tabs", default=50)
@click.option("--rounds", default=5)
def main(cards, lines, tabs, rounds):
    with tempfile.TemporaryDirectory() as folder, Kit(Path(folder, "home")) as kit:
        source = "".join(
            f'value_{n} = compute("payout", {n}, retries=3)  # why\n' for n in range(lines // 10)
        )
        _, request = scenes.at_gate(
            kit, Path(folder), {"a": "a"}, {f"part_{n}.py": source for n in range(10)}
        )
        fill(kit, "small", 200)
        fill(kit, "big", cards)
        kit.board(board(auto("work"), name="flow", prefix="F"))
        (kit.home / "hub.toml").write_text("rate_limit = 100000\n")
        with running(kit) as (room, server):
            with room.client() as client:
                report("Board of 200 cards, served", f"{served(client, '/boards/small'):.1f} ms")
                report(f"Board of {cards:,} cards, served", f"{served(client, '/boards/big'):.1f} ms", "flat")
                report("The same, searched", f"{served(client, '/boards/big?q=payouts'):.1f} ms")
                report(f"Inbox of {len(kit.inbox()):,} requests, served", f"{served(client, '/'):.1f} ms")
                report(
                    f"Diff of {lines:,} lines, served", f"{served(client, f'/requests/{request}', 7):.0f} ms"
                )
            with chromium() as browser:
                page = visitor(browser, room).new_page()
                report(f"Board of {cards:,} cards, usable", opened(page, "/boards/big"), "300 ms")
                report(
                    f"Diff of {lines:,} lines, open",
                    opened(page, f"/requests/{request}"),
                    "500 ms",
                )
                report("A change on the board, slowest of 7", f"{followed(kit, page):.0f} ms", "1,000 ms")
            ratios = asyncio.run(crowding(room, server, tabs, rounds, 3))
            for name, each in zip(("An agent's mean call", "Server CPU for a call"), ratios, strict=True):
                spread = f"10% (rounds: {min(each) - 1:+.0%} to {max(each) - 1:+.0%})"
                report(f"{name}, with {tabs} visible boards", f"{statistics.median(each) - 1:+.0%}", spread)


if __name__ == "__main__":
    main()
