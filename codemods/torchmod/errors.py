"""The ways torchmod reports bad input."""

from dataclasses import dataclass
from pathlib import Path


class TorchmodError(Exception):
    """Bad usage or a missing prerequisite. The message is one line, written for the user."""


@dataclass(frozen=True)
class FileError:
    """A file that could not be read or written. The other files are still processed."""

    path: Path
    message: str
    line: int | None = None
