"""Reads answers: one key press each from a terminal, one line each from anything else."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# An arrow key sends ESC [ A, which must not be read as three answers.
_KEY = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|[^\x1b])?|\S", re.DOTALL)
_END_OF_INPUT = ("\x04", "\x1a")


@contextmanager
def answers() -> Iterator[Iterator[str]]:
    """The iterator ends with the input. Ctrl-C raises `KeyboardInterrupt`, as anywhere."""
    if sys.stdin is None:
        yield iter(())
    elif not sys.stdin.isatty():
        yield (line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer)
    elif sys.platform == "win32":
        import typer

        yield _keys(iter(typer.getchar, ""))
    else:
        import termios
        import tty

        # The mode is set once: setting it for each key would throw away what was typed ahead.
        descriptor = sys.stdin.fileno()
        mode = termios.tcgetattr(descriptor)
        try:
            tty.setcbreak(descriptor, termios.TCSANOW)
            yield _keys(iter(lambda: os.read(descriptor, 1024).decode(errors="replace"), ""))
        finally:
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, mode)


def _keys(chunks: Iterator[str]) -> Iterator[str]:
    for chunk in chunks:
        for key in _KEY.findall(chunk):
            if key in _END_OF_INPUT:
                return
            if not key.startswith("\x1b"):
                yield key
