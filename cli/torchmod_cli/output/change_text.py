"""A change to a file for a person to read: numbered lines, cell by cell, with the changed words marked."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import product
from typing import TextIO

from torchmod.review import Change
from torchmod.sources.notebooks.notebook import Notebook
from torchmod.sources.source import LINE_END, Source
from torchmod_cli.terminal.console import say, shown_path
from .code_text import print_code

_CONTEXT = 3
_WORD = re.compile(r"\w+|\s+|.")
_ALIKE = 0.5
"""Two lines less alike than this are different lines, and marking their words would only be noise."""
_MOST_PAIRS = 2500
"""A block with more is a rewrite of the whole, as from Python 2, and pairing its lines would take long."""


def print_change(stream: TextIO, change: Change) -> None:
    """The numbers are those of the file on disk, as in findings; a line that is not there yet has none."""
    source = change.source
    saved, before, after = (cell_lines(source, text) for text in (source.text, change.before, change.after))
    for cell, old in before.items():
        if old != after[cell]:
            say(stream, (shown_path(source.path) + (f", cell {cell}" if cell else ""), "bold"), wrap=False)
            _print_hunks(stream, old, after[cell], _numbers(saved[cell], old))


def cell_lines(source: Source, text: str) -> dict[int, list[str]]:
    codes = source.codes(text) if isinstance(source, Notebook) else {0: text}
    return {cell: LINE_END.split(code.rstrip("\r\n")) if code else [] for cell, code in codes.items()}


def _numbers(saved: list[str], lines: list[str]) -> dict[int, int]:
    numbers: dict[int, int] = {}
    for tag, first, last, start, end in SequenceMatcher(None, saved, lines, False).get_opcodes():
        same = zip(range(first, last), range(start, end), strict=False)
        pairs = same if tag == "equal" else line_pairs(saved, range(first, last), lines, range(start, end))
        numbers |= {index: number + 1 for number, index in pairs}
    return numbers


def _print_hunks(stream: TextIO, old: list[str], new: list[str], numbers: dict[int, int]) -> None:
    width = max(len(str(max(numbers.values(), default=0))), 3)
    for index, hunk in enumerate(SequenceMatcher(None, old, new, False).get_grouped_opcodes(_CONTEXT)):
        if index:
            say(stream, ("...".rjust(width), "dim"))
        for tag, first, last, start, end in hunk:
            if tag == "equal":
                for line in range(first, last):
                    print_code(stream, f"{numbers.get(line, ''):>{width}}   ", old[line])
                continue
            removed: dict[int, set[int]] = {}
            added: dict[int, set[int]] = {}
            for was, now in line_pairs(old, range(first, last), new, range(start, end)):
                removed[was], added[now] = changed_words(old[was], new[now])
            for line in range(first, last):
                gutter, marks = f"{numbers.get(line, ''):>{width}} - ", removed.get(line, ())
                print_code(stream, gutter, old[line], marks, style="red", mark_style="reverse red")
            for line in range(start, end):
                gutter, marks = " " * width + " + ", added.get(line, ())
                print_code(stream, gutter, new[line], marks, style="green", mark_style="reverse green")


def line_pairs(old: list[str], were: range, new: list[str], are: range) -> Iterator[tuple[int, int]]:
    """Which of some changed lines became which, in order."""
    if len(were) == len(are):
        yield from zip(were, are, strict=True)
        return
    if len(were) * len(are) > _MOST_PAIRS:
        return
    old_words = {was: _WORD.findall(old[was].strip()) for was in were}
    new_words = {now: _WORD.findall(new[now].strip()) for now in are}
    likeness = {}
    for was, now in product(were, are):
        likeness[was, now] = SequenceMatcher(None, old_words[was], new_words[now]).ratio()
    chosen: list[tuple[int, int]] = []
    for was, now in sorted(likeness, key=lambda pair: -likeness[pair]):
        if likeness[was, now] >= _ALIKE and all((was - a) * (now - b) > 0 for a, b in chosen):
            chosen.append((was, now))
    yield from chosen


def changed_words(old: str, new: str) -> tuple[set[int], set[int]]:
    """The offsets of the characters in them. A change of indent speaks for itself."""
    old_words, new_words = (list(_WORD.finditer(line, len(line) - len(line.lstrip()))) for line in (old, new))
    matcher = SequenceMatcher(None, [word[0] for word in old_words], [word[0] for word in new_words], False)
    removed, added = set[int](), set[int]()
    for tag, first, last, start, end in matcher.get_opcodes():
        if tag != "equal":
            removed.update(at for word in old_words[first:last] for at in range(*word.span()))
            added.update(at for word in new_words[start:end] for at in range(*word.span()))
    return removed, added
