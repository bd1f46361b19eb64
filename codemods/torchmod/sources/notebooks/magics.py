"""Reads the IPython in one notebook cell: magics, `!` commands and `?` help."""

import ast
import re
from dataclasses import dataclass
from itertools import pairwise, takewhile

from torchmod.sources.lexing import code_tokens, logical_line, nesting
from torchmod.sources.masking import overwrite
from torchmod.sources.parsing import parse_code
from torchmod.sources.source import LINE_END, Lines

_LINE = r"[^\r\n]*(?:\r\n?|\n|\Z)"
# `%%timeit` is not among them: its body is a function's. Nor is a magic with a statement on its own line.
PYTHON_MAGICS = re.compile(rf"(?:\s*%%(?:time|capture|(?:prun|debug|memit)(?![^\r\n]*[=(\[]))\b{_LINE})*")
"""The opening lines that run the rest of their cell as Python, with the notebook's own variables."""
FOREIGN_MAGIC = re.compile(
    r"\s*%%(?:bash|sh|script|system|sx|cmd|writefile|file|html|HTML|js|javascript|latex|markdown|svg|perl|ruby"
    r"|python[23]?|pypy|cython|sql|R)\b"
)
"""It opens a cell whose code cannot see the notebook's names."""
SEALED = re.compile(r"\s*(?P<opening>%%\w|>>>|In \[\d+\]:)")
"""It opens a cell that is one command as a whole: it uses names, and nothing may be written into it."""

_INDENT = re.compile(r"[ \t\f]*")
_REST = r"(?:\\(?:\r\n?|\n)|[^\r\n])*"
_TIMED = re.compile(r"%time(?= +(?!(?:for|while|if|with|def|class)\b)[^-!%#\s])")
_COMMAND = re.compile(rf"[!%?]{_REST}")
_RESET = re.compile(r"""(?:%?|get_ipython\(\)\.\w+\(\s*["']%?)(?:reset|reset_selective|xdel)\b""")
# In a cell of one line, IPython lets a magic go without its `%`.
_AUTOMAGIC = re.compile(
    r"\s*(?P<command>(?:cat|cd|conda|cp|env|history|load|load_ext|ls|matplotlib|mkdir|mv|pip|pwd|pylab|rm"
    r"|reset|rmdir|run|time|timeit|who|whos)(?:[ \t]+[^=(,\s][^\r\n]*)?)\s*"
)
_EXPANDED = re.compile(r"\{[^{}]*\}|\$[\w.]+")
_NAME = re.compile(r"(?<![\w.%])[^\W\d]\w*")
_STAND_IN = "[]"
_LEGACY_CODE = re.compile(
    r"""\btorch\.\w|\.(?:is_)?cuda\b|["']cuda\b|\b(?:Variable|\w*Tensor)\(|\.data\[|\.numpy\(|\bvolatile\b"""
)
_NO_CODE = re.compile(r"[!?].*|[^%>]*\?", re.DOTALL)


@dataclass(frozen=True)
class MaskedCell:
    text: str
    """Python in which each command is a no-op, and all other code has the line and column that it had."""
    commands: list[tuple[int, int]]
    """Where the commands are in the original."""


def mask_cell(code: str) -> MaskedCell:
    """`code` ends with a line end."""
    if sealed := SEALED.match(code):
        return _masked(code, [], [(sealed.start("opening"), len(code.rstrip()))])
    if (automagic := _AUTOMAGIC.fullmatch(code)) and not _is_python(automagic["command"]):
        return _masked(code, [], [automagic.span("command")])
    return mask_lines(code, timers=True)


