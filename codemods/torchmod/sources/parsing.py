"""Turns text into a tree, or says why it is not Python."""

import ast
import re
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass

from .limits import too_deep
from .masking import mask
from .python2 import parse_python2, prints_to_file
from .source import Lines

_TOO_DEEP = "the code is nested too deeply to analyse"

_NEWER_SYNTAX = re.compile(
    r"""
      ^\s*type\s+\w+\s*[=\[]
    | ^\s*(?:async\s+)?(?:def|class)\s+\w+\s*\[
    | ^\s*lazy\s+(?:import|from)\b
    | \b(?:[ft]r?|r[ft])["']
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Parsed:
    tree: ast.Module
    is_python2: bool


def parse_code(text: str, *, python2: bool = True) -> Parsed:
    """The tree of the masked text. Raises `SyntaxError`, also for a tree too deep to recurse over."""
    if "\0" in text:
        raise refusal("a NUL byte is not valid in Python", Lines(text).position(text.index("\0"))[0])
    try:
        parsed = Parsed(_parse(text), False)
    except SyntaxError as error:
        if not python2 or error.filename is None:
            raise
        try:
            parsed = Parsed(parse_python2(text, _parse), True)
        except SyntaxError as later:
            # The dialect that reads further is the one that the file is in.
            raise (later if (later.lineno or 0) > (error.lineno or 0) else error) from None
    if not parsed.is_python2 and prints_to_file(text):
        with suppress(SyntaxError):
            parsed = Parsed(parse_python2(text, _parse), True)
    if (line := too_deep(parsed.tree)) is not None:
        raise refusal(_TOO_DEEP, line)
    return parsed


def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            # Old code is full of "\d" and `is 0`, which are not what the user came about.
            warnings.simplefilter("ignore")
            return ast.parse(mask(text))
    except (RecursionError, MemoryError):  # The parser reports a full stack as a MemoryError.
        raise refusal(_TOO_DEEP, None) from None
    except ValueError as error:
        raise refusal(str(error), None) from None


def explain(error: SyntaxError, text: str) -> str:
    if error.filename is None:
        return error.msg
    message = f"syntax error: {error.msg}"
    if error.lineno and _NEWER_SYNTAX.search(Lines(text).line(error.lineno)):
        running = f"{sys.version_info.major}.{sys.version_info.minor}"
        message += f"; if this is syntax newer than Python {running}, run torchmod with that newer Python"
    return message


def refusal(message: str, line: int | None) -> SyntaxError:
    """An error of our own: unlike the parser's, it has no file name and needs no explaining."""
    return SyntaxError(message, (None, line, None, None))
