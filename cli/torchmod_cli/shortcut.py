"""Reads the plain forms of `torchmod check` without typer, which takes longer to load than a file to check.

Anything else, and anything that would be an error, is left to typer.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .commands.choices import ReportFormat, Target

_REPEATED = {"--select": "select", "--ignore": "ignore", "--exclude": "exclude"}
_SINGLE: dict[str, tuple[str, Callable[[str], object]]] = {
    "--format": ("output", ReportFormat),
    "--target": ("target", Target),
    "--baseline": ("baseline", Path),
    "--stdin-filename": ("stdin_filename", Path),
}


def check_arguments(argv: Sequence[str]) -> dict[str, Any] | None:
    """The keyword arguments for `run_check`."""
    # On Windows it falls to typer to expand wildcards.
    if list(argv[:1]) != ["check"] or os.name == "nt":
        return None
    found: dict[str, Any] = {}
    words = iter(argv[1:])
    for word in words:
        if word == "-" or not word.startswith("-"):
            found.setdefault("paths", []).append(word)
            continue
        flag, equals, given = word.partition("=")
        if not (given := given if equals else next(words, "")):
            return None
        if flag in _REPEATED:
            found.setdefault(_REPEATED[flag], []).append(given)
            continue
        try:
            name, convert = _SINGLE[flag]
            found[name] = convert(given)
        except (KeyError, ValueError):
            return None
    return found
