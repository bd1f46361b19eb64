"""Reshaping `x.data` in place no longer changes `x`, and nothing says so.

```python
noise.data.resize_(n, k).normal_()   # noise.resize_(n, k).normal_()
out.data.unsqueeze_(1)               # out = out.unsqueeze(1), where out carries a gradient
w.data.resize_(n)                    # w.data = w.data.resize_(n), for a parameter
out.data = torch.cat([out.data, p])  # out = torch.cat([out, p]), or backward() gets the wrong shape
```

The fix makes the change take effect again, so results change. It is unsafe where it assigns a variable
whose tensor may also be known under another name, and for `x.data = ...`.

Writing values through `.data` (`copy_`, `fill_`, `add_`) still works, and is left alone.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Container, Tuple
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import dotted, end, method_call, start
from torchmod.fixes import Code, Edit, EditCall, Fault, Fix, Rebind, Replace, Restate
from torchmod.rules.registry import rule
from ._taint import is_backward

_MESSAGE = "this reshapes a temporary, and no longer the tensor itself"
_EFFECT = "A change of shape through `.data`, which did nothing any more, takes effect again."
_RESHAPES = torch_api.RESHAPES - {"detach_"}
_NO_FIX = ((), False)
_VIEWS = ("squeeze_", "unsqueeze_", "t_", "transpose_")


@rule(ast.Expr, ast.Assign)
def data_mutation(statement: ast.Expr | ast.Assign, facts: Facts) -> Iterator[Fault]:
    if isinstance(statement, ast.Assign):
        yield from _regrown(statement, facts)
        return
    calls = list(_in_place_calls(statement.value))
    data = method_call(calls[-1], *_RESHAPES) if calls else None
    if not isinstance(data, ast.Attribute) or data.attr != "data" or not facts.value(data.value).as_tensor():
        return
    edits, safe = _edits(statement, calls, data, facts)
    if edits:
        yield Fault(statement.value, _MESSAGE, Fix(edits, safe=safe, repairs=True, effect=_EFFECT))
    else:
        yield Fault(statement.value, f"{_MESSAGE}; assign the reshaped tensor where it is kept")


def _in_place_calls(node: ast.expr) -> Iterator[ast.Call]:
    """The calls of a chain such as `x.resize_(n).fill_(1)`, last first."""
    while (
        isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr.endswith("_")
    ):
        yield node
        node = node.func.value


def _edits(
    statement: ast.Expr, calls: list[ast.Call], data: ast.Attribute, facts: Facts
) -> tuple[tuple[Edit, ...], bool]:
    """The edits of the fix, and whether it is safe."""
    tensor, held = data.value, facts.value(data.value)
    brings_graph = any(
        facts.value(arg).grad and not method_call(call, *_RESHAPES) for call in calls for arg in call.args
    )
    is_trained = facts.aliasing.is_trained(tensor) or _is_parameter(tensor, facts)
    if not (held.grad or brings_graph or facts.aliasing.is_changed(tensor, "grad")):
        # Without `.data` autograd sees the change, and refuses it in a tensor that a graph still needs.
        if not _may_be_in_graph(statement, tensor, facts) or not dotted(data):
            return (Replace(data, (tensor,)),), not _may_be_in_graph(statement, tensor, facts)
        return (Rebind(statement, (data,)),), True
    if is_trained or len(calls) > 1 or not method_call(calls[0], *_VIEWS):
        return ((Rebind(statement, (data,)),), is_trained or not held.grad) if dotted(data) else _NO_FIX
    assert isinstance(calls[0].func, ast.Attribute)
    view: tuple[Edit, ...] = (Replace(data, (tensor,)), EditCall(calls[0], method=calls[0].func.attr[:-1]))
    safe = held.is_tensor and not facts.aliasing.has_other_holder(tensor)
    if isinstance(tensor, ast.Name):
        is_own = tensor.id in facts.scope(tensor).bindings
        return ((*view, Rebind(statement, (tensor,))), safe) if is_own else _NO_FIX
    if not isinstance(tensor, ast.Subscript) or facts.value(tensor.value).only(Container):
        return (*view, Rebind(statement, (tensor,))), False
    rebuilt = _in_tuple(calls[0], tensor, facts)
    return ((*view, rebuilt, Rebind(statement, (tensor.value,))), False) if rebuilt else _NO_FIX


def _may_be_in_graph(statement: ast.Expr, tensor: ast.expr, facts: Facts) -> bool:
    """Whether a computation may have used the tensor since the last backward pass."""
    scope = facts.scope(statement)
    if not isinstance(tensor, ast.Name) or any(
        isinstance(binding, ast.arg) for binding in scope.bindings.get(tensor.id, ())
    ):
        return True
    reads = [read for read in scope.reads[tensor.id] if _is_operand(read, facts)]
    events = [
        *((start(read), True) for read in reads),
        *((end(call), False) for call in scope.file.calls(scope) if is_backward(facts, call)),
    ]
    earlier = [is_use for at, is_use in sorted(events) if at < start(statement)]
    loops = scope.file.loops(statement)
    again = [is_use for at, is_use in sorted(events) if loops and start(statement) < at <= end(loops[0])]
    return any(earlier[-1:]) or (
        any(again[-1:]) and not any(start(loops[0]) < at < start(statement) for at, _ in events)
    )


def _is_operand(read: ast.Name, facts: Facts) -> bool:
    user = facts.parent(read)
    is_kept = isinstance(user, ast.Attribute) and user.attr in (
        "data",
        "size",
        "shape",
        *torch_api.MOVE_METHODS,
    )
    return not is_kept and facts.callee(user) not in torch_api.VARIABLES


def _in_tuple(call: ast.Call, item: ast.Subscript, facts: Facts) -> Replace | None:
    """The tuple with this one item replaced."""
    tuples, name, index = facts.value(item.value).only(Tuple), item.value, getattr(item.slice, "value", None)
    if (
        len(tuples) != 1
        or not isinstance(name, ast.Name)
        or index not in range(count := len(tuples[0].items))
    ):
        return None
    parts: Code = ()
    for position in range(count):
        parts += (", ", call if position == index else f"{name.id}[{position}]")
    return Replace(call, ("(", *parts[1:], ",)" if count == 1 else ")"))


def _regrown(statement: ast.Assign, facts: Facts) -> Iterator[Fault]:
    """`x.data = torch.cat([x.data, ...])` on the result of a computation."""
    match statement.targets, statement.value:
        case [ast.Attribute(ast.Name() as name, "data")], ast.Call(
            args=[ast.List(parts) | ast.Tuple(parts), *_]
        ):
            path, held = f"{name.id}.data", facts.value(name)
            own = [part for part in parts if isinstance(part, ast.Attribute) and dotted(part) == path]
            if not (own and held.is_tensor and held.grad and facts.callee(statement.value) == "torch.cat"):
                return
            if not facts.aliasing.is_trained(name) and not _is_parameter(name, facts):
                edits: list[Edit] = [Restate(statement, (f"{name.id} = ",), ())]
                edits += [Replace(part, (part.value,)) for part in own]
                message = "`backward()` now refuses a tensor whose shape was changed through `.data`"
                yield Fault(
                    statement.value, message, Fix(tuple(edits), safe=False, repairs=True, effect=_EFFECT)
                )


def _is_parameter(node: ast.expr, facts: Facts) -> bool:
    return (tensor := facts.value(node).tensor) is not None and "parameter" in tensor.roles
