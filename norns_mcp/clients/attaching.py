"""The changes to files that attach a client or detach it. All are worked out before any is made."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from norns_mcp import installation, paths
from norns_mcp.clients.documents import Document, document
from norns_mcp.clients.entries import AGENTS_JOINED_BY, URL_KEYS, argv_of, entry_for, flag, server_argv
from norns_mcp.clients.facts import SCOPES, SERVER, Approval, Client, known
from norns_mcp.clients.hooks import installing
from norns_mcp.errors import Refusal, Way
from norns_mcp.files import read_text, write_private
from norns_mcp.values import Json

MAX_CONFIG = 64 << 20
"""Claude Code keeps its history in the same file as its servers."""

_STAMP = "\n<!-- From `norns setup`, which leaves this file alone once you edit it. {} -->\n"

# The first pattern is for a project that ignores all of .norns: nothing inside an ignored folder can be un-ignored.
_UNIGNORED = ("!/.norns/", "!/.norns/worktrees/", "!/.norns/evidence/")
_UNIGNORE_HEADING = "# From `norns setup`: agents work in these folders, which git ignores."


def _read(path: Path) -> str | None:
    return read_text(path, MAX_CONFIG) if os.path.exists(path) else None


def _same_file(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _stamped(skill: str) -> str:
    return skill + _STAMP.format(hashlib.sha256(skill.encode()).hexdigest()[:12])


def _is_untouched(skill: str) -> bool:
    return _stamped(re.sub(r"\n<!--.*-->\n\Z", "", skill)) == skill


def _without_unignored(text: str) -> str:
    """An ignore file without the block that setup added. The same patterns elsewhere are the user's."""
    patterns = "|".join(map(re.escape, _UNIGNORED))
    return re.sub(rf"(?m)^{re.escape(_UNIGNORE_HEADING)}(\n({patterns})$)*\n?", "", text)


@dataclass(frozen=True)
class Change:
    path: Path
    old: str | None
    new: str | None
    why: str = ""
    """For a file whose name does not say what it has to do with Norns."""

    @property
    def action(self) -> str:
        return "create" if self.old is None else "delete" if self.new is None else "update"


