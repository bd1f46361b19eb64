"""Which of a program's tests for CUDA must hold for any GPU, if the program is to run on Apple's or Intel's.

on = torch.cuda.is_available()          # widened: it decides where tensors go
device = "cuda" if on else "cpu"        # and so the name changes with it
if device == "cuda":                    # widened: without that, `bias` would stay behind
    bias = bias.to(device)
if device == "cuda":                    # left: this is for CUDA alone
    torch.backends.cudnn.benchmark = True
"""

import ast
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from torchmod.analysis import torch_api
from torchmod.analysis.conditions import device_branches
from torchmod.analysis.domain.atoms import Device, DeviceOf, TensorType
from torchmod.analysis.domain.cuda_test import CudaTest
from torchmod.analysis.domain.queries import named_dtypes
from torchmod.analysis.inference import Program
from torchmod.analysis.program.branching import Choice
from torchmod.analysis.program.scopes import Scope, argument, last_name, method_call
from torchmod.analysis.without_gpu.reach import Reach
from .assignments import assigned
from .cuda_tests import Uses, cuda_name, device_behind, find_tests, uses_of
from .unseen_names import unseen_name

_CUDA = "cuda"
"""Among the places where code puts things, any that names CUDA itself."""
_OTHER_GPUS = ("mps", "xpu", "current_accelerator")
_ANY_DEVICE = {*sys.stdlib_module_names, "torch", "torchvision", "numpy", "tqdm"}
"""The packages that are known to have no code for CUDA alone."""
_KEYWORDS = ("device", "device_map", "map_location")
_HALVES = {"half", "float16", "bfloat16"}
_DEEPEST_CALL = 3


@dataclass(frozen=True)
class Widened:
    test: CudaTest
    doubt: str | None = None
    """Why the source does not prove that the program still runs once it is."""


