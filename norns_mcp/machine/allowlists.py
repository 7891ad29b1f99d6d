"""What an allowlist entry covers."""

from fnmatch import fnmatchcase

GROUPS = {"norns": ("board", "card", "machine", "git")}


def allows(entry: str, tool: str, owners: tuple[str, ...]) -> bool:
    """Whether one allowlist entry covers a tool."""
    return entry in owners or owners[0] in GROUPS.get(entry, ()) or fnmatchcase(tool, entry)
