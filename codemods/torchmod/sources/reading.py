"""Reads a Python file, or says on which line and why it cannot be read."""

import ast
import codecs
import re
import stat
import tokenize
import warnings
from pathlib import Path

from ..errors import FileError
from .depth import too_deep
from .masking import mask
from .source import Lines, Source

_TOO_DEEP = "the code is nested too deeply to analyse"

_PYTHON_2_MESSAGES = (
    "Missing parentheses in call to",
    "multiple exception types must be parenthesized",
    "leading zeros in decimal integer literals",
)
_PYTHON_2_LINE = re.compile(
    r"""
      (?:^|[:;])\s*(?:print|exec)(?:\s+[\w\[{]|\s*["'])
    | ^\s*raise\s+[\w.]+\s*,
    | ^\s*except\s+[\w.]+\s*,\s*\w+\s*:
    | \blambda\s*\(
    | \bur["']
    | \b\d+L\b
    | \s<>\s
    """,
    re.VERBOSE,
)


def read_source(path: Path) -> Source | FileError:
    """The file as a `Source` whose text, encoded again, gives exactly the bytes that were read."""
    try:
        # Opening a pipe or a device could wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            return FileError(path, "cannot be read: not a regular file")
        data = path.read_bytes()
    except OSError as error:
        return FileError(path, f"cannot be read: {error.strerror or error}")
    try:
        encoding, text = _decode(data)
    except SyntaxError as error:
        return FileError(path, error.msg, error.lineno)
    try:
        return Source(path, data, encoding, text, parse(text))
    except SyntaxError as error:
        return FileError(path, _explain(error, text), error.lineno or None)


def parse(text: str) -> ast.Module:
    """The tree of the masked text. Raises `SyntaxError`, also for a tree too deep to recurse over."""
    if "\0" in text:
        raise _refusal("a NUL byte is not valid in Python", Lines(text).position(text.index("\0"))[0])
    try:
        with warnings.catch_warnings():
            # Old code is full of "\d" and `is 0`, which are not what the user came about.
            warnings.simplefilter("ignore")
            tree = ast.parse(mask(text))
    except (RecursionError, MemoryError):  # The parser reports a full stack as a MemoryError.
        raise _refusal(_TOO_DEEP, None) from None
    except ValueError as error:
        raise _refusal(str(error), None) from None
    if (line := too_deep(tree)) is not None:
        raise _refusal(_TOO_DEEP, line)
    return tree


def _decode(data: bytes) -> tuple[str, str]:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise _refusal("the file is UTF-16, which Python cannot read; save it as UTF-8", 1)
    encoding = _declared_encoding(data)
    try:
        text = data.decode(encoding)
        same = text.encode(encoding) == data
    except UnicodeDecodeError as error:
        raise _refusal(
            f"byte 0x{error.object[error.start]:02x} is not valid {encoding.removesuffix('-sig')}; "
            "declare the file's encoding or save it as UTF-8",
            len(error.object[: error.start + 1].splitlines()),
        ) from None
    except (LookupError, UnicodeError):
        raise _refusal(f"{encoding} is not an encoding that Python source can have", 1) from None
    if not same:
        raise _refusal(f"writing it back as {encoding} would change other bytes; save it as UTF-8", 1)
    return encoding, text


def _declared_encoding(data: bytes) -> str:
    # Without its other bytes the header always decodes, so a bad byte is reported with its line later.
    bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    header = [re.sub(rb"[\x80-\xff\0]", b"?", line) + b"\n" for line in data[len(bom) :].splitlines()[:2]]
    unread = [bom + b"".join(header[:1]), *header[1:]]
    try:
        return tokenize.detect_encoding(lambda: unread.pop(0) if unread else b"")[0]
    except SyntaxError as error:
        cause = "the file starts with a UTF-8 byte order mark but declares another encoding"
        raise _refusal(cause if bom else error.msg, len(header) - len(unread)) from None


def _explain(error: SyntaxError, text: str) -> str:
    if error.filename is None:
        return error.msg
    line = Lines(text).line(error.lineno) if error.lineno else ""
    if error.msg.startswith(_PYTHON_2_MESSAGES) or _PYTHON_2_LINE.search(line):
        return f"this looks like Python 2; convert it to Python 3 first ({error.msg})"
    return f"syntax error: {error.msg}"


def _refusal(message: str, line: int | None) -> SyntaxError:
    """An error of our own: unlike the parser's, it has no file name and needs no explaining."""
    return SyntaxError(message, (None, line, None, None))
