"""`.type(torch.cuda.FloatTensor)` needs a GPU, and `.type(torch.FloatTensor)` moves to the CPU.

```python
x.type(torch.cuda.FloatTensor)         # x.to(device, torch.float32)
(w > 0).type(torch.FloatTensor) * w    # (w > 0).float() * w
grid.type(type(x))                     # grid.type_as(x)
```

Aliases and the types' names as strings count too. A cast to a CPU type is changed only where its
result is used with GPU tensors, because it is also a way to move to the CPU on purpose. One that names
a CUDA type on the spot is left alone where it cannot run without a GPU.

A cast stays if its type comes from a parameter or an option, may be one of several dtypes, or has a switch
that cannot be followed. Where that type is named with no check, it becomes
`torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor`.

`type(x)` once told the dtype and the device, and now means float32 on the CPU. Its fix is unsafe unless `x`
is float32.

With `--target accelerator`, `y.type(x.type())` becomes `y.type_as(x)`, since no type names a Mac's GPU.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import TensorType
from torchmod.analysis.domain.queries import tensor_types
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import method_call
from torchmod.fixes import NON_BLOCKING, Code, EditCall, Fault, Fix, Torch, append
from torchmod.rules.registry import rule
from ._default_types import class_of, replacement
from ._tensor_types import cast_type, device_for, kept_types, one_type, unchecked_type

_TO_CPU = "this cast also moves the tensor to the CPU, but it may be needed on the GPU"
_METHODS = {dtype: method for method, dtype in torch_api.CASTS.items()}


@rule(
    among=lambda facts: [*facts.index.calls_named("type"), *facts.derived(kept_types).named_for(casts=True)],
    needs_cuda=True,
)
def typed_cast(node: ast.expr, facts: Facts) -> Iterator[Fault]:
    if not isinstance(node, ast.Call):
        yield unchecked_type(node, facts)
    elif (named := cast_type(node, facts)) and node not in facts.derived(kept_types).uses:
        if fault := _to_named_type(node, named, facts):
            yield fault
        elif not (model := class_of(named, facts)):
            yield from _to_type(node, named, facts)
        elif not facts.derived(replacement).setters:
            yield _to_class(node, named, model, facts)


def _to_named_type(call: ast.Call, named: ast.expr, facts: Facts) -> Fault | None:
    """On a Mac's GPU, `x.type()` gives a name that `y.type(...)` refuses."""
    if facts.target == "cuda" or facts.availability.runs_without_cuda(call) is False:
        return None
    sources = (source for source in (named, *facts.assigned(named)) if isinstance(source, ast.Call))
    if not any(method_call(source, "type") and not source.args for source in sources):
        return None
    model = method_call(named, "type") if len(call.args) == 1 and not call.keywords else None
    fix = Fix((EditCall(call, method="type_as", drop=(named,), first=((model,),)),)) if model else None
    return Fault(call, "no tensor type names a Mac's GPU; use `type_as`", fix, widens=True)


def _to_class(call: ast.Call, named: ast.expr, model: ast.expr, facts: Facts) -> Fault:
    held = facts.value(model)
    is_float = held.is_tensor and held.tensor is not None and held.tensor.dtypes == {"float32"}
    edit = EditCall(call, method="type_as", drop=(named,), first=((model,),))
    fix = Fix((edit,), safe=is_float, repairs=True) if len(call.args) == 1 and not call.keywords else None
    return Fault(
        call, "a tensor's class means float32 on the CPU, wherever the tensor is; use `type_as`", fix
    )


def _to_type(call: ast.Call, named: ast.expr, facts: Facts) -> Iterator[Fault]:
    receiver, types = method_call(call, "type"), tensor_types(facts.value(named).present, named)
    on_cuda = any(kind.cuda for kind in facts.value(named).each(TensorType))
    destination, stays = facts.mismatches.sites.get(call), call in facts.mismatches.casts
    if not receiver or not (on_cuda or destination or stays):
        return
    if on_cuda and not destination and all(kind.node is named for kind in types) and facts.needs_no_fix(call):
        return
    message = "this cast needs a GPU" if on_cuda else _TO_CPU
    name, group = one_type(types), facts.mismatches.groups.find(call)
    if destination and not name:
        yield Fault(
            call, message, Fix((append(call, ".to(", destination.device, ")"),), group=group, on_device=True)
        )
        return
    device = (destination.device,) if destination else device_for(call, types, facts) if on_cuda else None
    if not name or len(call.args) > 1 or (device is None and (call.keywords or not stays)):
        yield Fault(call, f"{message}; use `.to(device, dtype)`", group=None if on_cuda else group)
        return
    dtype = torch_api.TENSOR_TYPES[name]
    if device is None:
        edit = EditCall(call, method=_METHODS[dtype], drop=(named,))
    else:
        copies = on_cuda and len(types) == 1 and facts.moves.needs_copy(call, receiver)
        keywords: tuple[tuple[str, Code], ...] = (("copy", ("True",)),) if copies else ()
        edit = EditCall(
            call,
            method="to",
            drop=(named,),
            first=(device, (Torch(dtype),)),
            keywords=keywords,
            rename=NON_BLOCKING,
        )
    yield Fault(call, message, Fix((edit,), group=group, on_device=True))
