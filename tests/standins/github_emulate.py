"""A second GitHub that others wrote: the npm package `emulate`, installed outside the project."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.support.programs import installed

# Its `latest` tag is an unrelated package.
_PACKAGE = "emulate@0.12.2"
_TOKEN = "ghp_emulated0123456789abcdefghijklmnopqr"
_SEED = {
    "tokens": {_TOKEN: {"login": "acme", "scopes": ["repo", "user"]}},
    "github": {"users": [{"login": "acme"}], "repos": [{"owner": "acme", "name": "app", "auto_init": True}]},
}
_SERVE = """
import { createEmulator } from "emulate";
await createEmulator({ service: "github", hostname: "127.0.0.1", ...JSON.parse(process.argv[1]) });
console.log("ready");
process.stdin.on("end", () => process.exit()).resume();
"""


@contextmanager
def emulated():
    """Yields a connector's settings."""
    folder = installed("emulate-0.12.2", ["npm", "install", "--prefix", ".", "--ignore-scripts", _PACKAGE])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [
        "node",
        "--input-type=module",
        "-e",
        _SERVE,
        json.dumps({"port": port, "baseUrl": url, "seed": _SEED}),
    ]
    with subprocess.Popen(
        command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:
        assert node.stdout.readline() == "ready\n"
        yield {"base_url": url, "repo": "acme/app", "token": _TOKEN}
