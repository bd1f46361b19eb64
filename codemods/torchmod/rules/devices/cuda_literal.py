"""A hard-coded `"cuda"` fails on a machine without a GPU.

```python
device = torch.device("cuda:0")   # device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
x.to("cuda")                      # x.to(device)
torch.ones(n, device="cuda")      # torch.ones(n, device=x.device), if it is used with x
x.to(y.get_device())              # x.to(y.device)
```

A bare GPU index counts too. A string counts only where it ends up as a device, also through variables,
arguments and the default of an argparse, click or typer option.
Comparisons, messages, autocast's device type, lists of devices,
and strings that [a machine with no GPU never gets to](devices.md#what-runs-without-a-gpu) are left alone.
So is the default argument of a script's function, if every call replaces it.

The fix is unsafe for the default argument of a function that outside code may call, and where
the check would run before `CUDA_VISIBLE_DEVICES` is set or processes are forked.

For libtorch C++, see `docs/cpp.md`.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Device, Function, Object, Plain
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import Scope, argument, method_call
from torchmod.fixes import (
    HAS_CUDA,
    OR_CPU,
    Available,
    ByTarget,
    Change,
    Code,
    Fault,
    Fix,
    Gpu,
    Replace,
    Text,
    Torch,
    append,
)
from torchmod.rules.accelerator._names import (
    chosen_names,
    gpu_index,
    is_later_gpu,
    name_for_target,
    widened_name,
)
from torchmod.rules.registry import rule
from torchmod.rules.unportable._distributed import is_for_gpus_only, is_rank
from ._undecided import if_it_runs
from ._unused_defaults import is_unused_default

_MESSAGE = "this names a GPU, and fails on a machine without one"


def _candidates(facts: Facts) -> list[ast.expr]:
    return [*facts.devices.literals, *facts.devices.arguments, *facts.derived(chosen_names)]


@rule(among=_candidates, needs_cuda=True)
def cuda_literal(node: ast.Constant | ast.Call, facts: Facts) -> Iterator[Fault]:
    if isinstance(node, ast.Call):
        yield from facts.derived(_indexes).get(node, ())
    elif node in facts.derived(chosen_names):
        yield widened_name(node, facts)
    elif (uses := facts.devices.literals.get(node)) and not is_unused_default(node, facts):
        yield from _string(node, uses, facts)


def _indexes(facts: Facts) -> dict[ast.AST, list[Fault]]:
    """The fault of each call. An index that several calls share belongs to the first."""
    first: dict[object, tuple[ast.Call, Fault]] = {}
    for call in (call for call in facts.devices.arguments if facts.file(call) in facts.editable):
        for fault in _index(call, facts):
            first.setdefault(fault.node, (call, fault))
    return {call: [fault] for call, fault in first.values()}


def _index(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    """A bare number is a GPU's, and a CPU tensor's `get_device()` is -1."""
    given = facts.devices.arguments[call]
    is_torch = (
        facts.callee(call).startswith("torch.")
        or facts.value(call).is_tensor
        or facts.value(call).only(Object)
    )
    if not is_torch or facts.callee(given) == "torch.cuda.current_device":
        return
    tensor = method_call(given, "get_device")
    is_index = tensor or facts.value(given).is_a(Plain.INT) or _is_a_rank(given, facts)
    if is_index and facts.availability.is_opened(call) and is_later_gpu(given, facts):
        fix = Fix((append(given, " if ", *HAS_CUDA, " else ", Gpu()),))
        yield Fault(given, "this numbers a GPU that a Mac does not have", fix)
    if not is_index or (runs := facts.availability.runs_without_gpu(call)) is False:
        return
    if tensor:
        fault = Fault(
            given, _MESSAGE, Fix((Replace(given, (tensor, ".device")),), may_change=Change.INDEX_TO_DEVICE)
        )
    elif not (index := _assigned_index(given, facts)):
        number = getattr(given, "value", None)
        is_first = number == 0 and not facts.devices.is_selected(call) and _has_name(call, facts)
        device = (
            facts.moves.device(call)
            if is_first
            else facts.devices.numbered(call, number if isinstance(number, int) else given)
        )
        fault = Fault(given, _MESSAGE, Fix((Replace(given, (device,)),), may_change=Change.INDEX_TO_DEVICE))
    else:
        counts = [part.right for part in ast.walk(index) if isinstance(part, ast.BinOp)]
        users = map(facts.parent, facts.final_readers(given))
        covers = (*counts, *(user for user in users if method_call(user, "to")))
        # The index is CUDA's. A Mac has one GPU, and CUDA's count is 0 there.
        other_gpu = ByTarget((), (" if ", *HAS_CUDA, " else ", Gpu()))
        fault = Fault(
            index,
            _MESSAGE,
            Fix((append(index, other_gpu, *OR_CPU),), covers=covers, may_change=Change.CPU_FALLBACK),
        )
    yield fault if runs else if_it_runs(fault)


def _only_assignment(given: ast.expr, facts: Facts) -> ast.Assign | None:
    if not isinstance(given, ast.Name):
        return None
    match [
        facts.parent(binding) for binding in facts.scope(given).owner(given.id).bindings.get(given.id, [])
    ]:
        case [ast.Assign([_]) as assignment]:
            return assignment
    return None


def _is_a_rank(given: ast.expr, facts: Facts) -> bool:
    """Whatever `rank` is, `rank % torch.cuda.device_count()` is an index."""
    index = assignment.value if (assignment := _only_assignment(given, facts)) else given
    match index:
        case ast.BinOp(left, ast.Mod(), count) if not facts.value(left).each(Device):
            return facts.availability.value(count).is_hardware
    return is_rank(given, facts)


def _assigned_index(given: ast.expr, facts: Facts) -> ast.expr | None:
    """The `1` of `gpu = 1`, if `gpu` is only ever used as a device, so that it may as well be `"cpu"`."""
    if not (assignment := _only_assignment(given, facts)) or facts.devices.definitions.is_too_early(
        assignment
    ):
        return None
    is_device = all(_takes_device(read, facts) for read in facts.final_readers(assignment.targets[0]))
    return assignment.value if is_device and facts.availability.runs_without_gpu(assignment) else None


def _takes_device(read: ast.expr, facts: Facts) -> bool:
    user = facts.parent(read)
    is_selection = facts.callee(user) == "torch.cuda.set_device"
    is_placing = isinstance(user, ast.Call) and facts.devices.arguments.get(user) is read
    is_tested = isinstance(user, ast.Compare) and isinstance(user.ops[0], ast.Is | ast.IsNot)
    is_named = getattr(user, "arg", "") == "device" or is_for_gpus_only(read, facts)
    return is_selection or is_placing or is_tested or is_named


def _string(literal: ast.Constant, uses: list[ast.expr], facts: Facts) -> Iterator[Fault]:
    name, availability = facts.whole_name(literal), facts.availability
    named = {availability.names_gpu(use) for use in uses}
    is_chosen = any(not atom.cuda for use in uses for atom in facts.value(use).each(Device))
    is_listed = isinstance(facts.parent(name), ast.List | ast.Tuple | ast.Set)
    runs = availability.runs_without_gpu(literal)
    is_default = any(isinstance(parent, ast.arguments) for parent in facts.file(name).ancestors(name))
    if (
        runs is False
        or (named == {False} and not (is_default and _doubt(name, facts)))
        or (is_chosen and is_listed)
    ):
        if facts.target != "cuda" and availability.runs_without_cuda(literal) is not False:
            yield widened_name(literal, facts)
    elif facts.is_gpu_probe(literal):
        yield Fault(
            name, f"{_MESSAGE}; this `try` may rely on that, so test `torch.cuda.is_available()` instead"
        )
    elif not is_listed:
        fault = _fault(name, uses, facts)
        yield fault if runs and (True in named or is_default or not is_chosen) else if_it_runs(fault)


def _fault(name: ast.expr, uses: list[ast.expr], facts: Facts) -> Fault:
    parent, gpu = facts.parent(name), gpu_index(name)
    built = parent if isinstance(parent, ast.Call) and facts.callee(parent) == "torch.device" else None
    is_plain = not built or len(built.args) + len(built.keywords) == 1
    node = built or name
    user = facts.parent(node)
    user = facts.parent(user) if isinstance(user, ast.keyword) else user
    code: Code
    if node in uses and isinstance(user, ast.Call) and gpu and is_plain and _has_name(user, facts):
        is_first = gpu.index is None or (gpu.index == 0 and not facts.devices.is_selected(name))
        code = (facts.moves.device(user) if is_first else facts.devices.numbered(user, int(gpu.index or 0)),)
        return Fault(name, _MESSAGE, Fix((Replace(node, code),), on_device=True))
    whole, code = name_for_target(name, facts)
    cpu: Code = (Text("cpu"),) if is_plain else (Torch("device"), "(", Text("cpu"), ")")
    fallback: Code = (" if ", Available(), " else ", *cpu)
    edits = [Replace(whole, (*code, *fallback))]
    if built and not is_plain and whole is name:
        edits = [append(built, *fallback), *([Replace(name, code)] if code != (name,) else [])]
    doubt = _doubt(name, facts)
    fix = Fix(tuple(edits), safe=not doubt, may_change=Change.CPU_FALLBACK)
    return Fault(name, f"{_MESSAGE}; {doubt}" if doubt else _MESSAGE, fix)


def _has_name(user: ast.Call, facts: Facts) -> bool:
    """Whether the call places a tensor or a module, rather than configuring torch."""
    return facts.callee(user) not in ("torch.set_default_device", "torch.device")


def _doubt(name: ast.expr, facts: Facts) -> str | None:
    file = facts.file(name)
    if facts.devices.definitions.is_too_early(name):
        return "a check here would come before the GPU is selected, or before a fork"
    signature = next((parent for parent in file.ancestors(name) if isinstance(parent, ast.arguments)), None)
    function = file.scopes[file.parents[signature]] if signature else None
    if (
        function
        and not _is_command(function, facts)
        and (facts.is_open(function) or not _is_left_out(function, facts))
    ):
        return "callers outside the project may count on this default"
    return None


def _is_command(function: Scope, facts: Facts) -> bool:
    """Whether typer calls it, so that its defaults are those of options."""
    run = (facts.value(argument(call, 0)) for call in facts.calls_into("typer.run"))
    if any(atom.scope is function for held in run for atom in held.each(Function)):
        return True
    calls = (node for node in getattr(function.node, "decorator_list", ()) if isinstance(node, ast.Call))
    return any(method_call(call, "command", "callback") for call in calls)


def _is_left_out(function: Scope, facts: Facts) -> bool:
    """Whether a call in the project gets the default, and nothing else, for a parameter."""
    passed = (held for call in facts.calls_of(function) for held in call.arguments.values())
    return any(node is None and held.only(Device) for node, held in passed)
