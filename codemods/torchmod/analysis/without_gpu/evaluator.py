"""Evaluates expressions for a machine with no GPU, and a run with no options."""

import ast
import operator
from collections.abc import Callable, Hashable, Mapping
from functools import cache

from torchmod.analysis.domain.atoms import Device, DeviceOf, Foreign, Object, TensorType
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import Scope, argument, last_name, method_call, unpacks
from . import probes
from .options import from_launcher, launcher_sources
from .paths import Paths
from .possibilities import (
    FUNCTIONS,
    METHODS,
    OFF,
    OPERATORS,
    UNKNOWN,
    UNSET,
    Mark,
    Possible,
    TorchDevice,
    compute,
    either,
    exactly,
    is_device,
    items,
)
from .stores import member
from .variables import Variables

_DEEPEST = 150
_HARDWARE = ("torch.cuda.", "torch.accelerator.", "torch.version.cuda", "torch.backends.cudnn.is_")
_ANSWERS: dict[str, Hashable] = {
    **{f"torch.{kind}.is_available": False for kind in ("cuda", "accelerator", "xpu", "mps", "backends.mps")},
    **{f"torch.{kind}.device_count": 0 for kind in ("cuda", "accelerator")},
    "torch.cuda.is_initialized": False,
    "torch.cuda.is_bf16_supported": False,
    "torch.backends.cudnn.is_acceptable": False,
}
_ON_A_MAC: dict[str, Hashable] = {
    **{f"torch.{kind}.is_available": True for kind in ("accelerator", "mps", "backends.mps")},
    "torch.accelerator.device_count": 1,
    "torch.accelerator.current_accelerator": TorchDevice("mps"),
}
_ENVIRONMENT = ("os.getenv", "os.environ.get")


