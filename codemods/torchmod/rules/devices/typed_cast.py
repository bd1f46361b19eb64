"""`.type(torch.cuda.FloatTensor)` needs a GPU, and `.type(torch.FloatTensor)` moves to the CPU.

```python
x.type(torch.cuda.FloatTensor)         # x.to(device, torch.float32)
(w > 0).type(torch.FloatTensor) * w    # (w > 0).float() * w
```

Aliases and the types' names as strings count too. A cast to a CPU type is changed only where its
result is used with GPU tensors, because it is also a way to move to the CPU on purpose.

There is no fix for an alias whose switch cannot be followed, or that may be one of several dtypes.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import TensorType
from torchmod.analysis.domain.queries import tensor_types
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, method_call
from torchmod.fixes import NON_BLOCKING, Code, EditCall, Fault, Fix, Torch, device_code
from torchmod.rules.registry import rule

_TO_CPU = "this cast also moves the tensor to the CPU, but it may be needed on the GPU"
_METHODS = {dtype: method for method, dtype in torch_api.CASTS.items()}


@rule(among=lambda facts: facts.index.calls_named("type"))
def typed_cast(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    receiver, named = method_call(call, "type"), argument(call, 0, "dtype", "new_type", "dst_type")
    if not receiver or not named or not facts.moves.is_move(call):
        return
    types = tensor_types(facts.value(named), named)
    on_cuda = any(kind.cuda for kind in types or facts.value(named).each(TensorType))
    destination, stays = facts.mismatches.sites.get(call), call in facts.mismatches.casts
    if not (on_cuda or destination or stays):
        return
    message = "this cast needs a GPU" if on_cuda else _TO_CPU
    dtypes = {torch_api.TENSOR_TYPES[kind.name] for kind in types}
    device = (
        destination.device
        if destination
        else facts.moves.device_of_type(call, types)
        if on_cuda and types
        else None
    )
    if len(dtypes) != 1 or len(call.args) > 1 or (device is None and (call.keywords or not stays)):
        yield Fault(call, f"{message}; use `.to(device, dtype)`")
        return
    dtype = dtypes.pop()
    if device is None:
        edit = EditCall(call, method=_METHODS[dtype], drop=(named,))
    else:
        copies = on_cuda and len(types) == 1 and facts.moves.needs_copy(call, receiver)
        keywords: tuple[tuple[str, Code], ...] = (("copy", ("True",)),) if copies else ()
        edit = EditCall(
            call,
            method="to",
            drop=(named,),
            first=(device_code(device), (Torch(dtype),)),
            keywords=keywords,
            rename=NON_BLOCKING,
        )
    yield Fault(call, message, Fix((edit,), group=facts.mismatches.groups.find(call), on_device=True))
