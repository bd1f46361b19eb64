"""Puts statements inside a new `if` or `with`."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchmod.sources.notebooks.cells import same_cell
from . import statements, tidying
from .draft import Draft, EditError, Splice


@dataclass(frozen=True)
class Block:
    first: ast.stmt
    last: ast.stmt
    """Both are marks of the draft."""
    header: str


def indent_unit(draft: Draft) -> str:
    """One level of the file's indentation."""
    bodies = (getattr(each, "body", None) for each in draft.tree.body)
    return next(filter(None, (statements.indent_of(draft, body[0]) for body in bodies if body)), "    ")


def enclose(draft: Draft, blocks: Sequence[Block]) -> Draft:
    """Neighbours with the same header share one block."""
    # Each new draft has to be parsed, so blocks that lie apart are written at once.
    pending: list[Splice] = []
    unit = indent_unit(draft) if blocks else ""
    for block in _merged(draft, blocks):
        spread = list(_spread(draft, block))
        if pending and (
            spread or draft.lines.position(draft.marks[block.first][0])[0] <= _last_line(draft, pending)
        ):
            draft, pending = draft.splice(pending), []
            spread = list(_spread(draft, block))
        draft = draft.splice(spread)
        pending += _indented(draft, block, unit)
    return draft.splice(pending)


def _last_line(draft: Draft, splices: Sequence[Splice]) -> int:
    return draft.lines.position(splices[-1].start)[0]


def _find(draft: Draft, marked: ast.stmt) -> tuple[ast.AST, list[ast.stmt], int]:
    """The statement that a mark stands for now: its holder, its block and its index there."""
    start, end = draft.marks[marked]
    holder: ast.AST = draft.tree
    found = None
    while True:
        inside = (
            (parent, block, index)
            for parent, block in tidying.own_blocks(holder)
            if (index := bisect_right(block, start, key=lambda each: draft.lines.range(each)[0]) - 1) >= 0
            and end <= draft.lines.range(block[index])[1]
        )
        if not (inner := next(inside, None)):
            assert found
            return found
        found, holder = inner, inner[1][inner[2]]


def _run(draft: Draft, block: Block) -> tuple[ast.AST, list[ast.stmt], int, int]:
    holder, siblings, first = _find(draft, block.first)
    _, others, last = _find(draft, block.last)
    if others is not siblings:
        raise EditError("its statements are no longer in one block", block.first)
    return holder, siblings, first, last


def _merged(draft: Draft, blocks: Sequence[Block]) -> list[Block]:
    merged: list[Block] = []
    for block in sorted(blocks, key=lambda each: draft.marks[each.first]):
        if merged and merged[-1].header == block.header:
            _, before, _, last = _run(draft, merged[-1])
            _, siblings, first, _ = _run(draft, block)
            gap = draft.marks[merged[-1].last][1], draft.marks[block.first][0]
            if before is siblings and first == last + 1 and same_cell(draft.text, *gap):
                block = replace(merged.pop(), last=block.last)
        merged.append(block)
    return merged


def _spread(draft: Draft, block: Block) -> Iterator[Splice]:
    """Gives the statements lines of their own, where they share one with a header or a neighbour."""
    holder, siblings, first, last = _run(draft, block)
    newline = draft.newline(siblings[0].lineno)
    indent = statements.indent_of(draft, siblings[0])
    starters = {first, last + 1}
    if indent is None:
        assert isinstance(holder, ast.stmt | ast.ExceptHandler | ast.match_case)
        top = holder.pattern if isinstance(holder, ast.match_case) else holder
        indent = re.split(r"\S", draft.lines.line(top.lineno), maxsplit=1)[0] + indent_unit(draft)
        starters.add(0)
    for each in (siblings[index] for index in sorted(starters) if index < len(siblings)):
        if statements.indent_of(draft, each) is None:
            start = draft.lines.range(each)[0]
            yield Splice(len(draft.text[:start].rstrip("; \t")), start, newline + indent)


def _is_comment_within(line: str, indent: str) -> bool:
    margin, sign, _ = line.partition("#")
    return bool(sign) and not margin.strip(" \t") and len(margin.expandtabs()) <= len(indent.expandtabs())


def _indented(draft: Draft, block: Block, unit: str) -> Iterator[Splice]:
    _, siblings, first, last = _run(draft, block)
    run, lines = siblings[first : last + 1], draft.lines
    indent = statements.indent_of(draft, run[0]) or ""
    top = statements.first_line(run[0])
    # The comments right above a statement are its own, unless they are as deep as the body before it.
    floor = (siblings[first - 1].end_lineno or 0) if first else 0
    while top - 1 > floor and _is_comment_within(lines.line(top - 1), indent):
        top -= 1
    yield Splice(lines.start(top), lines.start(top), f"{indent}{block.header}:{draft.newline(top)}")
    quoted = statements.quoted_lines(run)
    for number in range(top, (run[-1].end_lineno or 0) + 1):
        line = lines.line(number)
        if number not in quoted and line.strip():
            at = lines.start(number) + (len(indent) if line.startswith(indent) else 0)
            yield Splice(at, at, unit)
