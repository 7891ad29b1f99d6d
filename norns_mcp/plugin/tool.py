"""A tool is one typed function: its schema and its argument checks come from the signature."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, get_args, get_type_hints

import orjson

from norns_mcp.errors import Refusal, explain, near_miss, quoted
from norns_mcp.plugin.coroutines import synchronous
from norns_mcp.values import Json, check_value

if TYPE_CHECKING:
    from pydantic import BaseModel

    from norns_mcp.plugin.call import Call
    from norns_mcp.plugin.contracts import Preview
from norns_mcp.plugin.schemas import flatten, short_object, type_of

Effect = Literal["read", "write", "remote"]

_SENT_AS_TEXT = {"object", "array", "integer", "number", "boolean"}
_PLAIN_TYPES = ("str", "int", "float", "bool")


@dataclass(eq=False)
class Tool:
    """Made by `@tool`. Build one directly, with `schema`, for a function that takes `**arguments`."""

    function: Callable[..., Any]
    """Takes the `Call`, and then the arguments as keywords."""
    name: str
    """Without the plugin's or the connector's name, which Norns puts in front."""
    description: str
    """What a model reads."""
    effect: Effect
    """`read`, `write` (to Norns or the workspace) or `remote` (to an outside system)."""
    connector: str | None = None
    """The kind that `call.connector()` returns."""
    resolve: Callable[[Call, Json], Json] | None = None
    """Fills in a remote write's defaults before a human sees it."""
    reconcile: Callable[[Call, Json], Any] | None = None
    """Looks for a remote write whose outcome was lost."""
    lobby: bool = False
    """It needs no lease and no grant."""
    inline: bool = False
    """It only calls Norns and never blocks, so it may run without a thread."""
    timeout: float = 120
    """Seconds after which the agent is told that it gave no answer."""
    schema: Json | None = None
    """The arguments' JSON Schema, instead of one from the signature. The function must then check them itself."""
    preview: Callable[[Call, Json], Preview] | None = None
    """Says what a remote write would do."""
    listed: bool = True
    """False keeps a lobby tool out of the default tool list."""
    in_workspace: bool = False
    """It needs the stage's files as the agent has left them."""
    internal: bool = False
    """A remote write that only `context.send` makes. No stage can grant it."""
    repeatable: bool = False
    """An internal write that does no harm if it arrives twice. If it is lost, it is sent again, and nobody is asked."""

    def __post_init__(self) -> None:
        if self.effect not in get_args(Effect):
            raise TypeError(f"{self.name}: effect must be 'read', 'write' or 'remote'")
        if self.effect == "remote" and (self.lobby or self.inline):
            raise TypeError(f"{self.name}: a remote write can be neither a lobby tool nor inline")
        if self.internal and self.effect != "remote":
            raise TypeError(f"{self.name}: only a remote write can be internal")
        if self.repeatable and not self.internal:
            raise TypeError(f"{self.name}: only an internal write can be repeatable")
        self._run = synchronous(self.function)
        # A coroutine's own event loop cannot run on the server's.
        self.inline = self.inline and self._run is self.function
        self.resolve = self.resolve and synchronous(self.resolve)
        self.reconcile = self.reconcile and synchronous(self.reconcile)
        self.preview = self.preview and synchronous(self.preview)

    def __call__(self, call: Any, /, **arguments: Any) -> Any:
        return self._run(call, **arguments)

    @cached_property
    def _model(self) -> type[BaseModel]:
        from pydantic import ConfigDict, Field, create_model

        signature = list(inspect.signature(self.function).parameters.values())
        call, parameters = signature[:1], signature[1:]
        if not call or inspect.formatannotation(call[0].annotation).strip("'") in _PLAIN_TYPES:
            raise TypeError(f"{self.name}: a tool's first parameter is the Call")
        if any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters):
            raise TypeError(f"{self.name}: a tool names each of its arguments")
        # Without the first parameter's annotation, which may be imported only for type checkers.
        written = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
        scope = getattr(inspect.unwrap(self.function), "__globals__", {})
        hints = get_type_hints(SimpleNamespace(__annotations__=written), scope, include_extras=True)
        # Aliases let an argument be called `json`, `copy` or `schema`, which BaseModel has taken.
        fields: dict[str, Any] = {
            f"arg_{each.name}": (
                hints.get(each.name, Any),
                Field(... if each.default is each.empty else each.default, alias=each.name),
            )
            for each in parameters
        }
        return create_model(self.name, __config__=ConfigDict(strict=True, extra="forbid"), **fields)

    @cached_property
    def input_schema(self) -> Json:
        """Flat, as every client accepts it: no references, unions or nulls."""
        if self.schema is not None:
            return {"type": "object", "properties": {}, **self.schema}
        schema = self._model.model_json_schema()
        flat = flatten(schema, schema.get("$defs", {}))
        flat.pop("additionalProperties", None)
        return flat

    @cached_property
    def signature(self) -> str:
        """A short form of the arguments: `{path, limit?: int}`. One with no type is text.

        A function's `cursor` is left out, because `stage_call` takes it and a result offers it. A `cursor`
        in an explicit `schema` stays, since it may mean something else.
        """
        properties = dict(self.input_schema["properties"])
        if self.schema is None:
            properties.pop("cursor", None)
        return short_object({**self.input_schema, "properties": properties})

    def parse(self, arguments: Json) -> Json:
        """Checks what an agent sent. Returns it as JSON values, without the nulls that mean "omitted"."""
        properties = self.input_schema["properties"]
        given = {}
        for name, value in arguments.items():
            if name not in properties and self.schema is None:
                raise self._misused(f"Unknown argument {quoted(name)}.{near_miss(name, properties)}")
            if isinstance(value, str) and type_of(properties.get(name)) in _SENT_AS_TEXT:
                with suppress(ValueError, RecursionError):
                    value = json.loads(value)
            if value is not None or self.schema is not None:
                given[name] = value
        check_value(given, "the arguments")
        return given

    def bind(self, arguments: Json) -> Json:
        """Turns parsed arguments into the function's keyword arguments."""
        if self.schema is not None:
            return arguments
        from pydantic import ValidationError

        try:
            model = self._model.__pydantic_validator__.validate_json(orjson.dumps(arguments))
        except ValidationError as error:
            raise self._misused(f"{explain(error)}.") from None
        return {name[4:]: value for name, value in vars(model).items()}

    def _misused(self, problem: str) -> Refusal:
        return Refusal("invalid", f"{problem} The arguments are {self.signature}.")


