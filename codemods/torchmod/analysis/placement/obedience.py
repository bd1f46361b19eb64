"""What the whereabouts of tensors say about whether unguarded moves can, and should, follow a switch."""

import ast
from functools import cache, cached_property

from torchmod.analysis.conditions import cuda_switches
from torchmod.analysis.conditions.cuda_switches import AVAILABILITY, Switch
from torchmod.analysis.devices.selection import Devices
from torchmod.analysis.domain.origins import NOWHERE, Given, Moved
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import method_call
from .constraints import find_constraints
from .device_expressions import DeviceFinder
from .locations import Placement, Terms


class Obedience:
    """It looks at the program as it is, since the fixes depend on the answers."""

    def __init__(self, program: Program, devices: Devices) -> None:
        self._program, self._devices = program, devices
        self.at_hand = cache(self._find_at_hand)
        self._key = cache(self._find_key)

    def is_split_without(self, switch: Switch) -> bool:
        """Whether a value that is moved only under the switch is used with one that is always moved."""
        return any(self._key(own) == switch.key for own in self._meeting_unguarded)

    def meeting_unguarded(self) -> set[ast.Call]:
        """The moves whose results are used with a value that is always on the GPU."""
        moves = (move for own in self._meeting_unguarded for move in self._placement.only_moves(own))
        return {move for move in moves if isinstance(move, ast.Call)}

    @cached_property
    def _placement(self) -> Placement:
        return Placement(self._program)

    @cached_property
    def _meeting_unguarded(self) -> set[Terms]:
        strict = (found for found in find_constraints(self._program, self._placement) if found.is_strict)
        sides = {(found.own, found.other) for found in strict}
        return {own for own, other in sides if self._key(other) == AVAILABILITY}

    def _find_key(self, terms: Terms) -> str | None:
        """The `Switch.key` of when a value there is on the GPU."""
        keys = set(map(self._key_of_move, self._placement.only_moves(terms)))
        return keys.pop() if len(keys) == 1 else None

    def _key_of_move(self, move: ast.expr) -> str | None:
        if switch := cuda_switches.guarding(self._program, move):
            return switch.key
        if isinstance(move, ast.Call) and (given := self._devices.arguments.get(move)):
            return self._devices.key(self._program.value(given))
        is_plain = method_call(move, "cuda") and not cuda_switches.is_under_test(self._program, move)
        return AVAILABILITY if is_plain else None

    def _find_at_hand(self, move: ast.Call) -> str | None:
        """The device of an argument, or of the module itself, that every caller has moved."""
        program, scope = self._program, self._program.scope(move)
        if not scope.is_function:
            return None
        placement = self._placement
        source = placement.terms(program.evidence.move_sources.get(move, NOWHERE), scope)
        # An input that has to be moved is no reason to trust that the other inputs were.
        is_input = any(isinstance(term, Given | Moved) for term in source)
        trusted = [other for other in scope.parameters if other is scope.self_parameter or not is_input]
        targets = frozenset(Given(other) for other in trusted if placement.is_always_moved({Given(other)}))
        finder = DeviceFinder(program, self._devices, placement)
        found = finder.nearby(move, targets, exactly=True) if targets else None
        return str(found.device) if found else None
