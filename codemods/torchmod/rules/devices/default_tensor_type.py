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
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument
from torchmod.fixes import DEFAULT_DEVICE, Code, Edit, EditCall, Fault, Fix, Insert, Text, Torch
from torchmod.rules.registry import rule
from ._default_types import SETTER, changes_dtype, cuda_defaults, default_device, out_of_reach, requested

_ORDER = "The loader now shuffles with a generator of its own, so its batches come in another order."


@rule(among=lambda facts: facts.calls_into(SETTER, torch_api.DATA_LOADER))
def default_tensor_type(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    callee, on_cuda = facts.callee(call), facts.derived(cuda_defaults)
    if callee == SETTER:
        yield _setter(call, on_cuda, facts)
    elif callee == torch_api.DATA_LOADER and _shuffles(call) and on_cuda:
        message = "with the GPU as the default device, a loader that shuffles needs a generator there"
        device = default_device(facts, call) or DEFAULT_DEVICE
        code: Code = (Torch("Generator"), "(", *device, ").manual_seed(", Torch("initial_seed"), "())")
        edit = EditCall(call, keywords=(("generator", code),))
        yield Fault(call, message, Fix((edit,), group=on_cuda[0], repairs=True, effect=_ORDER))


def _shuffles(loader: ast.Call) -> bool:
    shuffle = argument(loader, 2, "shuffle")
    is_off = shuffle is None or (isinstance(shuffle, ast.Constant) and not shuffle.value)
    return not is_off and all(keyword.arg != "generator" for keyword in loader.keywords)


def _setter(call: ast.Call, on_cuda: list[ast.Call], facts: Facts) -> Fault:
    statement, types = facts.parent(call), requested(facts, call)
    dtypes = {torch_api.TENSOR_TYPES[kind.name] for kind in types}
    message = "`set_default_tensor_type` is deprecated"
    device: Code | None = (Text("cpu"),)
    if call in on_cuda:
        message = "this default tensor type needs a GPU"
        device = default_device(facts, call) if len(types) > 1 else (facts.moves.device(call),)
    group = on_cuda[0] if on_cuda else None
    if len(dtypes) != 1 or device is None or not isinstance(statement, ast.Expr):
        advice = "use `torch.set_default_device` and `torch.set_default_dtype`"
        return Fault(call, f"{message}; {advice}", group=group)
    dtype, given = Torch(dtypes.pop()), (*call.args, *(keyword.value for keyword in call.keywords))
    setter, new = ("set_default_device", device) if on_cuda else ("set_default_dtype", (dtype,))
    edits: list[Edit] = [EditCall(call, function=(Torch(setter),), drop=given, first=(new,))]
    if on_cuda and changes_dtype(facts):
        edits.append(Insert(statement, ((Torch("set_default_dtype"), "(", dtype, ")"),), after=True))
    doubt = out_of_reach(facts) if on_cuda else None
    fix = Fix(tuple(edits), safe=not doubt, group=group)
    return Fault(call, f"{message}; {doubt}" if doubt else message, fix)
