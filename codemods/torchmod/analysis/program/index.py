"""Tables over the syntax of one program, for finding nodes by how they are spelled."""

import ast
from collections import defaultdict
from collections.abc import Sequence

from torchmod.analysis import torch_api
from .scopes import File, Scope, last_name

_SETTERS = torch_api.words("setattr register_buffer register_parameter register_module add_module")


class SyntaxIndex:
    """Built before interpretation, so it knows no values: `calls_named("cuda")` has every `x.cuda()`."""

    def __init__(self, files: Sequence[File]) -> None:
        self.scope_of: dict[ast.AST, Scope] = {}
        self.methods: defaultdict[str, list[Scope]] = defaultdict(list)
        """The methods of all classes, by name."""
        self.call_methods: defaultdict[Scope | str, list[Scope]] = defaultdict(list)
        """For each class, its own `forward` and `__call__`."""
        self.assigned_attributes: set[str] = set()
        self.always_assigned: defaultdict[str, dict[Scope, ast.stmt]] = defaultdict(dict)
        """For an attribute name, each scope's first statement that assigns it on every path."""
        self.initialised: defaultdict[Scope, list[tuple[ast.stmt, str]]] = defaultdict(list)
        """Those statements of each class's `__init__`, with the attribute's name."""
        self.placing: set[ast.AST] = set()
        """The simple statements, and the expressions in them, that put something on a device."""
        own = {name for file in files if file.star_importers for name in file.scope.bindings}
        self.starred = own.union(*torch_api.STAR_EXPORTS.values())
        """Every name that some star import may bring."""
        self._members: defaultdict[str, list[Scope]] = defaultdict(list)
        self._loads: defaultdict[str, list[ast.Attribute]] = defaultdict(list)
        self._named: defaultdict[str, list[ast.Call]] = defaultdict(list)
        self._keywords: defaultdict[str | None, list[ast.Call]] = defaultdict(list)
        for file in files:
            self._index(file)
        self._index_calls()
        self.sets_default_dtype = bool(self.calls_named("set_default_tensor_type", "set_default_dtype"))
        self.sets_default_device = bool(self.calls_named("set_default_tensor_type", "set_default_device"))

    def calls_named(self, *names: str) -> list[ast.Call]:
        """The calls that are spelled `name(...)` or `x.name(...)`, whatever they call."""
        return [call for name in names for call in self._named.get(name, ())]

    def calls_with(self, *keywords: str) -> list[ast.Call]:
        """The calls that pass one of these keywords."""
        return [call for keyword in keywords for call in self._keywords.get(keyword, ())]

    def classes_with(self, member: str) -> list[Scope]:
        return self._members.get(member, [])

    def loads_of(self, attribute: str) -> list[ast.Attribute]:
        """Every `x.attribute` that is read."""
        return self._loads.get(attribute, [])

    def _index(self, file: File) -> None:
        self.scope_of |= file.scope_of
        for scope in file.scopes.values():
            if scope.cls:
                self.methods[scope.name].append(scope)
                if scope.name in ("forward", "__call__"):
                    self.call_methods[scope.cls].append(scope)
            if isinstance(scope.node, ast.ClassDef):
                for name in scope.bindings:
                    self._members[name].append(scope)
        for node in file.all(ast.Attribute):
            if isinstance(node.ctx, ast.Load):
                self._loads[node.attr].append(node)
            elif isinstance(node.ctx, ast.Store):
                self.assigned_attributes.add(node.attr)
                scope, statement = file.scope_of[node], file.statement(node)
                if statement is file.outermost(node) and scope not in self.always_assigned[node.attr]:
                    self.always_assigned[node.attr][scope] = statement
                    if scope.name == "__init__" and scope.cls:
                        self.initialised[scope.cls].append((statement, node.attr))
        for call in file.all(ast.Call):
            self._named[last_name(call.func)].append(call)
            for keyword in call.keywords:
                self._keywords[keyword.arg].append(call)

    def _index_calls(self) -> None:
        for call in self.calls_named(*_SETTERS):
            names = (str(arg.value) for arg in call.args[:2] if isinstance(arg, ast.Constant))
            self.assigned_attributes.update(names)
        placing = [*self.calls_named("cuda", "to"), *self.calls_with("device")]
        for call in self.calls_named(*torch_api.TENSOR_TYPES):
            if isinstance(call.func, ast.Attribute) and last_name(call.func.value) == "cuda":
                placing.append(call)
        for call in placing:
            for around in (call, *self.scope_of[call].file.ancestors(call)):
                self.placing.add(around)
                if isinstance(around, ast.stmt):
                    break
