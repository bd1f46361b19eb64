"""A Jupyter notebook as a `Source`."""

import ast
import json
from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from torchmod.errors import FileError
from torchmod.sources.limits import code_too_large
from torchmod.sources.parsing import NEWER, TOO_DEEP, explain
from torchmod.sources.source import LINE_END, Source, Span
from .cells import Cell, has_cells, join_cells, parse_cells, runnable_cells, split_cells
from .magics import FOREIGN_MAGIC, PYTHON_MAGICS, hides_pytorch, mask_cell, resets, timed_lines
from .notebook_json import Spelled, byte_text, find_sources

_NOT_UTF8 = "a notebook must be UTF-8, and this one is not; save it as UTF-8"
_SEAL = "%%unread "
"""In the text, it opens a cell that is not Python. That keeps the cell as it is, and its names in use."""


@dataclass(frozen=True)
class Stored:
    """A code cell as the file holds it."""

    spelled: Spelled
    magic: str
    """The `%%` lines that run it as Python. They must stay first, so they are no part of the text."""
    code: str
    is_broken: bool = False

    @property
    def text(self) -> str:
        return _SEAL + self.code if self.is_broken else self.code


@dataclass(frozen=True, eq=False, kw_only=True)
class Notebook(Source):
    """`text` holds the cells of Python, one after another."""

    stored: dict[int, Stored] = field(repr=False)
    unread: tuple[int, ...]
    """The cells with PyTorch code inside a magic that is not analysed."""
    broken: tuple[FileError, ...]
    """The syntax error of each cell that is not Python."""

    def encode(self, text: str) -> bytes:
        pieces, copied = [], 0
        for number, code in self.codes(text).items():
            old = self.stored[number]
            if code != old.magic + old.code:
                pieces += [self.data[copied : old.spelled.start], old.spelled.respell(code)]
                copied = old.spelled.end
        return b"".join([*pieces, self.data[copied:]])

    def codes(self, text: str) -> dict[int, str]:
        """What each cell holds, by number, when the notebook has this text."""
        return {cell.number: _restored(cell.code, self.stored[cell.number]) for cell in split_cells(text)}

    def has_its_cells(self, text: str) -> bool:
        return has_cells(text) and [cell.number for cell in split_cells(text)] == list(self.stored)

    def runnable(self, text: str) -> str:
        return runnable_cells(text)

    def locate(self, line: int, text: str | None = None) -> tuple[int | None, int]:
        return _locate(self._cells if text is None else list(split_cells(text)), self.stored, line)

    def file_line(self, line: int) -> int:
        number, line = self.locate(line)
        return self.stored[number or 0].spelled.file_line(line)

    def stored_region(self, span: Span) -> tuple[int, int, int, int]:
        """Where this code is in the JSON: its line, column, end line and end column, in characters from 1."""
        number = self.locate(span.line)[0]
        cell = next(cell for cell in self._cells if cell.number == number)
        stored = self.stored[cell.number]
        shift = len(stored.magic) - self.lines.start(cell.line + 1)
        start = self.lines.offset(span.line, span.column) + shift
        end = self.lines.offset(span.end_line, span.end_column) + shift
        spelled = stored.spelled
        line_start = self.data.rfind(b"\n", 0, spelled.start) + 1
        before = self.data[line_start : spelled.start].decode("utf-8-sig", "replace")
        within = spelled.characters[max(start, 0) : max(end, start + 1)] or [(0, len(spelled.json))]
        first, last = ((before + spelled.json[:at]).split("\n") for at in (within[0][0], within[-1][1]))
        line = spelled.line - 1
        return line + len(first), len(first[-1]) + 1, line + len(last), len(last[-1]) + 1

    def cell_stored_on(self, file_line: int) -> int:
        """The last code cell that starts on or before this line of the file."""
        started = [number for number, cell in self.stored.items() if cell.spelled.line <= file_line]
        return max(started, default=min(self.stored))

    def shows(self, statement: ast.stmt) -> bool:
        body = self.tree.body
        if not isinstance(statement, ast.Expr) or statement not in body:
            return False
        cell = self.locate(statement.lineno)[0]
        return statement is body[-1] or self.locate(body[body.index(statement) + 1].lineno)[0] != cell

    @cached_property
    def timed_lines(self) -> set[int]:
        return timed_lines(self.tree, self.lines)

    @cached_property
    def resets(self) -> list[int]:
        return resets(self.tree, self.lines)

    @cached_property
    def _cells(self) -> list[Cell]:
        return list(split_cells(self.text))


def _restored(code: str, old: Stored) -> str:
    """The blank lines at the ends of a cell stay as they were."""
    code = code.removeprefix(_SEAL) if old.is_broken else code
    core, old_core = code.strip("\r\n"), old.code.strip("\r\n")
    before, _, after = old.code.partition(old_core) if old_core else (old.code, "", "")
    return old.magic + (before + core + after if core or not old_core else "")


