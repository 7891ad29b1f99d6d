"""What the machine editor is told about a definition that has not been saved yet."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cache, lru_cache
from typing import Any
from xml.etree.ElementTree import Element

import orjson
from pydantic import BaseModel, ValidationError

from norns_mcp.errors import Refusal
from norns_mcp.hub import boards
from norns_mcp.hub.hub import Hub
from norns_mcp.machine import validation
from norns_mcp.machine.definition import Board, Stage
from norns_mcp.machine.diagram import graph, svg
from norns_mcp.machine.validation import Problem
from norns_mcp.values import Json, dumps

_DRAWN = ("name", "kind", "gate", "next", "route", "reject", "hold")


def catalogue(hub: Hub) -> Json:
    """The tools that an allowlist can name, and the keys that a board and a stage can have."""
    installed = boards.installed(hub)
    tools = [
        {
            "name": name,
            "group": entry.owners[-1],
            "effect": entry.tool.effect,
            "about": " ".join(entry.tool.description.split())[:200],
        }
        for name, entry in hub.catalogue.entries.items()
    ]
    return {
        "tools": tools,
        "board_keys": _keys([Board, *installed.board_keys]),
        "stage_keys": _keys([Stage, *installed.stage_keys]),
    }


def _keys(models: list[type[BaseModel]]) -> Json:
    return {key: schema for model in models for key, schema in _properties(model).items()}


@cache
def _properties(model: type[BaseModel]) -> Json:
    found: Json = model.model_json_schema()["properties"]
    return found


def preview(hub: Hub, definition: Json) -> Json:
    """`picture` is None while the lines cannot be drawn."""
    problems = validation.problems(definition, boards.installed(hub))
    entries = {entry for table in _tables(definition) for entry in _allowlist(table)}
    return {
        "problems": [asdict(problem) for problem in problems],
        "warnings": [asdict(warning) for warning in _missing_connectors(hub, definition)],
        "covers": {entry: list(hub.catalogue.granted([entry])) for entry in entries},
        "picture": _picture(dumps([_drawn(table) for table in _tables(definition)[1:]])),
    }


def _tables(definition: Json) -> list[Json]:
    stages = definition.get("stage")
    return [
        definition,
        *(each for each in (stages if isinstance(stages, list) else ()) if isinstance(each, dict)),
    ]


def _allowlist(table: Json) -> list[str]:
    values = [table.get(key) for key in ("tools", "lobby", "tool")]
    listed = [entry for value in values for entry in (value if isinstance(value, list) else [value])]
    return [entry for entry in listed if isinstance(entry, str)]


def _drawn(table: Json) -> Json:
    """Only what the picture shows, so that editing another key neither redraws it nor takes it away."""
    return {key: table[key] for key in _DRAWN if key in table} | {
        "checks": "auto" if table.get("checks") else []
    }


@lru_cache(maxsize=16)
def _picture(stages: str) -> list[Any] | None:
    try:
        board = Board.model_validate({"name": "this board", "prefix": "B", "stage": orjson.loads(stages)})
    except ValidationError:
        return None
    targets = {to for stage in board.stage for line in board.lines_of(stage) for to in line}
    distinct = len(board.position) == len(board.stage) + 1
    return _tree(svg.draw(graph.of(board))) if distinct and targets <= board.position.keys() else None


def _tree(element: Element) -> list[Any]:
    """The page builds elements from this, and so never parses markup."""
    return [element.tag, element.attrib, element.text or "", *map(_tree, element)]


def _missing_connectors(hub: Hub, definition: Json) -> Iterator[Problem]:
    for table in _tables(definition):
        choices = [each.get("connectors") for each in (definition, table)]
        chosen = {
            kind: str(name) for each in choices if isinstance(each, dict) for kind, name in each.items()
        }
        granted = hub.catalogue.granted(_allowlist(table)).values()
        stage, key = (None, "lobby") if table is definition else (str(table.get("name")), "tools")
        for kind, plugin in sorted(
            {(each.kind, each.plugin) for each in granted if each.kind and not each.connector}
        ):
            try:
                hub.connectors.choose(kind, chosen.get(kind), plugin)
            except Refusal:
                yield Problem(stage, key, _advice(hub, kind, chosen.get(kind)))


def _advice(hub: Hub, kind: str, chosen: str | None) -> str:
    names = [name for name, row in hub.connectors.rows.items() if row.kind == kind]
    if names and not chosen:
        return f"None of the {kind} connectors ({', '.join(names)}) can be used until `connectors` names one."
    which = f"{kind} connector '{chosen}'" if chosen else f"{kind} connector"
    return f"The {which} is missing, so its tools will fail. Add it in Settings."


def require_stages(definition: Json) -> None:
    """The least that a definition needs to be compared with another: no nulls, and stages with names of their own."""
    names = {table["name"] for table in _tables(definition)[1:] if isinstance(table.get("name"), str)}
    stages = definition.get("stage")
    if not (isinstance(stages, list) and len(names) == len(stages)) or _has_null(definition):
        raise Refusal("invalid", "Give each stage a name of its own, and leave out any null.")


def _has_null(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_has_null, items))


def merge(base: Json, mine: Json, theirs: Json) -> tuple[Json, list[str]]:
    """Both sides' changes to `base`, and the places that both changed, where mine is kept."""
    clashes: list[str] = []
    old, own, other = ({table["name"]: table for table in each["stage"]} for each in (base, mine, theirs))
    stages = {
        name: _merged_keys(old.get(name, {}), own[name], other[name], f"{name}: ", clashes)
        for name in own.keys() & other.keys()
    }
    for name, table in (*own.items(), *other.items()):
        # One side lacks it: it is new, or dropped. A dropped stage that the other side edited is kept.
        if name not in stages and table != old.get(name):
            stages[name] = table
            clashes += [f"{name}: removed on one side and edited on the other"] * (name in old)
    reordered = [name for name in own if name in old] != [name for name in old if name in own]
    first, second = (own, other) if reordered else (other, own)
    order, at = list(first), 0
    for name in second:
        if name not in order:
            order.insert(at, name)
        at = order.index(name) + 1
    top = _merged_keys(base | {"stage": []}, mine | {"stage": []}, theirs | {"stage": []}, "", clashes)
    return {**top, "stage": [stages[name] for name in order if name in stages]}, sorted(clashes)


def _merged_keys(base: Json, mine: Json, theirs: Json, place: str, clashes: list[str]) -> Json:
    merged = {}
    for key in {**theirs, **mine}:
        old, own, other = base.get(key), mine.get(key), theirs.get(key)
        if own != old and other not in (old, own):
            clashes.append(f"{place}{key}")
        if (value := other if own == old else own) is not None:
            merged[key] = value
    return merged
