"""Queries that stay inside the project, and words that stay words."""

import re

from norns_mcp.api import Refusal

MAX_QUERY = 10_000

_LITERALS = re.compile(r'\\.|"(?:\\.|[^"\\])*"', re.S)
_RANGE = re.compile(r"[\[{][^()\[\]{}]*[\]}]")


def phrase(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def scoped(project: str, query: str = "", text: str = "", **fields: str | None) -> str:
    """`query` is Lucene. The words of `text` and the values of `fields` are never syntax."""
    if len(query) + len(text) > MAX_QUERY:
        raise Refusal("too_large", f"The query is longer than {MAX_QUERY:,} characters. Shorten it.")
    clauses = [f"project.id:{phrase(project)}"]
    if query.strip():
        clauses.append(f"({_checked(query)})")
    clauses += [f"{name}:{phrase(value)}" for name, value in fields.items() if value]
    return " AND ".join(clauses + [phrase(word) for word in text.split()])


def with_ids(project: str, ids: list[str]) -> str:
    return f"{scoped(project)} AND id:({' OR '.join(map(phrase, ids))})"


def _checked(query: str) -> str:
    """An unmatched bracket or quote would reach out of the brackets that the query is put in."""
    syntax = _RANGE.sub("_", _LITERALS.sub("_", query))
    if re.search(r"\bSQL\s*:", syntax, re.I):
        raise Refusal("not_allowed", "SQL is not offered. Write the query in Lucene.")
    depth = 0
    for character in syntax:
        depth += (character == "(") - (character == ")")
        if depth < 0 or character in '"\\[]{}':
            break
    else:
        if depth == 0:
            return query
    raise Refusal(
        "invalid", "The query has an unmatched bracket, quote or backslash. Put plain words in `text`."
    )
