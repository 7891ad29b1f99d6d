"""Turns each client's stream of events into lines to read, its last answer, and what it has used."""

from collections.abc import Callable
from typing import Any

import orjson

from norns_mcp.values import MAX_MESSAGE, Json, dumps
from norns_mcp.worker.profiles import Choice

SHOWN_ARGUMENTS = 200


class Transcript:
    def __init__(self, choice: Choice, write: Callable[[str], None], redact: Callable[[str], str]) -> None:
        self.choice, self.model = choice, choice.model
        self.input_tokens = self.output_tokens = 0
        self._write, self._redact = write, redact
        self._usd: float | None = None
        self._pieces: list[str] = []
        self._length = 0
        self._unwritten = ""
        self._counted: set[str] = set()

    @property
    def answer(self) -> str:
        """What the agent said after its last tool call."""
        return "".join(self._pieces)

    @property
    def usd(self) -> float | None:
        if self._usd is None and (price := self.choice.price):
            return (self.input_tokens * price.input + self.output_tokens * price.output) / 1e6
        return self._usd

    def count(self, input_tokens: Any, output_tokens: Any, usd: Any = None) -> None:
        self.input_tokens += int(_amount(input_tokens))
        self.output_tokens += int(_amount(output_tokens))
        if _amount(usd):
            self._usd = (self._usd or 0) + usd

    def say(self, text: str, end: str = "\n") -> None:
        """Writes whole lines only, so that a secret is never cut in two before it is redacted."""
        self._pieces.append(text + end)
        self._length += len(text)
        if self._length > 2 * MAX_MESSAGE:
            self._pieces, self._length = [self.answer[-MAX_MESSAGE:]], MAX_MESSAGE
        lines, newline, self._unwritten = (self._unwritten + text + end).rpartition("\n")
        if newline:
            self._write(lines + newline)

    def flush(self) -> None:
        if self._unwritten:
            self.say("")

    def tool(self, name: object, arguments: object) -> None:
        self.flush()
        self._pieces, self._length = [], 0
        self._write(f"> {name} {self._redact(dumps(arguments))[:SHOWN_ARGUMENTS]}\n")

    def problem(self, text: object) -> None:
        self._write(f"! {text}\n")

    def feed(self, line: str) -> None:
        if (form := self.choice.profile.output) == "text":
            return self.say(line, "")
        try:
            getattr(self, f"_{form}")(orjson.loads(line))
        except (ValueError, LookupError, TypeError, AttributeError):
            # Clients change their events between releases, and print other things too.
            self._write(line)

    def _claude(self, event: Json) -> None:
        match event:
            case {"type": "system", "model": str(model)}:
                self.model = model
            case {"type": "assistant", "message": message}:
                for part in message["content"]:
                    if part["type"] == "text":
                        self.say(part["text"])
                    elif part["type"] == "tool_use":
                        self.tool(part["name"], part["input"])
                if "usage" in message and message["id"] not in self._counted:
                    self._counted.add(message["id"])
                    self._count_claude(message["usage"])
            case {"type": "user", "message": {"content": list(parts)}}:
                for part in parts:
                    if part.get("is_error"):
                        self.problem(part["content"])
            case {"type": "tool_call", "subtype": "started", "tool_call": call}:
                self.tool(*next(iter(call.items())))
            case {"type": "result", "usage": usage}:
                self.input_tokens = self.output_tokens = 0
                self._count_claude(usage, event.get("total_cost_usd"))

    def _count_claude(self, usage: Json, usd: Any = None) -> None:
        kinds = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "inputTokens")
        read = sum(_amount(usage.get(kind)) for kind in kinds)
        self.count(read, usage.get("output_tokens", usage.get("outputTokens")), usd)

    def _codex(self, event: Json) -> None:
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                self.say(text)
            case {"type": "item.started", "item": {"type": "mcp_tool_call"} as item}:
                self.tool(item["tool"], item["arguments"])
            case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
                self.tool("shell", command)
            case {"type": "item.completed", "item": {"type": "file_change", "changes": changes}}:
                self.tool("edit", changes)
            case {"type": "turn.completed", "usage": usage}:
                self.count(usage["input_tokens"], usage["output_tokens"])
            case {"type": "turn.failed", "error": {"message": why}} | {"type": "error", "message": why}:
                self.problem(why)

    def _gemini(self, event: Json) -> None:
        match event:
            case {"type": "init", "model": str(model)}:
                self.model = model
            case {"type": "message", "role": "assistant", "content": text}:
                self.say(text, "")
            case {"type": "tool_use"}:
                self.tool(event["tool_name"], event["parameters"])
            case {"error": {"message": why}} | {"type": "error", "message": why}:
                self.problem(why)
        if stats := event.get("stats"):
            self.count(stats["input_tokens"], stats["output_tokens"])

    def _opencode(self, event: Json) -> None:
        match event:
            case {"type": "text", "part": {"text": text}}:
                self.say(text)
            case {"type": "tool_use", "part": part}:
                self.tool(part["tool"], part["state"]["input"])
            case {"type": "step_finish", "part": {"tokens": tokens} as part}:
                read = tokens["input"] + sum(tokens["cache"].values())
                self.count(read, tokens["output"] + tokens["reasoning"], part.get("cost"))
            case {"type": "error", "error": error}:
                self.problem(error["data"]["message"])

    def _grok(self, event: Json) -> None:
        match event:
            case {"type": "text", "data": text}:
                self.say(text, "")
            case {"type": "end", "usage": usage}:
                self._count_claude(usage, event.get("total_cost_usd"))
            case {"type": "error"}:
                self.problem(event["message"])


def _amount(value: Any) -> float:
    return value if type(value) in (int, float) and 0 < value < 1e15 else 0
