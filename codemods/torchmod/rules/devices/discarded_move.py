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

from torchmod.analysis.domain.atoms import Object, Unknown
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import bare_calls, method_call, start
from torchmod.fixes import Fault, Fix, Rebind
from torchmod.rules.registry import rule

_MESSAGE = "this returns a moved copy, which is thrown away"


@rule(ast.Expr)
def discarded_move(statement: ast.Expr, facts: Facts) -> Iterator[Fault]:
    calls = bare_calls(statement)
    moves = [(move, receiver) for move in calls if (receiver := method_call(move, "cuda", "cpu", "to"))]
    lost = [(move, node) for move, node in moves if facts.value(move).is_tensor or _may_be_batch(node, facts)]
    if not lost:
        return
    first = lost[0][0]
    obstacles = (_obstacle(move, node, facts) for move, node in moves)
    if obstacle := next(filter(None, obstacles), "assign its result" if len(moves) < len(calls) else None):
        yield Fault(first, f"{_MESSAGE}; {obstacle}")
        return
    edit = Rebind(statement, tuple(move for _, move in moves))
    safe = all(_is_harmless(move, node, facts) for move, node in lost)
    yield Fault(
        first,
        _MESSAGE,
        Fix(
            (edit,),
            safe=safe,
            group=facts.mismatches.groups.find(first),
            on_device=not method_call(first, "cpu"),
        ),
    )


def _is_harmless(move: ast.expr, receiver: ast.expr, facts: Facts) -> bool:
    before, after = facts.value(receiver).as_tensor(), facts.value(move).tensor
    casts = before is not None and after is not None and before.dtypes != after.dtypes
    shared = facts.aliasing.is_changed(receiver, "write", "reshape") and facts.aliasing.has_other_holder(
        receiver
    )
    return move in facts.mismatches.rebinds and not casts and not shared


def _may_be_batch(receiver: ast.expr, facts: Facts) -> bool:
    """An unknown loop variable or argument that is only handed to calls, never called or looked into."""
    if not isinstance(receiver, ast.Name) or not facts.value(receiver).only(Unknown):
        return False
    scope, file = facts.scope(receiver), facts.file(receiver)
    bindings = scope.bindings.get(receiver.id, [])
    later = [read for read in scope.reads[receiver.id] if start(read) > start(receiver)]
    is_passed = all(name in getattr(facts.parent(name), "args", ()) for name in later)
    # What is handed first to a model that came in as an argument too is its input.
    callees = [
        getattr(facts.parent(name), "func", None)
        for name in later
        if [name] == getattr(facts.parent(name), "args", [])[:1]
    ]
    names = [parameter.arg for parameter in scope.parameters]
    if (
        is_passed
        and receiver.id in names
        and any(isinstance(node, ast.Name) and node.id in names for node in callees)
    ):
        return True
    return (
        bool(later and bindings)
        and is_passed
        and all(isinstance(file.statement(binding), ast.For) for binding in bindings)
    )


def _obstacle(move: ast.expr, receiver: ast.expr, facts: Facts) -> str | None:
    tensor, scope = facts.value(receiver).tensor, facts.scope(move)
    if (tensor and "parameter" in tensor.roles) or facts.aliasing.is_trained(receiver):
        return "a moved copy is not trained, so make the tensor with `device=` or move its module"
    if isinstance(receiver, ast.Attribute) and facts.value(receiver.value).only(Object):
        is_property = any(
            facts.classes.definer(instance.cls, receiver.attr)
            for instance in facts.value(receiver.value).each(Object)
        )
        return "assign the result where the value is stored" if is_property else None
    if not isinstance(receiver, ast.Name):
        return "assign the result where the tensor is stored"
    if receiver.id not in scope.bindings and receiver.id not in scope.declared:
        return f"`{receiver.id}` belongs to an outer scope, so assign the result there"
    is_own = any(
        isinstance(scope.file.statement(binding), ast.Assign | ast.AnnAssign)
        for binding in scope.bindings.get(receiver.id, [])
    )
    if not is_own and receiver.id not in scope.declared and not facts.aliasing.is_read_later(receiver):
        return f"nothing here reads `{receiver.id}` again, so assign the result where the tensor is stored"
    return None
