"""What `check` reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .errors import FileError


@dataclass(frozen=True)
class Finding:
    """One fault. `path` is absolute; `line` and `column` (in characters) start at 1."""

    rule: str
    path: Path
    line: int
    column: int
    message: str
    fix: Literal["safe", "unsafe"] | None


@dataclass(frozen=True)
class Report:
    """The findings in the given files, in file order, and the files that could not be read."""

    findings: tuple[Finding, ...]
    errors: tuple[FileError, ...]
    file_count: int
