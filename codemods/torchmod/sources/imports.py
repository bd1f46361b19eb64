"""What a file imports: exactly from its tree, or quickly from its text."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from torchmod.errors import FileError
from .limits import MAX_FILE
from .reading import read_source


class Import(NamedTuple):
    module: str
    level: int = 0
    names: tuple[str, ...] = ()
    """Those after `from module import`; none for `import module`."""


_LONGEST = 300
"""Bytes on either side of an `import`. A bound keeps a line that is full of that word from taking long."""
_IMPORT = re.compile(rb"import\b(?=[ \t\f]*+(\((?:[^)(#]++|#[^\r\n]*+)*+|[^\r\n;#]{0,%d}))" % _LONGEST)
_FROM = re.compile(rb"\bfrom\b([. \t\f]*+)([\w\x80-\xff. \t\f]*+)\Z")
_NAMES = re.compile(rb"[\w\x80-\xff.,\s]*+")
_FIRST_NAME = re.compile(rb"(?:^|[,(])\s*+((?:[\w\x80-\xff*]++|\s*+\.\s*+)++)")


def imports_in(statements: Iterable[ast.AST]) -> Iterator[Import]:
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (Import(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield Import(node.module or "", node.level, tuple(alias.name for alias in node.names))


def scan_imports(path: Path, data: bytes | None = None) -> list[Import]:
    """Every import in a file, and perhaps also some that stand in its strings and comments."""
    try:
        if data is None:
            data = path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_FILE else b""
    except OSError:
        return []
    if b"import" not in data:
        return []
    if path.suffix == ".py" and (found := _scan(data)) is not None:
        return list(dict.fromkeys(found))
    source = read_source(path, data)
    return [] if isinstance(source, FileError) else list(imports_in(ast.walk(source.tree)))


def _scan(data: bytes) -> list[Import] | None:
    """None where only a parser can tell: a very long statement, a joined comment, or a name beyond ASCII."""
    imports: list[Import] = []
    data = re.sub(rb"\\(?:\r\n?|\n)", b"\f", data)
    for found in _IMPORT.finditer(data):
        at, listed = found.start(), re.sub(rb"#[^\r\n]*", b"", found[1]) if b"#" in found[1] else found[1]
        line = max(data.rfind(b"\n", max(at - _LONGEST, 0), at), at - _LONGEST, 0)
        # A backslash at the end of a comment joins nothing.
        if b"\f" in (around := data[line : found.end(1)]) and (b"#" in around or at - line == _LONGEST):
            return None
        origin = _FROM.search(data, line, at)
        if len(found[1]) == _LONGEST and _NAMES.fullmatch(found[1]):
            return None
        if not origin and at - line == _LONGEST and _NAMES.fullmatch(data, line, at):
            return None
        names = tuple([_joined(name) for name in _FIRST_NAME.findall(listed)])
        module = _joined(origin[2]) if origin else ""
        if not "".join([module, *names]).isascii():
            return None
        imports += [Import(module, origin[1].count(b"."), names)] if origin else map(Import, names)
    return imports


def _joined(name: bytes) -> str:
    return b"".join(name.split()).decode("latin-1")
