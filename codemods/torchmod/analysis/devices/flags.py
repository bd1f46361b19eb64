"""Switches that turn CUDA on by default and never ask whether it is there, and where the check belongs."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from torchmod.analysis.conditions import device_branches
from torchmod.analysis.domain.atoms import Container, Device, Object
from torchmod.analysis.domain.queries import NAMESPACE
from torchmod.analysis.graphs.search import reached_from
from torchmod.analysis.inference import Program
from torchmod.analysis.program.branching import Choice
from torchmod.analysis.program.scopes import File, Scope, dotted, last_name, method_call
from torchmod.analysis.without_gpu.evaluator import Evaluator
from torchmod.analysis.without_gpu.members import has_options_as_dict
from torchmod.analysis.without_gpu.options import Options
from torchmod.analysis.without_gpu.possibilities import OFF, Mark, Possible, exactly
from torchmod.analysis.without_gpu.reach import Reach
from torchmod.analysis.without_gpu.stores import Stores, member, path_of
from .assignments import assigned, attribute_readers, option, readers
from .cpu_paths import has_cpu_path
from .definitions import Definition, Definitions
from .gpu_lists import NO_GPUS, GpuList, find_gpu_lists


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
    def __init__(
        self, program: Program, definitions: Definitions, is_reported: Callable[[File], bool]
    ) -> None:
        """`is_reported` says whether the rule that writes the checks is selected for a file."""
        self._program, self._definitions, self._is_reported = program, definitions, is_reported
        self.reach = Reach(Evaluator(program, {}))
        """Of the program as it is written."""
        self._value = self.reach.evaluator.value
        self._options = Options(program, self._value)
        self._stores = Stores(program)

    @cached_property
    def outcomes(self) -> dict[ast.AST, Possible]:
        """What the switches and tests that get a check come to without a GPU."""
        found: dict[ast.AST, Possible] = dict.fromkeys(self.checks, OFF)
        found |= {ids.node: NO_GPUS for ids in self.lists.values()}
        for choice in self._unchecked:
            if (side := self.own_check(choice)) is not None:
                found[choice.test] = exactly(not side, Mark.HARDWARE)
        return found

    @cached_property
    def checks(self) -> dict[ast.expr, Check]:
        if not any(guard.needs_gpu for guard in self._unchecked.values()):
            return {}
        found = (*self._assignments(), *self._of_options())
        return {
            check.node: check for check in found if self._can_check(check.node, check.parsed or check.node)
        }

    @cached_property
    def lists(self) -> dict[ast.expr, GpuList]:
        found = find_gpu_lists(self.reach, self._parsing)
        return {ids.node: ids for ids in found if self._can_check(ids.node, ids.after)}

    def _can_check(self, node: ast.AST, place: ast.AST) -> bool:
        """Other rules count on the check, so it must be one that is reported and can be written."""
        file = self._program.file(place)
        is_editable = file is self._program.file(node) and file in self._program.project.given
        return is_editable and self._is_reported(file) and not self._definitions.is_too_early(place)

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
        if not guard or not guard.beyond_moves or not self._value(choice.test).sources:
            return None
        if not self._is_reported(self._program.file(choice)):
            return None
        if device_branches.only_prints(self._program, choice, guard.side) or not _is_on(
            self._value(choice.test), guard.side
        ):
            return None
        if any(choice in ids.guards for ids in self.lists.values()):
            return None
        return None if any(choice in check.guards for check in self.checks.values()) else guard.side

    @cached_property
    def _unchecked(self) -> "dict[Choice, _Guard]":
        """The choices between CUDA and the CPU that may take CUDA where there is no GPU."""
        program = self._program
        found: dict[Choice, _Guard] = {}
        choices: list[Choice] = []
        for file in program.files:
            if "cuda" in file.source.text:
                choices += [*file.all(ast.If), *file.all(ast.IfExp)]
        for choice in choices:
            side = device_branches.cuda_side(program, choice) if _may_use_cuda(program, choice) else None
            if side is None or not (self.reach.passes(choice.test, side) and self.reach.of(choice)):
                continue
            if not has_cpu_path(program, choice, side):
                continue
            # What has a check of its own, as in `"cuda" if available else "cpu"`, asks for no other.
            code = device_branches.side(program, choice, side)
            uses = filter(self.reach.of, device_branches.uses_cuda(program, code))
            gpu_uses = [use for use in uses if not device_branches.is_harmless(program, use)]
            beyond_moves = any(program.value(use).only(Device) or program.callee(use) for use in gpu_uses)
            found[choice] = _Guard(side, bool(gpu_uses), beyond_moves)
        return found

    @cached_property
    def _feeding(self) -> set[str]:
        """The names from which a truth value may get to a guard that needs a GPU, going by spelling alone."""
        program, sources = self._program, defaultdict[str, set[str]](set)
        for statement in program.all(ast.Assign):
            for name in _tested_names(statement.value):
                for target in statement.targets:
                    sources[last_name(target)].add(name)
        for call in program.evidence.invocations.values():
            for parameter, (given, _) in call.arguments.items():
                sources[parameter.arg].update(_tested_names(given))
        for alias in program.all(ast.alias):
            sources[alias.asname or ""].add(alias.name)
        tests = (choice.test for choice, guard in self._unchecked.items() if guard.needs_gpu)
        return set(
            reached_from((name for test in tests for name in _tested_names(test)), sources.__getitem__)
        )

    def _assignments(self) -> Iterator[Check]:
        program = self._program
        for statement in program.all(ast.Assign):
            target, new = statement.targets[0], statement.value
            if last_name(target) not in self._feeding:
                continue
            is_test = isinstance(new, ast.UnaryOp | ast.Compare | ast.BoolOp)
            is_truth = is_test or getattr(new, "value", None) is True or program.callee(new) == "builtins.len"
            if not is_truth or len(statement.targets) > 1:
                continue
            if not (path := dotted(target)) or not _is_on(self._value(new), True) or not self.reach.of(new):
                continue
            if guards := self._guards(readers(program, target), {target}):
                yield Check(new, path, None, guards, len(list(assigned(program, target))) == 1)

    def _of_options(self) -> Iterator[Check]:
        program = self._program
        for (_, name), added in program.evidence.options.items():
            if name not in self._feeding:
                continue
            if not _is_on(self._options.default(name, added), True) or self._is_recomputed(name):
                continue
            reads = [
                read for read in attribute_readers(program, name) if option(program, read) in (added, None)
            ]
            entries = self._entries.get(name, [])
            if (guards := self._guards([*reads, *entries], set())) and (parsed := self._parsing(added)):
                path = f"{dotted(parsed.targets[0])}.{name}"
                if program.callee(parsed.value) != "builtins.vars":
                    yield Check(added, path, parsed, guards, True)
                elif own := [entry for entry in entries if path_of(entry) == path]:
                    yield Check(added, program.file(own[0]).source.code(own[0]), parsed, guards, True)

    def _is_recomputed(self, name: str) -> bool:
        """Whether an option may be assigned to. An attribute of the project's own class is another thing."""
        owners = (self._program.value(owner).only(Object) for _, owner in self._stores.of_member(name))
        return not all(
            found and all(isinstance(instance.cls, Scope) for instance in found) for found in owners
        )

    @cached_property
    def _entries(self) -> dict[str, list[ast.expr]]:
        """The reads such as `args["cuda"]`, by their key."""
        found: dict[str, list[ast.expr]] = {}
        for node in self._program.all(ast.Subscript) if has_options_as_dict(self._program) else ():
            if (named := member(node)) and not self._program.value(node.value).only(Container):
                found.setdefault(named[1], []).append(node)
        return found

    def _parsing(self, added: ast.Call) -> ast.Assign | None:
        """The one statement, such as `args = parser.parse_args()`, after which an option is set."""
        program, options = self._program, self._program.evidence.options
        owners = {Object(NAMESPACE, key[0]) for key in options if options[key] is added}
        found: list[tuple[ast.Assign, ast.expr]] = []
        for assign in program.all(ast.Assign):
            if isinstance(call := assign.value, ast.Call) and dotted(assign.targets[0]):
                parsed = call.args[0] if call.args and program.callee(call) == "builtins.vars" else call
                if isinstance(parsed, ast.Call) and set() < program.value(parsed).atoms <= owners:
                    found.append((assign, parsed))
        first = [pair for pair in found if method_call(pair[1], "parse_args")] or found
        return first[0][0] if len(first) == 1 else None

    def _guards(self, reads: list[ast.expr], seen: set[ast.AST]) -> frozenset[Choice] | None:
        """The unchecked guards that a switch decides; None if it decides anything but the device."""
        program, guards, pending = self._program, set[Choice](), list(reads)
        decides_more = is_demanded = False
        while pending:
            file = program.file(read := pending.pop())
            user, part = _user(file.parents, read)
            targets: list[ast.AST] = []
            if isinstance(user, Choice | ast.Assert) and part is user.test and self._asks_too(part):
                is_demanded |= self._refuses(user)
            elif isinstance(user, Choice) and part is user.test:
                if (side := device_branches.cuda_side(program, user)) is None:
                    decides_more |= not device_branches.only_reports(program, user)
                else:
                    decides_more |= not has_cpu_path(program, user, side)
                if user in self._unchecked and self._unchecked[user].needs_gpu:
                    guards.add(user)
            elif isinstance(user, ast.Assign) and all(map(dotted, user.targets)):
                targets = [*user.targets]
            elif getattr(user, "arg", None) == "pin_memory":
                continue
            elif not any(device_branches.is_message(program, parent) for parent in file.ancestors(read)):
                targets = [*program.parameters_for(part)]
                decides_more |= not targets
            pending += [read for target in targets if target not in seen for read in readers(program, target)]
            seen.update(targets)
        # A call such as `synchronize()` does not show that the switch is about the device; a move does.
        is_proved = any(device_branches.places(program, [choice]) for choice in guards)
        return frozenset(guards) if is_proved and (is_demanded or not decides_more) else None

    def _asks_too(self, test: ast.expr) -> bool:
        return any(self._value(part).is_hardware for part in ast.walk(test) if isinstance(part, ast.expr))

    def _refuses(self, user: Choice | ast.Assert) -> bool:
        """A run that it stops can lose nothing when the switch is turned off."""
        exit = self.reach.evaluator.paths.exit_of(user.body) if isinstance(user, ast.If) else user
        return isinstance(exit, ast.stmt) and self.reach.is_refusal(exit)


