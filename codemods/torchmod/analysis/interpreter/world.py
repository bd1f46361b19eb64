"""The state of one program under interpretation, and its class hierarchy."""

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from torchmod.analysis import torch_api
from torchmod.analysis.domain.evidence import AttributeStore, Evidence, Invocation
from torchmod.analysis.domain.heap import Cell, Heap, Reader
from torchmod.analysis.domain.observed import Seen
from torchmod.analysis.domain.values import NOTHING, Atom, Class, Foreign, Object, Value
from torchmod.analysis.program.project import Project
from torchmod.analysis.program.scopes import File, Scope, end, start

UNKNOWN_BASE = "?"
_SETTERS = torch_api.words("setattr register_buffer register_parameter register_module add_module")


class Step(Reader):
    """What a statement started from when it last ran, and what it did to the variables."""

    __slots__ = ("assigned", "bound", "conditional", "fallback", "forgotten", "inputs", "result")
    inputs: tuple[Value | None, ...]
    conditional: bool
    fallback: bool
    forgotten: tuple[str, ...]
    bound: tuple[tuple[str, Value], ...]
    assigned: tuple[tuple[str, Value | None], ...]
    result: object


class World:
    def __init__(
        self,
        project: Project,
        files: Sequence[File],
        run: Callable[[Scope], None],
        seen: Mapping[ast.expr, frozenset[Seen]],
    ) -> None:
        self.seen = seen
        self.project = project
        self.files = files
        self.heap = Heap(run)
        self.evidence = Evidence()
        self.steps: dict[ast.stmt, Step] = {}
        self.methods: defaultdict[str, list[Scope]] = defaultdict(list)
        self.call_methods: defaultdict[Scope | str, list[Scope]] = defaultdict(list)
        """For each class, its own `forward` and `__call__`."""
        self.stored: set[str] = set()
        """The attribute names that anything assigns."""
        self.recomputed: defaultdict[str, dict[Scope, ast.stmt]] = defaultdict(dict)
        """For an attribute name, each scope's first statement that assigns it on every path."""
        self.initialised: defaultdict[Scope, list[tuple[ast.stmt, str]]] = defaultdict(list)
        """Those statements of each class's `__init__`, with the attribute's name."""
        self.placing: set[ast.AST] = set()
        """The simple statements, and the expressions in them, that put something on a device."""
        self.instances: defaultdict[Scope, set[Scope]] = defaultdict(set)
        """For each class, the classes at or below it that were constructed."""
        self.escaped: set[Atom] = set()
        self.starred = {name for file in files if file.star_importers for name in file.scope.bindings}.union(
            *torch_api.STAR_EXPORTS.values()
        )
        """Every name that some star import may bring."""
        self._mros: dict[Scope, list[Scope | str]] = {}
        self._drafts: dict[Scope, tuple[list[Scope | str], dict[Cell, Value]]] = {}
        self._layers: dict[Scope | str, str | None] = {}
        self._scopes: dict[ast.AST, Scope] = {}
        self._members: defaultdict[str, list[Scope]] = defaultdict(list)
        self._named: defaultdict[str, list[ast.Call]] = defaultdict(list)
        self._keywords: defaultdict[str | None, list[ast.Call]] = defaultdict(list)
        for file in files:
            self._index(file)
        self._index_calls()
        self.changes_defaults = bool(self.calls_named("set_default_tensor_type", "set_default_dtype"))
        self.changes_default_device = bool(self.calls_named("set_default_tensor_type", "set_default_device"))

    def mro(self, cls: Scope) -> list[Scope | str]:
        """The classes in which an attribute is looked up: the project's, and foreign ones by name."""
        if cls in self._mros:
            return self._mros[cls]
        # While a base is not known yet, whoever asks depends on the cells of all of them.
        order, cells = self._drafts.get(cls, ([], {}))
        if order and all(self.heap.read(cell) is base for cell, base in cells.items()):
            return order
        return self._find_mro(cls, (), {})

    def _find_mro(self, cls: Scope, below: tuple[Scope, ...], cells: dict[Cell, Value]) -> list[Scope | str]:
        if cls in self._mros:
            return self._mros[cls]
        assert isinstance(cls.node, ast.ClassDef)
        found: list[Scope | str] = [cls]
        settled = True
        for index in range(len(cls.node.bases)):
            base = cells["base", cls, index] = self.heap.read(("base", cls, index))
            settled &= bool(base)
            for parent in sorted(
                (atom.scope for atom in base.each(Class)), key=lambda s: (s.name, s.position)
            ):
                if parent is not cls and parent not in below:
                    found += self._find_mro(parent, (*below, cls), cells)
                    settled &= parent in self._mros
            found += sorted(atom.name for atom in base.each(Foreign) if atom.name != "builtins.object")
            found += [UNKNOWN_BASE] if base and not base.each(Class) and not base.each(Foreign) else []
        order = list(dict.fromkeys(reversed(found)))[::-1]
        if settled:
            self._mros[cls] = order
        elif not below:
            self._drafts[cls] = order, cells
        return order

    def definer(self, cls: Scope | str, name: str, after: Scope | None = None) -> Scope | None:
        """The class of the project that gives `cls` this member."""
        if isinstance(cls, str):
            return None
        order = self.mro(cls)
        for each in order[order.index(after) + 1 :] if after and after in order else order:
            if isinstance(each, Scope) and name in each.bindings:
                return each
        return None

    def foreign_bases(self, cls: Scope | str) -> list[str]:
        return [each for each in self.mro(cls) if isinstance(each, str)] if isinstance(cls, Scope) else [cls]

    def layer(self, cls: Scope | str) -> str | None:
        """The torch layer that a class is or extends, `Module` included."""
        if cls in self._layers:
            return self._layers[cls]
        found = next(filter(None, map(torch_api.layer_name, self.foreign_bases(cls))), None)
        if isinstance(cls, str) or cls in self._mros:
            self._layers[cls] = found
        return found

    def scope_of(self, node: ast.AST) -> Scope:
        return self._scopes[node]

    def position(self, node: ast.AST) -> tuple[Path, tuple[int, int], tuple[int, int]]:
        """A key to sort nodes by. The order of a set of them differs from run to run."""
        return self._scopes[node].file.path, start(node), end(node)

    def value(self, node: ast.AST | None) -> Value:
        """Empty for what was never evaluated."""
        return self.evidence.values.get(node, NOTHING) if node else NOTHING

    def calls_named(self, *names: str) -> list[ast.Call]:
        """The calls that are spelled `name(...)` or `x.name(...)`, whatever they call."""
        return [call for name in names for call in self._named.get(name, ())]

    def classes_with(self, member: str) -> list[Scope]:
        return self._members.get(member, [])

    def calls_with(self, *keywords: str) -> list[ast.Call]:
        return [call for keyword in keywords for call in self._keywords.get(keyword, ())]

    # The interpreter must have finished before any of these is asked.

    def calls_into(self, *prefixes: str) -> list[ast.Call]:
        """The calls that may be of a foreign function whose dotted name has such a beginning."""
        found = (calls for name, calls in self.evidence.foreign_calls.items() if name.startswith(prefixes))
        return sorted((each for calls in found for each in calls if isinstance(each, ast.Call)), key=start)

    def stores_of(self, name: str) -> list[AttributeStore]:
        return self._stores.get(name, [])

    def stores_on(self, cls: Scope | str, name: str) -> list[AttributeStore]:
        """Those whose owner may be an instance of exactly this class."""
        return self._stores.get((cls, name), [])

    def calls_on(self, site: ast.AST | None) -> list[ast.Call]:
        """The calls of an object that was made at this site."""
        return self._object_calls.get(site, [])

    def loads_of(self, name: str) -> list[ast.Attribute]:
        return self._loads.get(name, [])

    def calls_of(self, function: Scope) -> list[Invocation]:
        return self._invocations.get(function, [])

    def callees(self, call: ast.AST) -> list[Scope]:
        return [each.callee for each in self._invocations.get(call, ())]

    def parameters_for(self, given: ast.expr) -> list[ast.arg]:
        """The parameters of the project's functions that an argument is passed to."""
        parents = self.scope_of(given).file.parents
        call = parents[parents[given]] if isinstance(parents[given], ast.keyword) else parents[given]
        passed = (each for found in self._invocations.get(call, ()) for each in found.arguments.items())
        return [parameter for parameter, (node, _) in passed if node is given]

    @cached_property
    def _loads(self) -> dict[str, list[ast.Attribute]]:
        found: dict[str, list[ast.Attribute]] = {}
        for node in (each for file in self.files for each in file.all(ast.Attribute)):
            if isinstance(node.ctx, ast.Load):
                found.setdefault(node.attr, []).append(node)
        return found

    @cached_property
    def _stores(self) -> dict[Hashable, list[AttributeStore]]:
        found: dict[Hashable, list[AttributeStore]] = {}
        for store in self.evidence.stores.values():
            name = store.target.attr
            for key in {name, *((each.cls, name) for each in store.owner.each(Object))}:
                found.setdefault(key, []).append(store)
        return found

    @cached_property
    def _object_calls(self) -> dict[ast.AST | None, list[ast.Call]]:
        found: dict[ast.AST | None, list[ast.Call]] = {}
        for call in (each for file in self.files for each in file.all(ast.Call)):
            for callee in self.value(call.func).each(Object):
                found.setdefault(callee.site, []).append(call)
        return found

    @cached_property
    def _invocations(self) -> dict[Scope | ast.AST, list[Invocation]]:
        """By callee, and by call."""
        found: dict[Scope | ast.AST, list[Invocation]] = {}
        for each in self.evidence.invocations.values():
            for key in (each.callee, each.node):
                found.setdefault(key, []).append(each)
        return found

    def is_lightning(self, cls: Scope | str) -> bool:
        return bool(torch_api.LIGHTNING_MODULES.intersection(self.foreign_bases(cls)))

    def is_dataset(self, cls: Scope) -> bool:
        return bool(torch_api.DATASETS.intersection(self.foreign_bases(cls)))

    def _index(self, file: File) -> None:
        self._scopes |= file.scope_of
        for scope in file.scopes.values():
            if scope.cls:
                self.methods[scope.name].append(scope)
                if scope.name in ("forward", "__call__"):
                    self.call_methods[scope.cls].append(scope)
            for name in scope.bindings if isinstance(scope.node, ast.ClassDef) else ():
                self._members[name].append(scope)
        for node in file.all(ast.Attribute):
            if isinstance(node.ctx, ast.Store):
                self.stored.add(node.attr)
                if (statement := file.statement(node)) is file.outermost(node):
                    scope = file.scope_of[node]
                    if scope.name == "__init__" and scope.cls and scope not in self.recomputed[node.attr]:
                        self.initialised[scope.cls].append((statement, node.attr))
                    self.recomputed[node.attr].setdefault(scope, statement)
        for call in file.all(ast.Call):
            self._named[_last_name(call.func)].append(call)
            for keyword in call.keywords:
                self._keywords[keyword.arg].append(call)

    def _index_calls(self) -> None:
        for call in self.calls_named(*_SETTERS):
            self.stored.update(str(each.value) for each in call.args[:2] if isinstance(each, ast.Constant))
        typed = [
            call
            for call in self.calls_named(*torch_api.TENSOR_TYPES)
            if isinstance(call.func, ast.Attribute) and _last_name(call.func.value) == "cuda"
        ]
        for call in (*self.calls_named("cuda", "to"), *self.calls_with("device"), *typed):
            for around in (call, *self.scope_of(call).file.ancestors(call)):
                self.placing.add(around)
                if isinstance(around, ast.stmt):
                    break


def heap_key(instance: Object) -> object:
    """Instances of a project class share their attributes; foreign objects are told apart by site."""
    return instance.cls if isinstance(instance.cls, Scope) else instance.site


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
