"""The manual's pages, and the code in them."""

from itertools import pairwise

from markdown_it import MarkdownIt

from tests.support.programs import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(text, language):
    return [
        token.content
        for token in MarkdownIt().parse(text)
        if token.type == "fence" and token.info == language
    ]


def commands(page):
    """Each line of the page's `sh` blocks, after the heading above it."""
    heading = ""
    for before, token in pairwise([None, *MarkdownIt().parse(page.read_text("utf-8"))]):
        if before and before.type == "heading_open":
            heading = token.content
        elif token.type == "fence" and token.info == "sh":
            lines = token.content.replace("\\\n", "").splitlines()
            yield from ((heading, line) for line in lines if line.strip() and not line.startswith("#"))
