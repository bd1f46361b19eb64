"""`set_default_tensor_type` is deprecated, and with a CUDA type it fails without a GPU.

```python
torch.set_default_tensor_type("torch.cuda.FloatTensor")   # torch.set_default_device(device)
torch.set_default_tensor_type(torch.DoubleTensor)         # torch.set_default_dtype(torch.float64)
```

A default device does not reach `torch.Tensor(n)`, `torch.normal(0.0, 1.0, size)` or `x.type(torch.Tensor)`,
and it moves the CPU tensor that `torch.as_tensor` is given. Those calls are rewritten in the same group, so
that each tensor stays where it was. Some then use `torch.get_default_device()`, which needs torch 2.3.

The source may not show that this is exact: the program starts threads, as `DataParallel` does, or passes
`torch.Tensor` around, or makes a tensor from what may be one already. Then the default type stays, and only
gets the CPU's type for a machine without a GPU. With `--target accelerator` the fix is unsafe instead.

A loader that shuffles gets a generator on the default device, without which it raises on CUDA; the order of
its batches then differs from before. There is no fix where the type may be one of several dtypes, or its
switch cannot be followed.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis import torch_api
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument
from torchmod.fixes import Code, Edit, EditCall, Fault, Fix, Insert, Text, Torch
from torchmod.rules.registry import rule
from ._default_types import DEFAULT_DEVICE, SETTER, changes_dtype, default_device, replacement, requested
from ._tensor_types import one_type, unchecked_type

_DEPRECATED = "`set_default_tensor_type` is deprecated"
_NEEDS_GPU = "this default tensor type needs a GPU"
_ADVICE = "use `torch.set_default_device` and `torch.set_default_dtype`"
_ORDER = "The loader now shuffles with a generator of its own, so its batches come in another order."


@rule(
    among=lambda facts: [*facts.calls_into(SETTER, torch_api.DATA_LOADER), *facts.derived(replacement).edits],
    needs_cuda=True,
)
def default_tensor_type(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    callee, plan = facts.callee(call), facts.derived(replacement)
    if callee == SETTER and (plan.is_made or not plan.setters):
        yield _replaced(call, facts)
    elif call in plan.setters:
        yield _kept(call, facts)
    elif call in plan.edits and plan.is_made:
        message = "a default device would put this tensor elsewhere than the default tensor type does"
        yield Fault(call, message, Fix((plan.edits[call],), group=plan.setters[0], on_device=True))
    elif callee == torch_api.DATA_LOADER and _shuffles(call) and plan.setters:
        yield _loader(call, facts)


def _replaced(call: ast.Call, facts: Facts) -> Fault:
    statement, types, plan = facts.parent(call), requested(facts, call), facts.derived(replacement)
    message = _DEPRECATED
    device: Code | None = (Text("cpu"),)
    if call in plan.setters:
        message = _NEEDS_GPU if facts.availability.runs_without_gpu(call) is not False else message
        device = default_device(facts, call) if len(types) > 1 else (facts.moves.device(call),)
    group, name = plan.setters[0] if plan.setters else None, one_type(types)
    if not name or device is None or not isinstance(statement, ast.Expr):
        return Fault(call, f"{message}; {_ADVICE}", group=group)
    dtype = Torch(torch_api.TENSOR_TYPES[name])
    given = (*call.args, *(keyword.value for keyword in call.keywords))
    setter, new = ("set_default_device", device) if group else ("set_default_dtype", (dtype,))
    edits: list[Edit] = [EditCall(call, function=(Torch(setter),), drop=given, first=(new,))]
    if group and facts.derived(changes_dtype):
        edits.append(Insert(statement, ((Torch("set_default_dtype"), "(", dtype, ")"),), after=True))
    fix = Fix(tuple(edits), safe=not plan.doubt, group=group)
    return Fault(call, f"{message}; {plan.doubt}" if plan.doubt else message, fix)


def _kept(call: ast.Call, facts: Facts) -> Fault:
    types, named = requested(facts, call), argument(call, 0, "t")
    places = [call, *(kind.node for kind in types if kind.cuda)]
    if any(facts.availability.runs_without_gpu(place) is False for place in places) or facts.is_gpu_probe(
        call
    ):
        return Fault(
            call, f"{_DEPRECATED}, but {facts.derived(replacement).doubt}; check that, then {_ADVICE}"
        )
    if named and one_type(types) and all(kind.cuda for kind in types):
        return unchecked_type(named, facts)
    return Fault(call, f"{_NEEDS_GPU}; give it a CPU type where there is none")


def _shuffles(loader: ast.Call) -> bool:
    shuffle = argument(loader, 2, "shuffle")
    is_off = shuffle is None or (isinstance(shuffle, ast.Constant) and not shuffle.value)
    return not is_off and all(keyword.arg != "generator" for keyword in loader.keywords)


def _loader(call: ast.Call, facts: Facts) -> Fault:
    plan = facts.derived(replacement)
    message = "with the GPU as the default device, a loader that shuffles needs a generator there"
    if not (device := default_device(facts, call) or (DEFAULT_DEVICE if plan.is_made else None)):
        return Fault(call, f"{message}; pass `generator=torch.Generator(device)`")
    code: Code = (Torch("Generator"), "(", *device, ").manual_seed(", Torch("initial_seed"), "())")
    edit, group = EditCall(call, keywords=(("generator", code),)), plan.setters[0] if plan.is_made else None
    return Fault(call, message, Fix((edit,), group=group, repairs=True, effect=_ORDER))
