"""Enough JQL to tell a well-formed, confined query from one that is not. AND binds more tightly than OR."""

import re

_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+\(\)|[!<>]=|[(),=~<>]|[^\s(),=~<>!"']+|\S""")


class BadQuery(Exception):
    pass


def parse(jql):
    """A test of an issue (None for an unbounded query), and whether the newest come first."""
    tokens = _TOKEN.findall(jql)
    test = _any(tokens) if tokens and tokens[0].lower() != "order" else None
    if tokens and not re.fullmatch(
        r"order by \w+( asc| desc)?( , \w+( asc| desc)?)*", " ".join(tokens).lower()
    ):
        raise BadQuery(f"Expecting either 'OR' or 'AND' but got '{tokens[0]}'.")
    return test, "desc" in map(str.lower, tokens[:4])


def _take(tokens, word):
    return bool(tokens and tokens[0].lower() == word and tokens.pop(0))


def _next(tokens):
    if not tokens:
        raise BadQuery("The query ended too soon.")
    return tokens.pop(0)


def _any(tokens):
    options = [[_clause(tokens)]]
    while (either := _take(tokens, "or")) or _take(tokens, "and"):
        options += [[]] if either else []
        options[-1].append(_clause(tokens))
    return lambda issue: any(all(test(issue) for test in option) for option in options)


def _clause(tokens):
    if _take(tokens, "("):
        test = _any(tokens)
        if not _take(tokens, ")"):
            raise BadQuery("Expecting ')' before the end of the query.")
        return test
    field, operator = _next(tokens).lower(), _next(tokens).lower()
    if operator == "in" and _take(tokens, "("):
        values = [_unquoted(each).lower() for each in iter(lambda: _next(tokens), ")") if each != ","]
    else:
        values = [_unquoted(_next(tokens)).lower()]
    if field in ("creator", "created"):
        return lambda issue: True
    if field in ("text", "summary") and operator == "~":
        words = [_unquoted(each) for each in re.findall(r'"(?:\\.|[^"\\])*"|\S+', values[0])]
        return lambda issue: all(
            word in f"{issue['summary']} {issue['description']}".lower() for word in words
        )
    if field not in ("project", "key", "status", "labels") or operator not in ("=", "!=", "in"):
        raise BadQuery(f"Field '{field}' does not exist or you do not have permission to view it.")
    return lambda issue: any(each.lower() in values for each in _values(issue, field)) != (operator == "!=")


def _values(issue, field):
    if field == "project":
        return [issue["key"].partition("-")[0]]
    return {"key": [issue["key"]], "status": [issue["status"]["name"]], "labels": issue["labels"]}[field]


def _unquoted(token):
    if token in ("'", '"'):
        raise BadQuery("The quoted string has not been completed.")
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] in "'\"" else token
