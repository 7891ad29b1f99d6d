"""The objects of a JSON file: a list, one object to a line, or a list under a known key."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from types import SimpleNamespace
from typing import IO, Any

import ijson

from norns_mcp.errors import quoted
from norns_mcp.services.item_files.formats import PLAIN, Choices, Format, Join, formats, recognise
from norns_mcp.services.item_files.records import Fault, Record
from norns_mcp.values import MAX_DEPTH

SAMPLE = 20
_PIECE = 25


def from_json(file: IO[str], choices: Choices, unused: dict[str, None]) -> tuple[Format, Iterator[Record]]:
    """Adds the file's other lists of objects to `unused`."""
    base = formats()[PLAIN]
    try:
        where = _list_in(ijson.parse(_from_start(file), multiple_values=True), base.lists)
    except ijson.JSONError as error:
        raise _invalid(file, error) from None
    sample = list(islice(_records(file, where, base), SAMPLE))
    format = recognise(choices, sample, ["json", where or ""])

    def records() -> Iterator[Record]:
        yield from _records(file, where, format)
        if where:
            read = {where, *(join.list for join in format.joins)}
            unused.update({f"the list {quoted(name)}": None for name in _top_lists(file) if name not in read})

    return format, records()


def _top_lists(file: IO[str]) -> list[str]:
    events = ijson.parse(_from_start(file), multiple_values=True)
    objects = (prefix for prefix, event, _ in events if event == "start_map" and prefix.count(".") == 1)
    return [prefix.removesuffix(".item") for prefix in dict.fromkeys(objects) if prefix.endswith(".item")]


def _from_start(file: IO[str]) -> SimpleNamespace:
    file.seek(0)
    return SimpleNamespace(read=lambda size: file.read(size).encode())


def _invalid(file: IO[str], error: Exception) -> Fault:
    """The parser gives no position. So it reads the file again in short pieces, and the last one holds the fault."""
    line, pieces = 1, deque([""], maxlen=2)

    def read(size: int) -> bytes:
        nonlocal line
        if piece := file.readline(min(size, _PIECE)):
            if pieces[-1].endswith("\n"):
                line += 1
                pieces.clear()
            pieces.append(piece)
        return piece.encode()

    file.seek(0)
    with suppress(ijson.JSONError):
        deque(ijson.basic_parse(SimpleNamespace(read=read), multiple_values=True), maxlen=0)
    cause = re.split(r"\.?(?:\\n|\n)", str(error).removeprefix("b'"))[0]
    near = quoted("".join(pieces).strip())
    return Fault(f"line {line}", f"not valid JSON near {near}: {cause}. Correct it, or export it again.")


def _list_in(events: Iterator[tuple[str, str, Any]], lists: Sequence[str]) -> str | None:
    """Which of `lists` holds the items: "" for a top-level list, and None if they are top-level objects."""
    for prefix, event, _ in events:
        if prefix.casefold() in ("title", "summary") or (prefix, event) == ("", "end_map"):
            break
        if event == "start_array":
            for name in (prefix, "*." + prefix.partition(".")[2]):
                if name in ("", *lists):
                    return name
    return None


def _values(file: IO[str], where: str | None) -> Iterator[tuple[str, object]]:
    """Each item, with the name of its list if the file may have several."""
    if where and where.startswith("*."):
        for group, inside in ijson.kvitems(_from_start(file), "", multiple_values=True):
            if isinstance(inside, dict) and isinstance(listed := inside.get(where[2:]), list):
                yield from ((group, each) for each in listed)
    else:
        prefix = "" if where is None else f"{where}.item".lstrip(".")
        yield from (("", each) for each in ijson.items(_from_start(file), prefix, multiple_values=True))


def _records(file: IO[str], where: str | None, format: Format) -> Iterator[Record]:
    try:
        joined = [(join, _index(file, join)) for join in format.joins] if where else []
        for number, (group, value) in enumerate(_values(file, where), 1):
            if isinstance(value, dict):
                value |= {
                    join.to: index[on] for join, index in joined if (on := str(value.get(join.on))) in index
                }
            yield from _family(f"item {number}", value, format, 0, group)
    except ijson.JSONError as error:
        raise _invalid(file, error) from None


def _index(file: IO[str], join: Join) -> dict[str, list[object]]:
    index: dict[str, list[object]] = defaultdict(list)
    for each in ijson.items(_from_start(file), f"{join.list}.item"):
        if isinstance(each, dict):
            index[str(each.get(join.key))].append(each)
    return index


def _family(place: str, value: object, format: Format, level: int, group: str) -> Iterator[Record]:
    """An object's record, and then those of the children that are written inside it."""
    if not isinstance(value, dict):
        raise Fault(place, 'each item is an object, such as {"title": "..."}.')
    if level > MAX_DEPTH:
        raise Fault(place, f"its children are nested more than {MAX_DEPTH} deep.")
    for key in format.merge:
        if isinstance(inner := value.get(key), dict):
            value = {**value, **inner, key: None}
    yield (record := Record.of(place, value, level, group))
    for path in format.fields.get("children", ()):
        for number, child in enumerate(path.select(record.values), 1):
            yield from _family(f"{place}.{number}", child, format, level + 1, group)
