"""Switches that turn CUDA on by default and never ask whether it is there, and where the check belongs."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from torchmod.analysis.conditions import device_branches
from torchmod.analysis.domain.atoms import Device, Foreign, Object
from torchmod.analysis.domain.queries import NAMESPACE
from torchmod.analysis.inference import Program
from torchmod.analysis.program.branching import Choice
from torchmod.analysis.program.scopes import dotted, method_call
from torchmod.analysis.torch_api import HARMLESS_CUDA_CALLS
from .assignments import assigned, attribute_readers, option, readers
from .availability import Availability, is_switch
from .default_values import by_default
from .definitions import Definition, Definitions


@dataclass(frozen=True)
class Check:
    """A place where one check serves every test of a switch."""

    node: ast.expr
    """The value that is assigned, or the option's `add_argument`."""
    path: str
    """The switch, as it is spelled there."""
    parsed: ast.Assign | None
    """For an option, the statement after which it has its value."""
    guards: frozenset[Choice]
    is_only_source: bool


class Flags:
    def __init__(self, program: Program, availability: Availability, definitions: Definitions) -> None:
        self._program, self._availability, self._definitions = program, availability, definitions

    @cached_property
    def checks(self) -> dict[ast.expr, Check]:
        if not any(guard.needs_gpu for guard in self._unchecked.values()):
            return {}
        found = (*self._assignments(), *self._options())
        return {
            check.node: check
            for check in found
            if not self._definitions.is_too_early(check.parsed or check.node)
        }

    def checks_of(self, definition: Definition) -> list[ast.AST]:
        """The nodes whose fix gives the switch of a definition its check."""
        return [
            check.parsed or check.node
            for check in self.checks.values()
            if check.path == definition.switch
            and check.is_only_source
            and self._program.scope(check.parsed or check.node) in definition.scope.outward()
        ]

    def own_check(self, choice: Choice) -> bool | None:
        """The outcome that leads to CUDA, if the test itself has to ask, as no other fix makes up for it."""
        guard = self._unchecked.get(choice)
        if not guard or not guard.beyond_moves or by_default(self._program, choice.test) is not guard.side:
            return None
        if not is_switch(choice.test) or device_branches.only_prints(self._program, choice, guard.side):
            return None
        return None if any(choice in check.guards for check in self.checks.values()) else guard.side

    @cached_property
    def _unchecked(self) -> "dict[ast.AST, _Guard]":
        """The choices between CUDA and the CPU that never ask whether there is a GPU."""
        program, availability = self._program, self._availability
        found: dict[ast.AST, _Guard] = {}
        choices: list[Choice] = []
        for file in program.files:
            if "cuda" in file.source.text:
                choices += [*file.all(ast.If), *file.all(ast.IfExp)]
        for choice in choices:
            side = availability.cuda_side(choice) if _may_use_cuda(program, choice) else None
            if side is None or availability.asks(choice.test) or availability.is_checked(choice):
                continue
            uses = device_branches.uses_cuda(program, device_branches.side(program, choice, side))
            gpu_uses = [use for use in uses if not _is_harmless(program, use)]
            beyond_moves = any(program.value(use).only(Device) or _callee(program, use) for use in gpu_uses)
            found[choice] = _Guard(side, bool(gpu_uses), beyond_moves)
        return found

    def _assignments(self) -> Iterator[Check]:
        program = self._program
        for statement in program.all(ast.Assign):
            target, new = statement.targets[0], statement.value
            is_test = isinstance(new, ast.UnaryOp | ast.Compare | ast.BoolOp)
            is_truth = is_test or getattr(new, "value", None) is True or _callee(program, new) == ["len"]
            if not is_truth or len(statement.targets) > 1:
                continue
            if not (path := dotted(target)) or not by_default(program, new):
                continue
            if guards := self._guards(readers(program, target), {target}):
                sources = list(assigned(program, target))
                if not any(map(self._availability.is_checked, sources)):
                    yield Check(new, path, None, guards, len(sources) == 1)

    def _options(self) -> Iterator[Check]:
        program = self._program
        for (parser, name), added in program.evidence.options.items():
            reads = attribute_readers(program, name)
            reads = [read for read in reads if option(program, read) in (added, None)]
            own = [read for read in reads if option(program, read)]
            is_on = own and not program.stores_of(name) and by_default(program, own[0])
            if not is_on or not (guards := self._guards(reads, set())):
                continue
            parsed = [
                assign
                for assign in program.all(ast.Assign)
                if program.value(assign.value).atoms == {Object(NAMESPACE, parser)}
                and isinstance(assign.value, ast.Call)
                and dotted(assign.targets[0])
            ]
            first = [assign for assign in parsed if method_call(assign.value, "parse_args")] or parsed
            if len(first) == 1:
                yield Check(added, f"{dotted(first[0].targets[0])}.{name}", first[0], guards, True)

    def _guards(self, reads: list[ast.expr], seen: set[ast.AST]) -> frozenset[Choice] | None:
        """The unchecked guards that a switch decides; None if it decides anything but the device."""
        program, guards, pending = self._program, set[Choice](), list(reads)
        while pending:
            file = program.file(read := pending.pop())
            user, part = _user(file.parents, read)
            targets: list[ast.AST] = []
            if isinstance(user, Choice) and part is user.test:
                is_for_cuda = self._availability.cuda_side(user) is not None
                is_harmless = is_for_cuda or device_branches.only_reports(program, user)
                if not is_harmless and not self._availability.asks(part):
                    return None
                if user in self._unchecked and self._unchecked[user].needs_gpu:
                    guards.add(user)
            elif isinstance(user, ast.Assign) and all(map(dotted, user.targets)):
                targets = [*user.targets]
            elif getattr(user, "arg", None) == "pin_memory":
                continue
            elif not any(device_branches.is_message(program, parent) for parent in file.ancestors(read)):
                targets = [*program.parameters_for(part)]
                if not targets:
                    return None
            pending += [read for target in targets if target not in seen for read in readers(program, target)]
            seen.update(targets)
        # A call such as `synchronize()` does not show that the switch is about the device; a move does.
        is_proved = any(device_branches.places(program, [choice]) for choice in guards)
        return frozenset(guards) if is_proved else None


@dataclass(frozen=True)
class _Guard:
    side: bool
    needs_gpu: bool
    beyond_moves: bool
    """It holds a device's name or a call into `torch.cuda`, which other rules leave as they are here."""


def _user(parents: dict[ast.AST, ast.AST], read: ast.expr) -> tuple[ast.AST, ast.expr]:
    """What uses the truth value that the read is part of, and that value."""
    match parent := parents[read]:
        case ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Compare(comparators=[ast.Constant(bool()), *_]):
            return _user(parents, parent)
    return parent, read


def _may_use_cuda(program: Program, choice: Choice) -> bool:
    source = program.file(choice).source
    code = [choice, *device_branches.side(program, choice, False)]
    return any("cuda" in source.code(node) for node in code if isinstance(node, ast.stmt | ast.expr))


def _callee(program: Program, node: ast.expr) -> list[str]:
    named = program.value(getattr(node, "func", None)).only(Foreign)
    return [atom.name.removeprefix("builtins.") for atom in named]


def _is_harmless(program: Program, use: ast.expr) -> bool:
    return any(name.removeprefix("torch.cuda.") in HARMLESS_CUDA_CALLS for name in _callee(program, use))
