"""A unified diff as files, hunks and rows. A line that fits no rule is shown as a note, never dropped."""

import codecs
import re
from dataclasses import dataclass, field
from html import escape

from markupsafe import Markup

from norns_mcp.values import printable

MAX_ROWS = 20_000
CHUNK = 50
"""Rows that the browser lays out together, once they come near the window."""

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_GIT = re.compile(r'diff --git .* ("b/.*"|b/.*)')
_DULL = ("index ", "similarity index ", "new file mode 100644", "deleted file mode 100644", "rename to ")
_NOTES = ("old mode ", "new mode ", "new file ", "deleted file ", "rename from ", "Binary files ")
_KINDS = {"+": "a", "-": "r", " ": "c", "": "c"}


@dataclass
class Hunk:
    header: str
    rows: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return _HUNK.sub("", self.header, 1).strip()

    @property
    def html(self) -> Markup:
        chunks = (self.rows[start : start + CHUNK] for start in range(0, len(self.rows), CHUNK))
        return Markup(
            "".join(
                f'<div class="chunk{" full" * (len(rows) == CHUNK)}">{"".join(rows)}</div>' for rows in chunks
            )
        )


@dataclass
class File:
    path: str = ""
    status: str = ""
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """Lines that are no part of a diff, such as the one which says that further files are missing."""
    hunks: list[Hunk] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    cut: bool = False
    """Whether some of its rows are left out, because the diff is too long for a page."""


def _path(named: str) -> str:
    named = named.partition("\t")[0]
    if re.fullmatch(r'"([^\\"]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*"', named):
        named = codecs.escape_decode(named[1:-1].encode())[0].decode(errors="replace")
    return named[2:] if named.startswith(("a/", "b/")) else named


class _Reader:
    def __init__(self) -> None:
        self.files: list[File] = []
        self._old = self._new = self._old_left = self._new_left = self._rows = 0

    def read(self, line: str) -> None:
        if (self._old_left > 0 or self._new_left > 0) and line[:1] in _KINDS:
            return self._row(_KINDS[line[:1]], line[1:])
        if (
            not self.files
            or line.startswith("diff --git ")
            or (line.startswith("--- ") and self.files[-1].hunks)
        ):
            self.files.append(File())
        file = self.files[-1]
        if hunk := _HUNK.match(line):
            self._old, self._old_left, self._new, self._new_left = (int(each or 1) for each in hunk.groups())
            file.hunks.append(Hunk(line))
        elif line.startswith("\\") and file.hunks:
            self._add(f'<div class="l n"><code>{escape(printable(line[2:]))}</code></div>')
        else:
            self._old_left = self._new_left = 0
            self._header(file, line)

    def _header(self, file: File, line: str) -> None:
        if git := _GIT.fullmatch(line):
            names = line.removeprefix("diff --git ")
            half = len(names) // 2
            file.path = _path(
                names[half + 1 :] if _path(names[:half]) == _path(names[half + 1 :]) else git[1]
            )
        elif line.startswith(("--- ", "+++ ")) and not file.hunks:
            file.path = file.path if line[4:] == "/dev/null" else _path(line[4:])
        elif line and not line.startswith(_DULL):
            (file.notes if line.startswith(_NOTES) or not file.path else file.remarks).append(line)
        if line.startswith("rename to "):
            file.path, file.status = (
                _path(f'"b/{line[11:]}' if line[10:11] == '"' else f"b/{line[10:]}"),
                "renamed",
            )
        elif line.startswith(("new file", "deleted file")):
            file.status = line.partition(" ")[0]

    def _row(self, kind: str, text: str) -> None:
        file, numbers = self.files[-1], ""
        if kind != "a":
            numbers += f' data-old="{self._old}"'
            self._old, self._old_left = self._old + 1, self._old_left - 1
        if kind != "r":
            numbers += f' data-new="{self._new}"'
            self._new, self._new_left = self._new + 1, self._new_left - 1
        file.added += kind == "a"
        file.removed += kind == "r"
        shown = escape(printable(text.removesuffix("\r")), quote=False)
        self._add(f'<div class="l {kind}"{numbers}><code>{shown}</code></div>')

    def _add(self, row: str) -> None:
        self._rows += 1
        if self._rows > MAX_ROWS:
            self.files[-1].cut = True
        else:
            self.files[-1].hunks[-1].rows.append(row)


def parse(diff: str) -> list[File]:
    reader = _Reader()
    # Not splitlines: to git, a form feed or a lone carriage return is part of a line.
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        reader.read(line)
    return reader.files
