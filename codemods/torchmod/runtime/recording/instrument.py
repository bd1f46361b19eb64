"""Puts a probe around each rewritten expression, in the syntax tree, as its module is loaded.

The files stay as they would be written, and every node keeps its position.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from ..protocol import Range

HOOK = "__torchmod__"
_UNWATCHED = (ast.JoinedStr, ast.Tuple)
"""The first may be the format of a field, and the second may hold slices: neither can be an argument."""


def add_probes(tree: ast.Module, probes: Iterable[tuple[int, Range]]) -> ast.Module:
    """A probe on an expression records its value. One on statements records each simple one in them."""
    marks = _Marks()
    loaded = []
    for probe, span in probes:
        loaded += [probe] if span[:2] == span[2:] else []
        for node in _covered(tree, span):
            for part in _simple_statements(node) if isinstance(node, ast.stmt) else [node]:
                marks.add(probe, part)
    for probe in loaded:
        marks.add(probe, _opening(tree))
    marks.visit(tree)
    return tree


def _opening(tree: ast.Module) -> ast.stmt:
    """Adds a statement that runs when the module is loaded, which is all that an empty span asks."""
    at = int(ast.get_docstring(tree) is not None)
    at += sum(isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in tree.body)
    tree.body.insert(at, ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=1))
    return tree.body[at]


def add_questions(tree: ast.Module, questions: Iterable[tuple[int, Range]]) -> ast.Module:
    """Puts a lighter probe, which notes only the sort of each value, on the expressions at these places."""
    numbers = {span: number for number, span in questions}

    class Asker(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if isinstance(node, ast.pattern):
                return node
            self.generic_visit(node)
            asked = isinstance(node, ast.expr) and _takes_probe(node) and extent(node) in numbers
            return call_hook("seen", node, numbers.pop(extent(node)), cast(ast.expr, node)) if asked else node

    Asker().visit(tree)
    return tree


def add_watches(tree: ast.Module, number: Callable[[Range], int]) -> ast.Module:
    """Has every expression but a constant note its value, under the number that its place is given."""

    def watched(node: ast.expr) -> ast.expr:
        return call_hook("note", node, number(extent(node)), node)

    # A short run must still know `if step % 500 == 0:`, or it would not come to a crash in that branch.
    tests = (node.test for node in ast.walk(tree) if isinstance(node, ast.If))
    periodic = {test for test in tests if any(isinstance(part, ast.Mod) for part in ast.walk(test))}

    class Watches(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if isinstance(node, ast.pattern | ast.Constant) or node in periodic:
                return node
            if isinstance(node, ast.AnnAssign | ast.arg):  # A dataclass reads the text of an annotation.
                if value := getattr(node, "value", None):
                    node.value = self.visit(value)  # type: ignore[union-attr]
                return node
            old = _as_read(node.target) if isinstance(node, ast.AugAssign) else None
            self.generic_visit(node)
            if old:
                return [ast.copy_location(ast.Expr(watched(old)), node), node]
            is_value = isinstance(node, ast.expr) and _takes_probe(node) and not isinstance(node, _UNWATCHED)
            return watched(cast(ast.expr, node)) if is_value else node

    Watches().visit(tree)
    return tree


def _as_read(target: ast.expr) -> ast.expr | None:
    """The `x` or `self.x` of `x += 1`, as an expression. Reading any other target twice could be noticed."""
    if isinstance(target, ast.Name):
        return ast.copy_location(ast.Name(target.id, ast.Load()), target)
    owner = _as_read(target.value) if isinstance(target, ast.Attribute) else None
    return owner and ast.copy_location(ast.Attribute(owner, cast(Any, target).attr, ast.Load()), target)


def call_hook(name: str, at: ast.AST, *args: ast.expr | int) -> ast.Call:
    hook = ast.Attribute(ast.Name(HOOK, ast.Load()), name, ast.Load())
    values = [ast.copy_location(ast.Constant(arg), at) if isinstance(arg, int) else arg for arg in args]
    call = ast.Call(hook, values, [])
    for node in (call, hook, hook.value):
        ast.copy_location(node, at)
    return call


def extent(node: Any) -> Range:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def contains(outer: Range, inner: Range) -> bool:
    return outer[:2] <= inner[:2] and inner[2:] <= outer[2:]


def _covered(tree: ast.Module, span: Range) -> Iterator[ast.stmt | ast.expr]:
    """The outermost statements and readable expressions that lie within the span."""
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.stmt | ast.expr):
            if contains(span, extent(node)) and _takes_probe(node):
                yield node
                continue
            if isinstance(node, ast.Import | ast.ImportFrom) and contains(extent(node), span):
                yield node
        if not isinstance(node, ast.pattern):
            pending += ast.iter_child_nodes(node)


def _takes_probe(node: ast.stmt | ast.expr) -> bool:
    if isinstance(node, ast.ImportFrom):
        return node.module != "__future__"
    if isinstance(node, ast.Starred | ast.Slice | ast.FormattedValue):
        return False
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load)


def _simple_statements(statement: ast.stmt) -> Iterator[ast.stmt]:
    """An `if` has not run in any sense that counts unless one of its arms did."""
    for node in ast.walk(statement):
        if isinstance(node, ast.stmt) and not hasattr(node, "body") and not hasattr(node, "cases"):
            is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if not is_docstring:
                yield node


class _Marks(ast.NodeTransformer):
    def __init__(self) -> None:
        self._hooks: dict[ast.AST, list[tuple[str, int]]] = defaultdict(list)

    def add(self, probe: int, node: ast.stmt | ast.expr) -> None:
        hook = "value" if isinstance(node, ast.expr) else "statement"
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return) and node.value:
            hook, node = "value", node.value
        elif isinstance(node, ast.Expr):
            hook, node = "statement", node.value
        # Defining a lambda or a generator runs none of it.
        while isinstance(node, ast.Lambda):
            node = node.body
        if isinstance(node, ast.GeneratorExp) and not any(loop.is_async for loop in node.generators):
            hook = "items"
        self._hooks[node].append((hook, probe))
        for receiver in _receivers(node):
            self._hooks[receiver].append(("receiver", probe))

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        hooks = self._hooks.get(node, [])
        if isinstance(node, ast.stmt):
            before = [ast.copy_location(ast.Expr(call_hook(h, node, probe)), node) for h, probe in hooks]
            return [*before, node]
        for hook, probe in hooks:
            assert isinstance(node, ast.expr)
            node = call_hook(hook, node, probe, node)
        return node


def _receivers(node: ast.AST) -> Iterator[ast.expr]:
    """`x.data` and `x` in `x.data.cpu()`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Call):
            node = node.func
        else:
            node = node.value
            yield node
