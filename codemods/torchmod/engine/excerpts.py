"""Puts a place in a file into the terms of its user: cell, line, column, and the code around it."""

from torchmod.findings import Excerpt, Finding, FixSafety
from torchmod.sources.notebooks.notebook import Notebook
from torchmod.sources.source import Source, Span

_SHOWN_LINES = 4


def finding_at(
    source: Source, span: Span, *, rule: str, message: str, fix: FixSafety | None, statement: str, scope: str
) -> Finding:
    """`statement` and `scope` are those of its `Excerpt`, by which a baseline knows it."""
    cell, line = source.locate(span.line)
    excerpt = Excerpt(
        _shown_lines(source, span),
        source.locate(span.end_line)[1],
        _column(source, span.end_line, span.end_column),
        statement,
        scope,
        source.file_line(span.line),
        (span.line, span.column, span.end_line, span.end_column),
        source.stored_region(span) if isinstance(source, Notebook) else None,
    )
    column = _column(source, span.line, span.column)
    return Finding(rule, source.path, line, column, message, fix, cell, excerpt)


def span_of(finding: Finding) -> Span:
    return Span(*finding.excerpt.span)


def _column(source: Source, line: int, byte_column: int) -> int:
    """In characters, from 1."""
    offset = source.lines.offset(line, byte_column)
    return offset - source.lines.start(source.lines.line_at(offset)) + 1


def _shown_lines(source: Source, span: Span) -> tuple[tuple[int, str], ...]:
    """The span's first few lines, and a neighbour on either side that has code and is in the same cell."""
    own_cell = source.locate(span.line)[0]
    shown = []
    for line in range(max(span.line - 1, 1), min(span.end_line + 1, span.line + _SHOWN_LINES) + 1):
        cell, number = source.locate(line)
        text = source.lines.line(line).rstrip("\r\n")
        is_useful_neighbour = cell == own_cell and text.strip() and not text.startswith("\f")
        if span.line <= line <= span.end_line or is_useful_neighbour:
            shown.append((number, text))
    return tuple(shown)