class Widening:
    def __init__(
        self,
        program: Program,
        arguments: dict[ast.Call, ast.expr],
        literals: Iterable[ast.expr],
        reach: Reach,
    ) -> None:
        """`arguments` and `literals` are those of `Devices`; `reach` is for a machine with no GPU."""
        self._program, self._arguments, self._literals, self._reach = program, arguments, literals, reach
        self._of_function: dict[tuple[Scope, int], list[ast.AST]] = {}

    @cached_property
    def names(self) -> set[ast.expr]:
        """The strings that name CUDA as a device: they are used as one, or are chosen in place of `"cpu"`."""
        program, found = self._program, set(self._literals)
        for held in set(program.evidence.values.values()):
            devices = held.each(Device)
            if not all(device.cuda for device in devices):
                found.update(device.node for device in devices if device.cuda)
        for statement in program.all(ast.Assign):
            if devices := program.value(statement.value).only(Device):
                others = map(program.value, assigned(program, statement.targets[0]))
                is_device = any(not other.cuda for held in others for other in held.each(Device))
                found.update(atom.node for atom in devices if atom.cuda and (is_device or not atom.text))
        for call in program.index.calls_with(*_KEYWORDS):
            if not program.callee(call).startswith("torch."):
                devices = program.value(argument(call, None, *_KEYWORDS)).each(Device)
                found.update(device.node for device in devices if device.cuda)
        strings = (node for node in found if isinstance(node, ast.Constant))
        return {node for node in strings if node in self._literals or not self._is_listed(node)}

    def _is_listed(self, node: ast.expr) -> bool:
        user = self._program.parent(node)
        return isinstance(user, ast.List | ast.Tuple | ast.Set) or node in getattr(user, "keys", ())

    @cached_property
    def tests(self) -> dict[ast.expr, Widened]:
        """Those that decide where something is put, or whether the program goes on."""
        found = {test.node: test for test, uses in self._uses.items() if self._must_widen(test, uses)}
        equalities = {node for test in found.values() for node in self._uses[test].equalities}
        for test, uses in self._uses.items():
            if any(self._is_between_tests(node) for node in uses.equalities & equalities):
                found[test.node] = test
        # A model that one test makes half needs the input that another makes half.
        casting = [test for test, uses in self._uses.items() if any(map(self._casts, uses.choices))]
        if any(test.node in found for test in casting):
            found |= {test.node: test for test in casting}
        return {node: Widened(test, self._doubt(self._uses[test])) for node, test in found.items()}

    @cached_property
    def assertions(self) -> dict[ast.expr, CudaTest]:
        """The other tests by which the program may stop, such as `assert x.is_cuda`."""
        left = (test for test in self._uses if test.node not in self.tests and test.subject)
        return {test.node: test for test in left if any(map(self._exit, self._uses[test].choices))}

    @cached_property
    def _uses(self) -> dict[CudaTest, Uses]:
        return {
            test: uses_of(self._program, test) for test in find_tests(self._program) if self._may_change(test)
        }

    def _may_change(self, test: CudaTest) -> bool:
        """Whether it has another outcome on another GPU than on CUDA."""
        if not (test.subject and test.name) or test.kind == "tensor":
            return True
        program = self._program
        held = program.value(device_behind(program, test.subject))
        written = [
            atom.node for atom in held.each(Device) if atom.cuda and isinstance(atom.node, ast.Constant)
        ]
        if written and self.names.isdisjoint(written):
            return False  # As in `if args.mode == "cuda":`, which is a switch and no device.
        if test.kind != "equal":
            return True
        # A `torch.device` is equal to no string, and a tensor's has an index.
        subject, is_text = program.value(test.subject), program.value(test.name).only(Device)[0].text
        if subject.only(DeviceOf) or (
            not is_text and getattr(test.subject, "attr", "") == "device" and not written
        ):
            return not is_text and cuda_name(program, test.name) != "cuda"
        return not subject.only(Device) or any(atom.text == is_text for atom in subject.only(Device))

    def _is_between_tests(self, node: ast.Compare) -> bool:
        return not any(isinstance(side, ast.Constant) for side in (node.left, *node.comparators))

    def _must_widen(self, test: CudaTest, uses: Uses) -> bool:
        if uses.lookups or (test.kind == "among" and "'cpu'" in ast.unparse(test.name or test.node)):
            return True
        callees = map(self._program.callee, uses.arguments)
        if any(name.startswith("torch.") and name.endswith(("autocast", "GradScaler")) for name in callees):
            return not self._names_other_gpus or self._decides_place(test, uses)
        return self._decides_place(test, uses)

    @cached_property
    def _names_other_gpus(self) -> bool:
        return any(node.value in _OTHER_GPUS for node in self._program.all(ast.Constant))

    def _decides_place(self, test: CudaTest, uses: Uses) -> bool:
        choices = [choice for choice in uses.choices if not self._knows_other_gpus(choice)]
        if any(map(self._unseen_name, choices)):
            return True
        return any(self._places(choice, test) or self._stops(choice, test) for choice in choices)

    def _knows_other_gpus(self, choice: Choice | ast.Assert | ast.match_case) -> bool:
        """As `"cuda" if has_cuda else "mps" if has_mps else "cpu"` does."""
        code = [self._program.parent(choice) if isinstance(choice, ast.match_case) else choice]
        if isinstance(choice, ast.If):
            later = device_branches.side(self._program, choice, False)
            code = [
                choice.test,
                *(line.test for line in later[:1] if isinstance(line, ast.If)),
                *choice.orelse,
            ]
        nodes = (node for part in code for node in ast.walk(part))
        return any(getattr(node, "attr", getattr(node, "value", None)) in _OTHER_GPUS for node in nodes)

    def _exit(self, choice: Choice | ast.Assert | ast.match_case) -> ast.stmt | None:
        paths = self._reach.evaluator.paths
        if not isinstance(choice, ast.If):
            return choice if isinstance(choice, ast.Assert) else None
        exits = (paths.exit_of(block) for block in (choice.body, choice.orelse))
        return next((exit for exit in exits if exit and paths.stops(exit)), None)

    def _stops(self, choice: Choice | ast.Assert | ast.match_case, test: CudaTest) -> bool:
        """Not if it keeps the CPU out of one feature, which may well be for CUDA alone."""
        if not (exit := self._exit(choice)):
            return False
        return self._reach.is_refusal(exit) or not (test.subject or self._reach.demands_gpu(exit))

    # What the branches do

    def _sides(self, choice: Choice | ast.match_case) -> tuple[list[ast.AST], list[ast.AST]]:
        if isinstance(choice, ast.match_case):
            return self._nodes(choice.body, _DEEPEST_CALL), []
        first, second = (device_branches.side(self._program, choice, outcome) for outcome in (True, False))
        return self._nodes(first, _DEEPEST_CALL), self._nodes(second, _DEEPEST_CALL)

    def _nodes(self, code: Sequence[ast.AST], depth: int) -> list[ast.AST]:
        """With those of the project's functions that the code calls."""
        own = [node for part in code for node in ast.walk(part)]
        calls = (node for node in own if depth and isinstance(node, ast.Call))
        for function in dict.fromkeys(scope for call in calls for scope in self._program.callees(call)):
            if (function, depth) not in self._of_function:
                self._of_function[function, depth] = self._nodes([function.node], depth - 1)
            own = own + self._of_function[function, depth]
        return list(dict.fromkeys(own))

    def _places(self, choice: Choice | ast.Assert | ast.match_case, test: CudaTest) -> bool:
        if isinstance(choice, ast.Assert):
            return False
        if isinstance(choice, ast.If) and test.subject and _goes_on_to_cpu(choice):
            return True
        sides = self._sides(choice)
        first, second = ({place for node in side if (place := self._place(node))} for side in sides)
        if first == second:
            return any(map(self._is_timing, sides))
        # `if x.is_cuda: kernel(x, torch.empty(3, device=x.device))` picks a kernel, and moves nothing.
        return _CUDA in first ^ second or not self._foreign_call(choice)

    def _casts(self, choice: Choice | ast.Assert | ast.match_case) -> bool:
        """Whether its branches differ in the precision that they ask for."""
        if isinstance(choice, ast.Assert):
            return False
        first, second = (
            {getattr(node, "attr", "") for node in side} & _HALVES for side in self._sides(choice)
        )
        return first != second

    def _place(self, node: ast.AST) -> str | None:
        """Where the node puts something, in words that are the same for the same place."""
        program = self._program
        if isinstance(node, ast.Call):
            if method_call(node, "cuda", "cpu"):
                return last_name(node.func)
            if program.callee(node) == "torch.nn.DataParallel":
                return "a wrapper"
            if program.callee(node) == "torch.load" and not argument(node, 1, "map_location"):
                return "where it was saved"
            given = self._arguments.get(node)
            return ast.unparse(given) if given and not self._is_dtype(given) else None
        if not isinstance(node, ast.Constant | ast.Attribute):
            return None
        held = program.value(node)
        is_type = any(kind.cuda and kind.node is node for kind in held.each(TensorType))
        is_package = held.is_foreign("torch.cuda") and isinstance(
            program.parent(node), ast.IfExp | ast.Assign
        )
        if node in self.names or is_type or is_package:
            return _CUDA
        return "cpu" if node in self._cpus else None

    def _is_dtype(self, given: ast.expr) -> bool:
        return bool(named_dtypes(self._program.value(given))) or last_name(given) == "dtype"

    @cached_property
    def _cpus(self) -> set[ast.expr]:
        held = map(self._program.value, self._arguments.values())
        return {atom.node for value in held for atom in value.each(Device) if not atom.cuda}

    def _is_timing(self, side: list[ast.AST]) -> bool:
        """Whether it waits for the GPU, and asks nothing of `torch.cuda` that only CUDA has."""
        callees = (self._program.callee(node) for node in side if isinstance(node, ast.Call))
        names = {name.removeprefix("torch.cuda.") for name in callees if name.startswith("torch.cuda.")}
        return set() < names - torch_api.HARMLESS_CUDA_CALLS <= {"synchronize", "Event"}

    def _foreign_call(self, choice: Choice | ast.match_case) -> str | None:
        """A library's function that only one branch calls. It may be one for CUDA alone."""
        first, second = ({self._program.callee(node) for node in side} for side in self._sides(choice))
        return min(filter(_is_foreign, first ^ second), default=None)

    def _unseen_name(self, choice: ast.AST) -> ast.expr | None:
        return unseen_name(self._program, choice, self._cpus, self._given)

    @cached_property
    def _given(self) -> set[ast.expr]:
        return set(self._arguments.values())

    def _doubt(self, uses: Uses) -> str | None:
        program = self._program
        if uses.lookups:
            return "it picks a device's name with no `if`, and that name would stay CUDA's"
        for call in uses.arguments:
            if _is_foreign(program.callee(call)) and not program.callee(call).endswith(".Trainer"):
                return f"`{last_name(call.func)}` gets its outcome, and may take that to mean CUDA"
        for choice in uses.choices:
            if not isinstance(choice, ast.Assert) and (callee := self._foreign_call(choice)):
                return f"it also decides whether `{callee}` is called, which may need CUDA"
            if name := self._unseen_name(choice):
                return f"it chooses `{ast.unparse(name)}`, which the source does not show and may name CUDA"
        return None


def _is_foreign(callee: str) -> bool:
    return bool(callee) and (callee.partition(".")[0] not in _ANY_DEVICE or callee.startswith("torch.ops."))


def _goes_on_to_cpu(choice: ast.If) -> bool:
    """After `if kind == "cuda": ... elif kind == "cpu": ...`, another GPU would take neither branch."""
    match choice.orelse:
        case [ast.If(ast.Compare(_, [ast.Eq()], [ast.Constant("cpu")]))]:
            return True
    return False
