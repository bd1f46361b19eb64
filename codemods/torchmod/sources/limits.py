"""Bounds the size of a file and the depth of its tree, so that what follows has memory and may recurse."""

import ast

from .lexing import has_more_tokens

MAX_FILE = 100 << 20
"""A notebook, which is mostly outputs. The code in it has the limits of any code."""
_MAX_CODE = 10 << 20
_MAX_TOKENS = 400_000
"""Parsing takes up to a kilobyte a token."""
_CURE = "split it, or leave it out with --exclude"

# No accepted tree is deeper than the budget. At eight frames a level, that is 12,000 frames.
_BUDGET = 1500
_NESTED = 10
_CHAINED_CALL = 3
_CHAINED = 1

_INNER = {
    kind for family in ast.AST.__subclasses__() for kind in (family, *family.__subclasses__()) if kind._fields
}
_INNER -= {ast.Name, ast.Constant}
_PLACED = {
    kind for kind in _INNER if issubclass(kind, ast.stmt | ast.expr) and "decorator_list" not in kind._fields
}
_UNPLACED = _INNER - _PLACED


def file_too_large(size: int, *, is_notebook: bool) -> str | None:
    if is_notebook and size > MAX_FILE:
        return f"the notebook is over the limit of {MAX_FILE >> 20} MiB; clear its outputs"
    if not is_notebook and size > _MAX_CODE:
        return f"its code is over the limit of {_MAX_CODE >> 20} MiB; {_CURE}"
    return None


def code_too_large(text: str) -> str | None:
    if has_more_tokens(text, _MAX_TOKENS):
        return f"its code is over the limit of {_MAX_TOKENS:,} tokens; {_CURE}"
    return file_too_large(len(text), is_notebook=False)


def too_deep(tree: ast.Module) -> int | None:
    """The line where the tree is too deep, if there is one.

    Code that people write flat is deep in a tree, and gets more room than real nesting: about 1,400
    `elif` arms or terms of a sum, and 240 chained method calls, against 150 other levels.
    """
    pending: list[tuple[ast.AST, int, int]] = [(tree, 0, 1)]
    while pending:
        node, depth, line = pending.pop()
        line = getattr(node, "lineno", line)
        if depth > _BUDGET:
            return line
        link, cost = _chain(node)
        # Nearly every level takes a character, so most of what fits on one line need not be entered.
        short = (_BUDGET - depth) // _NESTED - 4
        for value in vars(node).values():
            for child in value if type(value) is list else (value,):
                if type(child) in _PLACED:
                    if child.lineno == child.end_lineno and child.end_col_offset - child.col_offset < short:
                        continue
                elif type(child) not in _UNPLACED:
                    continue
                pending.append((child, depth + (cost if child is link else _NESTED), line))
    return None


def _chain(node: ast.AST) -> tuple[ast.AST | None, int]:
    """The child that continues a flat chain, and what that step costs."""
    if isinstance(node, ast.Call):
        return node.func, _CHAINED_CALL
    if isinstance(node, ast.Attribute):
        return node.value, _CHAINED_CALL
    if isinstance(node, ast.BinOp):
        return node.left, _CHAINED
    if isinstance(node, ast.If) and len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
        return node.orelse[0], _CHAINED
    return None, _NESTED