@dataclass(frozen=True)
class _Guard:
    side: bool
    needs_gpu: bool
    beyond_moves: bool
    """It holds a device's name or a call into `torch.cuda`, which other rules leave as they are here."""


def _is_on(switch: Possible, truth: bool) -> bool:
    """Whether it has this outcome by default, whatever the machine has."""
    return switch.truth is truth and not switch.is_hardware


def _user(parents: dict[ast.AST, ast.AST], read: ast.expr) -> tuple[ast.AST, ast.expr]:
    """What uses the truth value that the read is part of, and that value."""
    match parent := parents[read]:
        case ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Compare(comparators=[ast.Constant(bool()), *_]):
            return _user(parents, parent)
    return parent, read


def _tested_names(node: ast.expr | None) -> list[str]:
    """`a` and `b` for `a and not args.b`. It goes down where `_user` goes up."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.expr() if named := member(node):
            return [named[1]]
        case ast.BoolOp() | ast.UnaryOp() | ast.Compare():
            parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
            return [name for part in parts for name in _tested_names(part)]
    return []


def _may_use_cuda(program: Program, choice: Choice) -> bool:
    source = program.file(choice).source
    code = [choice, *device_branches.side(program, choice, False)]
    return any("cuda" in source.code(node) for node in code if isinstance(node, ast.stmt | ast.expr))
