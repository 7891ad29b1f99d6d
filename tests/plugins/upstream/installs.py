"""Real third-party programs, each installed once into a cache outside the project."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

CACHE = Path(tempfile.gettempdir()) / f"norns-tests-{Path.home().name}"


class Missing(Exception):
    """The installer or its registry is absent."""


def _install(package, commands):
    folder = CACHE / re.sub(r"[^\w.]+", "-", package).strip("-")
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            for command in commands(folder):
                try:
                    subprocess.run(
                        command, check=True, capture_output=True, timeout=180, stdin=subprocess.DEVNULL
                    )
                except (OSError, subprocess.SubprocessError) as error:
                    raise Missing(f"{package} could not be installed: {error}") from None
            (folder / "installed").touch()
    return folder


def from_npm(package):
    """The folder that holds the package."""
    if not (npm := shutil.which("npm")):
        raise Missing("npm is not installed")
    quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--fetch-retries=0"]
    folder = _install(package, lambda folder: [[npm, "install", "--prefix", folder, *quiet, package]])
    return folder / "node_modules" / package.rpartition("@")[0]


def from_pypi(package):
    """The Python of an environment that holds the package."""
    python = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
    uv = [sys.executable, "-m", "uv"]

    def commands(folder):
        yield [*uv, "venv", "--clear", "--python", sys.executable, folder]
        yield [*uv, "pip", "install", "--compile-bytecode", "--python", folder / python, package]

    return _install(package, commands) / python
