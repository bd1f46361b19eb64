"""How surely a line runs on a machine with no GPU."""

import ast
from collections.abc import Hashable, Iterator
from enum import IntEnum
from functools import cache, cached_property, partial

from torchmod.analysis.conditions import device_branches
from torchmod.analysis.graphs.reachability import Reachable
from torchmod.analysis.inference import Program
from torchmod.analysis.program.branching import Choice, branch, is_main_guard
from torchmod.analysis.program.scopes import File, Scope, argument, last_name
from .evaluator import Evaluator
from .options import launcher_sources
from .paths import Condition
from .possibilities import Mark
from .stores import path_of

_SKIPPING = {"skipif": False, "skipIf": False, "skipUnless": True}
"""The decorators of tests, and the outcome of their condition that lets the test run."""


class Runs(IntEnum):
    """A path is as good as its worst condition, and a line as its best path."""

    NEVER = 0
    """It takes a GPU, or turning on a switch that asks for one."""
    UNDECIDED = 1
    """It depends on the hardware or on such a switch, in a way that the source does not tell."""
    OPTIONALLY = 2
    """It takes an option that has nothing to do with the GPU, such as `--resume`."""
    AT_TIMES = 3
    """It depends on the data or on the caller."""
    ALWAYS = 4


class Reach:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self._program, self._paths = evaluator, evaluator.program, evaluator.paths
        self._steps: dict[Condition, Runs] = {}
        self._entered = cache(lambda least: Reachable(partial(self._ways_in, least)))
        self._cuda_side = partial(device_branches.cuda_side, self._program)
        self._is_for_a_feature = cache(self._find_feature)
        self._is_called = Reachable(self._callers)
        self.demands_gpu = cache(self._demands_gpu)

    def of(self, node: ast.AST) -> Runs:
        """A function is as good as its best call, so the result is at most `AT_TIMES` inside one."""
        scope, runs = self._program.scope(node), self.in_scope(node)
        runs = min(runs, Runs.AT_TIMES) if scope.parent else runs
        while runs and not self._entered(runs)(scope):
            runs = Runs(runs - 1)
        return runs

    def in_scope(self, node: ast.AST) -> Runs:
        """As far as the node's own scope shows."""
        pending, runs = [], Runs.ALWAYS
        for step in self._paths.last(node) or ():
            if step in self._steps:
                runs = self._steps[step]
                break
            pending.append(step)
        for step in reversed(pending):
            # A refusal to run is a fault itself. Once it is gone, what follows it runs.
            if runs and not (step.exit and self.is_refusal(step.exit)):
                runs = min(runs, self.passes(step.test, step.truth))
            self._steps[step] = runs
        return runs

    def passes(self, test: ast.AST, truth: bool) -> Runs:
        """How surely a test has this outcome."""
        held = self.evaluator.value(test)
        if test not in self.evaluator.assumed:
            if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
                return self.passes(test.operand, not truth)
            if isinstance(test, ast.BoolOp):
                needs_all = isinstance(test.op, ast.And) is truth
                return (min if needs_all else max)(self.passes(part, truth) for part in test.values)
        if held.may_be(truth):
            return Runs.ALWAYS if held.truth is truth else Runs.AT_TIMES
        if self.is_about_gpu(test):
            return Runs.NEVER if held.is_known else Runs.UNDECIDED
        return Runs.OPTIONALLY if held.is_known else Runs.AT_TIMES

    def is_about_gpu(self, test: ast.AST) -> bool:
        """Whether it tests the hardware, or a switch that somewhere picks between the CPU and the GPU."""
        if isinstance(test, ast.UnaryOp | ast.BoolOp):
            parts = [test.operand] if isinstance(test, ast.UnaryOp) else test.values
            return test in self.evaluator.assumed or any(map(self.is_about_gpu, parts))
        sources = self.evaluator.value(test).sources
        # On another kind of GPU, a switch that asks for one does not keep CUDA's own code from running.
        if not sources or Mark.HARDWARE in sources or self.evaluator.device != "cpu":
            return Mark.HARDWARE in sources
        if not sources.isdisjoint(self._switches):
            return True
        whole = _whole(self._program, test)
        choice = self._program.parent(whole)
        if not isinstance(choice, Choice) or (side := self._cuda_side(choice)) is None:
            return False
        is_alone = _operand(whole) is test and not self._decides_more(test)
        return is_alone and not device_branches.only_prints(self._program, choice, side)

    @cached_property
    def _switches(self) -> set[Hashable]:
        """The options and settings that give a GPU's index, or that decide where something is put."""
        program, found = self._program, set[Hashable]()
        selections = program.calls_into("torch.cuda.set_device", "torch.cuda.device")
        for call in (*program.index.calls_named("cuda"), *selections):
            if index := argument(call, 0, "device"):
                found |= self.evaluator.value(index).sources
        names = [node for node in program.all(ast.Constant) if str(node.value).startswith("cuda")]
        steps = (self._paths.last(use) for use in (*program.index.loads_of("cuda"), *names))
        for step in dict.fromkeys(filter(None, steps)):
            choice = program.parent(step.test)
            if not isinstance(choice, Choice) or self._cuda_side(choice) is not step.truth:
                continue
            code = device_branches.side(program, choice, step.truth)
            if device_branches.places(program, code) and not self._decides_more(step.test):
                found |= self.evaluator.value(step.test).sources
        return found

    def _decides_more(self, test: ast.AST) -> bool:
        """`if args.critic: critic.cuda()` is no switch for the GPU, as `if args.critic:` also builds one."""
        path = path_of(_operand(test))
        return bool(path) and self._is_for_a_feature(self._program.file(test), path)

    def _find_feature(self, file: File, path: str | None) -> bool:
        program = self._program
        choices: list[Choice] = [*file.all(ast.If), *file.all(ast.IfExp)]
        return any(
            not any(device_branches.uses_cuda(program, [*branch(choice, True), *branch(choice, False)]))
            and self._cuda_side(choice) is None
            and not device_branches.only_reports(program, choice)
            and not self._paths.exit_of(choice.body if isinstance(choice, ast.If) else [])
            for choice in choices
            if path_of(_operand(choice.test)) == path
        )

    def is_refusal(self, exit: ast.stmt) -> bool:
        """Whether such an exit ends the program's own run, rather than guard one feature or one function."""
        program, scope = self._program, self._program.scope(exit)
        if not self.demands_gpu(exit) or not self._is_called(scope):
            return False
        steps = ((step, program.parent(step.test)) for step in self._paths.last(exit) or () if not step.exit)
        choices = (step for step, around in steps if isinstance(around, ast.If) and not is_main_guard(around))
        own = (step for step in choices if not self._is_about_launcher(step.test))
        return all(self.passes(step.test, step.truth) is not Runs.AT_TIMES for step in own)

    def _is_about_launcher(self, test: ast.AST) -> bool:
        """With torchrun or without, it is the program's own run."""
        if isinstance(test, ast.BoolOp):
            return all(map(self._is_about_launcher, test.values))
        return bool(launcher_sources(self.evaluator.value(_operand(test))))

    def _demands_gpu(self, exit: ast.stmt) -> bool:
        """Whether a `raise`, an exit or an `assert` stops a default run for want of a GPU."""
        tests: list[tuple[ast.AST, bool]] = [(exit.test, False)] if isinstance(exit, ast.Assert) else []
        tests += [(step.test, step.truth) for step in self._paths.last(exit) or () if not step.exit]
        if not self._paths.stops(exit) or not tests or not self.is_about_gpu(tests[0][0]):
            return False
        own, *outer = (self.passes(*test) for test in tests)
        # Such as `config.cuda and not torch.cuda.is_available()`.
        parts = map(self.evaluator.value, getattr(tests[0][0], "values", ()))
        may_fail = own is Runs.UNDECIDED and any(part.is_hardware and part.is_known for part in parts)
        return (own is Runs.ALWAYS or may_fail) and {Runs.NEVER, Runs.OPTIONALLY}.isdisjoint(outer)

    def _callers(self, scope: Scope) -> tuple[list[bool], list[Scope]]:
        """Whether it runs on import, and the scopes that call it."""
        return [] if scope.is_function else [True], [call.caller for call in self._program.calls_of(scope)]

    def _ways_in(self, least: Runs, scope: Scope) -> tuple[list[bool], list[Scope]]:
        """Whether the scope is a module, and the scopes from which it is entered at least this surely."""
        program = self._program
        if not scope.parent:
            return [True], []
        if min([self.in_scope(scope.node), *self._decorators(scope)]) < least:
            return [], []
        calls = program.calls_of(scope)
        callers = [call.caller for call in calls if self.in_scope(call.node) >= least]
        return [], [*callers, scope.parent] if program.is_open(scope) or not calls else callers

    def _decorators(self, scope: Scope) -> Iterator[Runs]:
        for outer in scope.outward():
            for decorator in getattr(outer.node, "decorator_list", ()):
                if isinstance(decorator, ast.Call) and decorator.args:
                    truth = _SKIPPING.get(last_name(decorator.func))
                    if truth is not None:
                        yield self.passes(decorator.args[0], truth)


def _whole(program: Program, test: ast.AST) -> ast.AST:
    while isinstance(parent := program.parent(test), ast.UnaryOp | ast.BoolOp):
        test = parent
    return test


def _operand(test: ast.AST) -> ast.AST:
    return _operand(test.operand) if isinstance(test, ast.UnaryOp) else test
