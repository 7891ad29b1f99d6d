"""Real third-party servers, each in an environment of its own outside the project."""

import sys

from tests.support.programs import installed


def from_npm(package, version):
    """The folder that holds the package."""
    options = ["--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund", "--fetch-retries=0"]
    name = f"{package.rpartition('/')[2]}-{version}"
    return installed(name, ["npm", "install", *options, f"{package}@{version}"]) / "node_modules" / package


def from_pypi(package, version):
    """The Python that has the package."""
    python = "env/Scripts/python.exe" if sys.platform == "win32" else "env/bin/python"
    uv = [sys.executable, "-m", "uv"]
    create = [*uv, "venv", "--python", sys.executable, "env"]
    fill = [*uv, "pip", "install", "--compile-bytecode", "--python", python, f"{package}=={version}"]
    return installed(f"{package}-{version}", create, fill) / python
