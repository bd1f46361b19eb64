"""A tensor made on the host meets one on the device, which fails on CUDA only.

```python
h0 = torch.zeros(1, n, k)    # h0 = torch.zeros(1, n, k, device=x.device)
loss = criterion(out, y)     # loss = criterion(out, y.to(device)), for a loader's y
```

The rule fires on the meeting, not on the factory: most host tensors are right as they are, and so
are 0-dim operands and indices into a device tensor.

The tensor is made on the right device when nothing needs it on the host. Data sets, loaders,
numpy, pack lengths and unknown code do, and then it is moved where it meets the other.

Moving one tensor can leave its neighbours behind, so their fixes form one group, and are unsafe
if one of them is missing.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.facts import Facts
from torchmod.fixes import Edit, EditCall, Fault, Fix, append
from torchmod.rules.registry import rule

_MESSAGE = "this host tensor meets one that may be on another device"


@rule(among=lambda facts: [*facts.mismatches.operands, *facts.mismatches.sites, *facts.mismatches.unfixable])
def stray_tensor(node: ast.expr, facts: Facts) -> Iterator[Fault]:
    mismatches = facts.mismatches
    kind, made = facts.evidence.sites.get(node), mismatches.sites.get(node)
    # Constructors and casts have rules of their own.
    if destination := mismatches.operands.get(node) or (
        made if kind in ("factory", "random", "array") else None
    ):
        edit: Edit = append(node, ".to(", destination.device, ")")
        if (
            destination is made
            and kind != "array"
            and isinstance(node, ast.Call)
            and not _is_tied_to_cpu(node)
        ):
            edit = EditCall(node, keywords=(("device", (destination.device,)),))
        yield Fault(node, _MESSAGE, Fix((edit,), group=mismatches.groups.find(node), on_device=True))
    elif constraint := mismatches.unfixable.get(node):
        where = constraint.scope.file.where(constraint.node)
        where += "" if constraint.scope.file is facts.file(node) else f" of {constraint.scope.file.path.name}"
        message = f"this host tensor meets a device tensor on {where}; move it there with `.to()`"
        yield Fault(node, message, group=mismatches.groups.find(node))


def _is_tied_to_cpu(call: ast.Call) -> bool:
    return any(keyword.arg in ("device", "generator", "pin_memory") for keyword in call.keywords)
