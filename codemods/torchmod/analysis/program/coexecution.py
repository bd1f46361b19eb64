"""Whether two places in one scope run together."""

import ast

from torchmod.analysis.program.scopes import LOOPS, Scope, end, start

_CHOICES = (
    *LOOPS,
    ast.If,
    ast.IfExp,
    ast.BoolOp,
    ast.Try,
    ast.Match,
    ast.ListComp,
    ast.GeneratorExp,
    ast.DictComp,
)


def run_together(scope: Scope, node: ast.AST, use: ast.Name) -> bool:
    """Whether `use` is evaluated whenever the node is, before or after it, on the same value."""
    file, around = scope.file, {node, *scope.file.ancestors(node)}
    for parent, child in file.enclosing(use):
        if child in around or (isinstance(child, ast.stmt) and not around.isdisjoint(file.block(child))):
            break
        if isinstance(parent, _CHOICES) and child not in (
            getattr(parent, "test", None),
            getattr(parent, "iter", None),
        ):
            return False
    first, last = sorted([end(file.statement(node)), end(file.statement(use))])
    exits = (other for kind in (ast.Return, ast.Continue, ast.Break) for other in file.nodes.get(kind, ()))
    bindings = (
        file.statement(binding)
        for binding in scope.bindings.get(use.id, [])
        if not isinstance(binding, ast.arg)
    )
    is_left = start(use) > start(node) and any(first < end(other) < last for other in exits)
    return not is_left and not any(first <= end(statement) < last for statement in bindings)
