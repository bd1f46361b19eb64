"""Puts what was found in a file into the terms of its user: cells, lines, characters and notes."""

import ast
from collections.abc import Iterator, Sequence

from .analysis.program.scopes import File
from .errors import unknown
from .findings import Excerpt, Note
from .rules.registry import all_rules
from .sources.notebooks.notebook import Notebook
from .sources.source import Located, Source
from .sources.suppressions import Suppression

_SHOWN_LINES = 4
_PYTHON_2 = "this is Python 2; its PyTorch code is migrated, but it needs Python 3 to run on current PyTorch"
_UNREAD = "PyTorch code in this magic or prompt is not checked; move it to a plain cell or to a .py file"
_MALFORMED = (
    "this comment silences nothing; write `# torchmod: ignore[rule]` on or directly above a statement, "
    "or `# torchmod: ignore-file` on a line of its own"
)


def column_of(source: Source, offset: int) -> int:
    return offset - source.lines.start(source.lines.position(offset)[0]) + 1


def excerpt(file: File, node: Located) -> Excerpt:
    source, last = file.source, node.end_lineno or node.lineno
    cell = source.locate(node.lineno)[0]
    around = range(max(node.lineno - 1, 1), min(last + 1, node.lineno + _SHOWN_LINES) + 1)
    lines = [
        (shown, text.rstrip("\r\n"))
        for line in around
        for (its_cell, shown), text in [(source.locate(line), source.lines.line(line))]
        if node.lineno <= line <= last or (its_cell == cell and text.strip() and not text.startswith("\f"))
    ]
    scopes = [scope.name for scope in file.scope_of[node].outward() if scope.name]
    return Excerpt(
        tuple(lines),
        source.locate(last)[1],
        column_of(source, source.lines.range(node)[1]),
        _header(source, file.statement(node)),
        ".".join(reversed(scopes)),
        source.file_line(node.lineno),
    )


def _header(source: Source, statement: ast.stmt) -> str:
    start, end = source.lines.range(statement)
    if body := getattr(statement, "body", None):
        end = source.lines.range([*getattr(body[0], "decorator_list", ()), body[0]][0])[0]
    return source.text[start:end]


def notes_on(source: Source, suppressions: Sequence[Suppression]) -> Iterator[Note]:
    if any(each.lines is None and each.rules is None for each in suppressions):
        return
    if source.is_python2:
        yield Note(source.path, _PYTHON_2)
    if isinstance(source, Notebook):
        yield from (Note(source.path, _UNREAD, 1, cell) for cell in source.unread)
    names = [rule.name for rule in all_rules()]
    for each in suppressions:
        cell, line = source.locate(each.line)
        if each.rules == ():
            yield Note(source.path, _MALFORMED, line, cell)
        for name in each.rules or ():
            if name not in names:
                yield Note(source.path, unknown("rule", name, names), line, cell)
