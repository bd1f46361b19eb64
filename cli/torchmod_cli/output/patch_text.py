"""A patch as a diff."""

import os
import sys
from pathlib import Path

from torchmod import Patch
from torchmod.review import Change
from torchmod.sources.diffing import unified_diff
from torchmod.sources.notebooks.notebook import Notebook
from torchmod_cli.terminal.console import say, write
from .change_text import print_change

_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def diff_bytes(patch: Patch, base: Path) -> bytes:
    return b"".join(unified_diff(file.source, file.text, base) for file in patch.changed)


def print_diff(patch: Patch, base: Path) -> None:
    """The exact patch for a pipe or a file; for a terminal, the same in colour, or a notebook's cells."""
    if not sys.stdout.isatty():
        write(sys.stdout, diff_bytes(patch, base))
        return
    for file in patch.changed:
        if isinstance(file.source, Notebook):
            print_change(sys.stdout, Change(file.source, file.source.text, file.text))
            continue
        old_name, new_name, body = unified_diff(file.source, file.text, base).split(b"\n", 2)
        for name in (old_name, new_name):
            say(sys.stdout, (os.fsdecode(name).rstrip("\t"), "bold"), wrap=False)
        for line in body.decode(file.source.encoding, "replace").split("\n")[:-1]:
            say(sys.stdout, (line.removesuffix("\r"), _LINE_STYLES.get(line[:1], "")), wrap=False)
