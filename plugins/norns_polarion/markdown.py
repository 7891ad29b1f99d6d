"""Conversions between Markdown and Polarion's HTML. Imported on first use."""

import re
from functools import cache
from html.parser import HTMLParser
from typing import Any

from markdown_it import MarkdownIt
from markdownify import MarkdownConverter

_EMBEDDED = re.compile(r"polarion_wiki macro name=([\w-]+)(?:;params=(?:.*?\|)?id=([^|]+))?")
_SAME_TAG = {"b": "strong", "i": "em", "del": "s"}
_IMPLIED = ("p", "thead", "tbody")
_EMPTY = ("br", "hr", "img")


class _Converter(MarkdownConverter):
    """Keeps what markdownify would drop: Polarion's links and macros, which are empty elements, and bold set by a
    style.
    """

    def process_tag(self, node: Any, parent_tags: Any = None) -> str:
        if macro := _EMBEDDED.match(str(node.get("id", ""))):
            label = f"[{macro[2] or 'macro: ' + macro[1]}]"
            level = "#" * int(node.name[1]) + " " if re.fullmatch("h[1-6]", node.name) else ""
            return f"\n\n{level}{label} {node.get_text()}".rstrip() + "\n\n"
        return str(super().process_tag(node, parent_tags))  # type: ignore[misc]

    def convert_span(self, el: Any, text: str, parent_tags: Any) -> str:
        if "polarion-rte-link" in el.get("class", ()):
            target = "/".join(
                filter(None, (el.get("data-scope"), el.get("data-item-id") or el.get("data-item-name")))
            )
            return " ".join(filter(None, (el.get("data-custom-label") or text, f"[{target}]")))
        style = el.get("style", "").replace(" ", "")
        for rule, tag in (
            ("font-style:italic", "em"),
            ("font-weight:bold", "strong"),
            ("line-through", "del"),
        ):
            if rule in style:
                text = getattr(self, f"convert_{tag}")(el, text, parent_tags)
        return text

    def escape(self, text: str, parent_tags: Any) -> str:
        return str(super().escape(text.replace("\\", "\\\\"), parent_tags))  # type: ignore[misc]


def _language(pre: Any) -> str:
    classes = pre.code.get("class", ()) if pre.code else ()
    return next((each.removeprefix("language-") for each in classes if each.startswith("language-")), "")


def from_html(html: str) -> str:
    converter = _Converter(heading_style="atx", bullets="-", code_language_callback=_language)
    # Unwrapped, Beautiful Soup warns about markup that looks like a file name or an address.
    return str(converter.convert(f"<div>{html}</div>")).strip()


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    # It builds its tables of rules on first use, and another thread would see them half built.
    parser.render("text")
    return parser


def render(markdown: str) -> str:
    """Render Markdown with raw HTML turned off, so that `Promise<string>` stays text and the result holds no script."""
    return str(_parser().render(markdown)).strip()


class _Meaning(HTMLParser):
    """Reduces HTML to its tags, attributes and words, to compare two texts while ignoring invisible differences."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.tokens: list[object] = []
        self._paragraph_ended_at = -1
        self._preformatted = False
        self.feed(html)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._preformatted |= tag == "pre"
        if attrs or tag not in _IMPLIED or (tag == "p" and self._paragraph_ended_at == len(self.tokens)):
            self.tokens.append((_SAME_TAG.get(tag, tag), sorted(attrs, key=str)))

    def handle_endtag(self, tag: str) -> None:
        self._preformatted &= tag != "pre"
        if tag == "p":
            self._paragraph_ended_at = len(self.tokens)
        elif tag not in _IMPLIED + _EMPTY:
            self.tokens.append((_SAME_TAG.get(tag, tag), "end"))

    def handle_data(self, data: str) -> None:
        self.tokens += data.strip("\r\n").splitlines() if self._preformatted else data.split()


def alike(one: str, other: str) -> bool:
    return _Meaning(one).tokens == _Meaning(other).tokens


def survives(html: str) -> bool:
    """Whether reading this as Markdown and writing it back would change nothing."""
    return alike(html, render(from_html(html)))
