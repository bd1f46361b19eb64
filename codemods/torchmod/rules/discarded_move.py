"""A tensor's `.cuda()` or `.to()` returns a copy, so a bare call moves nothing.

```python
signal.cuda()                # signal = signal.cuda(); with cuda-call, signal = signal.to(device)
```

Modules move in place and are left alone, as is any receiver that is not proved to be a tensor.

The fix is unsafe where the code that follows may rely on the tensor staying where it is, where it
changes the tensor in place, and where the call also casts. There is no fix where assigning would
not help: a loop variable, a global, an item of a sequence, or a tensor that is being trained.
"""

import ast
from collections.abc import Iterator

from ..analysis.facts import Facts
from ..analysis.scopes import method_call
from ..analysis.values import Object
from ..fixes import Fault, Fix, Rebind
from .registry import rule

_MESSAGE = "the moved copy is thrown away"


@rule(ast.Expr)
def discarded_move(statement: ast.Expr, facts: Facts) -> Iterator[Fault]:
    move = statement.value
    if not (receiver := method_call(move, "cuda", "cpu", "to")) or not facts.value(move).is_tensor:
        return
    if obstacle := _obstacle(move, receiver, facts):
        yield Fault(move, f"{_MESSAGE}; {obstacle}")
        return
    before, after = facts.value(receiver).as_tensor(), facts.value(move).tensor
    casts = before is not None and after is not None and before.dtypes != after.dtypes
    shared = facts.aliasing.is_changed(receiver, "write", "reshape") and facts.aliasing.has_other_holder(
        receiver
    )
    safe = move in facts.strays.rebinds and not casts and not shared
    group = facts.strays.groups.find(move)
    yield Fault(
        move,
        _MESSAGE,
        Fix((Rebind(statement, receiver),), safe, group, on_device=not method_call(move, "cpu")),
    )


def _obstacle(move: ast.expr, receiver: ast.expr, facts: Facts) -> str | None:
    tensor, scope = facts.value(receiver).tensor, facts.scope(move)
    if (tensor and "parameter" in tensor.roles) or facts.aliasing.is_trained(receiver):
        return "a moved copy is not trained, so make the tensor on the device or move its module"
    if isinstance(receiver, ast.Attribute) and facts.value(receiver.value).only(Object):
        is_property = any(
            facts.world.definer(each.cls, receiver.attr) for each in facts.value(receiver.value).each(Object)
        )
        return "assign the result where the value is stored" if is_property else None
    if not isinstance(receiver, ast.Name):
        return "assign the result where the tensor is stored"
    if receiver.id not in scope.bindings and receiver.id not in scope.declared:
        return f"`{receiver.id}` belongs to an outer scope, so assign the result there"
    is_own = any(
        isinstance(facts.parent(each), ast.Assign | ast.AnnAssign)
        for each in scope.bindings.get(receiver.id, [])
    )
    if not is_own and receiver.id not in scope.declared and not facts.aliasing.is_read_later(receiver):
        return f"nothing here reads `{receiver.id}` again, so assign the result where the tensor is stored"
    return None
