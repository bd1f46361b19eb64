"""A tensor's `.cuda()` or `.to()` returns a copy, so a bare call moves nothing.

```python
signal.cuda()                # signal = signal.cuda(); with cuda-call, signal = signal.to(device)
```

Modules move in place and are left alone, as is a receiver that shows no sign of being a tensor.

The fix is unsafe for an unknown variable that is only passed on, where the code that follows
may rely on the tensor staying where it is or changes it in place, and where the call also casts.
There is no fix where assigning would not help: a variable that is not read again, a global, an
item of a sequence, or a tensor that is being trained.

For libtorch C++, see `docs/cpp.md`.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.values import Object, Unknown
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import bare_calls, method_call, start
from torchmod.fixes import Fault, Fix, Rebind
from torchmod.rules.registry import rule

_MESSAGE = "the moved copy is thrown away"


@rule(ast.Expr)
def discarded_move(statement: ast.Expr, facts: Facts) -> Iterator[Fault]:
    calls = bare_calls(statement)
    moves = [(move, each) for move in calls if (each := method_call(move, "cuda", "cpu", "to"))]
    lost = [(move, each) for move, each in moves if facts.value(move).is_tensor or _may_be_batch(each, facts)]
    if not lost:
        return
    first = lost[0][0]
    obstacles = (_obstacle(move, each, facts) for move, each in moves)
    if obstacle := next(filter(None, obstacles), "assign its result" if len(moves) < len(calls) else None):
        yield Fault(first, f"{_MESSAGE}; {obstacle}")
        return
    edit = Rebind(statement, tuple(each for _, each in moves))
    safe = all(_is_harmless(move, each, facts) for move, each in lost)
    yield Fault(
        first,
        _MESSAGE,
        Fix(
            (edit,), safe=safe, group=facts.strays.groups.find(first), on_device=not method_call(first, "cpu")
        ),
    )


def _is_harmless(move: ast.expr, receiver: ast.expr, facts: Facts) -> bool:
    before, after = facts.value(receiver).as_tensor(), facts.value(move).tensor
    casts = before is not None and after is not None and before.dtypes != after.dtypes
    shared = facts.aliasing.is_changed(receiver, "write", "reshape") and facts.aliasing.has_other_holder(
        receiver
    )
    return move in facts.strays.rebinds and not casts and not shared


def _may_be_batch(receiver: ast.expr, facts: Facts) -> bool:
    """An unknown loop variable or argument that is only handed to calls, never called or looked into."""
    if not isinstance(receiver, ast.Name) or not facts.value(receiver).only(Unknown):
        return False
    scope, file = facts.scope(receiver), facts.file(receiver)
    bindings = scope.bindings.get(receiver.id, [])
    later = [each for each in scope.reads[receiver.id] if start(each) > start(receiver)]
    is_passed = all(each in getattr(facts.parent(each), "args", ()) for each in later)
    # What is handed first to a model that came in as an argument too is its input.
    callees = [
        getattr(facts.parent(each), "func", None)
        for each in later
        if [each] == getattr(facts.parent(each), "args", [])[:1]
    ]
    names = [each.arg for each in scope.parameters]
    if (
        is_passed
        and receiver.id in names
        and any(isinstance(each, ast.Name) and each.id in names for each in callees)
    ):
        return True
    return (
        bool(later and bindings)
        and is_passed
        and all(isinstance(file.statement(each), ast.For) for each in bindings)
    )


def _obstacle(move: ast.expr, receiver: ast.expr, facts: Facts) -> str | None:
    tensor, scope = facts.value(receiver).tensor, facts.scope(move)
    if (tensor and "parameter" in tensor.roles) or facts.aliasing.is_trained(receiver):
        return "a moved copy is not trained, so make the tensor on the device or move its module"
    if isinstance(receiver, ast.Attribute) and facts.value(receiver.value).only(Object):
        is_property = any(
            facts.classes.definer(each.cls, receiver.attr)
            for each in facts.value(receiver.value).each(Object)
        )
        return "assign the result where the value is stored" if is_property else None
    if not isinstance(receiver, ast.Name):
        return "assign the result where the tensor is stored"
    if receiver.id not in scope.bindings and receiver.id not in scope.declared:
        return f"`{receiver.id}` belongs to an outer scope, so assign the result there"
    is_own = any(
        isinstance(scope.file.statement(each), ast.Assign | ast.AnnAssign)
        for each in scope.bindings.get(receiver.id, [])
    )
    if not is_own and receiver.id not in scope.declared and not facts.aliasing.is_read_later(receiver):
        return f"nothing here reads `{receiver.id}` again, so assign the result where the tensor is stored"
    return None
