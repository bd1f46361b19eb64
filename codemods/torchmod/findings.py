"""What `check` reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from .errors import FileError

FixSafety = Literal["safe", "unsafe"]


@dataclass(frozen=True)
class Excerpt:
    """The code at a finding. Lines are numbered as the finding's is."""

    lines: tuple[tuple[int, str], ...] = ()
    """The first few lines of that code, and their neighbours."""
    end_line: int = 0
    end_column: int = 0
    """The column after its last character."""
    statement: str = ""
    """The statement around it, or the header of a compound one."""
    scope: str = ""
    """The classes and functions that it is in, as in `Net.forward`."""
    file_line: int = 0
    """The line of the file on disk, which for a notebook is a line of JSON."""
    span: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Where the code is in the text that was parsed, as `ast` counts."""
    stored_region: tuple[int, int, int, int] | None = None
    """In a notebook: the line, column, end line and end column of the code in the JSON."""


@dataclass(frozen=True)
class Finding:
    """One fault. `path` is absolute; `line` and `column` (in characters) start at 1."""

    rule: str
    path: Path
    line: int
    column: int
    message: str
    fix: FixSafety | None
    cell: int | None = None
    """In a notebook: the cell, counted from 1 over cells of every type, in which `line` is."""
    excerpt: Excerpt = field(default=Excerpt(), repr=False, compare=False)


@dataclass(frozen=True)
class Note:
    """Something to know about a file that is no fault in its PyTorch code, and fails no check."""

    path: Path
    message: str
    line: int | None = None
    cell: int | None = None


@dataclass(frozen=True)
class Report:
    """The findings in the given files, in file order, and the files that could not be read."""

    findings: tuple[Finding, ...]
    errors: tuple[FileError, ...]
    file_count: int
    notes: tuple[Note, ...] = ()
