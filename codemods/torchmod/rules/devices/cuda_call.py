"""`.cuda()` fails on a machine without a GPU; `.to(device)` runs anywhere.

```python
model.cuda()                 # model.to(device)
y = y.cuda(async=True)       # y = y.to(device, non_blocking=True)
mask = mask.cuda()           # mask = mask.to(x.device), if it is then used with x
```

`async=`, a syntax error since Python 3.7, is renamed in `copy_` and `type` too.

An `if args.cuda:` or `if x.is_cuda:` that holds nothing but moves goes, and the device follows that test.
Under any other guard, a move that cannot run without a GPU is left alone. A GPU index is kept for
machines that have a GPU. [Which device](devices.md) has the details.

On the CPU `.to(device)` returns the same tensor where `.cuda()` made a copy, so the fix adds
`copy=True` if one of the two is changed in place while the other is still in use.

A call of a class's own `cuda()` is left alone, as `to()` would bypass it; the moves inside that method
are fixed. The fix is unsafe where an instance of such a class may be the receiver. A storage, as in a
`map_location` function, has another `to()`, so its `.cuda()` gets a check instead. There is no fix for a
`.cuda()` that a `try` uses to detect the GPU.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Const, DeviceOf, Object
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, dotted, method_call, unpacks
from torchmod.fixes import (
    HAS_CUDA,
    NON_BLOCKING,
    Available,
    ByTarget,
    Code,
    Edit,
    EditCall,
    Fault,
    Fix,
    Gpu,
    Remove,
    Replace,
    Torch,
    Unguard,
    append,
)
from torchmod.rules.registry import rule
from torchmod.sources.masking import MASKED_ASYNC

_MESSAGE = "`.cuda()` fails without a GPU"


@rule(
    among=lambda facts: [*facts.index.calls_named("cuda"), *facts.index.calls_with(MASKED_ASYNC)],
    needs_cuda=True,
)
def cuda_call(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    receiver = method_call(call, "cuda")
    if receiver and (fault := _fault(call, receiver, facts)):
        yield fault
    elif any(keyword.arg == MASKED_ASYNC for keyword in call.keywords):
        yield _async(call)


def _fault(call: ast.Call, receiver: ast.expr, facts: Facts) -> Fault | None:
    if facts.moves.is_other_cuda(receiver) or _is_own_method(call, receiver, facts):
        return None
    if facts.is_gpu_probe(call):
        return Fault(
            call, f"{_MESSAGE}; this `try` may rely on that, so test `torch.cuda.is_available()` instead"
        )
    if facts.needs_no_fix(call) and not facts.folding.guard(call):
        return None
    if obstacle := _obstacle(call, receiver, facts):
        return Fault(call, f"{_MESSAGE}; {obstacle}")
    if not facts.moves.may_be_storage(receiver):
        return _moved(call, receiver, facts)
    if facts.availability.runs_without_cuda(call) is False:
        return None
    storage = facts.file(call).source.code(receiver)
    restore = (Torch("serialization.default_restore_location"), f"({storage}, ", Gpu(), ".type)")
    otherwise: Code = (ByTarget((), (*restore, " if ", Available(), " else ")), storage)
    edit = append(
        call, " if ", *HAS_CUDA, " else ", *(restore if facts.availability.is_opened(call) else otherwise)
    )
    return Fault(call, _MESSAGE, Fix((edit,), on_device=True))


def _is_own_method(call: ast.Call, receiver: ast.expr, facts: Facts) -> bool:
    """Whether it surely runs a `cuda()` of the project, whose own moves are checked where they are."""
    held = facts.value(receiver).present
    definers = [facts.classes.definer(instance.cls, "cuda") for instance in held.only(Object)]
    is_inherited = isinstance(receiver, ast.Call) and facts.callee(receiver) == "builtins.super"
    if is_inherited and not facts.callees(call):
        return False
    return bool(definers) and all(definer and definer.file in facts.editable for definer in definers)


def _obstacle(call: ast.Call, receiver: ast.expr, facts: Facts) -> str | None:
    if known := facts.moves.own_cuda(receiver)[0]:
        return f"`.to()` would bypass the `cuda()` of `{known[0].name}`, so override `to()` there too"
    is_unbound = facts.value(receiver).is_foreign("torch.Tensor", "torch.nn.Module")
    is_unnamed_storage = facts.moves.may_be_storage(receiver) and not dotted(receiver)
    if unpacks(call) or len(call.args) > 2 or is_unbound or is_unnamed_storage:
        return "pass a device to `.to()`, or as `map_location`"
    return None


def _moved(call: ast.Call, receiver: ast.expr, facts: Facts) -> Fault:
    index, blocking = argument(call, 0, "device", "device_id"), argument(call, 1)
    guard = facts.folding.guard(call)
    device = (guard.device,) if guard else _device(call, index, facts)
    keywords: list[tuple[str, Code]] = [("non_blocking", (blocking,))] if blocking else []
    if (not guard or call in guard.binding) and facts.moves.needs_copy(call, receiver):
        keywords.append(("copy", ("True",)))
    drop = tuple(given for given in (index, blocking) if given)
    edits: list[Edit] = [
        EditCall(call, method="to", drop=drop, first=(device,), keywords=tuple(keywords), rename=NON_BLOCKING)
    ]
    if device == (f"{dotted(receiver)}.device",) and not keywords:
        user = facts.parent(call)
        edits = [Remove(user) if isinstance(user, ast.Expr) and not guard else Replace(call, (receiver,))]
    around = guard.node if guard else None
    if around:
        edits.append(Unguard(around) if isinstance(around, ast.If) else Replace(around, (around.body,)))
    doubt = _doubt(call, receiver, facts)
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
    if method_call(call, "copy_", "type", "to", "cuda"):
        return Fault(call, message, Fix((EditCall(call, rename=NON_BLOCKING),)))
    return Fault(call, f"{message}; rename the argument, as torch did to `non_blocking`")


def _device(call: ast.Call, index: ast.expr | None, facts: Facts) -> Code:
    """The argument for `.to()` that means what the argument of `.cuda()` did."""
    held = facts.value(index)
    numbers = [const.value for const in held.only(Const)] if isinstance(index, ast.Constant) else []
    if index is None or numbers == [None] or (numbers == [0] and not facts.devices.is_selected(call)):
        return (facts.moves.device(call),)
    if numbers and isinstance(numbers[0], int):
        return (facts.devices.numbered(call, numbers[0]),)
    if tensor := method_call(index, "get_device"):
        return (tensor, ".device")
    if facts.callee(index) == "torch.cuda.current_device":
        return (facts.moves.device(call),)
    if (held.only(DeviceOf) and isinstance(index, ast.Attribute)) or facts.devices.key(held):
        return (index,)
    return (facts.devices.numbered(call, index),)
