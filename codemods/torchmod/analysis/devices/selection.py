"""The program's chosen device at a given place: a name that already holds it, or a new definition."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from torchmod.analysis.conditions import cuda_switches, guards
from torchmod.analysis.conditions.cuda_switches import AVAILABILITY, Switch
from torchmod.analysis.conditions.execution_order import ExecutionOrder
from torchmod.analysis.domain.atoms import Device, Object, Plain
from torchmod.analysis.domain.queries import NAMESPACE
from torchmod.analysis.domain.values import Value
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import File, argument, dotted, last_name
from .assignments import assigned, option
from .choice import Choices, Questions
from .definitions import Definition, Definitions
from .device_options import DeviceOptions
from .existing import ExistingNames
from .literals import find_device_arguments, find_literals


@dataclass(frozen=True)
class ChosenDevice:
    device: str | Definition
    key: str
    """The `Switch.key` of when it is CUDA."""


class Devices:
    def __init__(self, program: Program, questions: Callable[[], Questions]) -> None:
        self._program, self._questions = program, questions
        self.arguments = find_device_arguments(program)
        self.literals = find_literals(program, self.arguments.values())
        self.order = ExecutionOrder(program)
        self.definitions = Definitions(program, self.order)
        self._names = ExistingNames(program, self.order, self.definitions)
        self.visible = self._names.visible

    def is_selected(self, node: ast.AST) -> bool:
        """Whether a script that runs the node makes another GPU than the first the current one, or may."""
        return self._program.file(node) in self._with_selection

    @cached_property
    def _with_selection(self) -> set[File]:
        program, calls = self._program, self._program.evidence.foreign_calls
        selections = [*calls.get("torch.cuda.set_device", ()), *calls.get("torch.cuda.device", ())]
        return program.project.run_with(map(program.file, selections))

    @cached_property
    def choices(self) -> Choices:
        held = {call: self._program.value(named) for call, named in self.arguments.items()}
        gpus = (call for call in held if any(atom.cuda for atom in held[call].each(Device)))
        given: dict[ast.AST, str | None] = {call: self.key(held[call]) for call in gpus}
        return Choices(self._program, self.definitions, given, self._keys, self._questions())

    @cached_property
    def options(self) -> DeviceOptions:
        def is_automatic(held: Value) -> bool:
            return self.key(held) == AVAILABILITY

        return DeviceOptions(
            self._program, self.arguments, self._names, self.choices, is_automatic, self._questions()
        )

    def for_move(self, node: ast.AST, wanted: Switch | None) -> ChosenDevice:
        """The file's one device, for code that names CUDA. It is CUDA at least whenever `wanted` is on."""
        key = wanted.key if wanted and guards.is_about_cuda(self._program, wanted) else None
        if not key and (named := self.options.name(node)):
            return ChosenDevice(named, AVAILABILITY)
        held = list(self._existing(node))
        for name, switch in held:
            if key == (switch.key if switch else AVAILABILITY):
                return ChosenDevice(name, key)
        for name, switch in held:
            if not switch or self._is_for_unguarded_moves(switch):
                return ChosenDevice(name, switch.key if switch else AVAILABILITY)
        choice = self.choices.of(self._program.file(node))
        is_followed = choice and (choice.is_obeyed or choice.switch.key == key)
        if choice and is_followed and self.choices.definition(node, choice.switch) == choice.definition:
            return ChosenDevice(choice.definition, choice.switch.key)
        getter = self._names.getter(node, takes_index=False)
        return ChosenDevice(f"{getter}()" if getter else self.definitions.automatic(node), AVAILABILITY)

    def at(self, node: ast.AST, wanted: Switch | None = None) -> ChosenDevice:
        """The same, but a device that is CUDA just when `wanted` is on is worth a definition of its own."""
        found = self.for_move(node, wanted)
        if not wanted or found.key == wanted.key or not guards.is_about_cuda(self._program, wanted):
            return found
        return ChosenDevice(own, wanted.key) if (own := self.from_switch(node, wanted)) else found

    def from_switch(self, node: ast.AST, wanted: Switch) -> Definition | None:
        """A new definition that tests this switch, as the node's file spells it."""
        file = self._program.file(node)
        local = (
            own for own in (*self.choices.switches(file), wanted) if self._program.file(own.test) is file
        )
        found = (self.definitions.from_switch(node, own, True) for own in local if own.key == wanted.key)
        return next(filter(None, found), None)

    def has_own_device(self, node: ast.AST) -> bool:
        """Whether the node's file has a global that holds a device, or a function that gives one."""
        getter = self._names.getter(node, takes_index=False)
        return bool(getter or self._names.variables(self._program.file(node).scope))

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

    def numbered(self, node: ast.AST, index: int | ast.expr) -> str | Definition:
        """A particular GPU, or the CPU where there is none. An expression may also be None or a device."""
        text = str(index) if isinstance(index, int) else self._program.file(index).source.code(index)
        for name, held in self.visible(node):
            if self._is_numbered(held, index):
                return name
        if getter := self._names.getter(node, takes_index=True):
            return f"{getter}({text})"
        automatic = self.definitions.automatic(node)
        if isinstance(index, int):
            return replace(automatic, index=index)
        variable = self.definitions.from_index(node, index) if self._is_a_gpu(index) else None
        return variable or replace(automatic, index=text, is_function=True)

    def key(self, held: Value) -> str | None:
        """When a value that holds the chosen device is CUDA."""
        found = self._describe(held)
        return None if not found else found[0].key if found[0] else AVAILABILITY

    def is_switchable(self, move: ast.AST) -> bool:
        """Whether a switch of the program's own can keep this move from the GPU, although there is one."""
        guard = cuda_switches.guarding(self._program, move)
        given = self.arguments.get(move) if isinstance(move, ast.Call) else None
        keys = {guard and guard.key, self.key(self._program.value(given))}
        return bool(keys - {None, AVAILABILITY})

    def _is_numbered(self, held: Value, index: int | ast.expr) -> bool:
        """Whether it is `"cuda:1"` or `f"cuda:{index}"` wherever there is a GPU."""
        gpus = [atom.node for atom in held.only(Device) if atom.cuda]
        if len(gpus) != 1 or not (around := cuda_switches.guarding(self._program, gpus[0])):
            return False
        if isinstance(index, int):
            return around.flag.exact and getattr(gpus[0], "value", None) == f"cuda:{index}"
        whole = gpus[0] if isinstance(gpus[0], ast.JoinedStr) else self._program.parent(gpus[0])
        is_same = around.flag.exact and ast.unparse(whole) == f"f'cuda:{{{ast.unparse(index)}}}'"
        made = self.definitions.from_index(index, index) if is_same and dotted(index) else None
        is_later = made and made.after and self.order.precedes(made.after, whole)
        return bool(made and is_later and made.scope is self._program.scope(whole))

    def _is_a_gpu(self, index: ast.expr) -> bool:
        """Whether it is a variable or an option that always numbers a GPU. A -1 for the CPU would raise."""
        program, path = self._program, dotted(index)
        if not path or not program.value(index).is_a(Plain.INT) or path in program.scope(index).transient:
            return False
        if path in program.scope(index).owner(path).shared:
            return False
        if isinstance(index, ast.Attribute):
            owners = program.value(index.value).only(Object)
            if not owners or any(owner.cls != NAMESPACE for owner in owners):
                return False
        sources = [index, *assigned(program, index)]
        added = filter(None, (option(program, source) for source in sources))
        written = [*sources, *(argument(call, None, "default") for call in added)]
        is_negative = any(isinstance(source, ast.UnaryOp) for source in written)
        return not is_negative and self._compared.isdisjoint(filter(None, map(last_name, sources)))

    @cached_property
    def _compared(self) -> set[str]:
        tests = self._program.all(ast.Compare)
        return {last_name(side) for test in tests for side in (test.left, *test.comparators)}

    def _is_for_unguarded_moves(self, switch: Switch) -> bool:
        """For a device that the program has made from a switch."""
        if switch.flag.exact:
            return True
        return not self.choices.is_pinned(switch) if switch.flag.default else self.choices.is_obeyed(switch)

    def _describe(self, held: Value) -> list[Switch | None]:
        """The switch under which it is the current GPU, or None if it always is. Empty for other values."""
        atoms = held.only(Device)
        gpus = [atom for atom in atoms if atom.cuda]
        first = (atom.node for atom in gpus if getattr(atom.node, "value", None) == "cuda:0")
        if not gpus or any(atom.indexed for atom in gpus) or any(map(self.is_selected, first)):
            return []
        if len(gpus) == len(atoms):
            # The bare string may as well be a label.
            is_label = any(atom.text and atom.node not in self.literals for atom in gpus)
            return [] if is_label else [None]
        nodes = sorted((atom.node for atom in gpus), key=self._program.position)
        found = [cuda_switches.guarding(self._program, node) for node in nodes]
        keys = {switch and (switch.key, bool(switch.flag.default)) for switch in found}
        return found[:1] if len(keys) == 1 and found[0] else []

    def _existing(self, node: ast.AST) -> Iterator[tuple[str, Switch | None]]:
        return ((name, switch) for name, held in self.visible(node) for switch in self._describe(held))

    def _keys(self, node: ast.AST) -> list[str]:
        return [switch.key if switch else AVAILABILITY for _, switch in self._existing(node)]
