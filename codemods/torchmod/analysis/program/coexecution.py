"""Whether two places in one scope run together."""

import ast

from torchmod.analysis.program.scopes import LOOPS, Scope, end, start

_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.DictComp)
_CHOICES = (*LOOPS, *_COMPREHENSIONS, ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.Match)


def run_together(scope: Scope, node: ast.AST, use: ast.Name) -> bool:
    """Whether `use` is evaluated whenever the node is, before or after it, on the same value."""
    file, around = scope.file, {node, *scope.file.ancestors(node)}
    for parent, child in file.enclosing(use):
        if child in around or (isinstance(child, ast.stmt) and not around.isdisjoint(file.block(child))):
            break
        headers = getattr(parent, "test", None), getattr(parent, "iter", None)
        if isinstance(parent, _CHOICES) and child not in headers:
            return False
    first, last = sorted([end(file.statement(node)), end(file.statement(use))])
    jumps = (jump for kind in (ast.Return, ast.Continue, ast.Break) for jump in file.nodes.get(kind, ()))
    if start(use) > start(node) and any(first < end(jump) < last for jump in jumps):
        return False
    bindings = [binding for binding in scope.bindings.get(use.id, []) if not isinstance(binding, ast.arg)]
    return not any(first <= end(file.statement(binding)) < last for binding in bindings)
