"""Bounds the depth of a syntax tree, so that everything after reading may recurse freely."""

import ast

# No accepted tree is deeper than the budget. At eight frames a level, that is 12,000 frames.
_BUDGET = 1500
_NESTED = 10
_CHAINED_CALL = 3
_CHAINED = 1

_LEAVES = (ast.Name, ast.Constant, ast.expr_context, ast.operator)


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