def tool(
    *,
    effect: Effect,
    name: str | None = None,
    connector: str | None = None,
    resolve: Callable[[Call, Json], Json] | None = None,
    reconcile: Callable[[Call, Json], Any] | None = None,
    lobby: bool = False,
    inline: bool = False,
    timeout: float = 120,
    preview: Callable[[Call, Json], Preview] | None = None,
    listed: bool = True,
    in_workspace: bool = False,
    internal: bool = False,
    repeatable: bool = False,
) -> Callable[[Callable[..., Any]], Tool]:
    """Makes a tool of a function, sync or async, whose first parameter is the `Call`.

    effect: "read", "write" (to Norns or its workspace) or "remote" (to an outside system).
    connector: the kind that `call.connector()` returns.
    resolve: for a remote write, fills in the defaults when it is held, so that the human sees exactly what
        will be sent. It takes and returns the function's arguments, and may read but not write.
    reconcile: looks for a remote write whose outcome was lost. Returns its result, or None if it cannot
        find it. A `Refusal` from the tool itself means that nothing was written, unless its code is
        `outcome_unknown`; any other exception leaves the outcome unknown.
    preview: for a remote write, says what it would do with the resolved arguments. The request shows that.
    lobby: the tool needs no lease and no grant.
    listed: false keeps a rarely used lobby tool out of the default tool list. It is called through `stage_call`.
    internal: a remote write that only `context.send` makes. No stage can grant it.
    repeatable: an internal write that does no harm if it arrives twice, such as setting a status. If its outcome is
        lost and `reconcile` does not find it, it counts as never sent, and nobody is asked.
    inline: the tool only calls Norns and never blocks, so it may run without a thread of its own.
    in_workspace: the tool needs the stage's files. If those are on a laptop, it runs there once the hub has allowed
        the call; a remote write runs on the hub, after `norns_share`.
    timeout: seconds after which the agent is told that the tool gave no answer.
    """

    def make(function: Callable[..., Any]) -> Tool:
        description = " ".join((function.__doc__ or "").split())
        called = name or function.__name__
        return Tool(
            function,
            called,
            description,
            effect,
            connector,
            resolve,
            reconcile,
            lobby,
            inline,
            timeout,
            preview=preview,
            listed=listed,
            in_workspace=in_workspace,
            internal=internal,
            repeatable=repeatable,
        )

    return make
