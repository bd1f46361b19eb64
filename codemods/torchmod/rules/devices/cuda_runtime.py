"""Some functions of `torch.cuda` raise when there is no GPU.

```python
torch.cuda.set_device(args.gpu)   # the same, under `if torch.cuda.is_available():`
with torch.cuda.device(0):        # with torch.cuda.device(0 if torch.cuda.is_available() else -1):
x.to(torch.cuda.current_device()) # x.to(torch.cuda.current_device() if torch.cuda.is_available() else "cpu")
```

This covers `synchronize`, the resets of memory statistics, profiler marks, `pin_memory()`, and
messages that print a GPU's name or properties. Any other use of such a query has no fix.
With `--target accelerator`, `synchronize` becomes `torch.accelerator.synchronize`.

Calls that are already behind a check or a switch stay. So do `manual_seed`, `empty_cache`, the cudnn
flags and `DataParallel`: they are harmless, and the last one names checkpoint keys.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import DeviceOf
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, dotted, method_call
from torchmod.fixes import (
    HAS_CUDA,
    Available,
    ByTarget,
    Change,
    Code,
    Edit,
    EditCall,
    Enclose,
    Fault,
    Fix,
    Gpu,
    Replace,
    Text,
    Torch,
    append,
)
from torchmod.rules.accelerator._calls import adapted, is_adapted
from torchmod.rules.accelerator._timers import EVENT
from torchmod.rules.registry import rule
from ._undecided import if_it_runs

_FACTORIES = torch_api.FACTORIES | torch_api.RANDOM_FACTORIES
_RAISING = torch_api.CUDA_COMMANDS | torch_api.CUDA_QUERIES | {"device"}


@rule(
    among=lambda facts: [*facts.calls_into("torch."), *facts.index.calls_named("pin_memory")], needs_cuda=True
)
def cuda_runtime(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    if is_adapted(call, facts) and facts.callee(call) != EVENT:
        yield from adapted(call, facts)
        return
    for fault in _faults(call, facts):
        if (runs := facts.availability.runs_without_cuda(call)) is not False:
            fault = replace(fault, fix=None) if facts.is_gpu_probe(call) else fault
            yield fault if runs else if_it_runs(fault)


def _faults(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    callee, pinned = facts.callee(call), method_call(call, "pin_memory")
    flag = argument(call, None, "pin_memory") if callee.removeprefix("torch.") in _FACTORIES else None
    if flag and getattr(flag, "value", None) is True:
        yield Fault(
            flag, "pinned memory needs a GPU", Fix((Replace(flag, HAS_CUDA),), may_change=Change.CPU_FALLBACK)
        )
    elif flag and _is_on_without_cuda(flag, facts):
        yield Fault(flag, "pinned memory needs CUDA", Fix((append(flag, " and ", *HAS_CUDA),)), widens=True)
    name = callee.removeprefix("torch.cuda.") if callee.startswith("torch.cuda.") else ""
    if not (name in _RAISING or (pinned and facts.value(pinned).is_tensor)):
        return
    if _takes_cpu(call, name, facts) or _is_inside(call, facts):
        return
    message = f"`{name or 'pin_memory'}()` raises without a GPU"
    if edit := _edit(call, name, pinned, facts):
        yield Fault(call, message, Fix((edit,), may_change=Change.CPU_FALLBACK))
    else:
        yield Fault(call, f"{message}; use it only if `torch.cuda.is_available()`")


def _is_on_without_cuda(flag: ast.expr, facts: Facts) -> bool:
    availability = facts.availability
    return availability.value(flag).truth is False and availability.value_without_cuda(flag).may_be(True)


def _takes_cpu(call: ast.Call, name: str, facts: Facts) -> bool:
    """A negative index selects nothing, and that is what a CPU tensor's `get_device()` gives."""
    given = argument(call, 0, "device")
    if name not in ("device", "set_device") or given is None:
        return False
    last = given.orelse if isinstance(given, ast.IfExp) else given
    if method_call(given, "get_device"):
        return facts.target == "cuda"  # On another GPU it gives 0.
    return ast.unparse(last) == "-1" and not facts.availability.is_opened(getattr(given, "body", given))


def _is_inside(call: ast.Call, facts: Facts) -> bool:
    """Whether it is an argument of another such call, whose fix then covers it."""
    outer = (facts.callee(parent) for parent, _ in facts.file(call).enclosing(call))
    return any(
        name.removeprefix("torch.cuda.") in _RAISING and name.startswith("torch.cuda.") for name in outer
    )


def _edit(call: ast.Call, name: str, pinned: ast.expr | None, facts: Facts) -> Edit | None:
    statement, parent = facts.file(call).statement(call), facts.parent(call)
    guarded = Enclose(statement, statement, ("if ", *HAS_CUDA))
    if isinstance(statement, ast.Expr) and (parent is statement or _only_prints(statement.value, facts)):
        return guarded
    otherwise: Code = (Text("cpu"),)
    if pinned:
        if isinstance(parent, ast.Assign) and [dotted(target) for target in parent.targets] == [
            dotted(pinned) or ""
        ]:
            return guarded
        return (
            Replace(call, (call, " if ", *HAS_CUDA, " else ", ast.unparse(pinned)))
            if dotted(pinned)
            else None
        )
    if name == "device" and isinstance(parent, ast.withitem) and (given := argument(call, 0, "device")):
        if (
            isinstance(given, ast.Attribute)
            and facts.value(given).only(DeviceOf)
            and facts.value(given.value).is_tensor
        ):
            return EditCall(call, function=(Torch("cuda.device_of"),), drop=(given,), first=((given.value,),))
        return Replace(given, (given, " if ", *HAS_CUDA, " else -1"))
    if name == "get_device_name":
        return append(call, " if ", *HAS_CUDA, " else ", *otherwise)
    is_device = getattr(parent, "arg", "") in ("device", "map_location") or method_call(parent, "to")
    if name == "current_device" and (is_device or facts.callee(parent) == "torch.device"):
        is_alone = not isinstance(parent, ast.Call) or parent.args[0] is call
        otherwise = (ByTarget((), (Gpu(), " if ", Available(), " else ")), Text("cpu"))
        return append(call, " if ", *HAS_CUDA, " else ", *otherwise) if is_alone else None
    return None


def _only_prints(call: ast.expr, facts: Facts) -> bool:
    """Whether it is a message about the GPU, in which nothing else happens."""
    inner = (part for part in ast.walk(call) if isinstance(part, ast.Call) and part is not call)
    plain = ("torch.cuda.", "builtins.str", "builtins.round", "builtins.int")
    is_plain = (facts.callee(other).startswith(plain) or method_call(other, "format") for other in inner)
    return facts.is_message(call) and all(is_plain)
