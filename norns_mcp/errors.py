"""The one expected error."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from pydantic import ValidationError

Code = Literal[
    "invalid",
    "not_found",
    "not_allowed",
    "lease_lost",
    "conflict",
    "too_large",
    "unavailable",
    "outcome_unknown",
]


class Refusal(Exception):
    """Says what is wrong and what to do. Any other exception is a bug and keeps its traceback.

    `then` is a sentence that only an agent gets, for a message that people read too: "Call card_list."
    """

    def __init__(self, code: Code, message: str, *, then: str = "", **details: Any) -> None:
        super().__init__(message)
        self.code: Code = code
        self.message = message
        self.then = then
        self.details = details

    def as_json(self) -> dict[str, Any]:
        return {"error": self.code, "message": self.message, **self.details}

    @classmethod
    def from_json(cls, refusal: dict[str, Any]) -> "Refusal":
        details = dict(refusal)
        return cls(details.pop("error"), details.pop("message"), **details)


def quoted(value: object) -> str:
    """Someone's input, short and on one line, for use inside a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def near_miss(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known word, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(word[:100].lower(), list(known), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""


def explain(error: "ValidationError") -> str:
    """A validation error on one line, without the input, which may be huge or secret."""
    problems = []
    for problem in error.errors(include_input=False, include_url=False)[:5]:
        where = ".".join(str(part)[:60] for part in problem["loc"])
        what = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{where}: {what}" if where else what)
    return "; ".join(problems)
