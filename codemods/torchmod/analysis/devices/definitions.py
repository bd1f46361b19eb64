"""Where a new `device = torch.device(...)` can go."""

import ast
from dataclasses import dataclass
from functools import cache

from torchmod.analysis.conditions import cuda_switches
from torchmod.analysis.conditions.cuda_switches import Switch
from torchmod.analysis.conditions.execution_order import ExecutionOrder
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import LOOPS, Scope, dotted, end, start

_VISIBLE = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Definition:
    """`device = torch.device(...)`, to be written in `scope` after a statement, or first."""

    scope: Scope
    after: ast.stmt | None
    switch: str | None = None
    """The program's own test, as it is written."""
    checked: bool = False
    """Whether `switch` is enough, without asking for `is_available()` too."""
    index: int | None = None


class Definitions:
    def __init__(self, program: Program, order: ExecutionOrder) -> None:
        self._program, self._order = program, order
        self._opening = cache(self._find_opening)
        self._selections: list[ast.expr] = [
            node for node in program.all(ast.Constant) if node.value == _VISIBLE
        ]
        self._selections += [keyword.value for keyword in program.all(ast.keyword) if keyword.arg == _VISIBLE]
        self._forks = any(
            "multiprocessing" in name and name.endswith((".Process", ".Pool"))
            for name in program.evidence.foreign_calls
        )

    def from_switch(self, node: ast.AST, own: Switch, is_wanted: bool) -> Definition | None:
        """A definition from the program's switch, if one can be in place when the node runs."""
        program = self._program
        if not cuda_switches.roots(program, own):
            return self.automatic(node)
        home = self._home(node)
        for scope in dict.fromkeys([home.file.scope, home]):
            nodes = cuda_switches.settings(program, own, scope)
            if nodes is None or (scope is not home and self._is_late(node)):
                continue
            if scope.is_function and not is_wanted and program.scope(own.test) is not scope:
                continue
            after = self._after(scope, node, nodes)
            # Wherever the program tests its switch, the switch is set, and so the definition has run.
            if (
                after is None
                or self._order.precedes(after, node)
                or (is_wanted and scope is not home and self._order.only_after(after, node))
            ):
                text = home.file.source.code(own.test)
                text = ast.unparse(own.test) if "\n" in text or "\r" in text else text
                return Definition(scope, after, text, own.flag.checked or own.flag.default is False)
        return None

    def automatic(self, node: ast.AST) -> Definition:
        home = self._home(node)
        for scope in [home] if self._is_late(node) else [home.file.scope, home]:
            after = self._after(scope, node, [])
            if after is None or self._order.precedes(after, node):
                return Definition(scope, after)
        before = [statement for statement in _body(home) if end(statement) <= start(node)]
        return Definition(home, before[-1] if before else None)

    def is_too_early(self, node: ast.AST) -> bool:
        """Whether asking for CUDA here would come before the GPU is selected, or spoil it for a fork."""
        scope = self._program.scope(node)
        is_first = any(start(node) < start(selection) for selection in self._selecting(scope))
        return is_first or (not scope.is_function and self._is_late(node))

    def _selecting(self, scope: Scope) -> list[ast.AST]:
        """What selects the GPU in a scope, itself or through a call."""
        return [entry for selection in self._selections for entry in self._order.entries(selection, scope)]

    def _home(self, node: ast.AST) -> Scope:
        """The nearest scope that can take a new statement without changing what it defines."""
        scopes = self._program.scope(node).outward()
        return next(scope for scope in scopes if not isinstance(scope.node, ast.Lambda | ast.ClassDef))

    def _is_late(self, node: ast.AST) -> bool:
        """Asking for CUDA on import would come before the GPU is selected, or spoil it for a fork."""
        module = self._program.file(node).scope
        return self._forks or any(
            self._program.scope(selection) is not module for selection in self._selections
        )

    def _find_opening(self, scope: Scope) -> list[ast.stmt]:
        """The docstring and the imports that come before anything is defined or placed."""
        body = _body(scope)
        assert not isinstance(scope.node, ast.Lambda)
        documented = ast.get_docstring(scope.node, clean=False) is not None
        found = body[:1] if documented else []
        for statement in body[len(found) :]:
            if _is_preamble(statement):
                found.append(statement)
            elif (
                scope.is_function
                or isinstance(statement, ast.FunctionDef | ast.ClassDef)
                or not self._program.index.placing.isdisjoint(ast.walk(statement))
            ):
                break
        return found

    def _after(self, scope: Scope, node: ast.AST, settings: list[ast.AST]) -> ast.stmt | None:
        file = scope.file
        candidates = [file.statement(selection) for selection in (*settings, *self._selecting(scope))]
        candidates += self._opening(scope)[-1:]
        if not candidates:
            return None
        last = max(candidates, key=start)
        # Out of any `if` that sets the switch, but not out of a block that also holds the use.
        around = set(file.ancestors(node))
        for parent, _ in file.enclosing(last):
            if isinstance(parent, ast.stmt):
                if is_main_guard(parent) or (parent in around and not isinstance(parent, LOOPS)):
                    break
                last = parent
        return last


def _body(scope: Scope) -> list[ast.stmt]:
    assert not isinstance(scope.node, ast.Lambda)
    return scope.node.body


def _is_preamble(statement: ast.stmt) -> bool:
    """An import, a `global`, or a `try` around imports."""
    if isinstance(statement, ast.Try):
        return all(isinstance(inner, ast.Import | ast.ImportFrom) for inner in statement.body)
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.Global)


def is_main_guard(statement: ast.AST) -> bool:
    test = statement.test if isinstance(statement, ast.If) else None
    return isinstance(test, ast.Compare) and dotted(test.left) == "__name__"