def _locate(cells: list[Cell], stored: dict[int, Stored], line: int) -> tuple[int | None, int]:
    if not cells:
        return None, line
    cell = cells[max(bisect_right(cells, line, key=lambda cell: cell.line) - 1, 0)]
    return cell.number, line - cell.line + len(LINE_END.findall(stored[cell.number].magic))


def read_notebook(path: Path, data: bytes) -> Notebook | FileError:
    try:
        document = byte_text(data)
        numbers = _code_cells(json.loads(document))
        sources = dict(zip(numbers, find_sources(document, numbers), strict=True))
    except UnicodeDecodeError:
        return FileError(path, _NOT_UTF8)
    except json.JSONDecodeError as error:
        return FileError(path, _not_json(error), error.lineno)
    except RecursionError:
        return FileError(path, "not a notebook: its JSON is nested too deeply")
    except ValueError as error:
        return FileError(path, str(error))
    if problem := code_too_large("\n".join(spelled.code for spelled in sources.values())):
        return FileError(path, problem)
    stored: dict[int, Stored] = {}
    unread: tuple[int, ...] = ()
    for number, spelled in sources.items():
        code = spelled.code
        magics = PYTHON_MAGICS.match(code)
        assert magics
        head, body = magics[0], code[magics.end() :]
        if FOREIGN_MAGIC.match(body):
            hidden = [body]
        else:
            stored[number] = Stored(spelled, head, body)
            hidden = [body[start:end] for start, end in mask_cell(body + "\n").commands]
        if any(map(hides_pytorch, hidden)):
            unread += (number,)
    text = join_cells({number: cell.code for number, cell in stored.items()})
    if [cell.number for cell in split_cells(text)] != list(stored):
        return FileError(path, "a cell holds the line by which torchmod tells cells apart; delete that line")
    broken: tuple[FileError, ...] = ()
    try:
        parsed = parse_cells(text)
    except SyntaxError:
        errors = {number: found for number in stored if (found := _syntax_error(path, number, stored))}
        for number, found in errors.items():
            if _must_be_checked(found, stored[number].code):
                return found
        stored |= {number: replace(stored[number], is_broken=True) for number in errors}
        text = join_cells({number: cell.text for number, cell in stored.items()})
        broken, parsed = tuple(errors.values()), parse_cells(text)
    return Notebook(
        path, data, "utf-8", text, parsed.tree, parsed.is_python2, stored=stored, unread=unread, broken=broken
    )


def _must_be_checked(error: FileError, code: str) -> bool:
    """A cell that Jupyter may well run is not broken: too deep for us, or PyTorch code in newer syntax."""
    is_newer = NEWER in error.message and any(map(hides_pytorch, LINE_END.split(code)))
    return is_newer or error.message == TOO_DEEP


def _syntax_error(path: Path, number: int, stored: dict[int, Stored]) -> FileError | None:
    text = join_cells({number: stored[number].code})
    try:
        parse_cells(text)
    except SyntaxError as error:
        _, line = _locate(list(split_cells(text)), stored, error.lineno or 1)
        return FileError(path, explain(error, text), line, number)
    return None


def _not_json(error: json.JSONDecodeError) -> str:
    if "\0" in error.doc[:4]:
        return _NOT_UTF8
    if error.doc.startswith("version https://git-lfs"):
        return "this is a Git LFS pointer, not the notebook; run `git lfs pull`"
    if error.doc.startswith("<<<<<<<", error.pos):
        return "the notebook has a merge conflict; resolve it first"
    return f"not a notebook: its JSON is broken ({error.msg})"


def _code_cells(notebook: object) -> list[int]:
    """Their numbers, from 1. A notebook for another language has none. Raises `ValueError`."""
    match notebook:
        case {"worksheets": _}:
            raise ValueError("the notebook is in format 3; open it in Jupyter and save it, to get format 4")
        case {"cells": list(cells)} if all(isinstance(cell, dict) for cell in cells):
            numbered = enumerate(cells if _is_python(notebook) else (), 1)
            return [number for number, cell in numbered if _is_code(cell, number)]
    raise ValueError("not a notebook: it has no list of cells")


def _is_python(notebook: object) -> bool:
    match notebook:
        case {"metadata": {"language_info": {"name": str(name)}} | {"kernelspec": {"language": str(name)}}}:
            return not name or "python" in name.lower()
    return True


def _is_code(cell: dict[str, object], number: int) -> bool:
    if cell.get("cell_type") in ("markdown", "raw", "heading"):
        return False
    if cell.get("cell_type") != "code":
        raise ValueError(f"not a notebook: cell {number} has the unknown type {cell.get('cell_type')!r}")
    source = cell.get("source")
    if not all(isinstance(line, str) for line in (source if isinstance(source, list) else [source])):
        raise ValueError(f"not a notebook: the source of cell {number} is not text")
    return True
