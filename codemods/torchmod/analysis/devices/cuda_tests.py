"""The expressions that tell CUDA from every other device, and where their outcomes go."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from torchmod.analysis.domain.atoms import Device, DeviceOf
from torchmod.analysis.domain.cuda_test import CudaTest
from torchmod.analysis.domain.fast_records import memo
from torchmod.analysis.inference import Program
from torchmod.analysis.program.branching import Choice
from torchmod.analysis.program.scopes import last_name, method_call
from torchmod.analysis.without_gpu.possibilities import OPERATORS
from torchmod.analysis.without_gpu.stores import defaults, member
from .assignments import readers

COUNT = "torch.cuda.device_count"
_CONVERSIONS = ("builtins.bool", "builtins.int", "builtins.len")


def find_tests(program: Program) -> Iterator[CudaTest]:
    for call in program.calls_into("torch.cuda.is_available", COUNT):
        if callee := program.callee(call):
            yield CudaTest(call, "count" if callee == COUNT else "check")
    for read in program.index.loads_of("is_cuda"):
        is_setting = program.stores_of("is_cuda") or any(
            name == "is_cuda" for _, name in program.evidence.options
        )
        held = program.value(read.value)
        if held.is_tensor or not (is_setting or program.index.classes_with("is_cuda")):
            yield CudaTest(read, "tensor", read.value)
    for call in program.index.calls_named("startswith"):
        if len(call.args) == 1 and cuda_name(program, call.args[0]):
            yield CudaTest(call, "prefix", method_call(call, "startswith"), call.args[0])
    for call in program.calls_into("builtins.isinstance"):
        if len(call.args) == 2 and ".cuda." in ast.unparse(call.args[1]):
            yield CudaTest(call, "other", call.args[0])
    for case in program.all(ast.match_case):
        for pattern in ast.walk(case.pattern):
            if isinstance(pattern, ast.MatchValue) and getattr(pattern.value, "value", None) == "cuda":
                yield CudaTest(pattern.value, "other")
    yield from filter(None, (_comparison(program, node) for node in program.all(ast.Compare)))


def cuda_name(program: Program, node: ast.expr) -> str | None:
    """The one name, such as `"cuda:0"`, that a string, a constant or a `torch.device` always has."""
    match program.value(node).only(Device):
        case [Device(ast.Constant(str(name)), True)] if len(getattr(node, "args", ())) < 2:
            return None if isinstance(node, ast.JoinedStr | ast.BinOp) else name
    return None


def _comparison(program: Program, node: ast.Compare) -> CudaTest | None:
    left, op, right = node.left, node.ops[0], node.comparators[0]
    on_cuda = isinstance(op, ast.Eq | ast.In)
    if len(node.ops) > 1:
        return None
    if isinstance(op, ast.Eq | ast.NotEq):
        # Of `device == "cuda"` after `device = "cuda"`, the literal is the name.
        name, subject = sorted((right, left), key=lambda side: not _is_written_out(side))
        if str(getattr(name, "value", "")).startswith("torch.cuda.") and method_call(subject, "type"):
            return CudaTest(node, "other", subject, on_cuda=on_cuda)
        if not cuda_name(program, name):
            name, subject = subject, name
        return CudaTest(node, "equal", subject, name, on_cuda) if cuda_name(program, name) else None
    if not isinstance(op, ast.In | ast.NotIn):
        return None
    if isinstance(right, ast.Tuple | ast.List | ast.Set):
        names = {getattr(item, "value", None) for item in right.elts}
        return (
            CudaTest(node, "among", left, right, on_cuda) if "cuda" in names and "mps" not in names else None
        )
    if getattr(left, "value", None) != "cuda":
        return None
    if tensor := method_call(right, "type"):
        return CudaTest(node, "tensor", tensor, left, on_cuda)
    return CudaTest(node, "part", right, left, on_cuda) if is_device(program, right) else None


def _is_written_out(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) or (isinstance(node, ast.Call) and last_name(node.func) == "device")


def device_behind(program: Program, node: ast.expr) -> ast.expr:
    """The `d` in `d.type` and `str(d)`; otherwise the expression itself."""
    match node:
        case ast.Attribute(device, "type"):
            return device
        case ast.Call(args=[device]) if program.callee(node) == "builtins.str":
            return device
    return node


def is_device(program: Program, node: ast.expr) -> bool:
    """Whether it is a device, or the name or the type of one."""
    device = device_behind(program, node)
    held = program.value(device)
    return bool(held.each(Device) or held.each(DeviceOf)) or getattr(device, "attr", "") == "device"


@dataclass
class Uses:
    """Where the outcome of a test ends up."""

    choices: list[Choice | ast.Assert | ast.match_case] = field(default_factory=list)
    arguments: list[ast.Call] = field(default_factory=list)
    """The calls of code outside the project that get it."""
    equalities: set[ast.Compare] = field(default_factory=set)
    """Such as `x.is_cuda == use_cuda`."""
    lookups: list[ast.expr] = field(default_factory=list)
    """Where it picks a name with no `if`: `["cpu", "cuda"][on]`, or `on and "cuda" or "cpu"`."""


def uses_of(program: Program, test: CudaTest) -> Uses:
    """It is followed through variables, settings, arguments and results, and into the switches that it sets:

    if torch.cuda.is_available():
        gpu = 0
    if gpu >= 0:                    # this is one of its choices too
    """
    uses, found, seen = Uses(), [test.node], {test.node}
    for node in found:
        fresh = [later for later in _next(program, test, node, uses) if later not in seen]
        found += fresh
        seen.update(fresh)
    return uses


def _next(program: Program, test: CudaTest, node: ast.expr, uses: Uses) -> Iterator[ast.expr]:
    user = program.parent(node)
    if isinstance(user, ast.Subscript | ast.BoolOp) and _picks_name(program, user, node):
        uses.lookups.append(user)
    match user:
        case ast.If() | ast.IfExp() | ast.Assert() if node is user.test:
            uses.choices.append(user)
            yield from _switches_set_in(user)
        case ast.MatchValue():
            around = program.file(node).ancestors(node)
            uses.choices.append(next(case for case in around if isinstance(case, ast.match_case)))
        case ast.Compare(_, [op], [ast.Constant(int(number))]) if test.kind == "count":
            if type(op) in OPERATORS and OPERATORS[type(op)](0, number) != OPERATORS[type(op)](1, number):
                yield user
        case ast.Compare():
            uses.equalities.add(user)
            yield user
        case ast.BoolOp() | ast.UnaryOp() | ast.IfExp() | ast.NamedExpr():
            yield user
        case ast.Assign(targets):
            yield from (read for target in targets for read in _reads(program, target))
        case ast.AnnAssign(target):
            yield from _reads(program, target)
        case ast.Return() | ast.Lambda():
            yield from _results(program, node)
        case ast.arguments():
            own = defaults(program.file(user).scopes[program.parent(user)])
            yield from (read for name in own if own[name] is node for read in readers(program, name))
        case ast.Dict(keys, values) if node in values:
            yield from member_reads(program).get(getattr(keys[values.index(node)], "value", ""), ())
        case ast.Call() | ast.keyword():
            yield from _passed(program, node, uses)


def _picks_name(program: Program, user: ast.Subscript | ast.BoolOp, node: ast.expr) -> bool:
    if isinstance(user, ast.BoolOp):
        return isinstance(user.op, ast.And) and bool(cuda_name(program, user.values[-1]))
    return node is user.slice and any(device.cuda for device in program.value(user).each(Device))


def _passed(program: Program, node: ast.expr, uses: Uses) -> Iterator[ast.expr]:
    user = program.parent(node)
    call = program.parent(user) if isinstance(user, ast.keyword) else user
    if not isinstance(call, ast.Call):
        return
    options = [name for (_, name), added in program.evidence.options.items() if added is call]
    if program.callee(call) in _CONVERSIONS:
        yield call
    elif parameters := program.parameters_for(node):
        yield from (read for parameter in parameters for read in readers(program, parameter))
    else:
        # An option's default, or a field of `dict(...)`, of a data class or of a `Namespace`.
        for name in options or [getattr(user, "arg", "")]:
            yield from member_reads(program).get(name, ())
        if not options:
            uses.arguments.append(call)


def _results(program: Program, node: ast.expr) -> list[ast.expr]:
    function = program.scope(node)
    if function.decorated_with("property"):
        return member_reads(program).get(function.name, [])
    return [call.node for call in program.calls_of(function) if isinstance(call.node, ast.Call)]


def _reads(program: Program, target: ast.expr) -> list[ast.expr]:
    named = member(target)
    return member_reads(program).get(named[1], []) if named else readers(program, target)


@memo
def member_reads(program: Program) -> dict[str, list[ast.expr]]:
    """The reads of each attribute and entry, on whatever owner."""
    found = defaultdict(list)
    nodes: list[ast.expr] = [*program.all(ast.Attribute), *program.all(ast.Subscript), *program.all(ast.Call)]
    for node in nodes:
        is_read = not isinstance(getattr(node, "ctx", None), ast.Store)
        if is_read and (named := member(node)) and getattr(program.parent(node), "func", None) is not node:
            found[named[1]].append(node)
    return dict(found)


def _switches_set_in(choice: Choice | ast.Assert) -> list[ast.expr]:
    """The values that its branches give, if they are such as a switch or a GPU's index has."""
    if isinstance(choice, ast.Assert):
        return []
    if isinstance(choice, ast.IfExp):
        given: list[ast.expr | None] = [choice.body, choice.orelse]
    else:
        lines = (*choice.body, *choice.orelse)
        given = [line.value for line in lines if isinstance(line, ast.Assign | ast.Return)]
    return [node for node in given if node and ast.unparse(node) in ("True", "False", "-1", "[]")]
