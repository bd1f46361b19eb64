"""A notebook's code as one text, in which a mark opens each cell. Facts then flow as through a script."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from torchmod.sources.parsing import Parsed, parse_code
from torchmod.sources.source import LINE_END
from .magics import SEALED, mask_cell, reveal_commands

# A comment survives every edit, and with the form feed no edit takes it for the heading of the code below.
_MARK = "\f# torchmod cell "
_MARK_LINE = re.compile(rf"^{_MARK}(\d+)\n", re.MULTILINE)
_FUTURE = re.compile(r"^from __future__ import [\w ,]*\w", re.MULTILINE)


@dataclass(frozen=True)
class Cell:
    number: int
    """Counted from 1, over cells of every type."""
    line: int
    """The line of its mark in the whole text."""
    code: str


def join_cells(codes: Mapping[int, str]) -> str:
    # An edit on a cell's last line takes its line end from here.
    gap = "\r\n\r\n" if any("\r\n" in code for code in codes.values()) else "\n\n"
    return "".join(f"{_MARK}{number}\n{code}{gap}" for number, code in codes.items())


def has_cells(text: str) -> bool:
    return text.startswith(_MARK)


def same_cell(text: str, start: int, end: int) -> bool:
    """Whether two offsets are in one cell. In a script they always are."""
    return not _MARK_LINE.search(text, start, end)


def indented_cells(text: str) -> set[int]:
    return {cell.number for cell in split_cells(text) if _opening(cell.code).strip()}


def sealed_cells(text: str) -> dict[int, str]:
    return {cell.number: cell.code.strip() for cell in split_cells(text) if SEALED.match(cell.code)}


def split_cells(text: str) -> Iterator[Cell]:
    """Each cell's code has the line ends that lie between it and the next mark."""
    parts = _MARK_LINE.split(text)
    line = 1
    for number, code in zip(parts[1::2], parts[2::2], strict=True):
        yield Cell(int(number), line, code)
        line += 1 + len(LINE_END.findall(code))


def parse_cells(text: str, *, python2: bool = True) -> Parsed:
    """Each cell must parse alone, as in Jupyter. A `SyntaxError` has its line in the whole text."""
    body, is_python2 = [], False
    for cell in split_cells(text):
        masked = mask_cell(cell.code)
        opening = _opening(masked.text)
        try:
            parsed = parse_code(opening + masked.text, python2=python2)
        except SyntaxError as error:
            last = len(LINE_END.findall(cell.code.rstrip())) + 1
            error.lineno = cell.line + min(max((error.lineno or 0) - 1, 1), last)
            raise
        tree = ast.increment_lineno(parsed.tree, cell.line - 1)
        if opening.strip():
            block, *rest = tree.body
            assert isinstance(block, ast.If)
            tree.body = block.body + rest
        commands = [(start + cell.line, end + cell.line) for start, end in masked.commands]
        reveal_commands(tree, "\n" * cell.line + cell.code, commands)
        body += tree.body
        is_python2 |= parsed.is_python2
    return Parsed(ast.Module(body, []), is_python2)


def runnable_cells(text: str) -> str:
    """A script with the same lines and columns, in which the magics and `!` commands do nothing."""
    masked = [mask_cell(cell.code).text for cell in split_cells(text)]
    script = "".join(_opening(code) + code for code in masked)
    # Any cell may open with such an import, but only the top of a script may.
    return _FUTURE.sub(lambda found: "pass".ljust(len(found[0])), script)


def _opening(code: str) -> str:
    """The line in place of the mark. IPython accepts a cell that is indented as a whole."""
    lines = LINE_END.split(code)
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    return "if 1:\n" if first.startswith((" ", "\t")) else "\n"
