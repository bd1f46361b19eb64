"""The program's chosen device at a given place: a name that already holds it, or a new definition."""

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from torchmod.analysis.conditions import cuda_switches, guards
from torchmod.analysis.conditions.cuda_switches import AVAILABILITY, Switch
from torchmod.analysis.conditions.execution_order import ExecutionOrder
from torchmod.analysis.domain.atoms import Device, Object
from torchmod.analysis.domain.values import Value
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import File, Scope, start
from torchmod.analysis.torch_api import TENSOR_TYPES
from .definitions import Definition, Definitions, is_main_guard
from .literals import find_device_arguments, find_literals


@dataclass(frozen=True)
class ChosenDevice:
    device: str | Definition
    key: str
    """The `Switch.key` of when it is CUDA."""


class Devices:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.users: defaultdict[Definition, set[Scope]] = defaultdict(set)
        self.is_selected = not program.evidence.foreign_calls.keys().isdisjoint(
            {"torch.cuda.set_device", "torch.cuda.device"}
        )
        """Whether the program makes another GPU than the first the current one, or may."""
        self._guards = cache(self._find_guards)
        self._variables = cache(self._find_variables)
        self.arguments = find_device_arguments(program)
        self.literals = find_literals(program, self.arguments.values())
        self.order = ExecutionOrder(program)
        self.definitions = Definitions(program, self.order)

    def at(self, node: ast.AST, wanted: Switch | None = None) -> ChosenDevice:
        """A device that is CUDA at least whenever `wanted` is on, and by default when there is no switch.

        Following a switch that is off by default would take to the CPU what ran on the GPU.
        """
        wanted = wanted if wanted and guards.is_about_cuda(self._program, wanted) else None
        key = wanted.key if wanted else None
        held = list(self._existing(node))
        for choice, _ in held:
            if choice.key == key:
                return choice
        for choice, by_default in held:
            if by_default:
                return choice
        file = self._program.file(node)
        own_file = [wanted] if wanted and self._program.file(wanted.test) is file else []
        for own in [*self._guards(file), *own_file]:
            if (own.key == key or own.flag.default) and (
                definition := self.definitions.from_switch(node, own, own.key == key)
            ):
                return self._use(node, definition, own.key)
        return self._use(node, self.definitions.automatic(node), AVAILABILITY)

    def following(self, node: ast.AST, places: list[ast.AST]) -> str | Definition | None:
        """A name, at the node, for a device that is CUDA just when these places run, if there is one."""
        wanted = [cuda_switches.guarding(self._program, place) for place in places]
        for place, switch in zip(places, wanted, strict=True):
            if not switch and cuda_switches.is_under_test(self._program, place):
                return None
        keys = {switch.key if switch else AVAILABILITY for switch in wanted}
        if len(keys) != 1:
            return None
        choice = self.at(node, wanted[0])
        return choice.device if choice.key in keys else None

    def numbered(self, node: ast.AST, index: int) -> Definition:
        """A particular GPU, or the CPU where there is none."""
        automatic = self.definitions.automatic(node)
        definition = Definition(automatic.scope, automatic.after, index=index)
        self._use(node, definition, AVAILABILITY)
        return definition

    def key(self, held: Value) -> str | None:
        """When a value that holds the chosen device is CUDA."""
        return found[0] if (found := self._describe(held)) else None

    def _use(self, node: ast.AST, definition: Definition, key: str) -> ChosenDevice:
        self.users[definition].add(self._program.scope(node))
        return ChosenDevice(definition, key)

    def _describe(self, held: Value) -> tuple[str, bool] | None:
        atoms = held.only(Device)
        gpus = [atom for atom in atoms if atom.cuda]
        is_first = any(getattr(atom.node, "value", None) == "cuda:0" for atom in gpus)
        if not gpus or any(atom.indexed for atom in gpus) or (is_first and self.is_selected):
            return None
        if len(gpus) == len(atoms):
            # The bare string may as well be a label.
            is_label = any(atom.text and atom.node not in self.literals for atom in gpus)
            return None if is_label else (AVAILABILITY, True)
        found = {cuda_switches.guarding(self._program, atom.node) for atom in gpus}
        keys = {(switch.key, bool(switch.flag.default)) if switch else None for switch in found}
        return keys.pop() if len(keys) == 1 else None

    def _existing(self, node: ast.AST) -> Iterator[tuple[ChosenDevice, bool]]:
        for name, held in self.visible(node):
            if found := self._describe(held):
                yield ChosenDevice(name, found[0]), found[1]

    def visible(self, node: ast.AST) -> Iterator[tuple[str, Value]]:
        """The names and attributes that surely hold a device by the time the node runs."""
        scope = self._program.scope(node)
        hidden = scope.transient | scope.shared
        for name in self._program.device_variables(scope):
            if name not in hidden and (held := self._program.variable(name, node)).only(Device):
                yield name, held
        for outer in list(scope.outward())[1:]:
            for name, held in self._variables(outer):
                is_seen = scope.owner(name) is outer and name not in hidden
                if is_seen and self._is_set(node, outer, name, outer.bindings[name]):
                    yield name, held
        if scope.cls and scope.positional and scope.name != "__init__":
            own = scope.positional[0].arg
            value = self._program.variable(own, node)
            if value.only(Object) and isinstance(instance := value.ordered[0], Object):
                found = self._attributes.get(instance.cls)
                if found and not self.order.during_construction(scope):
                    yield from ((f"{own}.{name}", held) for name, held in found)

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

    def _is_set(self, node: ast.AST, owner: Scope, name: str, bindings: list[ast.AST]) -> bool:
        """Whether a variable of an outer scope has its value before the node can run."""
        if name in owner.shared or isinstance(bindings[0], ast.arg):
            return name not in owner.shared
        file, binding = owner.file, max(bindings, key=start)
        last = file.statement(binding)
        # Two bindings are the branches of one choice; a single one under an `if` may be skipped.
        if len(bindings) > 1:
            for parent, _ in file.enclosing(binding):
                if isinstance(parent, ast.stmt) and not is_main_guard(parent):
                    last = parent
        return self.order.precedes(last, node)

    def _find_guards(self, file: File) -> list[Switch]:
        """The switches under which the file moves things, in order; a named one before a bare check."""
        program = self._program
        nodes: list[ast.AST] = [node for node in file.all(ast.Call) if node in program.index.placing]
        nodes += [node for node in file.all(ast.Attribute) if node.attr in TENSOR_TYPES]
        around = filter(None, (cuda_switches.guarding(program, node) for node in nodes))
        found = [switch for switch in around if guards.is_about_cuda(program, switch)]
        first = {(program.scope(switch.test), ast.unparse(switch.test)): switch for switch in reversed(found)}
        return sorted(
            first.values(), key=lambda switch: (not cuda_switches.roots(program, switch), start(switch.test))
        )
