"""Reads answers: one key press each from a terminal, one line each from anything else."""

import os
import re
import signal
import sys
import time
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import typer

# An arrow key sends ESC [ A, which must not be read as three answers.
_KEY = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|[^\x1b])?|\S", re.DOTALL)
_END_OF_INPUT = ("\x04", "\x1a")
_PAUSE = 1.0
"""The seconds without a key after which a word has ended."""


@dataclass(frozen=True)
class Answers:
    typed: Iterator[str]
    """It ends with the input. Ctrl-C raises `KeyboardInterrupt`, as anywhere."""
    paused: Callable[[], AbstractContextManager[None]] = nullcontext
    """Within this, the terminal is as another program expects it."""


@contextmanager
def answers(known: Container[str]) -> Iterator[Answers]:
    if sys.stdin is None:
        yield Answers(iter(()))
    elif not sys.stdin.isatty():
        yield Answers(line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer)
    elif sys.platform == "win32":
        yield Answers(_keys(iter(typer.getchar, ""), known))
    else:
        import termios
        import tty

        # The mode is set once: setting it for each key would throw away what was typed ahead.
        descriptor = sys.stdin.fileno()
        mode, handler = termios.tcgetattr(descriptor), signal.getsignal(signal.SIGCONT)

        def take() -> None:
            # After Ctrl-Z the shell sets its own mode, and `fg` does not put ours back.
            signal.signal(signal.SIGCONT, lambda *_: tty.setcbreak(descriptor, termios.TCSANOW))
            tty.setcbreak(descriptor, termios.TCSANOW)

        def give_back() -> None:
            signal.signal(signal.SIGCONT, handler)
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, mode)

        @contextmanager
        def paused() -> Iterator[None]:
            give_back()
            try:
                yield
            finally:
                take()

        try:
            take()
            chunks = iter(lambda: os.read(descriptor, 1024).decode(errors="replace"), "")
            yield Answers(_keys(chunks, known), paused)
        finally:
            give_back()


def _keys(chunks: Iterator[str], known: Container[str]) -> Iterator[str]:
    """An unknown key is taken for part of a word, such as `skip`, whose other letters are no answers.

    So is an `e` right after a `y`. What was typed along with any other `e` is not for the next question.
    """
    in_word, last, asked = False, "", time.monotonic()
    for chunk in chunks:
        if time.monotonic() - asked >= _PAUSE:
            in_word, last = False, ""
        for key in _KEY.findall(chunk):
            if key in _END_OF_INPUT:
                return
            if not in_word and not key.startswith("\x1b"):
                last = "ye" if last + key.lower() == "ye" else key.lower()
                in_word = last not in known
                yield last
                if last == "e":
                    break
        in_word &= not chunk.endswith(("\r", "\n"))
        asked = time.monotonic()
