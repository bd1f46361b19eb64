"""Whether a line runs on a machine with no GPU, once the program's switches and device names are fixed."""

import ast
from functools import cached_property

from torchmod.analysis.conditions import device_branches
from torchmod.analysis.inference import Program
from torchmod.analysis.program.branching import Choice
from torchmod.analysis.without_gpu.evaluator import Evaluator
from torchmod.analysis.without_gpu.possibilities import Mark, Possible, exactly
from torchmod.analysis.without_gpu.reach import Reach, Runs
from .flags import Flags
from .literals import whole_name
from .selection import Devices
from .widening import Widening

_OTHER_GPU = "mps"


class Availability:
    """The fault in `on = True; if on: torch.cuda.init()` is `True`. So the call counts as not running."""

    def __init__(
        self, program: Program, flags: Flags, literals: list[ast.expr], devices: Devices, target: str
    ) -> None:
        self._program, self._flags, self._devices, self._target = program, flags, devices, target
        given = set(program.project.given)
        self._names = [whole_name(program, literal) for literal in literals if program.file(literal) in given]

    def runs_without_gpu(self, node: ast.AST) -> bool | None:
        """False if it takes a GPU, or a switch that asks for one. None if that hangs on an unknown switch.

        An option that has nothing to do with the GPU, such as `--resume`, may have any value.
        """
        return _answer(self._reach.of(node))

    def runs_without_cuda(self, node: ast.AST) -> bool | None:
        """The same, or whether it runs on another kind of GPU once the tests are widened for the target."""
        runs = self._reach.of(node)
        return _answer(runs if self._target == "cuda" else max(runs, self._other_gpu.of(node)))

    def is_opened(self, node: ast.AST) -> bool:
        """Whether it took CUDA to get to the node, and any GPU will do once the tests are widened."""
        if self._target == "cuda":
            return False
        return self.runs_without_gpu(node) is False and self.runs_without_cuda(node) is not False

    def value_without_cuda(self, node: ast.expr) -> Possible:
        """What an expression is on the target's GPU if that is not CUDA, or else without any."""
        return (self._reach if self._target == "cuda" else self._other_gpu).evaluator.value(node)

    def is_optional(self, node: ast.AST) -> bool:
        """Whether it runs only with an option that is off by default, and that is not about the GPU."""
        return self._reach.of(node) is Runs.OPTIONALLY

    def value(self, node: ast.expr) -> Possible:
        """What an expression is without a GPU."""
        return self._reach.evaluator.value(node)

    def tests_before(self, node: ast.AST) -> list[ast.AST]:
        """The tests in the node's own scope that decide whether it runs, those of earlier exits included."""
        return [step.test for step in self._reach.evaluator.paths.last(node) or ()]

    def names_gpu(self, given: ast.expr) -> bool | None:
        """Whether a device argument is a GPU where there is none, with the program as it is written."""
        reach = self._flags.reach
        held = reach.evaluator.value(given)
        if reach.of(given) is Runs.NEVER:
            return False
        is_named = any(str(value).startswith("cuda") for value in held.values)
        return is_named if is_named or held.is_known else None

    def demands_gpu(self, statement: ast.If | ast.Assert) -> ast.stmt | None:
        """The `raise`, exit or `assert` by which this statement stops a run that has no GPU."""
        reach = self._reach
        blocks = [statement.body, statement.orelse] if isinstance(statement, ast.If) else []
        exits = [reach.evaluator.paths.exit_of(block) for block in blocks] or [statement]
        return next((exit for exit in exits if exit and reach.demands_gpu(exit) and reach.of(exit)), None)

    def is_refusal(self, exit: ast.stmt) -> bool:
        """Whether such an exit is part of the program's own run, rather than of a function for others."""
        return self._reach.is_refusal(exit)

    def cuda_side(self, choice: Choice) -> bool | None:
        return device_branches.cuda_side(self._program, choice)

    @cached_property
    def widening(self) -> Widening:
        """The tests and the names that have to change for `--target accelerator`."""
        return Widening(self._program, self._devices.arguments, self._devices.literals, self._reach)

    @cached_property
    def _reach(self) -> Reach:
        assumed = self._flags.outcomes | dict.fromkeys(self._names, exactly("cpu", Mark.HARDWARE))
        return Reach(Evaluator(self._program, assumed)) if assumed else self._flags.reach

    @cached_property
    def _other_gpu(self) -> Reach:
        names = (whole_name(self._program, name) for name in self.widening.names)
        assumed: dict[ast.AST, Possible] = dict.fromkeys(names, exactly(_OTHER_GPU, Mark.HARDWARE))
        for node, widened in self.widening.tests.items():
            assumed[node] = exactly(widened.test.on_cuda, Mark.HARDWARE)
        return Reach(Evaluator(self._program, assumed, _OTHER_GPU))


def _answer(runs: Runs) -> bool | None:
    return None if runs is Runs.UNDECIDED else runs is not Runs.NEVER
