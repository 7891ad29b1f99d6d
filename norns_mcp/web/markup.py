"""Agents' and people's text as HTML that can do nothing."""

from functools import cache
from html import escape

import nh3
from markdown_it import MarkdownIt
from markupsafe import Markup


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("js-default", {"breaks": True}).disable("image")


def markdown(text: str) -> Markup:
    return Markup(nh3.clean(_parser().render(text), url_schemes={"http", "https", "mailto"}))


def code(text: str, language: str = "") -> Markup:
    return Markup(f'<pre class="code" tabindex="0"><code>{escape(text)}</code></pre>')
