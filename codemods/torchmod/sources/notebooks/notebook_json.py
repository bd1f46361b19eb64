"""Finds and replaces the `source` of cells in a notebook's JSON. No library keeps the other bytes."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\r\n,:]*")
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u\w{4}|\\u\w{4}|\\.")
_CHARACTER = re.compile(f"{_ESCAPE.pattern}|.")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@dataclass(frozen=True)
class Spelled:
    """A cell's `source` as the file has it: a string, or a list of strings."""

    start: int
    end: int
    """Offsets in bytes."""
    line: int
    json: str

    @property
    def code(self) -> str:
        return "".join(json.loads(self.json))

    def file_line(self, line: int) -> int:
        """The line of the file on which the string that holds this line of the cell starts."""
        if not self.json.startswith("["):
            return self.line
        found = 0
        for item in _members(self.json, 0):
            if line < 1:
                break
            found, line = item.start, line - json.loads(self.json[item]).count("\n")
        return self.line + self.json.count("\n", 0, found)

    @cached_property
    def characters(self) -> list[tuple[int, int]]:
        """For each character of the code, where its spelling starts and ends in `json`."""
        items = _members(self.json, 0) if self.json.startswith("[") else [slice(0, len(self.json))]
        spellings = (_CHARACTER.finditer(self.json, item.start + 1, item.stop - 1) for item in items)
        return [spelling.span() for found in spellings for spelling in found]

    def respell(self, code: str) -> bytes:
        """JSON for new code, in the same form and layout, and with the same escapes."""
        old = self.json
        escapes = {json.loads(f'"{escape}"'): escape for escape in _ESCAPE.findall(old)}

        def spell(text: str) -> str:
            spelled = (escapes.get(char) or json.dumps(char, ensure_ascii=False)[1:-1] for char in text)
            return f'"{"".join(spelled)}"'

        if not old.startswith("["):
            return spell(code).encode()
        if not code:
            return b"[]"
        items = list(_members(old, 0))
        written = {json.loads(old[item]): old[item] for item in items}
        opening, closing = old[: items[0].start], old[items[-1].stop :]
        separator = old[items[0].stop : items[1].start] if items[1:] else "," + opening[1:]
        is_whole = len(items) == 1 and "\n" in self.code[:-1]
        lines = [code] if is_whole else _LINE.findall(code)
        if "" in written and code.endswith("\n"):  # Some editors end the list with an empty last line.
            lines.append("")
        strings = [written.get(line) or spell(line) for line in lines]
        return (opening + separator.join(strings) + closing).encode()


def byte_text(data: bytes) -> str:
    """One character a byte. JSON's structure is ASCII, so it parses the same, in a quarter of the memory."""
    if data.startswith(codecs.BOM_UTF8):
        data = data.replace(codecs.BOM_UTF8, b"   ", 1)
    return data.decode("latin-1")


def find_sources(document: str, numbers: list[int]) -> Iterator[Spelled]:
    """Those of these cells, counted from 1, in the `byte_text` of a valid notebook."""
    cells = list(_members(document, _field(document, _skip(document, 0), "cells").start))
    line, counted = 1, 0
    for number in numbers:
        source = _field(document, cells[number - 1].start, "source")
        line, counted = line + document.count("\n", counted, source.start), source.start
        yield Spelled(source.start, source.stop, line, document[source].encode("latin-1").decode())


def _members(document: str, start: int) -> Iterator[slice]:
    """The items of the array, or the keys and values of the object, that opens here."""
    at = _skip(document, start + 1)
    while document[at] not in "]}":
        end = _DECODER.raw_decode(document, at)[1]
        yield slice(at, end)
        at = _skip(document, end)


def _skip(document: str, at: int) -> int:
    space = _SPACE.match(document, at)
    assert space
    return space.end()


def _field(document: str, start: int, key: str) -> slice:
    members = list(_members(document, start))
    keys = [json.loads(document[name]) for name in members[::2]]
    values: dict[str, slice] = dict(zip(keys, members[1::2], strict=True))
    return values[key]
