"""Bounds the size of a file and the depth of its tree, so that what follows has memory and may recurse."""

import ast

MAX_CODE = 2 << 20
MAX_NOTEBOOK = 64 << 20
"""A notebook is mostly outputs. The code in it has the limit of any code."""

# No accepted tree is deeper than the budget. At eight frames a level, that is 12,000 frames.
_BUDGET = 1500
_NESTED = 10
_CHAINED_CALL = 3
_CHAINED = 1

_LEAVES = (ast.Name, ast.Constant, ast.expr_context, ast.operator)


def code_too_large(size: int) -> str | None:
    if size <= MAX_CODE:
        return None
    return (
        f"it has more than {MAX_CODE >> 20} MiB of code, the limit; split it, or leave it out with --exclude"
    )


def notebook_too_large(size: int) -> str | None:
    if size <= MAX_NOTEBOOK:
        return None
    return f"the notebook is larger than {MAX_NOTEBOOK >> 20} MiB, the limit; clear its outputs"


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
        for value in vars(node).values():
            for child in value if isinstance(value, list) else (value,):
                if isinstance(child, ast.AST) and not isinstance(child, _LEAVES):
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
