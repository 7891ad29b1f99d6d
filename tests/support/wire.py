"""A raw JSON-RPC client over stdio, for what the official client would not send, and for timing."""

import itertools
import json
import subprocess

from norns_mcp.errors import Refusal
from tests.support.programs import NORNS


class Wire:
    def __init__(self, argv, env=None, cwd=None, stderr=None):
        self.process = subprocess.Popen(
            argv, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr
        )
        self._ids = itertools.count(1)

    @classmethod
    def to(cls, kit, *flags, env=None, **options):
        """`norns mcp` on a kit's home."""
        return cls([*NORNS, "mcp", *flags], {**kit.env, **(env or {})}, **options)

    def __enter__(self):
        client = {"name": "wire", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate(timeout=20)
        except (subprocess.TimeoutExpired, OSError):
            self.process.kill()
            self.process.wait()

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        number = next(self._ids)
        self.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode())
        return number

    def read(self):
        """The next answer, skipping notifications."""
        while line := self.process.stdout.readline():
            if "method" not in (message := json.loads(line)):
                return message
        raise EOFError("the server has ended")

    def request(self, method, **params):
        self.send(method, **params)
        return self.read()

    def call(self, tool, /, **arguments):
        return result_of(self.request("tools/call", name=tool, arguments=arguments))


def result_of(answer):
    """A Norns tool's result, or its refusal raised."""
    value = json.loads(answer["result"]["content"][0]["text"])
    if answer["result"].get("isError"):
        raise Refusal.from_json(value)
    return value
