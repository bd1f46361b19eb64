"""Switches that turn CUDA on by default and never ask whether it is there, and where the check belongs."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from torchmod.analysis.conditions import device_branches
from torchmod.analysis.domain.queries import NAMESPACE
from torchmod.analysis.domain.values import Device, Foreign, Object
from torchmod.analysis.inference import Program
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
    guards: frozenset[device_branches.Choice]
    is_only_source: bool


class Flags:
    def __init__(self, program: Program, availability: Availability, definitions: Definitions) -> None:
        self._program, self._availability, self._definitions = program, availability, definitions

    @cached_property
    def checks(self) -> dict[ast.expr, Check]:
        if not any(each.needs_gpu for each in self._unchecked.values()):
            return {}
        found = (*self._assignments(), *self._options())
        return {
            each.node: each for each in found if not self._definitions.is_too_early(each.parsed or each.node)
        }

    def checks_of(self, definition: Definition) -> list[ast.AST]:
        """The nodes whose fix gives the switch of a definition its check."""
        return [
            each.parsed or each.node
            for each in self.checks.values()
            if each.path == definition.switch
            and each.is_only_source
            and self._program.scope(each.parsed or each.node) in definition.scope.outward()
        ]

    def own_check(self, choice: device_branches.Choice) -> bool | None:
        """The outcome that leads to CUDA, if the test itself has to ask, as no other fix makes up for it."""
        guard = self._unchecked.get(choice)
        if not guard or not guard.beyond_moves or by_default(self._program, choice.test) is not guard.side:
            return None
        if not is_switch(choice.test) or device_branches.is_mostly_talk(self._program, choice, guard.side):
            return None
        return None if any(choice in each.guards for each in self.checks.values()) else guard.side

    @cached_property
    def _unchecked(self) -> "dict[ast.AST, _Guard]":
        program, found = self._program, {}
        for file in (each for each in program.files if "cuda" in each.source.text):
            every: list[device_branches.Choice] = [*file.all(ast.If), *file.all(ast.IfExp)]
            for choice in (each for each in every if _may_use_cuda(program, each)):
                side = self._availability.cuda_side(choice)
                if (
                    side is None
                    or self._availability.asks(choice.test)
                    or self._availability.is_checked(choice)
                ):
                    continue
                uses = device_branches.uses_cuda(program, device_branches.sides(program, choice)[not side])
                needy = [each for each in uses if not _is_harmless(program, each)]
                beyond = any(program.value(each).only(Device) or _callee(program, each) for each in needy)
                found[choice] = _Guard(side, bool(needy), beyond)
        return dict(found.items())

    def _assignments(self) -> Iterator[Check]:
        program = self._program
        for statement in program.all(ast.Assign):
            target, new = statement.targets[0], statement.value
            is_test = isinstance(new, ast.UnaryOp | ast.Compare | ast.BoolOp) or _callee(program, new) == [
                "len"
            ]
            if not (is_test or getattr(new, "value", None) is True) or len(statement.targets) > 1:
                continue
            if not (path := dotted(target)) or not by_default(program, new):
                continue
            guards = self._guards(readers(program, target), {target})
            sources = list(assigned(program, target)) if guards else []
            if guards and not any(map(self._availability.is_checked, sources)):
                yield Check(new, path, None, guards, len(sources) == 1)

    def _options(self) -> Iterator[Check]:
        program = self._program
        for (parser, name), added in program.evidence.options.items():
            reads = attribute_readers(program, name)
            reads = [each for each in reads if option(program, each) in (added, None)]
            own = [each for each in reads if option(program, each)]
            is_on = own and not program.stores_of(name) and by_default(program, own[0])
            guards = self._guards(reads, set()) if is_on else None
            parsed = [
                each
                for file in (program.files if guards else ())
                for each in file.all(ast.Assign)
                if program.value(each.value).atoms == {Object(NAMESPACE, parser)}
                and isinstance(each.value, ast.Call)
                and dotted(each.targets[0])
            ]
            first = [each for each in parsed if method_call(each.value, "parse_args")] or parsed
            if guards and len(first) == 1:
                yield Check(added, f"{dotted(first[0].targets[0])}.{name}", first[0], guards, True)

    def _guards(self, reads: list[ast.expr], seen: set[ast.AST]) -> frozenset[device_branches.Choice] | None:
        """The unchecked guards that a switch decides; None if it decides anything but the device."""
        program, guards, pending = self._program, set[device_branches.Choice](), list(reads)
        while pending:
            file = program.file(read := pending.pop())
            user, part = _user(file.parents, read)
            targets: list[ast.AST] = []
            if isinstance(user, device_branches.Choice) and part is user.test:
                is_for_cuda = self._availability.cuda_side(user) is not None
                if not (
                    is_for_cuda
                    or device_branches.only_reports(program, user)
                    or self._availability.asks(part)
                ):
                    return None
                guards.update([user] if user in self._unchecked and self._unchecked[user].needs_gpu else [])
            elif isinstance(user, ast.Assign) and all(map(dotted, user.targets)):
                targets = [*user.targets]
            elif getattr(user, "arg", None) == "pin_memory":
                continue
            elif not any(device_branches.is_message(program, each) for each in file.ancestors(read)):
                targets = [*program.parameters_for(part)]
                if not targets:
                    return None
            pending += [each for target in targets if target not in seen for each in readers(program, target)]
            seen.update(targets)
        # A call such as `synchronize()` does not show that the switch is about the device; a move does.
        is_proved = any(device_branches.places(program, [each]) for each in guards)
        return frozenset(guards) if is_proved else None


@dataclass(frozen=True)
class _Guard:
    side: bool
    needs_gpu: bool
    beyond_moves: bool
    """It holds a device's name or a call into `torch.cuda`, which other rules leave as they are here."""


def _user(parents: dict[ast.AST, ast.AST], read: ast.expr) -> tuple[ast.AST, ast.expr]:
    """What uses the truth value that the read is part of, and that value."""
    while True:
        parent = parents[read]
        is_truth_test = isinstance(parent, ast.Compare) and ast.unparse(parent.comparators[0]) in (
            "True",
            "False",
        )
        if not (
            isinstance(parent, ast.BoolOp)
            or isinstance(getattr(parent, "op", None), ast.Not)
            or is_truth_test
        ):
            return parent, read
        assert isinstance(parent, ast.expr)
        read = parent


def _may_use_cuda(program: Program, choice: device_branches.Choice) -> bool:
    source = program.file(choice).source
    code = [choice, *device_branches.sides(program, choice)[1]]
    return any("cuda" in source.code(each) for each in code if isinstance(each, ast.stmt | ast.expr))


def _callee(program: Program, node: ast.expr) -> list[str]:
    named = program.value(getattr(node, "func", None)).only(Foreign)
    return [each.name.removeprefix("builtins.") for each in named]


def _is_harmless(program: Program, use: ast.expr) -> bool:
    return any(each.removeprefix("torch.cuda.") in HARMLESS_CUDA_CALLS for each in _callee(program, use))
