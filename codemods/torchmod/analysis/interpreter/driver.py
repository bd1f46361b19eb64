"""Runs a whole program: its modules first, then whatever they never call."""

import ast
from collections.abc import Sequence

from torchmod.analysis.domain.observed import Sightings
from torchmod.analysis.domain.values import BOOL, Value
from torchmod.analysis.program.coexecution import run_together
from torchmod.analysis.program.project import Project
from torchmod.analysis.program.scopes import File, Scope, bare_calls, method_call
from torchmod.analysis.torch_api import MOVE_METHODS
from torchmod.progress import Progress
from . import calls, items, statements
from .frame import Call, Frame
from .history import History
from .world import World

_GIVE_UP_ORDER = ("base", "name", "option", "attribute", "keys", "items", "result", "parameter")
"""A cell that is empty only because another one is comes later, so that it can still be filled."""


class _Frame(Frame):
    def call(self, callee: Value, call: Call) -> Value:
        return calls.call_value(self, callee, call)

    def iterate(self, iterable: Value, node: ast.expr) -> Value:
        return items.iterate(self, iterable, node)


class Interpreter:
    """Runs a program on `Value`s until the heap stops growing. Constructing one does all the work.

        def half(x): return x / 2
        def unused(y): return y
        half(torch.ones(3))

    1. The modules run, and each function when it is first called: `half`, with `x` a tensor.
    2. What nothing calls runs with unknown arguments: `unused`.
    3. Cells that were read and never written become unknown.
    4. Bare moves such as `x.cuda()` are looked at again, now that all uses of `x` are known.

    After each step, the scopes whose cells changed run again. The outcome is in `world.evidence`.
    """

    def __init__(self, project: Project, files: Sequence[File], seen: Sightings, progress: Progress) -> None:
        scopes = sum(len(file.scopes) for file in files)

        def run(scope: Scope) -> None:
            progress(len(self.world.heap.reached) / scopes)
            statements.run_scope(_Frame(self.world, scope))

        self.world: World = World(project, files, run, seen)
        self._histories: dict[Scope, History] = {}
        heap = self.world.heap
        for file in files:
            heap.enter(file.scope)
        self._settle()
        for scope in self._entry_order():
            if scope not in heap.reached:
                self._call_from_outside(scope)
                self._settle()
        while any(heap.give_up(kind) for kind in _GIVE_UP_ORDER):
            self._settle()
        self._learn_from_uses()

    def _learn_from_uses(self) -> None:
        """A bare `x.cuda()` is taken for a module's, until a use of `x` shows that it is a tensor's."""
        world = self.world
        for file in world.files:
            for call in (call for statement in file.all(ast.Expr) for call in bare_calls(statement)):
                if isinstance(name := method_call(call, *MOVE_METHODS), ast.Name):
                    scope = file.scope_of[name]
                    uses = [use for use in scope.reads[name.id] if use in world.evidence.tensor_uses]
                    if any(run_together(scope, name, use) for use in uses):
                        world.heap.write(("is tensor", name, None), BOOL)
        self._settle()

    def history(self, scope: Scope) -> History:
        """The scope's variables at each statement. It takes one more run, so it is made on demand."""
        if scope not in self._histories:
            frame = _Frame(self.world, scope)
            frame.history = self._histories[scope] = History()
            statements.run_scope(frame)
        return self._histories[scope]

    def _settle(self) -> None:
        heap, top = self.world.heap, self.world.files[0].scope
        heap.settle()
        while heap.lost:
            while heap.lost:
                _Frame(self.world, top).escape(top.node, heap.lost.pop())
            heap.settle()

    def _entry_order(self) -> list[Scope]:
        """Those that nothing mentions come first: they may turn out to call the others."""
        files = self.world.files
        mentioned = {node.attr for file in files for node in file.all(ast.Attribute)}
        for scope in (scope for file in files for scope in file.scopes.values()):
            # A class mentions itself in `super(Net, self)`.
            mentioned |= scope.reads.keys() - {outer.name for outer in scope.outward()}

        def rank(scope: Scope) -> tuple[int, int]:
            """Unmentioned functions and classes, constructors, methods, and last what is mentioned."""
            nested = any(outer.is_function for outer in scope.outward() if outer is not scope)
            if scope.cls and scope.name == "__init__":
                return nested, 1 if scope.cls.name in mentioned else 0
            if scope.cls:
                return nested, 3 if scope.name in mentioned and scope.name != "forward" else 2
            return nested, 0 if scope.name not in mentioned else 4

        return sorted((scope for file in files for scope in file.scopes.values() if scope.parent), key=rank)

    def _call_from_outside(self, scope: Scope) -> None:
        if scope.is_function:
            _Frame(self.world, scope).open(scope)
        self.world.heap.enter(scope)
