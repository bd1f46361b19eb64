"""Where a variable, an attribute or an entry such as `settings["gpu"]` is given a value."""

import ast
from collections import defaultdict
from functools import cache, cached_property

from torchmod.analysis.inference import Program
from torchmod.analysis.program.command_options import option_defaults
from torchmod.analysis.program.scopes import File, FunctionNode, Scope, method_call, start

_MUTATORS = ("append", "extend", "insert", "add", "remove", "pop", "clear")


def member(node: ast.AST) -> tuple[ast.expr, str] | None:
    """The owner and the name in `owner.name`, `owner["name"]`, `owner.get("name")` or a `getattr`."""
    match node:
        case ast.Attribute(owner, name) | ast.Subscript(owner, ast.Constant(str(name))):
            return owner, name
        case ast.Call(ast.Attribute(owner, "get"), [ast.Constant(str(name)), *_]):
            return owner, name
        case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name)), *_]):
            return owner, name
    return None


def path_of(node: ast.AST) -> str | None:
    """`a.b.c` for `a["b"].c`."""
    if found := member(node):
        base = path_of(found[0])
        return base and f"{base}.{found[1]}"
    return node.id if isinstance(node, ast.Name) else None


def defaults(function: Scope) -> dict[ast.arg, ast.expr]:
    if not isinstance(function.node, FunctionNode):
        return {}
    signature = function.node.args
    positional = zip(reversed(function.positional), reversed(signature.defaults), strict=False)
    pairs = (*positional, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True))
    return {parameter: default for parameter, default in pairs if default} | option_defaults(function)


class Stores:
    """A store is a node that binds, or the list in a call such as `ids.append(0)`."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._of_file = cache(self._find_changes)
        self.in_scope = cache(self._in_scope)

    def _in_scope(self, scope: Scope, path: str) -> list[ast.AST]:
        """In the order of the source."""
        bindings = scope.owner(path).bindings.get(path, ())
        own = [node for node in bindings if self._program.scope(node) is scope]
        return sorted([*own, *self._of_file(scope.file).get((scope, path), ())], key=start)

    def of_member(self, name: str) -> list[tuple[ast.expr, ast.expr]]:
        """The stores under this name, each with its owner."""
        return self._members.get(name, [])

    @cached_property
    def _members(self) -> dict[str, list[tuple[ast.expr, ast.expr]]]:
        found = defaultdict(list)
        for file in self._program.files:
            for node in self._changes(file):
                if named := member(node):
                    found[named[1]].append((node, named[0]))
        return found

    def _find_changes(self, file: File) -> dict[tuple[Scope, str | None], list[ast.expr]]:
        found = defaultdict(list)
        for node in self._changes(file):
            found[file.scope_of[node], path_of(node)].append(node)
        return found

    @staticmethod
    def _changes(file: File) -> list[ast.expr]:
        members: list[ast.Attribute | ast.Subscript] = [*file.all(ast.Attribute), *file.all(ast.Subscript)]
        changed = (method_call(call, *_MUTATORS) for call in file.all(ast.Call))
        return [*(node for node in members if type(node.ctx) is ast.Store), *filter(None, changed)]
