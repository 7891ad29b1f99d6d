"""Serves the hub's HTTP app while some commands run. It can add the token that the conformance suite cannot send."""

import json
import socket
import subprocess
import sys
import threading

import uvicorn

from norns_mcp.engine.actors import Agent
from norns_mcp.hub.hub import Hub
from norns_mcp.server import http


def main(commands, token):
    with Hub() as hub, socket.create_server(("127.0.0.1", 0)) as port:
        app = http.create(hub, Agent())

        async def bearing(scope, receive, send):
            if token and scope["type"] == "http":
                scope["headers"].append((b"authorization", f"Bearer {token}".encode()))
            await app(scope, receive, send)

        server = uvicorn.Server(uvicorn.Config(bearing, log_level="warning"))
        threading.Thread(target=server.run, args=([port],), daemon=True).start()
        url = f"http://127.0.0.1:{port.getsockname()[1]}/mcp"
        return max(subprocess.call([url if word == "URL" else word for word in each]) for each in commands)


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1]), sys.argv[2]))
