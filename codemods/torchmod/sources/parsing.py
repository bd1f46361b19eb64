"""Turns text into a tree, or says why it is not Python."""

import ast
import re
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass

from .lexing import logical_lines
from .limits import too_deep
from .masking import mask
from .python2 import parse_python2, prints_to_file
from .source import Lines

TOO_DEEP = "the code is nested too deeply to analyse"
NEWER = "if this is syntax newer than Python"
# Python 2 has `except A, b:`, and Python 3.14 has `except A, B:`.
_BARE_EXCEPTIONS = "multiple exception types must be parenthesized"

_NEWER_SYNTAX = re.compile(
    r"""
      ^\s*type\s+\w+\s*[=\[]
    | ^\s*(?:async\s+)?(?:def|class)\s+\w+\s*\[
    | ^\s*lazy\s+(?:import|from)\b
    | \b(?:[ft]r?|r[ft])["']
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Parsed:
    tree: ast.Module
    is_python2: bool
    has_commands: bool = False
    """Those of IPython, in a script."""


def parse_code(text: str, *, python2: bool = True) -> Parsed:
    """The tree of the masked text. Raises `SyntaxError`, also for a tree too deep to recurse over."""
    if "\0" in text:
        raise refusal("a NUL byte is not valid in Python", Lines(text).line_at(text.index("\0")))
    try:
        parsed = Parsed(_parse(text), False)
    except SyntaxError as error:
        if not python2 or error.filename is None:
            raise
        if error.msg.startswith(_BARE_EXCEPTIONS) and _has_f_string(text):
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
        raise refusal(TOO_DEEP, line)
    return parsed


def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            # Old code is full of "\d" and `is 0`, which are not what the user came about.
            warnings.simplefilter("ignore")
            return ast.parse(mask(text))
    except (RecursionError, MemoryError):  # The parser reports a full stack as a MemoryError.
        raise refusal(TOO_DEEP, None) from None
    except ValueError as error:
        raise refusal(str(error), None) from None


def _has_f_string(text: str) -> bool:
    strings = (token[0] for _, line in logical_lines(text) for token in line if token.lastgroup == "string")
    return any(re.match(r"[rR]?[fFtT]", string) for string in strings)


def _may_be_newer(error: SyntaxError, text: str) -> bool:
    if error.msg.startswith(("f-string", _BARE_EXCEPTIONS)):
        return True
    # The error in a string of several lines may be reported on any of them.
    lines = Lines(text)
    at = lines.start(error.lineno or 1)
    first = max((start for start, _ in logical_lines(text) if start <= at), default=at)
    return bool(error.lineno and _NEWER_SYNTAX.search(text[first : lines.start(error.lineno + 1)]))


def explain(error: SyntaxError, text: str) -> str:
    if error.filename is None:
        return error.msg
    message = f"syntax error: {error.msg}"
    if _may_be_newer(error, text):
        running = f"{sys.version_info.major}.{sys.version_info.minor}"
        message += f"; {NEWER} {running}, run torchmod with that newer Python"
    return message


def refusal(message: str, line: int | None) -> SyntaxError:
    """An error of our own: unlike the parser's, it has no file name and needs no explaining."""
    return SyntaxError(message, (None, line, None, None))
