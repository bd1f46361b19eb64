"""The names by which a program can already speak of its device."""

import ast
import re
from collections.abc import Hashable, Iterator
from functools import cache, cached_property

from torchmod.analysis.conditions.execution_order import ExecutionOrder
from torchmod.analysis.domain.atoms import Device, Object
from torchmod.analysis.domain.queries import NAMESPACE
from torchmod.analysis.domain.values import Value
from torchmod.analysis.inference import Program
from torchmod.analysis.program.branching import is_main_guard
from torchmod.analysis.program.scopes import File, Scope, is_public, start
from .definitions import Definitions

_GPU = r"('cuda'|\w+\.accelerator\.current_accelerator\(\))"
_CHECK = r"\w+\.(cuda|accelerator)\.is_available\(\)"
_GETTER = re.compile(
    rf"def \w+\(\): return \w+\.device\({_GPU} if {_CHECK} else 'cpu'\)"
    rf"|def \w+\(gpu=None\): if not {_CHECK}: return \w+\.device\('cpu'\) "
    rf"return \w+\.device\({_GPU} if gpu is None( or \w+\.accelerator\.device_count\(\) == 1)? else gpu\)"
)
"""The two forms of `get_device` that fixes write."""


class ExistingNames:
    def __init__(self, program: Program, order: ExecutionOrder, definitions: Definitions) -> None:
        self._program, self._order, self._definitions = program, order, definitions
        self.variables = cache(self._find_variables)
        """The variables of a scope that hold a device."""
        self._getters = cache(_find_getters)
        self._namespaces = cache(lambda scope: list(self._find_namespaces(scope)))

    def visible(self, node: ast.AST) -> Iterator[tuple[str, Value]]:
        """The names and attributes that surely hold a device by the time the node runs."""
        scope = self._program.scope(node)
        hidden = scope.transient | scope.shared
        for name in self._program.device_variables(scope):
            if name not in hidden and (held := self._program.variable(name, node)).only(Device):
                yield name, held
        for outer in list(scope.outward())[1:]:
            for name, held in self.variables(outer):
                is_seen = scope.owner(name) is outer and name not in hidden
                if is_seen and self._is_set(node, outer, name):
                    yield name, held
        if scope.cls and scope.positional and scope.name != "__init__":
            own = scope.positional[0].arg
            value = self._program.variable(own, node)
            if value.only(Object) and isinstance(instance := value.ordered[0], Object):
                found = self._attributes.get(instance.cls)
                if found and not self._order.during_construction(scope):
                    yield from ((f"{own}.{name}", held) for name, held in found)
        yield from (pair for pair in self._starred(node) if pair[0] not in hidden)

    def parsed_options(self, node: ast.AST) -> Iterator[tuple[str, list[ast.AST | None]]]:
        """The names that surely hold parsed options by the time the node runs, each with their parsers."""
        scope = self._program.scope(node)
        for outer in scope.outward():
            for name, parsers in self._namespaces(outer):
                is_seen = scope.owner(name) is outer and name not in scope.transient
                if is_seen and self._is_set(node, outer, name):
                    yield name, parsers

    def _find_namespaces(self, scope: Scope) -> Iterator[tuple[str, list[ast.AST | None]]]:
        for name, bindings in scope.bindings.items():
            if len(bindings) == 1:
                parent = scope.file.parents[bindings[0]]
                given = parent.value if isinstance(parent, ast.Assign) else bindings[0]
                held = (
                    self._program.value(given)
                    if scope.is_function
                    else self._program.outer_variable(scope, name)
                )
                if {instance.cls for instance in held.only(Object)} == {NAMESPACE}:
                    yield name, [instance.site for instance in held.only(Object)]

    def getter(self, node: ast.AST, *, takes_index: bool) -> str | None:
        """The name of a function such as `get_device`, if the node can call one."""
        scope = self._program.scope(node)
        for function in self._getters(scope.file):
            is_seen = not scope.owner(function.name).parent and self._definitions.precedes(function, node)
            if is_seen and (function.args.args or not takes_index):
                return function.name
        return None

    def _starred(self, node: ast.AST) -> Iterator[tuple[str, Value]]:
        """The globals of another file, if one star import alone brings them."""
        scope = self._program.scope(node)
        file, sources = scope.file, [source for source in scope.file.stars if isinstance(source, File)]
        if not sources:
            return
        imports = (statement for statement in file.all(ast.ImportFrom) if statement.names[0].name == "*")
        for statement, source in zip(imports, file.stars, strict=True):
            if not isinstance(source, File) or file in self._program.project.imported_by(source):
                continue
            for name, held in self.variables(source.scope):
                last = source.statement(source.scope.bindings[name][-1])
                is_set = is_public(source, name) and last in source.source.tree.body
                is_alone = sum(name in other.scope.bindings for other in sources) == 1
                is_seen = name not in scope.owner(name).bindings and "torch" not in file.stars
                if is_set and is_alone and is_seen and self._definitions.precedes(statement, node):
                    yield name, held

    def _find_variables(self, scope: Scope) -> list[tuple[str, Value]]:
        values = ((name, self._program.outer_variable(scope, name)) for name in scope.bindings)
        return [(name, held) for name, held in values if held.only(Device)]

    @cached_property
    def _attributes(self) -> dict[Hashable, list[tuple[str, Value]]]:
        """For each class, the attributes that hold a device and that some `__init__` always sets."""
        program = self._program
        always = (
            name
            for name, stores in program.index.always_assigned.items()
            if any(scope.name == "__init__" for scope in stores)
        )
        ranks: dict[Hashable, int] = {name: rank for rank, name in enumerate(always)}
        cells = [(cls, name, held) for cls, name, held in program.attributes() if name in ranks]
        found: dict[Hashable, list[tuple[str, Value]]] = {}
        for cls, name, held in sorted(cells, key=lambda cell: ranks[cell[1]]):
            if held.only(Device):
                found.setdefault(cls, []).append((str(name), held))
        return found

    def _is_set(self, node: ast.AST, owner: Scope, name: str) -> bool:
        """Whether a variable of an outer scope has its value before the node can run."""
        bindings = owner.bindings[name]
        if name in owner.shared or isinstance(bindings[0], ast.arg):
            return name not in owner.shared
        file, binding = owner.file, max(bindings, key=start)
        last = file.statement(binding)
        # Two bindings are the branches of one choice; a single one under an `if` may be skipped.
        if len(bindings) > 1:
            for parent, _ in file.enclosing(binding):
                if isinstance(parent, ast.stmt) and not is_main_guard(parent):
                    last = parent
        return self._definitions.precedes(last, node)


def _find_getters(file: File) -> list[ast.FunctionDef]:
    functions = (node for node in file.own(ast.FunctionDef, file.scope) if len(node.body) <= 2)
    once = (node for node in functions if "device" in node.name and file.scope.bindings[node.name] == [node])
    return [node for node in once if _GETTER.fullmatch(" ".join(ast.unparse(node).split()))]