class Plan:
    def __init__(self, scope: str, project: Path) -> None:
        self.scope, self.project = scope, project
        self._configs: dict[Path, tuple[str | None, str, Document]] = {}
        self._texts: dict[Path, Change] = {}
        self._known = known()

    def _config(self, path: Path) -> Document:
        """One document for each file, however many links lead to it."""
        path = next((each for each in self._configs if _same_file(each, path)), path)
        if path not in self._configs:
            config = document((text := _read(path)) or "", str(path))
            self._configs[path] = text, config.text, config
        return self._configs[path][2]

    def _readers(self, path: Path) -> dict[str, Path]:
        """The clients whose config is this file, each with its own path to it."""
        own = {name: client.path(self.scope, self.project) for name, client in self._known.items()}
        return {name: each for name, each in own.items() if _same_file(each, path)}

    def _places(self, client: Client) -> list[tuple[Path, list[str]]]:
        """The file and the key of the client's entry; then those that it used to have."""
        places = [(client.path(self.scope, self.project), [client.servers, SERVER])]
        if former := client.former:
            places.append(
                (client.path(self.scope, self.project, former["files"]), [former["servers"], SERVER])
            )
        return places

    def _written_for(self, path: Path, entry: Json) -> list[str] | None:
        """The clients that an entry's `--agent` names. None if the user chose that name."""
        names = (flag(argv_of(entry), "--agent") or "").split(AGENTS_JOINED_BY)
        return names if set(names) <= self._readers(path).keys() else None

    def _entries(self, client: Client) -> Iterator[tuple[Path, Json]]:
        for path, at in self._places(client):
            if (entry := self._config(path).get(at, dict)) is not None:
                yield path, entry

    def read_by(self, client: Client) -> Json | None:
        """The entry that the client finds, even if it was written for another that shares its file."""
        return next((entry for _, entry in self._entries(client)), None)

    def located(self, client: Client) -> tuple[Path, Json] | None:
        """The entry that attaches this client, and its file."""
        for path, entry in self._entries(client):
            if client.name in (self._written_for(path, entry) or [client.name]):
                return path, entry
        return None

    def entry(self, client: Client) -> Json | None:
        return found[1] if (found := self.located(client)) else None

    def _move_former_entry(self, client: Client) -> None:
        (path, at), *former = self._places(client)
        for source, key in former:
            if (entry := self._config(source).get(key, dict)) is not None:
                self._config(source).drop(key)
                if self._config(path).get(at, dict) is None:
                    self._config(path).put(at, entry)

    def attach(self, client: Client, home: Path, board: str | None) -> None:
        if installation.is_temporary():
            way = Way(terminal=f"Install it, and run this again: {installation.install_command()}")
            raise Refusal("unavailable", "Norns runs from a cache, and a client would lose it.", way)
        self._move_former_entry(client)
        path, old = client.path(self.scope, self.project), self.read_by(client) or {}
        others = self._written_for(path, old)
        agent = AGENTS_JOINED_BY.join(sorted({*others, client.name})) if others else None
        if len(self._readers(path)) > 1:
            client = client.sharing()
        if old.keys() & URL_KEYS:
            fix = f"To use this home instead, run `norns setup {client.name} --remove` first."
            raise Refusal("conflict", f"{path} attaches a Norns hub by its URL. {fix}")
        config, at = self._config(path), [client.servers, SERVER]
        if client.variables:
            config.get([*at, client.variables["key"]], list if client.variables["form"] == "list" else dict)
        entry = entry_for(client, server_argv(home, client, board, argv_of(old), agent), old)
        for key, value in client.defaults.items():
            if config.get([key]) is None:
                config.put([key], value)
        if not old:
            config.put(at, entry)
        for key, value in entry.items():
            config.put([*at, key], value)
        self._skill(client, _stamped(read_text(paths.shipped("skill", "SKILL.md"))))
        self._ignore(client.personal)
        self._unignore_worktrees(client)

    def hooks_path(self, client: Client) -> Path:
        return client.path(self.scope, self.project, client.hooks.files)

    def install_hooks(self, client: Client, home: Path, board: str | None) -> None:
        path = self.hooks_path(client)
        if not client.hooks.script:
            installing.install(self._config(path), client, installing.entries(client, home, board))
        elif (old := _read(path)) is None or installing.is_ours(old):
            self._texts[path] = Change(path, old, installing.script(client, home, board))
        else:
            raise Refusal("conflict", f"{path} is not from Norns. Rename it, or add --no-hooks.")

    def remove_hooks(self, client: Client) -> None:
        path = self.hooks_path(client)
        if not client.hooks.script:
            installing.remove(self._config(path), client)
        elif (old := _read(path)) and installing.is_ours(old):
            self._texts[path] = Change(path, old, None)

    def hooks_state(self, client: Client, home: Path, board: str | None) -> installing.State:
        path = self.hooks_path(client)
        return installing.state(_read(path) or "", str(path), client, home, board)

    def hides_worktrees(self, client: Client) -> bool:
        """Whether the client's tools would skip the cards' worktrees in this project as ignored."""
        found = paths.repository(self.project)
        if not (client.ignore and found and not found.card):
            return False
        return not set(_UNIGNORED) <= set((_read(self.project / client.ignore) or "").splitlines())

    def _unignore_worktrees(self, client: Client) -> None:
        """Done in the user's scope too, because only a project has an ignore file."""
        if client.ignore and self.hides_worktrees(client):
            old = _read(path := self.project / client.ignore)
            lines = [*_without_unignored(old or "").splitlines(), _UNIGNORE_HEADING, *_UNIGNORED, ""]
            why = "so that the agent can read cards' worktrees"
            self._texts[path] = Change(path, old, "\n".join(lines), why)

    def _restore_ignore_file(self, client: Client) -> None:
        others = (Plan(scope, self.project) for scope in SCOPES if scope != self.scope)
        if client.ignore and not any(other._may_use(client) for other in others):
            old = _read(path := self.project / client.ignore)
            if old and (new := _without_unignored(old)) != old:
                self._texts[path] = Change(path, old, new if new or path.is_symlink() else None)

    def _ignore(self, names: list[str]) -> None:
        found = paths.repository(self.project)
        if names and found and Path(found.main, ".git").is_dir():
            old = _read(path := Path(found.main, ".git", "info", "exclude"))
            lines = ((self._texts[path].new if path in self._texts else old) or "").splitlines()
            if missing := [f"/{name}" for name in names if f"/{name}" not in lines]:
                why = f"so that git ignores your personal {' and '.join(names)}"
                self._texts[path] = Change(path, old, "\n".join([*lines, *missing, ""]), why)

    def _approvals(self, client: Client) -> list[tuple[Document, Approval]]:
        return [
            (self._config(client.path(self.scope, self.project, rule.get("files"))), rule)
            for rule in client.approvals
            if self.scope in rule.get("files", client.files)
        ]

    def is_approved(self, client: Client) -> bool:
        return all(_holds(config, rule) for config, rule in self._approvals(client))

    def approve(self, client: Client) -> None:
        for config, rule in self._approvals(client):
            if "add" in rule:
                config.add(rule["key"], rule["add"])
            else:
                if isinstance(for_all := config.get(rule["key"][:-1]), str):
                    # opencode's short form of one rule for every tool.
                    config.put(rule["key"][:-1], {"*": for_all})
                config.put(rule["key"], rule["set"])

    def detach(self, client: Client) -> None:
        self.remove_hooks(client)
        for config, rule in self._approvals(client):
            if _holds(config, rule) and "add" in rule:
                config.discard(rule["key"], rule["add"])
            elif _holds(config, rule):
                config.drop(rule["key"])
        for path, at in self._places(client):
            self._leave_entry(client, path, at)
        config = self._config(client.path(self.scope, self.project))
        for key, value in client.defaults.items():
            if config.get([key]) == value:
                config.drop([key])
        if not any(self._may_use(other) for other in self._known.values() if other.skills == client.skills):
            self._skill(client, None)
        self._restore_ignore_file(client)

    def _leave_entry(self, client: Client, path: Path, at: list[str]) -> None:
        """The entry stays if another client shares it."""
        config = self._config(path)
        entry = config.get(at)
        names = (isinstance(entry, dict) and self._written_for(path, entry)) or []
        if staying := AGENTS_JOINED_BY.join(name for name in names if name != client.name):
            before = AGENTS_JOINED_BY.join(names)
            words = argv_of(entry)[1:]
            renamed = [staying if pair == ("--agent", before) else pair[1] for pair in pairwise(["", *words])]
            config.put([*at, "args"], renamed)
        else:
            config.drop(at)

    def has_clients(self) -> bool:
        return any(map(self._may_use, self._known.values()))

    def _may_use(self, client: Client) -> bool:
        try:
            return self.entry(client) is not None
        except Refusal:
            return True

    def _skill(self, client: Client, text: str | None) -> None:
        path = client.skill_path(self.scope, self.project)
        if (old := _read(path)) is None or _is_untouched(old):
            self._texts[path] = Change(path, old, text)

    def _is_linked(self, path: Path) -> bool:
        return any(each.is_symlink() for each in (path, *self._readers(path).values()))

    def changes(self) -> list[Change]:
        configs = [
            Change(path, old, None if config.is_empty and not self._is_linked(path) else config.text)
            for path, (old, parsed, config) in self._configs.items()
            if config.text != parsed
        ]
        return [each for each in (*configs, *self._texts.values()) if each.old != each.new]

    def carry_out(self) -> None:
        changes = self.changes()
        for blocking in (up for each in changes for up in each.path.parents if os.path.isfile(up)):
            raise Refusal("conflict", f"{blocking} is a file, where a folder is needed. Move it away first.")
        for change in changes:
            try:
                if change.new is None:
                    self._delete(change.path)
                else:
                    self._write(change.path.resolve(), change.new)
            except OSError as error:
                why = f"Cannot change {change.path}: {error.strerror}."
                raise Refusal("unavailable", f"{why} Mend that, and run this again.") from None

    def _write(self, path: Path, text: str) -> None:
        mode = 0o644 if self.scope == "project" else 0o600
        if path.exists():
            mode = path.stat().st_mode
            if b"\r\n" in path.read_bytes():
                text = text.replace("\n", "\r\n")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_private(path, text)
        path.chmod(mode)

    def _delete(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        top = self.project if self.scope == "project" else Path.home()
        with suppress(OSError):
            for folder in path.parents:
                if top in folder.parents:
                    folder.rmdir()


def _holds(config: Document, rule: Approval) -> bool:
    if not isinstance(parent := config.get(rule["key"][:-1]), dict):
        return False
    found: Any = parent.get(rule["key"][-1])
    return isinstance(found, list) and rule["add"] in found if "add" in rule else bool(found == rule["set"])
