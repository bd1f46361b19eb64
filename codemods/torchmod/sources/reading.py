"""Reads a Python file or a notebook, or says on which line and why it cannot be read."""

import ast
import codecs
import io
import re
import stat
import tokenize
from pathlib import Path

from torchmod.errors import FileError
from .limits import code_too_large, file_too_large
from .notebooks.cells import has_cells, parse_cells
from .notebooks.exports import Export, parse_script
from .notebooks.notebook import read_notebook
from .parsing import explain, refusal
from .python2 import prints_to_file
from .source import Source


def read_source(path: Path, data: bytes | None = None) -> Source | FileError:
    """The file as a `Source` whose text, encoded again, gives exactly the bytes that were read.

    With `data`, that is taken for the file's content.
    """
    try:
        # Opening a pipe or a device could wait for ever.
        if data is None and not stat.S_ISREG(path.stat().st_mode):
            return FileError(path, "cannot be read: not a regular file")
        # JSON is a valid Python expression, so a notebook without its suffix would pass every check.
        suffix = path.suffix.lower()
        is_notebook = suffix == ".ipynb" or (suffix != ".py" and _looks_like_json(path, data))
        size = path.stat().st_size if data is None else len(data)
        if problem := file_too_large(size, is_notebook=is_notebook):
            return FileError(path, problem)
        data = path.read_bytes() if data is None else data
        return read_notebook(path, data) if is_notebook else _read_python(path, data)
    except OSError as error:
        return FileError(path, f"cannot be read: {error.strerror or error}")
    except MemoryError:
        return FileError(path, "there is not enough memory to read it; leave it out with --exclude")


def _looks_like_json(path: Path, data: bytes | None) -> bool:
    with path.open("rb") if data is None else io.BytesIO(data) as file:
        return file.read(64).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def _read_python(path: Path, data: bytes) -> Source | FileError:
    try:
        encoding, text = _decode(data)
    except SyntaxError as error:
        return FileError(path, error.msg, error.lineno)
    if problem := code_too_large(text):
        return FileError(path, problem)
    try:
        parsed = parse_script(text)
    except SyntaxError as error:
        return FileError(path, explain(error, text), error.lineno or None)
    kind = Export if parsed.has_commands else Source
    return kind(path, data, encoding, text, parsed.tree, parsed.is_python2)


def parse(text: str, *, python2: bool = True) -> ast.Module:
    """The tree of any `Source.text`. Raises `SyntaxError`, also for a tree too deep to recurse over."""
    return (parse_cells if has_cells(text) else parse_script)(text, python2=python2).tree


def first_python2_line(text: str) -> int:
    try:
        parse(text, python2=False)
    except SyntaxError as error:
        return error.lineno or 1
    return prints_to_file(text) or 1


def _decode(data: bytes) -> tuple[str, str]:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise refusal("the file is UTF-16, which Python cannot read; save it as UTF-8", 1)
    encoding = _declared_encoding(data)
    try:
        text = data.decode(encoding)
        same = text.encode(encoding) == data
    except UnicodeDecodeError as error:
        raise refusal(
            f"byte 0x{error.object[error.start]:02x} is not valid {encoding.removesuffix('-sig')}; "
            "save the file as UTF-8, or name its encoding in a first line such as `# coding: gbk`",
            len(error.object[: error.start + 1].splitlines()),
        ) from None
    except (LookupError, UnicodeError):
        raise refusal(f"{encoding} is not an encoding that Python source can have", 1) from None
    if not same:
        raise refusal(f"writing it back as {encoding} would change other bytes; save it as UTF-8", 1)
    return encoding, text


def _declared_encoding(data: bytes) -> str:
    # Without its other bytes the header always decodes, so a bad byte is reported with its line later.
    bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    header = [re.sub(rb"[\x80-\xff\0]", b"?", line) + b"\n" for line in data[len(bom) :].splitlines()[:2]]
    unread = [bom + b"".join(header[:1]), *header[1:]]
    try:
        return tokenize.detect_encoding(lambda: unread.pop(0) if unread else b"")[0]
    except (LookupError, UnicodeError):  # Python 3.14 tries the encoding here; the caller says why it fails.
        return str(re.findall(rb"coding[:=][ \t]*([-\w.]+)", b"".join(header))[0], "ascii")
    except SyntaxError as error:
        cause = "the file starts with a UTF-8 byte order mark but declares another encoding"
        raise refusal(cause if bom else error.msg, len(header) - len(unread)) from None
