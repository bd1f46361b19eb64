"""Finds and replaces the `source` of cells in a notebook's JSON. No library keeps the other bytes."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\r\n,:]*")
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u\w{4}|\\u\w{4}|\\.")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@dataclass(frozen=True)
class Value:
    """A JSON value's place in the document."""

    start: int
    end: int


def _members(document: str, start: int) -> Iterator[Value]:
    """The items of the array, or the keys and values of the object, that opens here. The JSON is valid."""
    at = _skip(document, start + 1)
    while document[at] not in "]}":
        end = _DECODER.raw_decode(document, at)[1]
        yield Value(at, end)
        at = _skip(document, end)


def _skip(document: str, at: int) -> int:
    space = _SPACE.match(document, at)
    assert space
    return space.end()


def _field(document: str, start: int, key: str) -> Value | None:
    members = list(_members(document, start))
    fields = {_load(document, name): value for name, value in zip(members[::2], members[1::2], strict=True)}
    return fields.get(key)


def _load(document: str, string: Value) -> str:
    return str(json.loads(document[string.start : string.end]))


def find_sources(document: str) -> list[Value | None]:
    """The `source` of each cell, in a document whose `cells` are a list of objects."""
    cells = _field(document, _skip(document, 0), "cells")
    assert cells
    return [_field(document, cell.start, "source") for cell in _members(document, cells.start)]


def offset_of_line(document: str, source: Value, line: int) -> int:
    """Where the string that holds this line of a cell starts."""
    found = source.start
    for item in _members(document, source.start) if document[source.start] == "[" else ():
        if line < 1:
            break
        found, line = item.start, line - _load(document, item).count("\n")
    return found


def respell(document: str, source: Value, code: str) -> str:
    """JSON for a cell's new code, in the form, layout and escapes of its old `source`."""
    old = document[source.start : source.end]
    escapes = {ord(json.loads(f'"{each}"')[0]): each for each in _ESCAPE.findall(old)}

    def spell(text: str) -> str:
        return (
            '"' + "".join(escapes.get(ord(c)) or json.dumps(c, ensure_ascii=False)[1:-1] for c in text) + '"'
        )

    if not old.startswith("["):
        return spell(code)
    items = list(_members(old, 0))
    if not code:
        return "[]"
    written = {_load(old, item): old[item.start : item.end] for item in items}
    opening, closing = old[: items[0].start], old[items[-1].end :]
    separator = old[items[0].end : items[1].start] if items[1:] else "," + opening[1:]
    is_whole = len(items) == 1 and "\n" in next(iter(written))[:-1]
    lines = [code] if is_whole else _LINE.findall(code)
    if "" in written and code.endswith("\n"):  # Some editors end the list with an empty last line.
        lines.append("")
    return opening + separator.join(written.get(line) or spell(line) for line in lines) + closing
