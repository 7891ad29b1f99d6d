import os
import shutil
import subprocess

import pytest

from tests.clients import installs, sealed
from tests.support.programs import unavailable


@pytest.fixture
def bare_env(tmp_path):
    """A PATH and an empty HOME: nothing of the user's own settings or keys."""
    if not shutil.which("unshare") or subprocess.run([*sealed.UNSHARE, "true"]).returncode:
        unavailable("the real clients run only in a network of their own, which needs unshare")
    for name in ("bin", "user"):
        (tmp_path / name).mkdir()
    folders = [tmp_path / "bin", installs.node(), os.path.dirname(shutil.which("git")), os.defpath]
    return {"PATH": os.pathsep.join(map(str, folders)), "HOME": str(tmp_path / "user"), "LANG": "C.UTF-8"}
