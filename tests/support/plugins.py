"""Plugins made on the spot."""

from pathlib import Path
from textwrap import dedent
from types import ModuleType

from norns_mcp.api import hookimpl


def plugin(*tools, **hooks):
    """For `norns.install`. Hooks are named without their `norns_`."""
    module = ModuleType("made")
    for name, function in {"tools": lambda: list(tools), **hooks}.items():
        setattr(module, f"norns_{name}", hookimpl(function))
    return module


def distribution(folder, name, source):
    """Lays out an installed plugin. Returns the environment in which a process finds it."""
    folder = Path(folder)
    record = folder / f"made_{name}-1.0.dist-info"
    record.mkdir(parents=True, exist_ok=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: made-{name}\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[norns.plugins]\n{name} = made_{name}\n")
    (folder / f"made_{name}.py").write_text("from norns_mcp.api import *\n" + dedent(source))
    return {"PYTHONPATH": str(folder)}
