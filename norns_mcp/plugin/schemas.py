"""The JSON Schema of a tool's arguments: its flat form for clients, and its short form for briefs and messages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from norns_mcp.values import Json, dumps

if TYPE_CHECKING:
    pass

_SHORT_TYPES = {"integer": "int", "boolean": "bool"}


def type_of(schema: object) -> str:
    kind = schema.get("type") if isinstance(schema, dict) else None
    return kind if isinstance(kind, str) else "any"


def flatten(schema: Json, definitions: Json, inside: tuple[str, ...] = ()) -> Json:
    """A JSON Schema with no references, unions or nulls. `definitions` is its `$defs`."""
    flat = {key: value for key, value in schema.items() if key not in ("title", "$defs", "$ref", "anyOf")}
    if reference := schema.get("$ref"):
        if reference in inside:
            return {"type": "object"}
        target = definitions[reference.rpartition("/")[2]]
        return flatten({**target, **flat}, definitions, (*inside, reference))
    if options := [option for option in schema.get("anyOf", ()) if option.get("type") != "null"]:
        # Prefer the string type, or "1.10" would be taken for a number that was sent as text.
        chosen = next((option for option in options if option.get("type") == "string"), options[0])
        return flatten({**chosen, **flat}, definitions, inside)
    if (default := flat.get("default")) is False or default in (None, "", [], {}):
        flat.pop("default", None)
    if flat.get("additionalProperties") is True:
        del flat["additionalProperties"]
    if "properties" in flat:
        flat["properties"] = {
            key: flatten(each, definitions, inside) for key, each in flat["properties"].items()
        }
    for key in ("items", "additionalProperties"):
        if isinstance(flat.get(key), dict):
            flat[key] = flatten(flat[key], definitions, inside)
    return flat


def short_object(schema: Json) -> str:
    parts = []
    for name, each in schema["properties"].items():
        label, kind = name if name in schema.get("required", ()) else f"{name}?", _short_type(each)
        parts.append(label if kind == "string" else f"{label}: {kind}")
    return f"{{{', '.join(parts)}}}"


def _short_type(schema: Any) -> str:
    kind = type_of(schema)
    if kind == "any":
        return dumps(schema) if schema else kind
    if kind == "object" and schema.get("properties"):
        kind = short_object(schema)
    elif kind == "array":
        kind = f"[{_short_type(schema.get('items'))}]"
    elif "enum" in schema:
        kind = "|".join(map(str, schema["enum"]))
    kind = _SHORT_TYPES.get(kind, kind)
    return f"{kind} ({schema['description']})" if "description" in schema else kind
