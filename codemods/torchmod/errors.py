"""The ways torchmod reports bad input."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path


class TorchmodError(Exception):
    """Bad usage or a missing prerequisite. The message is one line, written for the user."""


@dataclass(frozen=True)
class FileError:
    """A file that could not be read or written. The other files are still processed."""

    path: Path
    message: str
    line: int | None = None
    cell: int | None = None
    """In a notebook: the cell, counted from 1, in which `line` is."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Says that a name is unknown, with the nearest known one or else all of them."""
    names = list(known)
    close = get_close_matches(name, names, n=1)
    hint = f"did you mean {close[0]}?" if close else f"the {kind}s are {', '.join(names)}"
    return f"unknown {kind} {name!r}; {hint}"