class Evaluator:
    """`is_available()` is false, `device_count()` is 0, tensors are on the CPU, and the shell sets nothing.

    It works backwards from the expression that is asked about, so it visits little of a program.
    """

    def __init__(self, program: Program, assumed: Mapping[ast.AST, Possible], device: str = "cpu") -> None:
        self.program, self.paths = program, Paths(program)
        self.assumed = assumed
        """Values for expressions, options and stores, in place of what the source says."""
        self.device = device
        self._known: dict[Hashable, Possible] = {}
        self._depth = 0
        self._variables = Variables(self)
        self.is_skipped = cache(self._is_skipped)

    def value(self, node: ast.AST) -> Possible:
        return self.assumed.get(node) or self.once(node, lambda: self._evaluate(node))

    def once(self, key: Hashable, find: Callable[[], Possible]) -> Possible:
        """A value that depends on itself, as a counter does, is unknown."""
        if key not in self._known and self._depth < _DEEPEST:
            self._known[key] = UNKNOWN
            self._depth += 1
            self._known[key] = find()
            self._depth -= 1
        return self._known.get(key, UNKNOWN)

    def _is_skipped(self, node: ast.AST) -> bool:
        """Whether its own scope goes past the node."""
        steps = (
            step for step in self.paths.last(node) or () if not (step.exit and self.paths.stops(step.exit))
        )
        return any(self.value(step.test).truth is (not step.truth) for step in steps)

    def result(self, function: Scope) -> Possible:
        return self.once(function, lambda: self._result(function))

    def _result(self, function: Scope) -> Possible:
        if isinstance(function.node, ast.Lambda):
            return self.value(function.node.body)
        found = UNSET
        for statement in [] if function.is_generator else function.file.own(ast.Return, function):
            if any(self.value(step.test).is_hardware for step in self.paths.last(statement) or ()):
                found = found.having([Mark.HARDWARE])
            if not self.is_skipped(statement):
                found |= self.value(statement.value) if statement.value else exactly(None)
                if all(
                    self.value(step.test).truth is step.truth for step in self.paths.last(statement) or ()
                ):
                    return found
        return found | (
            UNSET
            if isinstance(function.node.body[-1], ast.Return | ast.If | ast.Try) and found.values
            else UNKNOWN
        )

    def _evaluate(self, node: ast.AST) -> Possible:
        held = self.program.value(node)
        if held.tensor and not held.atoms:
            return UNKNOWN
        if named := held.only(Foreign):
            # `is_available` without its brackets is a fault of its own, and has the fix that it is called.
            return self._of_torch(named[0].name)
        match node:
            case ast.Constant(literal):
                return exactly(literal)
            case ast.Name():
                return self._variables.read(node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Subscript(owner, index):
                return self._variables.read(node) if member(node) else self._item(owner, index)
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts) if ast.Starred not in map(type, parts):
                return self._sequence([self.value(part) for part in parts])
            case ast.ListComp(_, [loop]) | ast.GeneratorExp(_, [loop]):
                return self._comprehension(node.elt, loop)
            case ast.JoinedStr(parts) if len(parts) < 4:
                return compute(lambda *texts: "".join(map(str, texts)), *map(self.value, parts))
            case ast.FormattedValue(inner) | ast.NamedExpr(_, inner):
                return self.value(inner)
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return compute(OPERATORS[type(op)], self.value(operand))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return compute(OPERATORS[type(op)], self.value(left), self.value(right))
            case ast.Compare(left, [op], [right]):
                return self._comparison(left, op, right)
            case ast.BoolOp():
                return self._boolean(node)
            case ast.IfExp(test, body, otherwise):
                outcome = self.value(test)
                arms = [
                    arm
                    for arm, truth in ((body, True), (otherwise, False))
                    if outcome.truth is not (not truth)
                ]
                return either(map(self.value, arms)).having(outcome.sources)
            case ast.Call():
                return self._call(node)
            case ast.Try():
                return probes.completes(self.program, node)
            case ast.match_case(ast.MatchValue(wanted), None):
                subject = getattr(self.program.parent(node), "subject", wanted)
                return self._comparison(subject, ast.Eq(), wanted)
        return UNKNOWN

    def _of_torch(self, name: str) -> Possible:
        if self.device != "cpu" and name in _ON_A_MAC:
            return exactly(_ON_A_MAC[name], Mark.HARDWARE)
        if name in _ANSWERS:
            return exactly(_ANSWERS[name], Mark.HARDWARE)
        return UNKNOWN.having([Mark.HARDWARE]) if name.startswith(_HARDWARE) else UNKNOWN

    @staticmethod
    def _sequence(parts: list[Possible]) -> Possible:
        row = tuple(next(iter(part.values)) if len(part.values) == 1 else Mark.UNKNOWN for part in parts)
        return exactly(row).having(source for part in parts for source in part.sources)

    def _item(self, owner: ast.expr, index: ast.expr) -> Possible:
        """Whatever `rank` is, `gpus[rank % len(gpus)]` is one of `gpus`."""
        row, position = self.value(owner), self.value(index)
        if row.truth and not position.is_known and not isinstance(index, ast.Slice):
            return items(row)
        return compute(operator.getitem, row, position)

    def _comprehension(self, element: ast.expr, loop: ast.comprehension) -> Possible:
        source, kept = self.value(loop.iter), {self.value(test).truth for test in loop.ifs}
        if False in kept or source.truth is False:
            return exactly(()).having(source.sources)
        one = self._sequence([self.value(element)])
        return compute(lambda row, item: Mark.UNKNOWN if None in kept else item * len(row), source, one)

    def _attribute(self, node: ast.Attribute) -> Possible:
        """`is_cuda`, `device` and `type` are a tensor's, unless the program has settings of those names."""
        owner = self.program.value(node.value)
        if node.attr in ("is_cuda", "is_cpu"):
            is_setting = not owner.is_tensor and (owner.only(Object) or self._variables.read(node).is_known)
            return (
                self._variables.read(node)
                if is_setting
                else exactly(node.attr == f"is_{self.device}", Mark.HARDWARE)
            )
        if node.attr == "device" and owner.is_tensor:
            return exactly(TorchDevice(self.device), Mark.HARDWARE)
        if node.attr == "type":
            device = self.value(node.value)
            if device.is_known and all(map(is_device, device.values)):
                return compute(lambda named: str(named).partition(":")[0], device)
            if last_name(node.value) == "device" or [*owner.each(Device), *owner.each(DeviceOf)]:
                return exactly(self.device, Mark.HARDWARE)
        return self._variables.read(node)

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Possible:
        if isinstance(op, ast.In | ast.NotIn) and self.program.value(right).is_foreign("os.environ"):
            unset = exactly(isinstance(op, ast.NotIn), right)
            found = self._environment(left)
            return (
                unset | exactly(isinstance(op, ast.In), *launcher_sources(found)) if found.values else unset
            )
        return self._compare(OPERATORS[type(op)], self.value(left), self.value(right))

    def _environment(self, key: ast.expr) -> Possible:
        """What the program itself, or its launcher, may put into this environment variable."""
        program, names = self.program, self.value(key).values
        found = UNSET.having([("environment", names)])
        for name in (name for name in names if isinstance(name, str)):
            found |= from_launcher(program, name)
            for store, owner in self._variables.stores.of_member(name):
                if program.value(owner).is_foreign("os.environ") and not self.is_skipped(store):
                    found |= self.value(getattr(program.parent(store), "value", store))
        for call in program.calls_into("os.environ.setdefault"):
            if len(call.args) == 2 and self.value(call.args[0]).values == names:
                found |= self.value(call.args[1])
        return found

    def _is_cuda_type(self, node: ast.expr | None) -> bool:
        """Whether it is a class such as `torch.cuda.FloatTensor`, or a tuple of them."""
        if isinstance(node, ast.Tuple):
            return all(map(self._is_cuda_type, node.elts))
        types = self.program.value(node).only(TensorType)
        return bool(types) and all(kind.cuda and not kind.passed for kind in types)

    def _compare(self, function: Callable[..., Hashable], *sides: Possible) -> Possible:
        """What is compared with a device is one, and a device that is in use is this machine's."""
        named = [value for side in sides for value in (side | items(side)).values if is_device(value)]
        if not named:
            return compute(function, *sides)
        own = exactly(TorchDevice(self.device) if isinstance(named[0], TorchDevice) else self.device)

        def resolve(side: Possible) -> Possible:
            settings = {source for source in side.sources if isinstance(source, str)} - {"device", "type"}
            return side if side.is_known or settings else Possible(side.values - UNKNOWN.values) | own

        return compute(function, *map(resolve, sides)).having([Mark.HARDWARE])

    def _boolean(self, node: ast.BoolOp) -> Possible:
        """`a and b` is `a` where that is false, and otherwise `b`."""
        stop = isinstance(node.op, ast.Or)
        parts: list[Possible] = []
        for operand in node.values:
            parts.append(self.value(operand))
            if parts[-1].truth is stop and (parts[-1].is_hardware or operand is node.values[-1]):
                break
        deciding = next((part for part in parts if part.truth is stop), None)
        stopping = {
            value
            for part in parts[:-1]
            for value in part.values
            if value is Mark.UNKNOWN or bool(value) is stop
        }
        values = deciding.values if deciding else parts[-1].values | stopping
        # Two options together make a new one: `args.cuda and args.train` does not make `train` a GPU switch.
        own = [part.sources - {Mark.HARDWARE} for part in parts if part.sources - {Mark.HARDWARE}]
        sources = own[0] if len(own) == 1 else frozenset({node} if own else ())
        is_hardware = any(part.is_hardware and (not deciding or part.truth is stop) for part in parts)
        return Possible(values, sources).having([Mark.HARDWARE] if is_hardware else [])

    def _call(self, call: ast.Call) -> Possible:
        callee, name = self.program.callee(call), last_name(call.func)
        if callees := self.program.callees(call):
            return either(UNKNOWN if scope.name == "__init__" else self.result(scope) for scope in callees)
        if callee.startswith(_HARDWARE) or callee in _ANSWERS:
            return self._of_torch(callee)
        if method_call(call, "get_device"):
            return exactly(-1 if self.device == "cpu" else 0, Mark.HARDWARE)
        if callee in _ENVIRONMENT and call.args:
            default = argument(call, 1, "default")
            return self._environment(call.args[0]) | (self.value(default) if default else exactly(None))
        if callee == "builtins.isinstance" and self._is_cuda_type(argument(call, 1)):
            return OFF
        if member(call):
            return self._variables.read(call)
        if unpacks(call) or call.keywords or len(call.args) > 3:
            return UNKNOWN
        if callee in FUNCTIONS:
            return compute(FUNCTIONS[callee], *map(self.value, call.args))
        match call.args, method_call(call, name):
            case [ast.Name("int"), texts], _ if callee == "builtins.map":
                return compute(lambda row: tuple(map(int, row)), self.value(texts))
            case [ast.GeneratorExp(element)], _ if callee in ("builtins.any", "builtins.all"):
                return compute(bool, self.value(element))
            case given, ast.expr() as text if name in METHODS:
                operation = self._compare if name == "startswith" else compute
                return operation(METHODS[name], *map(self.value, [text, *given]))
        return UNKNOWN
