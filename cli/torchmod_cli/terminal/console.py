"""All output goes through here, so that what users wrote stays text and piped lines stay whole."""

import io
import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from torchmod.sources.gitignore import repository_root

if TYPE_CHECKING:
    from rich.console import Console

Part = str | tuple[str, str]
"""Plain text, or text and a rich style."""

# Control characters other than tab, characters that break or reorder a line, and undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# CI runners obey a line of their log that starts with `::`, or has `##[` or `##vso[` anywhere.
_COMMAND_ANYWHERE = re.compile(r"#(?=#(?:vso)?\[)")
_COMMAND_OPENING = re.compile(rf"^\s*:(?=:)|{_COMMAND_ANYWHERE.pattern}")


class OutputClosed(SystemExit):
    """The reader has gone, as `head` does. The status is that of a process ended by SIGPIPE."""

    def __init__(self) -> None:
        super().__init__(141)


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115 - it lasts as long as the process
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(stream: TextIO, *parts: Part, indent: int = 0, hang: int = 2, wrap: bool = True) -> None:
    """Writes one line. Only a terminal gets colour, and wrapping with `hang` more columns of indent."""
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    pairs = [(printable(text), style) for text, style in pairs]
    if not stream.isatty():
        line = _COMMAND_OPENING.sub(_escaped, "".join(text for text, _ in pairs))
        write(stream, " " * indent + line + "\n")
        return
    from rich.style import Style

    screen = console(stream)
    whole = "".join(text for text, _ in pairs)
    breaks = _breaks(whole, screen.width - indent, hang) if wrap else set()
    line, offset = " " * indent, 0
    for text, style in pairs:
        shown = "".join(
            "\n" + " " * (indent + hang) if index in breaks else character
            for index, character in enumerate(text, offset)
        )
        offset += len(text)
        line += Style.parse(style).render(shown) if style and has_colour(stream) else shown
    write(stream, line + "\n")


def ask(stream: TextIO, question: str) -> None:
    """Leaves the cursor after the question."""
    write(stream, f"\x1b[1m{question}\x1b[0m" if has_colour(stream) else question)


def write(stream: TextIO, data: str | bytes) -> None:
    """Writes exactly this, at once, so that the two streams interleave in order."""
    try:
        if isinstance(data, bytes):
            stream.buffer.write(data)
        else:
            stream.write(data)
        stream.flush()
    except OSError as error:
        # Python flushes once more when it exits, and would complain there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if isinstance(error, BrokenPipeError):
            raise OutputClosed from None
        raise


@cache
def console(stream: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=stream, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    text = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _COMMAND_ANYWHERE.sub(_escaped, text)


def _escaped(match: re.Match[str]) -> str:
    return f"{match[0][:-1]}\\x{ord(match[0][-1]):02x}"


def shown_path(path: Path) -> str:
    """From the current folder when the path lies in it, else absolute."""
    here = Path.cwd()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def repository_path(path: Path) -> str:
    """From the top of the current repository, which is where a code host starts; else as it is shown."""
    top = repository_root(Path.cwd())
    return path.relative_to(top).as_posix() if top and path.is_relative_to(top) else shown_path(path)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}{'es' if noun.endswith('x') else 's'}"


def columns(stream: TextIO) -> int | None:
    """The width of a terminal. Anything else has none."""
    return console(stream).width if stream.isatty() else None


def has_colour(stream: TextIO) -> bool:
    if not stream.isatty():
        return False
    screen = console(stream)
    return screen.color_system is not None and not screen.no_color and not screen.legacy_windows


def _breaks(text: str, width: int, hang: int) -> set[int]:
    """The spaces at which to start a new line. A word is never split, so a long path can be copied."""
    from rich.cells import cell_len

    breaks: set[int] = set()
    start = 0
    for word in re.finditer(r"(?<= )\S+", text):
        room = width - (hang if breaks else 0)
        if cell_len(text[start : word.end()]) > room and text[start : word.start()].strip():
            breaks.add(word.start() - 1)
            start = word.start()
    return breaks
