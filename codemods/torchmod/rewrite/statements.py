"""Adds, deletes and dedents whole statements, and leaves every comment and every other byte in place."""

import ast
import re
from collections.abc import Collection, Iterator

from torchmod.sources.notebooks.magics import is_command
from torchmod.sources.source import LINE_END
from torchmod.sources.suppressions import first_suppression
from . import tokens
from .draft import Draft, Splice


def first_line(statement: ast.stmt) -> int:
    return min([statement.lineno, *(each.lineno for each in getattr(statement, "decorator_list", []))])


def indent_of(draft: Draft, statement: ast.stmt) -> str | None:
    """The statement's indent; None if something else stands before it on its line."""
    before = draft.before(draft.lines.range(statement)[0])
    return None if before.strip() else before.rpartition("\f")[2]


def quoted_lines(block: list[ast.stmt]) -> set[int]:
    """The lines that begin inside a string, and so cannot be indented."""
    nodes = (each for statement in block for each in ast.walk(statement))
    strings = (each for each in nodes if isinstance(each, ast.Constant | ast.JoinedStr))
    return {line for each in strings for line in range(each.lineno + 1, (each.end_lineno or 0) + 1)}


def _rest_of_line(draft: Draft, statement: ast.stmt) -> str:
    return draft.text[draft.lines.range(statement)[1] : draft.lines.start((statement.end_lineno or 0) + 1)]


def _ends_line(draft: Draft, statement: ast.stmt) -> bool:
    return re.match(r"[ \t\f]*;?[ \t\f]*(#|\r|\n|$)", _rest_of_line(draft, statement)) is not None


def _is_blank(draft: Draft, line: int) -> bool:
    return not draft.lines.line(line).strip()


def insert_before(draft: Draft, statement: ast.stmt, code: str, *, gap: bool = False) -> Splice:
    indent = indent_of(draft, statement)
    if indent is None:
        offset = draft.lines.range(statement)[0]
        return Splice(offset, offset, f"{code}; ")
    line = first_line(statement)
    # The comments right above a statement are its own.
    while (
        indent
        and line > 1
        and draft.lines.line(line - 1).startswith(f"{indent}#")
        and not code.startswith("@")
    ):
        line -= 1
    offset = draft.lines.start(line if code.startswith("@") else _above_ignores(draft, statement, line))
    return Splice(offset, offset, indent + code + draft.newline(statement.lineno) * (1 + gap))


def _above_ignores(draft: Draft, statement: ast.stmt, line: int) -> int:
    """This line, or a higher one if new code here would part the statement from its ignore comment."""
    return min(line, first_suppression(draft.text, first_line(statement)) or line)


def insert_first(draft: Draft, code: str, *, apart: bool = False) -> Splice:
    """Starts the file's code, below a comment that opens the file and above one that belongs to the code."""
    # A notebook's opening magics may install torch, delete every name, or fill a cell that takes no code.
    first = next((each for each in draft.tree.body if not is_command(each)), draft.tree.body[0])
    line = top = first_line(first)
    while top > 1 and draft.lines.line(top - 1).startswith("#"):
        top -= 1
    offset, newline = (
        draft.lines.start(_above_ignores(draft, first, top if top > 1 else line)),
        draft.newline(line),
    )
    blank = (
        0 if isinstance(first, ast.Import | ast.ImportFrom) else 1 + apart * hasattr(first, "decorator_list")
    )
    return Splice(offset, offset, code + newline * (1 + blank))


def insert_after(
    draft: Draft, statement: ast.stmt, block: list[ast.stmt], code: str, *, apart: bool = False
) -> Splice:
    """With `apart`, blank lines set the new statement off from its neighbours."""
    indent = indent_of(draft, block[0])
    if indent is None or not _ends_line(draft, statement):
        offset = draft.lines.range(statement)[1]
        return Splice(offset, offset, f"; {code}")
    line = statement.end_lineno or 0
    offset, newline = draft.lines.start(line + 1), draft.newline(line)
    if not LINE_END.search(draft.lines.line(line)):
        return Splice(offset, offset, newline + indent + code)
    return Splice(
        offset,
        offset,
        newline * apart + indent + code + newline + newline * (apart and not _is_blank(draft, line + 1)),
    )


def _comments_instead(draft: Draft, first: int, last: int, indent: str) -> Splice:
    """Replaces whole lines with the comments that they hold."""
    start, end = draft.lines.start(first), draft.lines.start(last + 1)
    kept = tokens.comments(draft.text[start:end].lstrip())
    return Splice(start, end, "".join(indent + comment + draft.newline(first) for comment in kept))


