"""What `run --keep-going` found, grouped by the line to fix."""

import linecache
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from torchmod.runtime.protocol import Place
from torchmod.verify import Mismatch
from torchmod_cli.terminal.console import count, say, shown_path


def print_mismatches(stream: TextIO, mismatches: Sequence[Mismatch], *, mac: bool) -> None:
    by_origin: dict[Place | None, list[Mismatch]] = defaultdict(list)
    for mismatch in mismatches:
        by_origin[mismatch.origin or mismatch.place].append(mismatch)
    for origin, group in by_origin.items():
        say(stream)
        code = linecache.getline(*origin).strip() if origin else ""
        say(stream, (f"{_where(origin)}:", "bold"), f" {code}", wrap=False)
        for mismatch in group:
            say(stream, (f"fails at {_where(mismatch.place)}:", "red"), f" {mismatch.message}", indent=2)
    say(stream)
    if mismatches:
        total = f"{len(mismatches)} mismatch{'' if len(mismatches) == 1 else 'es'}"
        outcome = (f"{total} from {count(len(by_origin), 'line')}", "bold red")
    else:
        outcome = ("No mismatch", "bold green")
    device = "an emulated Mac. No Mac has run its rules" if mac else "an emulated GPU (not a real one)"
    say(stream, outcome, f" on {device}.")


def _where(place: Place | None) -> str:
    return f"{shown_path(Path(place.path))}:{place.line}" if place else "an unknown line"
