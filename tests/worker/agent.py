"""A stand-in for an agent's program. Its one argument is the Python that it runs."""

import json
import os
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path  # noqa: F401


def rpc(method, params, lease=None):
    headers = {
        "Authorization": f"Bearer {lease or os.environ['NORNS_LEASE']}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    try:
        with urllib.request.urlopen(
            urllib.request.Request(os.environ["NORNS_MCP_URL"], body, headers)
        ) as reply:
            return json.load(reply)["result"]
    except urllib.error.HTTPError as error:
        return error.code


def call(name, **arguments):
    return json.loads(rpc("tools/call", {"name": name, "arguments": arguments})["content"][0]["text"])


def submit(summary="Done.", **more):
    return call("stage_submit", summary=summary, **more)


def until(look):
    while not look():
        time.sleep(0.02)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    exec(sys.argv[1])
