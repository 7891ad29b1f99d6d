"""Renders untrusted text as HTML that runs no script, loads nothing from outside and hides no content."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from html import escape
from typing import Any

import nh3
import orjson
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup

from norns_mcp.values import digest, printable
from norns_mcp.web import highlight

MAX_MARKDOWN = 100_000
"""Longer text would take seconds to parse, and is shown as it was typed."""

_TAGS = {"a", "blockquote", "br", "code", "details", "em", "hr", "img", "li", "ol", "p", "pre", "s", "span"}
_TAGS |= {"strong", "summary", "table", "tbody", "td", "th", "thead", "tr", "ul", "h3", "h4", "h5", "h6"}
_ATTRIBUTES = {"a": {"href"}, "img": {"src", "alt"}, "ol": {"start"}, "span": {"class"}, "*": {"data-line"}}
_PASSAGES = ("paragraph_open", "heading_open", "list_item_open", "tr_open", "fence", "code_block")
_TASK = re.compile(r"\[([ xX])\] ")
_SCHEME = re.compile(r"(?<![\w/])https?\Z")
_ADDRESS = re.compile(r"://[^\s<>\"`]{1,2000}")
_OUTSIDE = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
# PlantUML's preprocessor and <img> can make the server read its files and fetch addresses.
_REACHES_OUT = re.compile(r"^\s*!(?!(include <[\w/-]+>|theme [\w-]+)\s*$)|%\w+\s*\(|<img|\\\s*$", re.I | re.M)


def is_outside_link(url: str | None) -> bool:
    return bool(_OUTSIDE.match(url or ""))


def final_link(message: str) -> tuple[str, str | None]:
    """A message without the web address that ends it, and that address."""
    text, _, last = message.rpartition(" ")
    return (text, last) if text and is_outside_link(last) else (message, None)


def _is_diagram(token: Token) -> bool:
    labelled = token.type == "fence" and token.info.strip().lower() in ("plantuml", "puml")
    return labelled and not _REACHES_OUT.search(token.content)


def _fence(renderer: Any, tokens: Sequence[Token], index: int, __: Any, env: dict[str, Any]) -> str:
    token = tokens[index]
    block = str(code(token.content.removesuffix("\n"), token.info.strip()))
    if env["diagrams"] and _is_diagram(token):
        picture = f'<img src="{escape(env["diagrams"])}/{digest(token.content)}" alt="A PlantUML diagram">'
        block = f"<p>{picture}</p><details><summary>Source</summary>{block}</details>"
    return block.replace("<pre>", f"<pre{renderer.renderAttrs(token)}>", 1)


def _image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """Render an image as a link, because loading it would tell its server when a person looked."""
    token = tokens[index]
    return f'<a href="{escape(str(token.attrs["src"]))}">Picture: {escape(token.content)}</a>'


def _heading(renderer: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """Demote a heading by two levels, to below the page's own."""
    token = tokens[index]
    return (
        f"<{'/' if token.nesting < 0 else ''}h{min(int(token.tag[1]) + 2, 6)}{renderer.renderAttrs(token)}>"
    )


def _bare_url(state: StateInline, silent: bool) -> bool:
    """Link an address in running text. The parser stops at its colon, when the scheme has been read as text."""
    rest = None if state.linkLevel else _ADDRESS.match(state.src, state.pos, state.posMax)
    if not rest or not (scheme := _SCHEME.search(state.pending[-6:])):
        return False
    address = rest[0]
    # What ends a sentence, an emphasis or a bracket around the address is not part of it.
    while address[-1] in ".,:;!?'*_~]" or (address[-1] == ")" and address.count(")") > address.count("(")):
        address = address[:-1]
    if address == "://":
        return False
    if not silent:
        state.pending = state.pending.removesuffix(scheme[0])
        state.push("link_open", "a", 1).attrs = {"href": state.md.normalizeLink(scheme[0] + address)}
        state.push("text", "", 0).content = scheme[0] + address
        state.push("link_close", "a", -1)
    state.pos += len(address)
    return True


def _tasks(state: StateCore) -> None:
    """Give a box to each list item that starts with `[ ]` or `[x]`."""
    for item, inline in zip(state.tokens, state.tokens[2:], strict=False):
        children = inline.children if item.type == "list_item_open" else None
        if children and children[0].type == "text" and (task := _TASK.match(children[0].content)):
            children[0].content = children[0].content[task.end() :]
            box = '<span class="task">☐</span> ' if task[1] == " " else '<span class="task done">☑</span> '
            children.insert(0, Token("html_inline", "", 0, content=box))


def _number_passages(state: StateCore) -> None:
    for token in state.tokens if state.env.get("numbered") else ():
        if token.map and token.type in _PASSAGES:
            token.attrSet("data-line", token.map[0] + 1 + (token.type == "fence"))


@cache
def _parser() -> MarkdownIt:
    # A link definition is shown as text: else it would reach the next agent without a person seeing it.
    parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": 20}).disable("reference")
    rules: dict[str, Callable[..., str]] = {
        "fence": _fence,
        "image": _image,
        "heading_open": _heading,
        "heading_close": _heading,
    }
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    parser.inline.ruler.after("text", "bare_url", _bare_url)
    parser.core.ruler.push("tasks", _tasks)
    parser.core.ruler.push("number_passages", _number_passages)
    # It builds its tables of rules on first use, and another thread would see them half built.
    parser.render("text")
    return parser


@cache
def _cleaner() -> nh3.Cleaner:
    return nh3.Cleaner(
        tags=_TAGS,
        attributes=_ATTRIBUTES,
        attribute_filter=lambda tag, name, value: value if name != "href" or is_outside_link(value) else None,
        link_rel="noopener noreferrer nofollow",
        set_tag_attribute_values={"a": {"target": "_blank"}},
    )


@lru_cache(maxsize=256)
def _rendered(text: str, diagrams: str | None, numbered: bool) -> Markup:
    html = _cleaner().clean(_parser().render(text, {"diagrams": diagrams, "numbered": numbered}))
    return Markup(f'<div class="prose">{printable(html)}</div>')


def markdown(text: str, diagrams: str | None = None, numbered: bool = False) -> Markup:
    """`diagrams` is the address under which the text's PlantUML blocks are drawn.

    With `numbered`, each passage has the number of its first line as `data-line`.
    """
    if len(text) <= MAX_MARKDOWN:
        return _rendered(text, diagrams, numbered)
    return Markup('<div data-line="1">{}</div>').format(code(text)) if numbered else code(text)


def diagram_sources(text: str) -> dict[str, str]:
    tokens = _parser().parse(text) if len(text) <= MAX_MARKDOWN else []
    return {digest(token.content): token.content for token in tokens if _is_diagram(token)}


def code(text: str, language: str = "") -> Markup:
    lines = "\n".join(highlight.lines(printable(text), language))
    return Markup(f"<pre><code>{lines}</code></pre>")


def as_json(value: object) -> Markup:
    return code(orjson.dumps(value, option=orjson.OPT_INDENT_2).decode(), "json")
