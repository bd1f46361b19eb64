"""The `if`s that hold only moves, and so say nothing that the device does not.

if args.cuda:                   x = x.to(device)
    x = x.cuda()
if x.is_cuda:                   mask = mask.to(x.device)
    mask = mask.cuda()
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from torchmod.analysis.conditions import cuda_switches, guards
from torchmod.analysis.devices.definitions import Definition
from torchmod.analysis.devices.selection import Devices
from torchmod.analysis.domain.origins import Fixed, Given, Moved
from torchmod.analysis.inference import Program
from torchmod.analysis.program.branching import Choice
from torchmod.analysis.program.scopes import dotted, end, method_call, start
from .locations import Placement
from .move_planning import Moves


@dataclass(frozen=True)
class Guard:
    node: Choice
    device: str | Definition
    moves: list[ast.Call]
    binding: list[ast.Call]
    """Those whose result gets a name that has no value otherwise."""


class Folding:
    def __init__(
        self,
        program: Program,
        devices: Devices,
        moves: Moves,
        placement: Placement,
        needs_no_fix: Callable[[ast.AST], bool],
    ) -> None:
        self._program, self._devices, self._moves, self._placement = program, devices, moves, placement
        self._needs_no_fix = needs_no_fix
        self._foldable = cache(self._find_foldable)

    def guard(self, move: ast.Call) -> Guard | None:
        """The guard around a plain `.cuda()` that can go, if there is one."""
        enclosing = self._program.file(move).enclosing(move)
        around = next((parent for parent, _ in enclosing if isinstance(parent, Choice)), None)
        found = self._foldable(around) if around else None
        return found if found and move in found.moves else None

    def is_folded(self, node: ast.AST) -> bool:
        """Whether it is a guard that goes."""
        return isinstance(node, Choice) and self._foldable(node) is not None

    def _find_foldable(self, choice: Choice) -> Guard | None:
        moves: list[ast.Call] = []
        binding: list[ast.Call] = []
        if not self._only_moves(choice, moves, binding) or not moves or not all(map(self._is_plain, moves)):
            return None
        outer = self._program.parent(choice)
        is_nested = isinstance(outer, ast.If) and outer.body == [choice]
        if is_nested and not binding and self._needs_no_fix(choice):
            return None  # The moves would still stand under a guard.
        device = self._of_tensor(choice, moves) or self._of_switch(choice, moves, bool(binding))
        return Guard(choice, device, moves, binding) if device else None

    def _of_tensor(self, choice: Choice, moves: list[ast.Call]) -> str | None:
        """With `x` on the CPU the moves will run too, so what they move must not be on the GPU."""
        test = choice.test
        if not isinstance(test, ast.Attribute) or test.attr != "is_cuda" or not (path := dotted(test.value)):
            return None
        # An option or a `PackedSequence` may have an `is_cuda` too, but has no `device`.
        reads = self._program.scope(test).reads.get(path, ())
        is_used_as_tensor = not self._program.evidence.tensor_uses.isdisjoint(reads)
        if not (self._program.value(test.value).is_tensor or is_used_as_tensor):
            return None
        beside = self._moves.where(test.value)
        for receiver in map(_receiver, moves):
            elsewhere = self._moves.where(receiver) - beside - set(map(Moved, moves))
            may_be_on_gpu = any(
                isinstance(term, Given | Moved) or term is Fixed.UNKNOWN for term in elsewhere
            )
            if may_be_on_gpu or dotted(receiver) == path or not self._program.value(receiver).is_tensor:
                return None
        return f"{path}.device"

    def _of_switch(self, choice: Choice, moves: list[ast.Call], binds: bool) -> str | Definition | None:
        """With the switch off the moves will run too, and must then do nothing."""
        program = self._program
        if not (found := cuda_switches.switch(program, choice.test)):
            return None
        grounds = (self._placement.ground(self._moves.where(_receiver(move))) for move in moves)
        earlier = {term.node for ground in grounds for term in ground if isinstance(term, Moved)}
        if not found.flag.exact and any(self._key(move) != found.key for move in earlier):
            return None
        chosen = self._devices.for_move(moves[0], found)
        if chosen.key != found.key:
            return self._devices.from_switch(moves[0], found) if binds else None
        if not isinstance(new := chosen.device, Definition):
            return new
        # A second definition, or one for each call, is too high a price for tidying code that works.
        is_passed = any(root.id in new.scope.by_name for root in cuda_switches.roots(program, found))
        is_costly = is_passed or self._devices.has_own_device(choice) or not self._is_files(new)
        return None if is_costly and not binds and self._needs_no_fix(moves[0]) else new

    def _is_files(self, definition: Definition) -> bool:
        choice = self._devices.choices.of(definition.scope.file)
        return not choice or choice.definition == definition

    def _key(self, move: ast.expr) -> str | None:
        """The `Switch.key` of when a move puts its value on the GPU."""
        if switch := cuda_switches.guarding(self._program, move):
            return switch.key
        if not isinstance(move, ast.Call):
            return None
        if method_call(move, "cuda") and not move.args:
            return self._devices.for_move(move, None).key
        return self._devices.key(self._program.value(self._devices.arguments.get(move)))

    def _only_moves(self, choice: Choice, moves: list[ast.Call], binding: list[ast.Call]) -> bool:
        """Whether the two branches are the same but for the moves, which are collected."""
        parent = self._program.parent(choice)
        if (
            isinstance(parent, ast.If)
            and parent.orelse == [choice]
            and parent.col_offset == choice.col_offset
        ):
            return False
        if isinstance(choice, ast.IfExp) or choice.orelse:
            return guards.same_but_moves(choice.body, choice.orelse, moves)
        return all(self._is_move(statement, choice, moves, binding) for statement in choice.body)

    def _is_move(
        self, line: ast.stmt, choice: Choice, moves: list[ast.Call], binding: list[ast.Call]
    ) -> bool:
        if not isinstance(line, ast.Assign) or len(line.targets) > 1:
            return guards.moves_only(line, moves)
        target, new = line.targets[0], line.value
        pairs = [(target, new)]
        if isinstance(target, ast.Tuple) and isinstance(new, ast.Tuple) and len(target.elts) == len(new.elts):
            pairs = list(zip(target.elts, new.elts, strict=True))
        for name, moved in pairs:
            if isinstance(moved, ast.Call) and method_call(moved, "cuda") and self._is_needed(name, choice):
                moves.append(moved)
                binding.append(moved)
            elif not guards.same_but_moves(moved, name, moves):
                return False
        return True

    def _is_needed(self, target: ast.expr, choice: Choice) -> bool:
        """Whether it is a variable that only this guard binds, and that is read with the guard off too."""
        scope = self._program.scope(target)
        if not isinstance(target, ast.Name):
            return False
        bindings = scope.bindings.get(target.id, ())
        if [node for node in bindings if not isinstance(self._program.parent(node), ast.AugAssign)] != [
            target
        ]:
            return False
        is_starred = not scope.parent and scope.file.stars and target.id in self._program.index.starred
        around = set(cuda_switches.conditions(self._program, choice))
        later = (read for read in scope.reads.get(target.id, ()) if start(read) > end(choice))
        return not is_starred and any(
            set(cuda_switches.conditions(self._program, read)) <= around for read in later
        )

    def _is_plain(self, move: ast.Call) -> bool:
        receiver = _receiver(move)
        held = self._program.value(receiver)
        is_parameter = held.tensor is not None and "parameter" in held.tensor.roles
        has_index = move.args or any(word.arg in ("device", "device_id", None) for word in move.keywords)
        is_other = self._moves.may_be_storage(receiver) or any(self._moves.own_cuda(receiver))
        return not (is_parameter or has_index or is_other or held != held.present)


def _receiver(move: ast.Call) -> ast.expr:
    receiver = method_call(move, "cuda")
    assert receiver
    return receiver
