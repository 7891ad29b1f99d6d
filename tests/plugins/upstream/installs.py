"""Real third-party servers, each in an environment of its own outside the project."""

import sys

from tests.support.programs import installed


def from_npm(package, version):
    """The folder that holds the package."""
    options = ["--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund", "--fetch-retries=0"]
    name = f"{package.rpartition('/')[2]}-{version}"
    return installed(name, ["npm", "install", *options, f"{package}@{version}"]) / "node_modules" / package


def from_pypi(package, version, *pins):
    """The Python that has the package. `pins` fix the versions of its dependencies."""
    python = "env/Scripts/python.exe" if sys.platform == "win32" else "env/bin/python"
    uv = [sys.executable, "-m", "uv"]
    create = [*uv, "venv", "--python", sys.executable, "env"]
    fill = [*uv, "pip", "install", "--compile-bytecode", "--python", python, f"{package}=={version}", *pins]
    return installed("-".join([package, version, *pins]), create, fill) / python


def mcp_server_git():
    # GitPython 3.3 refuses a git older than 2.52.
    return from_pypi("mcp-server-git", "2026.10.19", "gitpython==3.2.1")
