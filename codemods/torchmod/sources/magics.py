"""Reads the IPython in one notebook cell: magics, `!` commands and `?` help."""

import ast
import re
from dataclasses import dataclass
from itertools import pairwise

from .lexing import logical_line, nesting
from .masking import overwrite
from .source import LINE_END, Lines

PYTHON_CELL_MAGICS = frozenset({"time", "timeit", "capture", "prun", "debug", "memit"})
"""Those that run the rest of their cell as Python, with the notebook's own variables."""
CELL_MAGIC = re.compile(r"\s*%%(\w+)[^\r\n]*(?:\r\n?|\n|\Z)")

_INDENT = re.compile(r"[ \t\f]*")
_REST = r"(?:\\(?:\r\n?|\n)|[^\r\n])*"
_TIMED = re.compile(
    r"%(?:time|timeit(?: +-(?:[nrp] *\d+|[tcqo]+))*)(?= +(?!(?:for|while|if|with|def|class)\b)[^-!%#\s])"
)
_COMMAND = re.compile(rf"[!%?]{_REST}|[\w.*]+\?\??(?=[ \t]*[\r\n])")
# In a cell of one line, IPython lets a magic go without its `%`.
_AUTOMAGIC = re.compile(
    r"\s*(?P<command>(?:cat|cd|conda|cp|env|history|load|load_ext|ls|matplotlib|mkdir|mv|pip|pwd|pylab|rm"
    r"|rmdir|run|time|timeit|who|whos)(?:[ \t]+[^=(,\s][^\r\n]*)?)\s*"
)
_EXPANDED = re.compile(r"\{[^{}]*\}|\$[\w.]+")
_NAME = re.compile(r"(?<![\w.%])[^\W\d]\w*")
_STAND_IN = "[]"


@dataclass(frozen=True)
class MaskedCell:
    text: str
    """Python in which each command is a no-op, and all other code has the line and column that it had."""
    commands: list[tuple[int, int]]
    """Where the commands are in the original."""


def mask_cell(code: str) -> MaskedCell:
    """`code` ends with a line end."""
    if automagic := _AUTOMAGIC.fullmatch(code):
        return _masked(code, [], [automagic.span("command")])
    masks, commands, start = [], [], 0
    last_sign = max(map(code.rfind, "!%?"))
    while start <= last_sign:
        indent = _INDENT.match(code, start)
        assert indent
        at = indent.end()
        if timed := _TIMED.match(code, at):
            # As a statement of its own, the magic keeps its place whatever happens to the one after it.
            masks.append((at, "0" * len(timed[0]) + ";"))
            at = timed.end()
        elif command := _COMMAND.match(code, at) or _COMMAND.match(code, _assigned_value(code, at)):
            commands.append(command.span())
            at = command.end()
        start = logical_line(code, at)[-1].end()
    return _masked(code, masks, commands)


def _assigned_value(code: str, start: int) -> int:
    """Where the value starts if this statement is an assignment, as in `files = !ls`."""
    pairs = pairwise(nesting(logical_line(code, start)))
    return next(
        (value.start() for (token, depth), (value, _) in pairs if token[0] == "=" and not depth), start
    )


def _masked(code: str, masks: list[tuple[int, str]], commands: list[tuple[int, int]]) -> MaskedCell:
    text = overwrite(code, masks)
    for start, end in reversed(commands):
        text = text[:start] + _STAND_IN + "".join(LINE_END.findall(code, start, end)) + text[end:]
    return MaskedCell(text, commands)


def reveal_commands(tree: ast.Module, code: str, places: list[tuple[int, int]]) -> None:
    """Makes each command a call of unknown code on the names in it, so that none of them looks unused."""
    if not places:
        return
    lines = Lines(code)
    commands = {lines.position(start): (start, end) for start, end in places}
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr | ast.Assign) and (
            found := commands.get((node.value.lineno, node.value.col_offset))
        ):
            start, end = found
            parts = [each.span() for each in _EXPANDED.finditer(code, start, end)]
            names = [
                _placed(ast.Name(name[0], ast.Load()), lines, *name.span())
                for part in (parts if code[start] == "!" else [(start, end)])
                for name in _NAME.finditer(code, *part)
            ]
            shell = _placed(ast.Name("get_ipython", ast.Load()), lines, start, start + 1)
            node.value = _placed(ast.Call(shell, names, []), lines, start, end)
            node.end_lineno, node.end_col_offset = lines.position(end)


def _placed(node: ast.expr, lines: Lines, start: int, end: int) -> ast.expr:
    node.lineno, node.col_offset = lines.position(start)
    node.end_lineno, node.end_col_offset = lines.position(end)
    return node
