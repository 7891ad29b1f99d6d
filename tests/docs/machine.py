"""A throwaway server for the steps that are typed as root: this system, seen from namespaces of its own.

Its root file system is read-only but for /etc and /var, whose changes stay in memory, and an empty /opt, /run and /tmp.
It sees none of this system's processes, and has no network but loopback.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import needs, unavailable

PYTHON = "/usr/bin/python3"
"""The system's, since the service's user may be unable to read the one that runs the tests."""

_UNSHARE = ["unshare", "--mount", "--pid", "--net", "--ipc", "--fork", "--kill-child", "--mount-proc"]
_BOOT = """
cp /etc/resolv.conf /etc/hosts .
for each in /run /tmp; do mount -n -t tmpfs tmpfs $each; done
for each in /etc /var; do
  mkdir -p /run/changes$each/{upper,work}
  mount -t overlay overlay -o lowerdir=$each,upperdir=/run/changes$each/upper,workdir=/run/changes$each/work $each
done
mount --no-canonicalize --bind opt /opt
mkdir -p "$PWD"
mount --no-canonicalize --bind . "$PWD"
mount -o remount,bind,ro /
cp --remove-destination resolv.conf hosts /etc
ip link set lo up
echo booted
read -r
"""


class Machine:
    """Only `folder` is shared with it, and `folder/opt` is its /opt."""

    def __init__(self, folder):
        if sys.platform != "linux" or os.geteuid():
            pytest.skip("Only root on Linux can make the namespaces in which these steps are safe")
        needs("unshare", "nsenter", "ip", "useradd", "systemctl", "systemd-analyze", PYTHON)
        if subprocess.call([PYTHON, "-c", "import ensurepip, tomllib"], stderr=subprocess.DEVNULL):
            unavailable(f"{PYTHON} is older than 3.11, or cannot make a virtual environment")
        self.folder, self.opt = folder, folder / "opt"
        programs = folder / "systemd"
        for each in (programs, self.opt):
            each.mkdir()
        for name in ("systemctl", "systemd-run"):
            shutil.copy(Path(__file__).with_name("systemd.py"), programs / name)
        self.path = f"{programs}:/usr/sbin:/usr/bin:/sbin:/bin"

    def __enter__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._init = subprocess.Popen([*_UNSHARE, "bash", "-ec", _BOOT], cwd=self.folder, text=True, **pipes)
        if (said := self._init.stdout.readline()) != "booted\n":
            unavailable(f"The namespaces could not be made: {said}{self._init.communicate()[0]}")
        return self

    def __exit__(self, *_):
        """When its first process ends, the kernel ends all others, and the mounts go with them."""
        self._init.communicate()

    def entering(self, cwd, online=False):
        """What goes before a command to run it there; if `online`, with this system's network."""
        spaces = {"mount": "mnt", "pid": "pid_for_children", "ipc": "ipc"} | (
            {} if online else {"net": "net"}
        )
        flags = [f"--{flag}=/proc/{self._init.pid}/ns/{name}" for flag, name in spaces.items()]
        return [shutil.which("nsenter"), *flags, "env", "--chdir", str(cwd)]

    def output(self, script):
        command = [*self.entering("/"), "bash", "-ec", script]
        return subprocess.check_output(command, env={"PATH": self.path}, text=True, timeout=120)
