"""The program's chosen device at a given place: a name that already holds it, or a new definition."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from . import switches
from .flow.interpreter import Interpreter
from .order import Order
from .scopes import LOOPS, File, Scope, dotted, end, start
from .switches import AVAILABILITY, Switch
from .values import Device, Object, Value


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


@dataclass(frozen=True)
class Choice:
    device: str | Definition
    key: str
    """The `Switch.key` of when it is CUDA."""


class Devices:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._world = world = interpreter.world
        self.users: defaultdict[Definition, set[Scope]] = defaultdict(set)
        self._selections = [
            node
            for file in world.files
            for node in file.all(ast.Constant)
            if node.value == "CUDA_VISIBLE_DEVICES"
        ]
        self._forks = any(
            "multiprocessing" in name and name.endswith((".Process", ".Pool"))
            for name in world.evidence.foreign_calls
        )
        self._guards = cache(self._find_guards)
        self.order = Order(world)

    def at(self, node: ast.AST, wanted: Switch | None = None) -> Choice:
        """A device that is CUDA at least whenever `wanted` is on, and by default when there is no switch.

        Following a switch that is off by default would take to the CPU what ran on the GPU.
        """
        wanted = wanted if wanted and switches.is_about_cuda(self._world, wanted) else None
        key = wanted.key if wanted else None
        held = list(self._existing(node))
        for choice, _ in held:
            if choice.key == key:
                return choice
        for choice, by_default in held:
            if by_default:
                return choice
        for own in [*self._guards(self._world.scope_of(node).file), *([wanted] if wanted else [])]:
            if (own.key == key or own.flag.default) and (
                definition := self._from_switch(node, own, own.key == key)
            ):
                return self._use(node, definition, own.key)
        return self._use(node, self._automatic(node), AVAILABILITY)

    def numbered(self, node: ast.AST, index: int) -> Definition:
        """A particular GPU, or the CPU where there is none."""
        automatic = self._automatic(node)
        definition = Definition(automatic.scope, automatic.after, index=index)
        self._use(node, definition, AVAILABILITY)
        return definition

    def key(self, held: Value) -> str | None:
        """When a value that holds the chosen device is CUDA."""
        return found[0] if (found := self._describe(held)) else None

    def _use(self, node: ast.AST, definition: Definition, key: str) -> Choice:
        self.users[definition].add(self._world.scope_of(node))
        return Choice(definition, key)

    def _describe(self, held: Value) -> tuple[str, bool] | None:
        atoms = held.only(Device)
        gpus = [atom for atom in atoms if atom.cuda]
        if not gpus or any(atom.indexed for atom in gpus):
            return None
        if len(gpus) == len(atoms):
            # The bare string may as well be a label.
            return None if any(atom.text for atom in gpus) else (AVAILABILITY, True)
        found = {switches.guarding(self._world, atom.node) for atom in gpus}
        keys = {(each.key, bool(each.flag.default)) if each else None for each in found}
        return keys.pop() if len(keys) == 1 else None

    def _existing(self, node: ast.AST) -> Iterator[tuple[Choice, bool]]:
        for name, held in self.visible(node):
            if found := self._describe(held):
                yield Choice(name, found[0]), found[1]

    def visible(self, node: ast.AST) -> Iterator[tuple[str, Value]]:
        """The names and attributes that surely hold a device by the time the node runs."""
        world = self._world
        scope = world.scope_of(node)
        variables = self._interpreter.variables(node)
        hidden = scope.transient | scope.shared
        yield from (
            (name, held)
            for name, held in sorted(variables.items())
            if name not in hidden and held.only(Device)
        )
        for outer in scope.outward():
            for name, bindings in outer.bindings.items() if outer is not scope else ():
                held = world.heap.peek(("name", outer, name))
                if (
                    held.only(Device)
                    and scope.owner(name) is outer
                    and name not in hidden
                    and self._is_set(node, outer, name, bindings)
                ):
                    yield name, held
        if scope.cls and scope.positional and scope.name != "__init__":
            own = scope.positional[0].arg
            for instance in variables.get(own, Value()).only(Object)[:1]:
                for name, stores in world.recomputed.items():
                    held = world.heap.peek(("attribute", instance.cls, name))
                    if (
                        held.only(Device)
                        and any(each.name == "__init__" for each in stores)
                        and not self.order.during_construction(scope)
                    ):
                        yield f"{own}.{name}", held

    def _is_set(self, node: ast.AST, owner: Scope, name: str, bindings: list[ast.AST]) -> bool:
        """Whether a variable of an outer scope has its value before the node can run."""
        if name in owner.shared or isinstance(bindings[0], ast.arg):
            return name not in owner.shared
        file, binding = owner.file, max(bindings, key=start)
        around = [
            file.statement(binding),
            *(p for p, _ in file.enclosing(binding) if isinstance(p, ast.stmt)),
        ]
        # Two bindings are the branches of one choice; a single one under an `if` may be skipped.
        last = [each for each in around if not _is_main_guard(each)][-1] if len(bindings) > 1 else around[0]
        return self.order.precedes(last, node)

    def _find_guards(self, file: File) -> list[Switch]:
        """The switches under which the file moves things, in order; a named one before a bare check."""
        world = self._world
        typed = (node for node in file.all(ast.Attribute) if node.attr.endswith("Tensor"))
        placed = (
            node
            for node in (*file.all(ast.Call), *typed)
            if isinstance(node, ast.Attribute) or node in world.placing
        )
        found = (
            each
            for node in placed
            if (each := switches.guarding(world, node)) and switches.is_about_cuda(world, each)
        )
        first = {
            (self._world.scope_of(each.test), ast.unparse(each.test)): each for each in reversed(list(found))
        }
        return sorted(
            first.values(), key=lambda each: (not switches.roots(self._world, each), start(each.test))
        )

    def _from_switch(self, node: ast.AST, own: Switch, is_wanted: bool) -> Definition | None:
        world = self._world
        if not switches.roots(world, own):
            return self._automatic(node)
        home = self._home(node)
        for scope in dict.fromkeys([home.file.scope, home]):
            nodes = switches.settings(world, own, scope)
            if nodes is None or (scope is not home and self._is_late(node)):
                continue
            if scope.is_function and not is_wanted and world.scope_of(own.test) is not scope:
                continue
            after = self._after(scope, node, nodes)
            # Wherever the program tests its switch, the switch is set, and so the definition has run.
            if (
                after is None
                or self.order.precedes(after, node)
                or (is_wanted and scope is not home and self.order.only_after(after, node))
            ):
                text = home.file.source.code(own.test)
                text = ast.unparse(own.test) if "\n" in text or "\r" in text else text
                return Definition(scope, after, text, own.flag.checked or own.flag.default is False)
        return None

    def _automatic(self, node: ast.AST) -> Definition:
        home = self._home(node)
        for scope in [home] if self._is_late(node) else [home.file.scope, home]:
            after = self._after(scope, node, [])
            if after is None or self.order.precedes(after, node):
                return Definition(scope, after)
        before = [each for each in _body(home) if end(each) <= start(node)]
        return Definition(home, before[-1] if before else None)

    def _home(self, node: ast.AST) -> Scope:
        """The nearest scope that can take a new statement without changing what it defines."""
        scopes = self._world.scope_of(node).outward()
        return next(scope for scope in scopes if not isinstance(scope.node, ast.Lambda | ast.ClassDef))

    def _is_late(self, node: ast.AST) -> bool:
        """Asking for CUDA on import would come before the GPU is selected, or spoil it for a fork."""
        module = self._world.scope_of(node).file.scope
        return self._forks or any(self._world.scope_of(each) is not module for each in self._selections)

    def _after(self, scope: Scope, node: ast.AST, settings: list[ast.AST]) -> ast.stmt | None:
        file, body = scope.file, _body(scope)
        selections = [each for each in self._selections if self._world.scope_of(each) is scope]
        candidates = [file.statement(each) for each in (*settings, *selections)]
        assert not isinstance(scope.node, ast.Lambda)
        documented = ast.get_docstring(scope.node, clean=False) is not None
        candidates += body[:documented]
        for statement in body[documented:]:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef) or (
                scope.is_function and not _is_preamble(statement)
            ):
                break
            if not _is_preamble(statement) and any(
                each in self._world.placing for each in ast.walk(statement)
            ):
                break
            candidates += [statement] if _is_preamble(statement) else []
        if not candidates:
            return None
        last = max(candidates, key=start)
        # Out of any `if` that sets the switch, but not out of a block that also holds the use.
        around = set(file.ancestors(node))
        for parent, _ in file.enclosing(last):
            if isinstance(parent, ast.stmt):
                if _is_main_guard(parent) or (parent in around and not isinstance(parent, LOOPS)):
                    break
                last = parent
        return last


def _body(scope: Scope) -> list[ast.stmt]:
    assert not isinstance(scope.node, ast.Lambda)
    return scope.node.body


def _is_preamble(statement: ast.stmt) -> bool:
    """An import, a `global`, or a `try` around imports."""
    if isinstance(statement, ast.Try):
        return all(isinstance(each, ast.Import | ast.ImportFrom) for each in statement.body)
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.Global)


def _is_main_guard(statement: ast.AST) -> bool:
    test = statement.test if isinstance(statement, ast.If) else None
    return isinstance(test, ast.Compare) and dotted(test.left) == "__name__"
