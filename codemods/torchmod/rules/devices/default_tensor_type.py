"""`set_default_tensor_type` is deprecated, and with a CUDA type it fails without a GPU.

```python
torch.set_default_tensor_type("torch.cuda.FloatTensor")   # torch.set_default_device(device)
torch.set_default_tensor_type(torch.DoubleTensor)         # torch.set_default_dtype(torch.float64)
```

A default device does not reach `torch.Tensor(n)`, so `typed-constructor` rewrites those calls in the
same group. A loader that shuffles gets a generator on that device, without which it raises on CUDA;
the order of its batches then differs from before.

The fix is unsafe where the program starts threads or passes `torch.Tensor` around as a type. There is none
where the type may be one of several dtypes, or its switch cannot be followed.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis import torch_api
from torchmod.analysis.devices import default_types
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument
from torchmod.fixes import DEFAULT_DEVICE, Code, Edit, EditCall, Fault, Fix, Insert, Text, Torch
from torchmod.rules.registry import rule

_SETTER = "torch.set_default_tensor_type"
_ORDER = "The loader now shuffles with a generator of its own, so its batches come in another order."


@rule(among=lambda facts: facts.own(facts.calls_into(_SETTER, torch_api.DATA_LOADER)))
def default_tensor_type(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    callee = facts.callee(call)
    if callee == _SETTER:
        yield _setter(call, facts)
    elif (
        callee == torch_api.DATA_LOADER and _shuffles(call) and (found := default_types.cuda_defaults(facts))
    ):
        message = "with CUDA as the default device, a loader that shuffles needs a generator there"
        named = default_types.default_device(facts, facts.devices, call)
        device = (named,) if named else DEFAULT_DEVICE
        code: Code = (Torch("Generator"), "(", *device, ").manual_seed(", Torch("initial_seed"), "())")
        edit = EditCall(call, keywords=(("generator", code),))
        yield Fault(call, message, Fix((edit,), group=found[0], repairs=True, effect=_ORDER))


def _shuffles(loader: ast.Call) -> bool:
    shuffle = argument(loader, 2, "shuffle")
    is_off = shuffle is None or (isinstance(shuffle, ast.Constant) and not shuffle.value)
    return not is_off and all(keyword.arg != "generator" for keyword in loader.keywords)


def _setter(call: ast.Call, facts: Facts) -> Fault:
    statement = facts.parent(call)
    types, on_cuda = default_types.requested(facts, call), default_types.cuda_defaults(facts)
    dtypes = {torch_api.TENSOR_TYPES[legacy.name] for legacy in types}
    message = "this default needs a GPU" if call in on_cuda else "`set_default_tensor_type` is deprecated"
    device: Code | None = (Text("cpu"),)
    if call in on_cuda:
        found = (
            default_types.default_device(facts, facts.devices, call)
            if len(types) > 1
            else facts.moves.device(call)
        )
        device = (found,) if found else None
    group = on_cuda[0] if on_cuda else None
    if len(dtypes) != 1 or device is None or not isinstance(statement, ast.Expr):
        return Fault(
            call, f"{message}; use `torch.set_default_device` and `torch.set_default_dtype`", group=group
        )
    dtype, given = Torch(dtypes.pop()), (*call.args, *(keyword.value for keyword in call.keywords))
    setter, new = ("set_default_device", device) if on_cuda else ("set_default_dtype", (dtype,))
    edits: list[Edit] = [EditCall(call, function=(Torch(setter),), drop=given, first=(new,))]
    if on_cuda and _changes_dtype(facts):
        edits.append(Insert(statement, ((Torch("set_default_dtype"), "(", dtype, ")"),), after=True))
    doubt = default_types.out_of_reach(facts) if on_cuda else None
    return Fault(
        call, f"{message}; {doubt}" if doubt else message, Fix(tuple(edits), safe=not doubt, group=group)
    )


def _changes_dtype(facts: Facts) -> bool:
    calls = facts.evidence.foreign_calls
    types = (
        t
        for call in calls[_SETTER]
        if isinstance(call, ast.Call)
        for t in default_types.requested(facts, call)
    )
    return "torch.set_default_dtype" in calls or any(legacy.name != "FloatTensor" for legacy in types)
