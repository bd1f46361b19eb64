"""Reads answers: one key press each from a terminal, one line each from anything else."""

import os
import re
import signal
import sys
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager

import typer

# An arrow key sends ESC [ A, which must not be read as three answers.
_KEY = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|[^\x1b])?|\S", re.DOTALL)
_END_OF_INPUT = ("\x04", "\x1a")
_PAUSE = 1.0
"""The seconds without a key after which a word has ended."""


@contextmanager
def answers(known: Container[str]) -> Iterator[Iterator[str]]:
    """The iterator ends with the input. Ctrl-C raises `KeyboardInterrupt`, as anywhere."""
    if sys.stdin is None:
        yield iter(())
    elif not sys.stdin.isatty():
        yield (line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer)
    elif sys.platform == "win32":
        yield _keys(iter(typer.getchar, ""), known)
    else:
        import termios
        import tty

        # The mode is set once: setting it for each key would throw away what was typed ahead.
        descriptor = sys.stdin.fileno()
        mode = termios.tcgetattr(descriptor)
        # After Ctrl-Z the shell sets its own mode, and `fg` does not put ours back.
        handler = signal.signal(signal.SIGCONT, lambda *_: tty.setcbreak(descriptor, termios.TCSANOW))
        try:
            tty.setcbreak(descriptor, termios.TCSANOW)
            yield _keys(iter(lambda: os.read(descriptor, 1024).decode(errors="replace"), ""), known)
        finally:
            signal.signal(signal.SIGCONT, handler)
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, mode)


def _keys(chunks: Iterator[str], known: Container[str]) -> Iterator[str]:
    """An unknown key is taken for part of a word, such as `yes`, whose other letters are no answers."""
    in_word, asked = False, time.monotonic()
    for chunk in chunks:
        in_word &= time.monotonic() - asked < _PAUSE
        for key in _KEY.findall(chunk):
            if key in _END_OF_INPUT:
                return
            if not in_word and not key.startswith("\x1b"):
                in_word = key.lower() not in known
                yield key
        in_word &= not chunk.endswith(("\r", "\n"))
        asked = time.monotonic()
