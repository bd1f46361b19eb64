"""What a file imports: exactly from its tree, or quickly from its text."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import FileError
from .limits import MAX_FILE
from .reading import read_source


class Import(NamedTuple):
    module: str
    level: int = 0
    names: tuple[str, ...] = ()
    """Those after `from module import`; none for `import module`."""


_IMPORT = re.compile(rb"import\b(?=[ \t\f]*+(\((?:[^)(#]++|#[^\r\n]*+)*+|[^\r\n;#]{0,4000}))")
_FROM = re.compile(rb"\bfrom\b([. \t\f]*+)([\w\x80-\xff. \t\f]*+)\Z")
_LONGEST_FROM = 400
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
    if path.suffix == ".py":
        try:
            return list(dict.fromkeys(_scan(data)))
        except UnicodeDecodeError:  # What such a name stands for depends on the file's encoding.
            pass
    source = read_source(path, data)
    return [] if isinstance(source, FileError) else list(imports_in(ast.walk(source.tree)))


def _scan(data: bytes) -> Iterator[Import]:
    data = re.sub(rb"\\(?:\r\n?|\n)", b" ", data)
    for found in _IMPORT.finditer(data):
        at = found.start()
        listed = re.sub(rb"#[^\r\n]*", b"", found[1]) if b"#" in found[1] else found[1]
        names = tuple([_joined(name) for name in _FIRST_NAME.findall(listed)])
        line = max(data.rfind(b"\n", max(at - _LONGEST_FROM, 0), at), at - _LONGEST_FROM, 0)
        if origin := _FROM.search(data, line, at):
            yield Import(_joined(origin[2]), origin[1].count(b"."), names)
        else:
            yield from map(Import, names)


def _joined(name: bytes) -> str:
    return b"".join(name.split()).decode("ascii")
