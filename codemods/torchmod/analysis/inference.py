"""What the interpreter found out about one program, in the form in which the other analyses ask for it."""

import ast
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from torchmod.progress import Progress
from .domain.atoms import Container, Foreign, Object
from .domain.evidence import AttributeStore, Invocation, SiteKind
from .domain.observed import Seen
from .domain.values import UNKNOWN, Value
from .interpreter.attributes import ANYTHING
from .interpreter.driver import Interpreter
from .interpreter.frame import ANY_KEY
from .program.project import Project
from .program.scopes import File, N, Scope, end, start


class Program:
    """Files that are connected by imports, interpreted to the end.

    In `from torch import load as read; w = read(path)`, `callee(<read(path)>)` is `"torch.load"`, and
    `calls_into("torch.load")` finds that call. Only `index` goes by spelling.
    """

    def __init__(
        self,
        project: Project,
        files: Sequence[File],
        seen: Mapping[ast.expr, frozenset[Seen]],
        progress: Progress,
    ) -> None:
        self._interpreter = Interpreter(project, files, seen, progress)
        world = self._interpreter.world
        self._heap = world.heap
        self.project, self.files, self.seen = project, files, seen
        self.index, self.classes, self.evidence = world.index, world.classes, world.evidence
        self.variable_wrappers = world.evidence.wrappers
        """The project's own lambdas that only stand in for `Variable`."""

    # Where a node is

    def scope(self, node: ast.AST) -> Scope:
        return self.index.scope_of[node]

    def file(self, node: ast.AST) -> File:
        return self.index.scope_of[node].file

    def parent(self, node: ast.AST) -> ast.AST:
        return self.file(node).parents[node]

    def position(self, node: ast.AST) -> tuple[Path, tuple[int, int], tuple[int, int]]:
        """A key to sort nodes by. The order of a set of them differs from run to run."""
        return self.file(node).path, start(node), end(node)

    def all(self, kind: type[N]) -> list[N]:
        """The nodes of exactly this type, in all files."""
        return [node for file in self.files for node in file.all(kind)]

    # What a value is

    def value(self, node: ast.AST | None) -> Value:
        """What an expression may be. It is unknown in code that never runs."""
        return self.evidence.values.get(node) or UNKNOWN  # type: ignore[arg-type]

    def made_by(self, node: ast.expr) -> SiteKind | None:
        """How this expression makes a new CPU tensor, if it does."""
        return self.evidence.sites.get(node)

    def variable(self, name: str, node: ast.AST) -> Value:
        """A variable of the node's scope as its statement begins."""
        return self._interpreter.history(self.scope(node)).value(name, self.file(node).statement(node))

    def device_variables(self, scope: Scope) -> list[str]:
        """The variables of a scope that surely hold a device at some time."""
        return self._interpreter.history(scope).devices

    def outer_variable(self, scope: Scope, name: str) -> Value:
        """A variable as the functions inside its scope see it."""
        return self._heap.peek(("name", scope, name))

    def attribute(self, cls: Scope, name: str) -> Value:
        """What the program assigns to this attribute of the class's instances."""
        return self._heap.peek(("attribute", cls, name))

    def is_overwritten(self, owner: Hashable) -> bool:
        """Whether an object or a dict may get members whose names are not known, as from `update()`."""
        cells = [("attribute", owner, ANYTHING), ("option", owner, ANYTHING), ("items", owner, (ANY_KEY,))]
        uses = self.evidence.container_uses.get(owner, ()) if isinstance(owner, ast.AST) else ()
        return any(map(self._heap.peek, cells)) or "update" in uses

    def attributes(self) -> list[tuple[Hashable, Hashable, Value]]:
        """The class, name and value of every such attribute."""
        return self._heap.cells("attribute")

    def items(self, container: Container) -> Value:
        return self._heap.peek(("items", container.site, None))

    def keys(self, container: Container) -> Value:
        return self._heap.peek(("keys", container.site, None))

    def stores_of(self, name: str) -> list[AttributeStore]:
        """The assignments to an attribute of this name, on any object."""
        return self._stores.get(name, [])

    def stores_on(self, cls: Scope | str, name: str) -> list[AttributeStore]:
        """Those whose owner may be an instance of exactly this class."""
        return self._stores.get((cls, name), [])

    # What calls what

    def callee(self, node: ast.AST | None) -> str:
        """The dotted name of the foreign function that a call surely calls, and otherwise `""`."""
        named = self.value(node.func).present.only(Foreign) if isinstance(node, ast.Call) else []
        return named[0].name if len(named) == 1 else ""

    def calls_into(self, *prefixes: str) -> list[ast.Call]:
        """The calls that may be of a foreign function whose dotted name has such a beginning."""
        found = (calls for name, calls in self.evidence.foreign_calls.items() if name.startswith(prefixes))
        return sorted((call for calls in found for call in calls if isinstance(call, ast.Call)), key=start)

    def calls_on(self, site: ast.AST | None) -> list[ast.Call]:
        """The calls of an object that was made at this site."""
        return self._object_calls.get(site, [])

    def calls_of(self, function: Scope) -> list[Invocation]:
        """The calls of one of the project's functions."""
        return self._invocations.get(function, [])

    def callees(self, call: ast.AST) -> list[Scope]:
        """The project's functions that a call may run."""
        return [invocation.callee for invocation in self._invocations.get(call, ())]

    def is_open(self, function: Scope) -> bool:
        """Whether code that the analysis does not see may call the function."""
        return function in self.evidence.open_functions

    def parameters_for(self, given: ast.expr) -> list[ast.arg]:
        """The parameters of the project's functions that an argument is passed to."""
        call = self.parent(given)
        if isinstance(call, ast.keyword):
            call = self.parent(call)
        passed = (pair for found in self._invocations.get(call, ()) for pair in found.arguments.items())
        return [parameter for parameter, (node, _) in passed if node is given]

    @cached_property
    def _stores(self) -> dict[Hashable, list[AttributeStore]]:
        found: dict[Hashable, list[AttributeStore]] = {}
        for store in self.evidence.stores.values():
            name = store.target.attr
            for key in {name, *((owner.cls, name) for owner in store.owner.each(Object))}:
                found.setdefault(key, []).append(store)
        return found

    @cached_property
    def _object_calls(self) -> dict[ast.AST | None, list[ast.Call]]:
        found: dict[ast.AST | None, list[ast.Call]] = {}
        for call in self.all(ast.Call):
            for callee in self.value(call.func).each(Object):
                found.setdefault(callee.site, []).append(call)
        return found

    @cached_property
    def _invocations(self) -> dict[Scope | ast.AST, list[Invocation]]:
        """By callee, and by call."""
        found: dict[Scope | ast.AST, list[Invocation]] = {}
        for invocation in self.evidence.invocations.values():
            for key in (invocation.callee, invocation.node):
                found.setdefault(key, []).append(invocation)
        return found
