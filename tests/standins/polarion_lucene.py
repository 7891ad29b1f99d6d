"""Enough of Lucene to show what a query would really find. As there, OR binds more loosely than AND."""

import re
from fnmatch import fnmatchcase

_TOKEN = re.compile(r'\s*("(?:\\.|[^"\\])*"|\[[^\]]*\]|[()]|[\w.]+:|(?:\\.|[^\s()"\\])+)')


class BadQuery(Exception):
    pass


def parse(query):
    """A function that tells whether an item matches, given the item's searchable text by field."""
    tokens = _TOKEN.findall(query)
    if _TOKEN.sub("", query).strip():
        raise BadQuery("Lexical error")
    matches = _any(tokens, None)
    if tokens:
        raise BadQuery(f"Encountered {tokens[0]}")
    return matches


def _any(tokens, field):
    options = [_all(tokens, field)]
    while tokens and tokens[0] != ")":
        if tokens[0] == "OR":
            tokens.pop(0)
        options.append(_all(tokens, field))
    return lambda item: any(option(item) for option in options)


def _all(tokens, field):
    terms = [_term(tokens, field)]
    while tokens and tokens[0] == "AND":
        tokens.pop(0)
        terms.append(_term(tokens, field))
    return lambda item: all(term(item) for term in terms)


def _term(tokens, field):
    if not tokens or tokens[0] in (")", "AND", "OR"):
        raise BadQuery("Expected a term")
    token = tokens.pop(0)
    if token == "NOT":
        negated = _term(tokens, field)
        return lambda item: not negated(item)
    if token == "(":
        inner = _any(tokens, field)
        if not tokens:
            raise BadQuery("Expected )")
        tokens.pop(0)
        return inner
    if token.endswith(":") and token[0] != '"':
        return _term(tokens, token[:-1])
    return _value(token, field or "text")


def _value(token, field):
    if token[0] == "[":
        low, high = token[1:-1].split(" TO ")
        return lambda item: low <= item.get(field, "") <= high
    if token[0] in "*?":
        raise BadQuery("A wildcard is not allowed as the first character")
    literal = token[0] == '"' or "*" not in token
    wanted = re.sub(r"\\(.)", r"\1", token[1:-1] if token[0] == '"' else token).lower()
    if field in ("text", "title"):
        return lambda item: (wanted if literal else wanted.rstrip("*")) in item[field]
    return lambda item: item.get(field, "") == wanted if literal else fnmatchcase(item.get(field, ""), wanted)