def remove(draft: Draft, block: list[ast.stmt], doomed: Collection[ast.AST]) -> Iterator[Splice]:
    """Deletes statements of one block. A block that would be empty keeps a `pass`."""
    staying = {each for each in block if each not in doomed}
    if not staying and block is not draft.tree.body:
        staying = {block[0]}
        yield Splice(*draft.lines.range(block[0]), "pass")
    for line in _logical_lines(draft, block):
        indent = indent_of(draft, line[0])
        if not any(each in staying for each in line) and indent is not None:
            yield _comments_instead(draft, first_line(line[0]), line[-1].end_lineno or 0, indent)
            continue
        ranges = [draft.lines.range(each) for each in line]
        yield from _cut_items(ranges, [each in staying for each in line])


def close_gaps(draft: Draft, splices: list[Splice]) -> list[Splice]:
    """Where whole lines go from between blank ones, or from the top of a block, so do the spare blanks."""
    merged: list[Splice] = []
    for each in sorted(splices, key=lambda each: each.start):
        if (
            merged
            and not (each.text or merged[-1].text)
            and not draft.text[merged[-1].end : each.start].strip("\r\n")
        ):
            each = Splice(merged.pop().start, each.end)
        merged.append(each)
    for index, each in enumerate(merged):
        (first, column), (after, end_column) = (
            draft.lines.position(each.start),
            draft.lines.position(each.end),
        )
        if not (each.text or column or end_column):
            above, below = _blank_run(draft, first - 1, -1), _blank_run(draft, after, 1)
            opens = first == 1 or draft.lines.line(first - 1).rstrip().endswith(":")
            merged[index] = Splice(
                each.start, draft.lines.start(after + (below if opens else min(above, below)))
            )
    return merged


def _blank_run(draft: Draft, line: int, step: int) -> int:
    count = 0
    while line + count * step > 0 and LINE_END.fullmatch(draft.lines.line(line + count * step)):
        count += 1
    return count


def _logical_lines(draft: Draft, block: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    line: list[ast.stmt] = []
    for statement in block:
        line.append(statement)
        if _ends_line(draft, statement) or statement is block[-1]:
            yield line
            line = []


def _cut_items(ranges: list[tuple[int, int]], stays: list[bool]) -> Iterator[Splice]:
    """Deletes items of a separated list, each with one separator. At least one stays."""
    for index, (start, end) in enumerate(ranges):
        if not stays[index]:
            yield (
                Splice(start, ranges[index + 1][0])
                if any(stays[index:])
                else Splice(ranges[index - 1][1], end)
            )


def remove_aliases(
    draft: Draft, statement: ast.Import | ast.ImportFrom, doomed: Collection[ast.AST]
) -> Iterator[Splice]:
    ranges = [draft.lines.range(alias) for alias in statement.names]
    for cut in _cut_items(ranges, [alias not in doomed for alias in statement.names]):
        gone = draft.text[cut.start : cut.end]
        # Between two names there are no strings, so a `#` starts a comment, which stays with its line end.
        kept = re.findall(r"[ \t]*#[^\r\n]*\s*", gone)
        yield Splice(
            cut.start, cut.end, "".join(kept) if gone.startswith((",", " ")) else "".join(kept).lstrip()
        )


def unguard(draft: Draft, guard: ast.If) -> Iterator[Splice]:
    """Deletes the header and any `else`, and dedents the body."""
    lines, body = draft.lines, guard.body
    outer, inner = indent_of(draft, guard) or "", indent_of(draft, body[0])
    last = body[-1].end_lineno or 0
    if inner is None:
        yield Splice(lines.range(guard)[0], lines.range(body[0])[0])
    else:
        header = guard.test.end_lineno or 0
        while not re.search(r":\s*(#.*)?$", lines.line(header).rstrip()):
            header += 1
        yield _comments_instead(draft, guard.lineno, header, outer)
        quoted = quoted_lines(body)
        for line in range(header + 1, last + 1):
            text = lines.line(line)
            indent, at = text[: len(text) - len(text.lstrip(" \t"))], lines.start(line)
            if line in quoted:
                continue
            if indent.startswith(inner) and len(set(outer + indent)) == 1:
                yield Splice(at, at + len(inner), outer)
            elif (deeper := len(indent.expandtabs()) - len(inner.expandtabs())) >= 0:
                # Where Python 2 code mixes tabs and spaces, only columns say how deep a line is.
                yield Splice(at, at + len(indent), outer + " " * deeper)
    if guard.orelse:
        yield _comments_instead(draft, last + 1, guard.end_lineno or 0, outer)
