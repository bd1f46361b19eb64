"""Unified diffs that `git apply` and `patch -p1` accept byte for byte."""

import difflib
import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from .gitignore import repository_root
from .notebooks.notebook import Notebook
from .source import Source

_NEEDS_QUOTES = re.compile(rb'[\x00-\x1f\x7f"\\]')


def common_folder(paths: Iterable[Path]) -> Path:
    """The deepest real folder that holds all of these files and folders."""
    real = [path.resolve() for path in paths]
    return Path(os.path.commonpath([path if path.is_dir() else path.parent for path in real]))


def diff_base(files: Iterable[Path], given: Iterable[Path]) -> Path:
    """The folder from which a diff of these files applies.

    That is the current folder, unless a file lies outside it, where git would not follow. Then it is the
    top of their repository or, without one, the folder that holds what the user gave.
    """
    here = Path.cwd()
    real = [file.resolve() for file in files]
    if all(file.is_relative_to(here) for file in real):
        return here
    common = common_folder([*real, *given])
    return repository_root(common) or common


def unified_diff(source: Source, text: str, base: Path) -> bytes:
    """The change from the file as it was read to `text`, in the file's own encoding and line ends."""
    lines = _diff_lines(source.path, source.data, source.encode(text), base)
    return b"".join(_with_cells(list(lines), source) if isinstance(source, Notebook) else lines)


def reverse_diff(source: Source, data: bytes, base: Path) -> bytes:
    """The change from `data` back to the file as it was read."""
    return b"".join(_diff_lines(source.path, data, source.data, base))


def _diff_lines(path: Path, old: bytes, new: bytes, base: Path) -> Iterator[bytes]:
    """There is no `diff --git` line on purpose.

    With one, git reads paths from the top of the repository, and in a folder below that it skips the whole
    patch without a word.
    """
    # git does not patch through a link.
    name = os.fsencode(path.resolve().relative_to(base).as_posix())
    names = _header_name(b"a/" + name), _header_name(b"b/" + name)
    for line in difflib.diff_bytes(difflib.unified_diff, _git_lines(old), _git_lines(new), *names):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _with_cells(lines: list[bytes], notebook: Notebook) -> Iterator[bytes]:
    """Names the cell of each hunk's first change, in the place where git names a function."""
    for index, line in enumerate(lines):
        if hunk := re.match(rb"@@ -(\d+)", line):
            context = sum(1 for _ in takewhile(lambda later: later.startswith(b" "), lines[index + 1 :]))
            line = line[:-1] + b" cell %d\n" % notebook.cell_stored_on(int(hunk[1]) + context)
        yield line


def _git_lines(data: bytes) -> list[bytes]:
    """To git only LF ends a line; CR and form feed are content."""
    return io.BytesIO(data).readlines()


def _header_name(name: bytes) -> bytes:
    if _NEEDS_QUOTES.search(name):
        return b'"' + _NEEDS_QUOTES.sub(lambda match: b"\\%03o" % match[0][0], name) + b'"'
    # The tab tells where a name with spaces ends.
    return name + b"\t" if b" " in name else name
