"""Says what `apply` has written, and how to take it back."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torchmod.sources.undo import Undo
from torchmod_cli.terminal.console import count, say, shown_path
from torchmod_cli.terminal.signals import one_interrupt


@contextmanager
def accounting_for_files(undo: Undo) -> Iterator[None]:
    """If the block ends early, this says which files are rewritten, and how to take that back."""
    with one_interrupt():
        try:
            yield
        except BaseException as error:
            if rewritten := undo.rewritten():
                names = ", ".join(map(shown_path, rewritten))
                say(sys.stderr, f"Stopped, with {count(len(rewritten), 'file')} rewritten: {names}")
                print_undo(undo)
            elif not isinstance(error, Exception):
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
