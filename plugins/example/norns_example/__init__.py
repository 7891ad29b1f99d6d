"""Release notes in a file that stands for an outside system. Replace the file with your system's client."""

from pathlib import Path

from pydantic import BaseModel, Field

from norns_mcp.api import Call, Connector, ConnectorKind, Handoff, Json, Keys, Refusal, Tool, hookimpl, tool


class Settings(BaseModel):
    """A `SecretStr` field here would be asked for as a secret, stored encrypted, and redacted."""

    path: Path = Field(description="The file that holds the notes.")


class StageKeys(BaseModel):
    min_words: int = Field(0, ge=0, description="The fewest words that a summary may have.")


def _lines(connector: Connector) -> list[str]:
    path: Path = connector.config.path
    return path.read_text("utf-8").splitlines() if path.exists() else []


@tool(effect="read", connector="notes")
def list_notes(call: Call, last: int = 10) -> Json:
    """The latest release notes."""
    return {"notes": [line.partition(" ")[2] for line in _lines(call.connector())[-max(last, 1) :]]}


def _with_card(call: Call, args: Json) -> Json:
    return {"card": call.card.id, **args}


def _find_note(call: Call, args: Json) -> Json | None:
    for number, line in enumerate(_lines(call.connector()), 1):
        if line.startswith(call.write.key):
            return {"line": number}
    return None


@tool(effect="remote", connector="notes", resolve=_with_card, reconcile=_find_note)
def add_note(call: Call, text: str, card: str | None = None) -> Json | None:
    """Publish one line of release notes."""
    with call.connector().config.path.open("a", encoding="utf-8") as notes:
        notes.write(" ".join(f"{call.write.key} {text} ({card})".split()) + "\n")
    return _find_note(call, {})


@hookimpl
def norns_tools() -> list[Tool]:
    return [list_notes, add_note]


@hookimpl
def norns_connector_kinds() -> list[ConnectorKind]:
    return [ConnectorKind("notes", Settings, test=lambda connector: f"{len(_lines(connector))} notes.")]


@hookimpl
def norns_keys() -> Keys:
    return Keys(stage=StageKeys)


@hookimpl
def norns_submit(call: Call, handoff: Handoff) -> None:
    wanted = StageKeys.model_validate(call.stage.extra).min_words
    if len(handoff.summary.split()) < wanted:
        raise Refusal("invalid", f"The summary needs at least {wanted} words. Say more, and submit again.")