def mask_lines(code: str, *, timers: bool) -> MaskedCell:
    """With `timers`, the statement after a `%time` stays code."""
    masks, commands, start = [], [], 0
    last_sign = max(map(code.rfind, "!%?"))
    while start <= last_sign:
        indent = _INDENT.match(code, start)
        assert indent
        at = indent.end()
        if timers and (timed := _TIMED.match(code, at)):
            # As a statement of its own, the magic keeps its place whatever happens to the one after it.
            masks.append((at, "0" * len(timed[0]) + ";"))
            at = timed.end()
        elif command := _COMMAND.match(code, at) or _COMMAND.match(code, _assigned_value(code, at)):
            commands.append(command.span())
            at = command.end()
        elif (tokens := code_tokens(logical_line(code, at))) and tokens[-1][0] == "?":
            commands.append((at, tokens[-1].end()))
        start = logical_line(code, at)[-1].end()
    return _masked(code, masks, commands)


def hides_pytorch(command: str) -> bool:
    """Whether a magic seems to run PyTorch code, which is then not checked."""
    return not _NO_CODE.fullmatch(command) and bool(_LEGACY_CODE.search(command))


def _is_python(line: str) -> bool:
    """`time -= 1` and `env .step()` are. `ls -l` parses too, but as Python it would do nothing."""
    try:
        body = parse_code(line).tree.body
    except SyntaxError:
        return False
    return not all(isinstance(node, ast.Expr) for node in body) or any(sign in line for sign in "([")


def _assigned_value(code: str, start: int) -> int:
    """Where the value starts if this statement is an assignment, as in `files = !ls`."""
    for (token, depth), (following, _) in pairwise(nesting(logical_line(code, start))):
        if token[0] == "=" and not depth:
            return following.start()
    return start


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
        if not isinstance(node, ast.Expr | ast.Assign):
            continue
        if found := commands.get((node.value.lineno, node.value.col_offset)):
            start, end = found
            parts = [(start, end)]
            if code[start] == "!":
                parts = [expanded.span() for expanded in _EXPANDED.finditer(code, start, end)]
            words = [word for part in parts for word in _NAME.finditer(code, *part)]
            names = [_placed(ast.Name(word[0], ast.Load()), lines, *word.span()) for word in words]
            shell = _placed(ast.Name("get_ipython", ast.Load()), lines, start, start + 1)
            node.value = _placed(ast.Call(shell, names, []), lines, start, end)
            node.end_lineno, node.end_col_offset = lines.position(end)


def is_command(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Name("get_ipython"))):
            return True
    return False


def is_sealed(statement: ast.stmt, lines: Lines) -> bool:
    return is_command(statement) and bool(SEALED.match(lines.text, lines.range(statement)[0]))


def is_timer(statement: ast.stmt, lines: Lines) -> bool:
    """Whether this is the statement that stands for a `%time`."""
    return bool(_TIMED.match(lines.text, lines.range(statement)[0]))


def timed_lines(tree: ast.Module, lines: Lines) -> set[int]:
    """Those that `%time` runs, and those of a sealed cell or a `%timeit`."""
    timed: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr):
            start = lines.range(node)[0]
            if is_timer(node, lines):
                last = lines.line_at(logical_line(lines.text, start)[-1].start())
                timed.update(range(node.lineno, last + 1))
            elif is_sealed(node, lines) or lines.text.startswith("%time", start):
                timed.update(range(node.lineno, (node.end_lineno or 0) + 1))
    return timed


def resets(tree: ast.Module, lines: Lines) -> list[int]:
    """The lines of the magics that delete names, but for those that come before all Python code."""
    opening = set(takewhile(is_command, tree.body))
    return sorted(
        node.lineno
        for node in ast.walk(tree)
        if isinstance(node, ast.Expr)
        and node not in opening
        and (found := _RESET.match(lines.text, lines.range(node)[0]))
        and (is_command(node) or found[0].startswith("get_ipython"))
    )


def _placed(node: ast.expr, lines: Lines, start: int, end: int) -> ast.expr:
    node.lineno, node.col_offset = lines.position(start)
    node.end_lineno, node.end_col_offset = lines.position(end)
    return node
