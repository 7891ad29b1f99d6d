"""What Norns knows about each client, read from `config/clients.toml`."""

import os
import sys
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from norns_mcp import paths
from norns_mcp.files import parse_toml, read_text
from norns_mcp.values import Json

SERVER = "norns"
SCOPES = ("project", "user")

Files = dict[str, list[str]]
Hook = Literal["guard", "tie", "wake", "start"]


class FormerPlace(TypedDict):
    """Where an earlier release put the client's entry."""

    files: Files
    servers: str


class Variables(TypedDict):
    """How an entry names the environment variables that its server needs."""

    key: str
    form: str
    """`list`, or a template in which NAME stands for the variable."""


class Approval(TypedDict):
    """A setting that lets the client call Norns's tools without asking. It has either `set` or `add`."""

    key: list[str]
    files: NotRequired[Files]
    set: NotRequired[str | bool]
    add: NotRequired[str]


@dataclass(frozen=True)
class Hooks:
    """A client's `hooks` table."""

    files: Files
    edit_tools: str
    shell_tools: str
    wait_seconds: int
    answers: dict[Hook, Json]
    entries: dict[str, Json] = field(default_factory=dict)
    script: str | None = None
    defaults: Json = field(default_factory=dict)
    knows_shell_folder: bool = False
    foreign: list[str] = field(default_factory=list)
    note: str = ""

    @property
    def guarded_tools(self) -> str:
        return f"^({self.edit_tools}|{self.shell_tools})$"

    @property
    def wakes_by_status(self) -> bool:
        return "wake" not in self.answers


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    files: Files
    servers: str
    next: str
    hooks: Hooks
    former: FormerPlace | None = None
    moved_by: dict[str, dict[str, str]] = field(default_factory=dict)
    entry: Json = field(default_factory=dict)
    defaults: Json = field(default_factory=dict)
    personal: list[str] = field(default_factory=list)
    ignore: str | None = None
    joined: bool = False
    folder: str | None = None
    variables: Variables | None = None
    withholds: list[str] = field(default_factory=list)
    skills: str = ".agents/skills"
    approvals: list[Approval] = field(default_factory=list)
    approval_note: str = ""
    max_tools: int | None = None
    max_name: int | None = None

    def path(self, scope: str, project: Path, files: Files | None = None) -> Path:
        files = files or self.files
        found = [self._resolve(name, project) for name in files.get(f"{scope}-{sys.platform}", files[scope])]
        return next((path for path in found if os.path.exists(path)), found[0])

    def skill_path(self, scope: str, project: Path) -> Path:
        folder = self.skills if scope == "project" else f"~/{self.skills}"
        return self._resolve(f"{folder}/{SERVER}/SKILL.md", project)

    def _resolve(self, name: str, project: Path) -> Path:
        for variable, moves in self.moved_by.items():
            for start, replacement in moves.items():
                if os.environ.get(variable) and Path(name).is_relative_to(start):
                    return Path(os.environ[variable], replacement, Path(name).relative_to(start))
        return project / Path(name).expanduser()

    def sharing(self) -> "Client":
        """This client, limited to what the other readers of its file understand."""
        return replace(self, folder=None, variables=self.variables and Variables(key="env", form="${NAME}"))


def known() -> dict[str, Client]:
    path = paths.shipped("clients.toml")
    tables = parse_toml(read_text(path), path.name)
    return {name: Client(name, hooks=Hooks(**facts.pop("hooks")), **facts) for name, facts in tables.items()}


@cache
def project_files() -> list[str]:
    found = set()
    for client in known().values():
        lists = (client.files, client.hooks.files, *(rule.get("files", {}) for rule in client.approvals))
        found |= {name for files in lists for name in files.get("project", ())}
        found.update(filter(None, [f"{client.skills}/{SERVER}/SKILL.md", client.ignore]))
    return sorted(found)
