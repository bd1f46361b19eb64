"""Layers in a plain list or dict are not moved, trained or saved with their module.

```python
self.layers = []             # self.layers = nn.ModuleList()
self.heads = {"age": head}   # self.heads = nn.ModuleDict({"age": head})
```

Parameters get `nn.ParameterList`. Literals, comprehensions, `append` loops and nesting all count.

The fix adds keys to `state_dict()` and parameters to the optimizer, so training changes. An old
checkpoint still loads with `load_state_dict(state, strict=False)`.

Layers that are registered another way (`add_module`, `setattr`, a later `Sequential`) are left
alone. The fix is unsafe where the layers may be hidden on purpose, where some are registered
already, and where the program collects their parameters or goes through `children()` by hand.
There is none where the container also holds something else, is used in a way that torch's does
not support, or has a key that it rejects.

For libtorch C++, see `docs/cpp.md`.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.facts import Facts
from torchmod.fixes import Change, Fault, Fix, Replace, Torch
from torchmod.rules.registry import rule
from ._conversion import plan_conversion
from ._registration import find_unregistered

_EFFECT = (
    "Newly registered layers now train and add keys to state_dict(); "
    "load an older checkpoint with load_state_dict(state, strict=False)."
)


@rule(among=lambda facts: facts.derived(find_unregistered))
def unregistered_modules(target: ast.Attribute, facts: Facts) -> Iterator[Fault]:
    hidden = facts.derived(find_unregistered)[target]
    members = "parameters" if all(member.is_parameter for member in hidden.members) else "layers"
    message = f"the {members} in `{target.attr}` are not moved, trained or saved with their module"
    found = plan_conversion(facts, hidden)
    if found.obstacle:
        yield Fault(hidden.node, f"{message}, and {found.obstacle}; register each with `setattr`")
        return
    node = found.containers[0][0]
    edits = tuple(
        Replace(other, (Torch(f"nn.{cls}"), "(", *([] if _is_empty(other) else [other]), ")"))
        for other, cls in found.containers
    )
    fix = Fix(
        edits,
        safe=not found.doubt,
        group=node,
        on_device=True,
        repairs=True,
        effect=_EFFECT,
        may_change=Change.REGISTERS,
    )
    yield Fault(node, f"{message}; check this one, as {found.doubt}" if found.doubt else message, fix)


def _is_empty(node: ast.expr) -> bool:
    return ast.unparse(node) in ("[]", "{}", "list()", "dict()", "OrderedDict()", "collections.OrderedDict()")
