"""The deployment files, as far as they can be tried with no Docker engine and no systemd."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT
from tests.teams.replicas import replicas

DEPLOY = ROOT / "config/deploy"
UNIT = (DEPLOY / "norns.service").read_text()
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    (tmp_path / "norns.service").write_text(UNIT.replace("/opt/norns/bin/norns", sys.executable))
    done = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "norns.service"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "norns.service" not in done.stderr, done.stderr
    assert "\nUser=norns\n" in UNIT


def test_compose_accepts_its_file_and_publishes_only_the_proxy():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(compose[0]) or subprocess.run([*compose, "version"], capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed")
    env = {**os.environ, "NORNS_HOST": "n.test", "POSTGRES_PASSWORD": "p", "NORNS_ENCRYPTION_KEY": "k"}
    printed = subprocess.check_output([*compose, "config", "--format", "json"], env=env, cwd=DEPLOY)
    services = json.loads(printed)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["proxy"]
    assert services["hub-1"]["environment"] == services["hub-2"]["environment"]
    assert (
        Path(*(services["hub-1"]["build"][key] for key in ("context", "dockerfile"))) == DEPLOY / "Dockerfile"
    )


def test_the_image_is_built_from_files_that_exist():
    copied = [each for line in re.findall(r"(?m)^COPY (?!--)(.*) \S+$", DOCKERFILE) for each in line.split()]
    assert "pyproject.toml" in copied and all((ROOT / each).exists() for each in copied)


def test_the_command_lines_serve_and_the_images_health_check_tells(norns, tmp_path):
    check, image = (json.loads(each) for each in re.findall(r"CMD (\[.*\])", DOCKERFILE))
    unit = shlex.split(re.search(r"ExecStart=\S+ (.*)", UNIT)[1])
    assert image[: len(unit)] == unit and unit[0] == "run"

    def healthy(port):
        command = [sys.executable, "-c", check[2].replace("8765", str(port))]
        return subprocess.run(command, capture_output=True).returncode == 0

    with replicas(norns.env, tmp_path, *image[1:], "--host", "127.0.0.1", count=1) as (hub,):
        assert healthy(hub.port)
    assert not healthy(hub.port)
