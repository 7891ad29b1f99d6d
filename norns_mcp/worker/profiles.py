"""Which agent works a stage, and with which model: `config/profiles.toml`, changed by `hub.toml`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError, model_validator

from norns_mcp import paths
from norns_mcp.errors import Refusal, explain, near_miss, quoted
from norns_mcp.files import parse_toml, read_text
from norns_mcp.hub.settings import Settings
from norns_mcp.machine.definition import MAX_SECONDS
from norns_mcp.machine.schema import STRICT
from norns_mcp.values import Json


class Table(BaseModel):
    model_config = STRICT


T = TypeVar("T", bound=Table)
Words = list[str | list[str]]
"""A nested list is left out when a placeholder in it is empty."""

FOUND_ON_PATH = ("claude", "codex", "gemini", "opencode")


class Price(Table):
    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Model(Table):
    id: str | dict[str, str] | None = Field(None, description="The provider's id for it, or one by provider.")
    effort: str | None = Field(None, description="The reasoning effort, in the client's own words.")
    usd_per_million: Price | None = Field(None, description="For clients that report tokens but no cost.")


class Launch(Table):
    args: Words = Field(default=[], description="Arguments to put after `argv`.")
    env: dict[str, str] = Field(default={}, description="Environment variables to add.")
    files: dict[str, str | Json] = Field(
        default={}, description="Files to write under `{files}`; a table as JSON."
    )


class State(Table):
    paths: list[str] = Field(
        default=[], description="The client's folders and files. A confined run gets copies."
    )
    shown: list[str] = Field(
        default=[], description="Subfolders of those that it may read. It sees no other."
    )
    logins: list[str] = Field(
        default=[], description="JSON files in those folders whose renewed tokens are kept."
    )


class Profile(Launch):
    argv: Words = Field([], description="The program and its arguments. There is no shell.")
    connector: str | None = Field(
        None, description="Instead of `argv`: an `openai` connector to chat through."
    )
    cwd: str = Field("{workspace}", description="Where the program starts.")
    read_only: Launch = Field(Launch(), description="What is added for a stage that may not edit.")
    editing: Launch = Field(Launch(), description="What is added for any other stage.")
    sandbox: bool = Field(False, description="Confine the agent, and the checks and `setup` on its work.")
    state: State = Field(State(), description="What the client needs in the sandbox.")
    unnested: Launch = Field(
        Launch(), description="What is added in a sandbox that cannot hold the client's own."
    )
    mcp: bool = Field(True, description="False asks the agent to answer with its handoff as JSON.")
    output: Literal["text", "claude", "codex", "gemini", "opencode", "grok"] = "text"
    provider: str | None = Field(None, description="Chooses among a model's ids.")
    model: str | None = Field(None, description="A name from `[models]`, or the provider's own id.")
    effort: str | None = Field(None, description="Instead of the model's.")
    fallbacks: list[str] = Field([], description="Profiles to try, in order, when this one fails.")
    timeout: float = Field(3600, gt=0, le=MAX_SECONDS, description="Seconds after which the agent is ended.")
    max_turns: int = Field(50, ge=1, description="With `connector`: the most requests in one run.")

    @model_validator(mode="after")
    def _one_way_to_run(self) -> Self:
        if bool(self.argv) == bool(self.connector):
            raise ValueError("a profile needs either argv or connector")
        if self.argv and not isinstance(self.argv[0], str):
            raise ValueError("argv starts with the program")
        return self


@dataclass(frozen=True)
class Choice:
    """A profile with its model resolved."""

    name: str
    profile: Profile
    model: str | None
    effort: str | None
    price: Price | None

    @property
    def program(self) -> str:
        """The program to start, with `~` expanded, because no shell is involved."""
        return os.path.expanduser(str(self.profile.argv[0])) if self.profile.argv else ""


def _merged(base: Json, over: Json) -> Json:
    def one(old: Any, new: Any) -> Any:
        return _merged(old, new) if isinstance(old, dict) and isinstance(new, dict) else new

    return base | {key: one(base.get(key), value) for key, value in over.items()}


def _checked(kind: type[T], table: Json, where: str) -> T:
    for key in table.keys() - kind.model_fields.keys():
        hint = near_miss(key, [*kind.model_fields, "extends"])
        raise Refusal("invalid", f"hub.toml: [{where}] has the unknown key {quoted(key)}.{hint}")
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        raise Refusal("invalid", f"hub.toml: [{where}]: {explain(error)}.") from None


class Profiles:
    """`profile` and `model` come from the command line, and win over what boards and hub.toml say."""

    def __init__(self, settings: Settings, profile: str | None = None, model: str | None = None) -> None:
        path = paths.shipped("profiles.toml")
        shipped = parse_toml(read_text(path), path.name)
        self._tables = _merged(shipped["profiles"], settings.profiles)
        self._models = _merged(shipped["models"], settings.models)
        self._default, self._forced, self._model = settings.profile, profile, model

    def with_settings(self, settings: Settings) -> "Profiles":
        return Profiles(settings, self._forced, self._model)

    @cached_property
    def sandboxed(self) -> list[str]:
        """The profiles whose work is confined, as `stage_claim` takes them."""
        if self._forced:
            return ["*"] if self.confines(None) else []
        return [name for name in ("", *self._tables) if self.confines(name)]

    @property
    def unconfined(self) -> list[str]:
        """The profiles whose own agent runs with the user's rights. A broken one starts no agent."""
        found = []
        for name in self._tables:
            with suppress(Refusal):
                found += [] if self._choice(name, None).profile.sandbox else [name]
        return found

    def confines(self, named: str | None) -> bool:
        """Whether a stage that names this profile may get a confined agent. If the profile is broken, assume so."""
        try:
            return any(choice.profile.sandbox for choice in self.chain(self.name_for(named)))
        except Refusal:
            return True

    def name_for(self, named: str | None) -> str:
        """Choose the profile's name. `named` is the one that the stage or its board asks for."""
        choices = (self._choice(each, None) for each in FOUND_ON_PATH)
        installed = (each.name for each in choices if shutil.which(each.program))
        if name := self._forced or named or self._default or next(installed, None):
            return name
        raise Refusal(
            "unavailable",
            f"There is no agent to start. Install one of {', '.join(FOUND_ON_PATH)}, or set `profile` in hub.toml.",
        )

    def chain(self, name: str) -> list[Choice]:
        """The profile, and then its fallbacks and theirs, each once."""
        return list(self._walk(name, self._model, set()))

    def _walk(self, name: str, model: str | None, seen: set[str]) -> Iterator[Choice]:
        if name not in seen:
            seen.add(name)
            yield (choice := self._choice(name, model))
            for fallback in choice.profile.fallbacks:
                yield from self._walk(fallback, None, seen)

    def _table(self, name: str, extending: tuple[str, ...] = ()) -> Json:
        if not isinstance(name, str) or name not in self._tables:
            hint = near_miss(str(name), self._tables) or f" The profiles: {', '.join(self._tables)}."
            raise Refusal("not_found", f"There is no profile {quoted(name)}.{hint}")
        if name in extending:
            raise Refusal("invalid", f"hub.toml: [profiles.{name}] extends itself. Break the circle.")
        table = dict(self._tables[name])
        parent = table.pop("extends", None)
        return _merged(self._table(parent, (*extending, name)), table) if parent else table

    def _choice(self, name: str, model_name: str | None) -> Choice:
        profile = _checked(Profile, self._table(name), f"profiles.{name}")
        model_name = model_name or profile.model
        table = self._models.get(model_name or "", {})
        model = _checked(Model, {"id": model_name, **table}, f"models.{model_name}")
        model_id = model.id.get(profile.provider or name) if isinstance(model.id, dict) else model.id
        return Choice(name, profile, model_id, profile.effort or model.effort, model.usd_per_million)
