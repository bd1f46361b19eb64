"""A tensor in a plain attribute stays on the CPU when its module moves to the GPU.

```python
self.table = torch.eye(n)    # self.register_buffer("table", torch.eye(n), persistent=False)
```

The rule fires where a tensor that `__init__` makes is used with GPU tensors in another method. The
buffer is not persistent, so the keys of `state_dict()` stay as they are.

An attribute that is trained, assigned again or also used on the CPU is not registered, nor is one of
a module that is never moved or may be cast. There `stray-tensor` moves it where it is used.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.facts import Facts
from torchmod.fixes import Fault, Fix, Restate, Text
from torchmod.rules.registry import rule


@rule(among=lambda facts: facts.mismatches.buffers)
def unregistered_tensor(statement: ast.Assign, facts: Facts) -> Iterator[Fault]:
    if (site := facts.mismatches.buffers.get(statement)) and isinstance(
        target := statement.targets[0], ast.Attribute
    ):
        edit = Restate(
            statement, (target.value, ".register_buffer(", Text(target.attr), ", "), (", persistent=False)",)
        )
        fix = Fix((edit,), group=facts.mismatches.groups.find(site))
        yield Fault(statement.value, f"`{target.attr}` stays on the CPU when its module moves", fix)
