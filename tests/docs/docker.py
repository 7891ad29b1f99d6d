"""Stands in for `docker compose up` and `exec`, with no engine and no image.

The real Compose resolves the file. Each service that is built from the Dockerfile runs that file's command and
health check, with its environment, on the Norns that is installed here. Caddy runs the Caddyfile without TLS.
Each name on Compose's network becomes a port on loopback, and each volume a folder.
"""

import argparse
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.postgres import free_port
from tests.support.programs import ROOT, needs

_LOOPBACK = "127.0.0.1"


@contextmanager
def installed_in(folder, postgres):
    """Puts a `docker` in `folder`. Yields the ports, and at last stops what it has started."""
    needs("docker-compose", "caddy")
    folder.mkdir()
    ports = {"postgres": postgres.port, **{name: free_port() for name in ("hub-1", "hub-2", "proxy")}}
    (folder / "ports").write_text(json.dumps(ports))
    command = shlex.join(["env", f"PYTHONPATH={ROOT}", sys.executable, "-P", "-m", __name__, str(folder)])
    (folder / "docker").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "docker").chmod(0o755)
    try:
        yield ports
    finally:
        for file in folder.glob("*.pid"):
            with suppress(ProcessLookupError):
                os.killpg(int(file.read_text()), signal.SIGKILL)


class Project:
    def __init__(self, folder):
        self.folder, self.ports = folder, json.loads((folder / "ports").read_text())
        env = {**os.environ, "DOCKER_HOST": f"unix://{folder}/no-engine"}
        resolved = subprocess.check_output(["docker-compose", "config", "--format", "json"], env=env)
        self.services = json.loads(resolved)["services"]

    def _dockerfile(self, name):
        build = self.services[name]["build"]
        return Path(build["context"], build["dockerfile"]).read_text()

    def _container(self, name):
        """The environment and working folder of a service that is built from the Dockerfile."""
        image, (volume,) = self._dockerfile(name), self.services[name]["volumes"]
        (folder := self.folder / volume["source"]).mkdir(exist_ok=True)
        image = image.replace(volume["target"], str(folder))
        env = dict(each.split("=", 1) for each in shlex.split(re.search("(?m)^ENV (.*)", image)[1]))
        env |= {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", **self.services[name]["environment"]}
        here = f"@{_LOOPBACK}:{self.ports['postgres']}/"
        env = {key: value.replace("@postgres/", here) for key, value in env.items()}
        return {"env": env, "cwd": re.findall("(?m)^WORKDIR (.*)", image)[-1]}

    def _start(self, name, command, **how):
        with (self.folder / f"{name}.log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(command, start_new_session=True, **streams, **how)
        (self.folder / f"{name}.pid").write_text(str(process.pid))
        return process

    def _wait(self, name, process, is_ready):
        while not is_ready():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()
            time.sleep(0.2)

    def _database(self):
        """As the image does, makes a database that is named after the user."""
        import psycopg

        user = self.services["postgres"]["environment"]["POSTGRES_USER"]
        url = f"postgresql://{user}@{_LOOPBACK}:{self.ports['postgres']}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {user}")

    def _hub(self, name):
        """Starts it, and returns what to wait for."""
        port, container = str(self.ports[name]), self._container(name)
        check, entry, command = map(
            json.loads, re.findall(r"(?:CMD|ENTRYPOINT) (\[.*\])", self._dockerfile(name))
        )
        after_tini = entry[entry.index("--") + 1 :]
        process = self._start(name, [*after_tini, *command, "--host", _LOOPBACK, "--port", port], **container)
        check = [word.replace("8765", port) for word in check]
        return name, process, lambda: subprocess.run(check, capture_output=True, **container).returncode == 0

    def _proxy(self):
        service, folder = self.services["proxy"], self.folder / "proxy"
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), **service["environment"]}
        env["NORNS_HOST"] = f"http://{env['NORNS_HOST']}"
        env["NORNS_REPLICAS"] = re.sub(
            r"(\S+):8765", lambda found: f"{_LOOPBACK}:{self.ports[found[1]]}", env["NORNS_REPLICAS"]
        )
        mounted = {each["target"]: each["source"] for each in service["volumes"]}
        adapt = ["caddy", "adapt", "--config", mounted["/etc/caddy/Caddyfile"]]
        config = json.loads(subprocess.check_output(adapt, env=env)) | {"admin": {"disabled": True}}
        assert set(config["apps"]) == {"http"}, (
            "the apps tls and pki would reach out, or change the trust store"
        )
        (server,) = config["apps"]["http"]["servers"].values()
        server["listen"] = [f"{_LOOPBACK}:{self.ports['proxy']}"]
        # On any port but 80, Caddy would ask a certificate authority about the host.
        server["automatic_https"] = {"disable": True}
        (file := self.folder / "caddy.json").write_text(json.dumps(config))
        process = self._start("proxy", ["caddy", "run", "--config", file], env=env)
        self._wait("proxy", process, lambda: "serving initial" in (self.folder / "proxy.log").read_text())

    def up(self, _):
        assert set(self.services) == set(self.ports)
        assert [name for name, service in self.services.items() if "ports" in service] == ["proxy"]
        self._database()
        for started in [self._hub(name) for name, service in self.services.items() if "build" in service]:
            self._wait(*started)
        self._proxy()

    def exec(self, given):
        assert (self.folder / f"{given.service}.pid").exists(), f"{given.service} is not running"
        assert given.T or sys.stdin.isatty(), "the input device is not a TTY"
        return subprocess.call(given.command, **self._container(given.service))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("plugin", choices=["compose"])
    verbs = parser.add_subparsers(dest="verb", required=True)
    up, run = verbs.add_parser("up"), verbs.add_parser("exec")
    for flag in ("--build", "--detach"):
        up.add_argument(flag, action="store_true", required=True)
    run.add_argument("-T", action="store_true")
    run.add_argument("service")
    run.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    return getattr(Project(given.folder), given.verb)(given)


if __name__ == "__main__":
    sys.exit(main())
