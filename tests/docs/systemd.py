#!/usr/bin/python3
"""Stands in for `systemctl` and `systemd-run` on a `Machine`, where systemd has no control group to manage.

systemd's own programs verify and enable the unit. This starts its command with its user, folders and
environment. It applies none of the unit's sandboxing, and restarts nothing.
"""

import argparse
import configparser
import os
import pwd
import shlex
import shutil
import subprocess
import sys
from pathlib import Path


def start(command, settings, **streams):
    user = pwd.getpwnam(settings["User"])
    env = {"PATH": "/usr/bin:/bin", "HOME": user.pw_dir, "USER": user.pw_name}
    lines = Path(settings["EnvironmentFile"]).read_text().splitlines()
    env |= dict(each.split("=", 1) for each in [*shlex.split(settings.get("Environment", "")), *lines])
    return subprocess.Popen(
        command,
        env=env,
        cwd=settings.get("WorkingDirectory", "/"),
        umask=int(settings.get("UMask", "0022"), 8),
        user=user.pw_uid,
        group=settings.get("Group", user.pw_gid),
        extra_groups=[],
        **streams,
    )


def systemctl(parser):
    parser.add_argument("verb", choices=["enable"])
    parser.add_argument("--now", action="store_true", required=True)
    parser.add_argument("name")
    name = parser.parse_args().name
    file = Path(f"/etc/systemd/system/{name}.service")
    verified = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True)
    assert verified.returncode == 0 and file.name not in verified.stderr, verified.stderr
    subprocess.run([shutil.which("systemctl", path=os.defpath), "--root=/", "enable", name], check=True)
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(file)
    service = unit["Service"]
    state = Path("/var/lib", service["StateDirectory"])
    state.mkdir(int(service["StateDirectoryMode"], 8))
    shutil.chown(state, service["User"], service["Group"])
    with open(f"/run/{name}.log", "w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "start_new_session": True}
        process = start(shlex.split(service["ExecStart"]), service, **streams)
    Path(f"/run/{name}.pid").write_text(str(process.pid))


def systemd_run(parser):
    parser.add_argument("--pty", action="store_true", required=True)
    parser.add_argument("--uid", required=True)
    parser.add_argument("-p", action="append", default=[])
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    return start(given.command, {"User": given.uid, **dict(each.split("=", 1) for each in given.p)}).wait()


if __name__ == "__main__":
    programs = {"systemctl": systemctl, "systemd-run": systemd_run}
    sys.exit(programs[Path(sys.argv[0]).name](argparse.ArgumentParser()))
