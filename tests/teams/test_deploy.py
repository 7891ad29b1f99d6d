"""The image's parts. tests/docs types the steps that use the unit and the compose file."""

import json
import re
import subprocess
import sys

from tests.support.programs import ROOT
from tests.teams.replicas import replicas

DOCKERFILE = (ROOT / "config/deploy/Dockerfile").read_text()


def test_the_image_is_built_from_files_that_exist():
    copied = [each for line in re.findall(r"(?m)^COPY (?!--)(.*) \S+$", DOCKERFILE) for each in line.split()]
    assert "pyproject.toml" in copied and all((ROOT / each).exists() for each in copied)


def test_the_images_health_check_tells_whether_it_serves(norns, tmp_path):
    check, image = (json.loads(each) for each in re.findall(r"CMD (\[.*\])", DOCKERFILE))

    def healthy(port):
        command = [sys.executable, "-c", check[2].replace("8765", str(port))]
        return subprocess.run(command, capture_output=True).returncode == 0

    with replicas(norns.env, tmp_path, *image[1:], "--host", "127.0.0.1", count=1) as (hub,):
        assert healthy(hub.port)
    assert not healthy(hub.port)
