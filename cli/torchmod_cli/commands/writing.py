"""Writes a patch for `apply`, and says how to take it back."""

import shlex
import sys
from pathlib import Path

from torchmod import FileError, Patch
from torchmod.api import write_what_can_be
from torchmod.sources.undo import Undo
from torchmod_cli.terminal.console import count, say, shown_path
from torchmod_cli.terminal.signals import one_interrupt


def write_files(patch: Patch, undo: Undo) -> tuple[Patch, tuple[FileError, ...]]:
    """What reached the disk, and the files that were refused. If it is stopped, it says how things stand."""
    with one_interrupt():
        try:
            return write_what_can_be(patch, undo.save)
        except (KeyboardInterrupt, SystemExit):
            if rewritten := undo.rewritten():
                names = ", ".join(map(shown_path, rewritten))
                say(sys.stderr, f"Stopped, with {count(len(rewritten), 'file')} rewritten: {names}")
                print_undo(undo)
            else:
                say(sys.stderr, "Stopped. Every file is as it was.")
            raise
        finally:
            if not undo.rewritten():
                undo.discard()


def print_undo(undo: Undo) -> None:
    if undo.file:
        folder = [] if undo.base == Path.cwd() else ["-d", str(undo.base)]
        say(sys.stderr)
        say(sys.stderr, "git has no copy of some of these files as they were. To undo the rewrites:", hang=0)
        say(sys.stderr, shlex.join(["patch", *folder, "-p1", "-i", str(undo.file)]), indent=2, wrap=False)
