"""Lines of the user's code, with some characters marked, folded to the width of the terminal."""

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import TextIO

from torchmod_cli.terminal.console import Part, columns, has_colour, printable, say

Glyph = tuple[str, bool]
"""What is printed for one character, and whether that is marked."""

_TAB = 4
_NARROWEST = 20


def print_code(
    stream: TextIO,
    gutter: str,
    text: str,
    marked: Collection[int] = (),
    *,
    style: str = "",
    mark_style: str | None = None,
) -> None:
    """Marks are shown by `mark_style`; without one, or without colour, by carets on the line below."""
    width = columns(stream)
    rows = _folded(_glyphs(text, marked), width and max(width - len(gutter), _NARROWEST))
    blank = "".join(character if character == "|" else " " for character in gutter)
    highlight = mark_style if has_colour(stream) else None
    for index, row in enumerate(rows):
        parts: list[Part] = [
            ("".join(shown for shown, _ in run), highlight if is_marked and highlight else style)
            for is_marked, run in groupby(row, key=lambda glyph: glyph[1])
        ]
        lead = blank if index else gutter
        say(stream, (lead if row else lead.rstrip(), style or "dim"), *parts, wrap=False)
        if not highlight and any(is_marked for _, is_marked in row):
            carets = "".join(("^" if is_marked else " ") * _width(shown) for shown, is_marked in row)
            say(stream, (blank, "dim"), (carets.rstrip(), "bold red"), wrap=False)


def _glyphs(text: str, marked: Collection[int]) -> Iterator[Glyph]:
    column = 0
    for index, character in enumerate(text):
        # Escaped here, so that the carets below count what is really printed.
        shown = " " * (_TAB - column % _TAB) if character == "\t" else printable(character)
        column += _width(shown)
        yield shown, index in marked


def _folded(glyphs: Iterator[Glyph], width: int | None) -> list[list[Glyph]]:
    rows: list[list[Glyph]] = [[]]
    used = 0
    for glyph in glyphs:
        if width and used + _width(glyph[0]) > width:
            row = rows.pop()
            # After a space, unless that would leave more than half of the row empty.
            cut = next((at for at in range(len(row), len(row) // 2, -1) if row[at - 1][0] == " "), len(row))
            rows += [row[:cut], row[cut:]]
            used = sum(_width(shown) for shown, _ in rows[-1])
        rows[-1].append(glyph)
        used += _width(glyph[0])
    return rows


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
