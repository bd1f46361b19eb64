"""`.cuda()` fails on a machine without a GPU; `.to(device)` runs anywhere.

```python
model.cuda()                 # model.to(device)
y = y.cuda(async=True)       # y = y.to(device, non_blocking=True)
mask = mask.cuda()           # mask = mask.to(x.device), if it is then used with x
```

`async=`, a syntax error since Python 3.7, is renamed in `copy_` and `type` too.

An `if args.cuda:` that holds nothing but moves goes, and the device is defined from that switch.
Any other guard stays. A GPU index is kept for machines that have a GPU.

On the CPU `.to(device)` returns the same tensor where `.cuda()` made a copy, so the fix adds
`copy=True` if one of the two is changed in place while the other is still in use.

A class with a `cuda()` of its own is left alone: it may have no `to()`, and `to()` would bypass
it. The fix is unsafe where an instance of such a class may be the receiver, and where a GPU index
may be something other than a number. There is none for a `.cuda()` that a `try` uses to detect the GPU.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Const, Device, DeviceOf, Plain
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, method_call, unpacks
from torchmod.fixes import (
    NON_BLOCKING,
    OR_CPU,
    Code,
    Edit,
    EditCall,
    Fault,
    Fix,
    Gpu,
    Replace,
    Text,
    Torch,
    Unguard,
    quoted,
)
from torchmod.rules.registry import rule
from torchmod.sources.masking import MASKED_ASYNC

_MESSAGE = "`.cuda()` fails without a GPU"


@rule(among=lambda facts: [*facts.index.calls_named("cuda"), *facts.index.calls_with(MASKED_ASYNC)])
def cuda_call(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    receiver = method_call(call, "cuda")
    if not receiver or facts.moves.is_other_cuda(receiver):
        if any(keyword.arg == MASKED_ASYNC for keyword in call.keywords):
            yield _async(call)
    elif obstacle := _obstacle(call, receiver, facts):
        yield Fault(call, f"{_MESSAGE}; {obstacle}")
    else:
        yield _moved(call, receiver, facts)


def _obstacle(call: ast.Call, receiver: ast.expr, facts: Facts) -> str | None:
    held = facts.value(receiver)
    if facts.is_gpu_probe(call):
        return "this `try` may rely on that, so test `torch.cuda.is_available()` instead"
    if known := facts.moves.own_cuda(receiver)[0]:
        return f"`.to()` would bypass the `cuda()` of `{known[0].name}`, so override `to()` there too"
    is_unbound = held.is_foreign("torch.Tensor", "torch.nn.Module")
    if unpacks(call) or len(call.args) > 2 or is_unbound or Plain.STORAGE in held.atoms:
        return "pass a device to `.to()`, or as `map_location`"
    return None


def _moved(call: ast.Call, receiver: ast.expr, facts: Facts) -> Fault:
    index, blocking = argument(call, 0, "device", "device_id"), argument(call, 1)
    guard = facts.moves.guard(call)
    device, doubt = ((guard.device,), None) if guard else _device(call, index, facts)
    keywords: list[tuple[str, Code]] = [("non_blocking", (blocking,))] if blocking else []
    if not guard and facts.moves.needs_copy(call, receiver):
        keywords.append(("copy", ("True",)))
    drop = tuple(given for given in (index, blocking) if given)
    edits: list[Edit] = [
        EditCall(call, method="to", drop=drop, first=(device,), keywords=tuple(keywords), rename=NON_BLOCKING)
    ]
    around = guard.node if guard else None
    if around:
        edits.append(Unguard(around) if isinstance(around, ast.If) else Replace(around, (around.body,)))
    doubt = doubt or _doubt(call, receiver, facts)
    covers = (index,) if index and facts.callee(index) == "torch.cuda.current_device" else ()
    lost = facts.lost_leaf(call)
    group = around or (lost.copy if lost else None)
    fix = Fix(tuple(edits), safe=not doubt, group=group, covers=covers, on_device=True)
    return Fault(call, f"{_MESSAGE}; {doubt}" if doubt else _MESSAGE, fix)


def _doubt(call: ast.Call, receiver: ast.expr, facts: Facts) -> str | None:
    if possible := facts.moves.own_cuda(receiver)[1]:
        return f"this may be a `{possible[0].name}`, which has its own `cuda()`"
    tensor, targets = facts.value(receiver).tensor, getattr(facts.parent(call), "targets", ())
    is_stored = any(isinstance(target, ast.Attribute) for target in targets)
    if tensor and "parameter" in tensor.roles and is_stored and not facts.lost_leaf(call):
        return "on the GPU the result is no longer a `Parameter`, so move the data first, or just the module"
    return None


def _async(call: ast.Call) -> Fault:
    message = "`async` is a keyword since Python 3.7"
    if method_call(call, "copy_", "type", "to"):
        return Fault(call, message, Fix((EditCall(call, rename=NON_BLOCKING),)))
    return Fault(call, f"{message}; rename the argument, as torch did to `non_blocking`")


def _device(call: ast.Call, index: ast.expr | None, facts: Facts) -> tuple[Code, str | None]:
    """The argument for `.to()`, and why it may not mean what the argument of `.cuda()` did."""
    held = facts.value(index)
    numbers = [const.value for const in held.only(Const)] if isinstance(index, ast.Constant) else []
    if index is None or numbers == [None] or (numbers == [0] and not facts.devices.is_selected):
        return (facts.moves.device(call),), None
    if numbers and isinstance(numbers[0], int):
        return (facts.devices.numbered(call, numbers[0]),), None
    if tensor := method_call(index, "get_device"):
        return (tensor, ".device"), None
    if facts.callee(index) == "torch.cuda.current_device":
        return (facts.moves.device(call),), None
    if (held.only(DeviceOf) and isinstance(index, ast.Attribute)) or facts.devices.key(held):
        return (index,), None
    tests = (part for test, _ in facts.conditions(call) for part in ast.walk(test))
    is_tested = any(
        isinstance(test, ast.Compare) and ast.dump(test.left) == ast.dump(index) for test in tests
    )
    if held.is_a(Plain.INT) or is_tested or not held.without(*held.each(Device), *held.each(DeviceOf)):
        return (index, *OR_CPU), None
    kind: Code = (Text("cuda"),) if facts.target == "cuda" else (Gpu(), ".type")
    numbered = (Torch("device"), "(", *kind, ", ", index, ")")
    doubt = f"{quoted(index, 'its argument')} may be None or a device, rather than a GPU's number"
    return (*numbered, *OR_CPU), None if held.present.is_a(Plain.INT) else doubt
