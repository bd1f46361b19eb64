"""With `--target accelerator`, float64 must stay off the GPU, since Apple's has none.

```python
torch.from_numpy(table).to(device)[steps].float()   # torch.from_numpy(table).float().to(device)[steps]
model.double().to(device)                           # no fix
```

A tensor that is narrowed anyway, right after its move or wherever it is read, is cast before the move. That
changes no value, so it is done even where the source does not show the dtype.

Any other float64 on the GPU is reported: a move of float64 data, `dtype=torch.float64`, `.double()`, a double
tensor type or default dtype, or a parameter or buffer that holds it.
If that code ran on a Mac's CPU before, the program is
[kept to CUDA and the CPU](accelerator.md#together-or-not-at-all) until you change the line or give it an
ignore comment.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import (
    ANY_DTYPE,
    Device,
    DeviceOf,
    Object,
    TensorType,
    today,
)
from torchmod.analysis.domain.queries import named_dtypes
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, last_name, method_call
from torchmod.fixes import Change, Edit, Fault, Fix, Replace, append
from torchmod.rules.dtypes._precision import find_casts
from torchmod.rules.flow._reaching import reaching
from torchmod.rules.registry import rule

_MESSAGE = "Apple's GPU has no float64"
_ADVICE = f"{_MESSAGE}; use float32 here, or keep this on the CPU"
_METHODS = {dtype: method for method, dtype in torch_api.CASTS.items()}
_REARRANGING = torch_api.words(
    "view reshape permute transpose t squeeze unsqueeze flatten contiguous expand detach"
)
"""They give the same result before a cast as after it."""
_SETTERS = ("torch.set_default_dtype", "torch.set_default_tensor_type")
_STATE = ("torch.nn.Parameter", "torch.nn.Embedding.from_pretrained")
_FROM_DATA = ("torch.tensor", "torch.as_tensor", "torch.asarray")


@rule(among=lambda facts: facts.nodes(ast.Call) if facts.target != "cuda" else ())
def gpu_float64(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    fault = None
    if dtypes := _dtypes_named(call, facts):
        is_double = dtypes == {"float64"} and _ends_on_gpu(call, facts)
    elif state := _state(call, facts):
        is_double = "float64" in _dtypes_left(state, facts) and facts.derived(_moves_modules_as_they_are)
    elif is_double := _goes_to_gpu(call, facts):
        moved = method_call(call, "to", "cuda")
        if moved and (casts := _narrowing_casts(call, facts)) and _may_narrow(moved, casts[0], facts):
            fault = _cast_first(call, moved, casts, facts)
        is_double = _brings_float64(call, moved, facts)
    if (fault or is_double) and facts.availability.runs_without_cuda(call) is not False:
        is_sure = dtypes or _dtypes_left(_state(call, facts) or call, facts) == {"float64"}
        message = _ADVICE if is_sure else f"this may be float64, and {_ADVICE}"
        yield fault or Fault(call, message, widens=_ran_on_cpu(call, facts))


def _state(call: ast.Call, facts: Facts) -> ast.expr | None:
    """The data of a parameter or a buffer, which goes to the GPU with its module."""
    if method_call(call, "register_buffer"):
        data = argument(call, 1, "tensor")
    else:
        data = argument(call, 0, "data", "embeddings") if facts.callee(call) in _STATE else None
    return data if data and not _is_there_already(data, facts) else None


def _moves_modules_as_they_are(facts: Facts) -> bool:
    """Not if the program casts a module, as in `model.float().to(device)`."""
    calls = [call for call in facts.nodes(ast.Call) if isinstance(call, ast.Call)]
    casts = (call for call in calls if method_call(call, "float", "half", "bfloat16", "to", "type"))
    if any(facts.value(call).each(Object) and _dtypes_named(call, facts) - {"float64"} for call in casts):
        return False
    moves = (call for call in calls if method_call(call, "to", "cuda") and _goes_to_gpu(call, facts))
    return any(facts.value(move).each(Object) or not facts.value(move).is_tensor for move in moves)


def _as_dtypes(node: ast.expr, facts: Facts) -> frozenset[str]:
    """To torch, Python's `float` is float64."""
    held = facts.value(node)
    return frozenset({"float64"}) if held.is_foreign("builtins.float") else today(named_dtypes(held))


def _goes_to_gpu(call: ast.Call, facts: Facts) -> bool:
    if method_call(call, "cuda"):
        return True
    given = facts.devices.arguments.get(call)
    if not given or _as_dtypes(given, facts) or facts.callee(call) in ("torch.load", "torch.device"):
        return False
    held = facts.value(given)
    if held.only(DeviceOf):
        placement = facts.mismatches.placement
        terms = placement.terms(frozenset(atom.origin for atom in held.only(DeviceOf)), facts.scope(call))
        return not placement.is_surely_on_cpu(terms)
    return not held.only(Device) or any(device.cuda for device in held.only(Device))


def _is_on_gpu(node: ast.expr, facts: Facts) -> bool:
    placement = facts.mismatches.placement
    return placement.may_be_on_gpu(placement.terms(facts.value(node).origins, facts.scope(node)))


def _is_there_already(node: ast.expr, facts: Facts) -> bool:
    placement = facts.mismatches.placement
    return placement.is_always_moved(placement.terms(facts.value(node).origins, facts.scope(node)))


def _types(call: ast.Call, facts: Facts) -> list[TensorType]:
    """The tensor types that it constructs, casts to or makes the default."""
    takes_type = method_call(call, "type") or facts.callee(call) in _SETTERS
    return facts.value(argument(call, 0) if takes_type else call.func).each(TensorType)


def _dtypes_named(call: ast.Call, facts: Facts) -> frozenset[str]:
    """The dtypes that a call of torch's asks for, by its name or by an argument."""
    if method_call(call, *torch_api.CASTS) and not call.args:
        return frozenset({torch_api.CASTS[last_name(call.func)]})
    by_position = call.args if method_call(call, "to", "type") or facts.callee(call) in _SETTERS else []
    given = [] if facts.callees(call) else [*by_position, argument(call, None, "dtype")]
    dtypes = (dtype for node in given if node for dtype in _as_dtypes(node, facts))
    return frozenset({*dtypes, *(torch_api.TENSOR_TYPES[kind.name] for kind in _types(call, facts))})


def _ends_on_gpu(call: ast.Call, facts: Facts) -> bool:
    """Whether what a call makes or casts is on the GPU. For a module or a default, it may get there later."""
    if _goes_to_gpu(call, facts) or any(kind.cuda for kind in _types(call, facts)):
        return True
    if facts.callee(call) in _SETTERS or facts.value(call).each(Object):
        moves = (*facts.index.calls_named("cuda"), *facts.devices.arguments)
        return any(_goes_to_gpu(move, facts) for move in moves)
    # To the analysis of places, the `float` of `x.to(float)` may be a device.
    if (cast := method_call(call, "to")) and facts.value(argument(call, 0)).is_foreign("builtins.float"):
        return _is_on_gpu(cast, facts)
    return _is_on_gpu(call, facts)


def _dtypes_left(node: ast.expr, facts: Facts) -> frozenset[str]:
    """Those that it may have once `float64-input` has made its casts."""
    tensor, cast = facts.value(node).as_tensor(), facts.derived(find_casts).nodes
    dtypes = tensor.dtypes if tensor else frozenset()
    return today(dtype for dtype in dtypes if getattr(dtype, "entry", None) not in cast)


def _brings_float64(call: ast.Call, moved: ast.expr | None, facts: Facts) -> bool:
    """Whether it takes float64 data to the GPU as it is."""
    is_new = not _is_there_already(moved, facts) if moved else facts.callee(call) in _FROM_DATA
    return is_new and "float64" in _dtypes_left(call, facts)


def _ran_on_cpu(call: ast.Call, facts: Facts) -> bool:
    """Whether a Mac got past this line before, because a test that is now widened chose the CPU."""
    availability, given = facts.availability, facts.devices.arguments.get(call)
    is_hard_coded = method_call(call, "cuda") or (given and availability.names_gpu(given))
    return not (is_hard_coded and availability.runs_without_gpu(call)) and facts.derived(_chooses_cpu)


def _chooses_cpu(facts: Facts) -> bool:
    availability = facts.availability
    reads = facts.index.loads_of("cuda")
    moves = [
        read for read in reads if not facts.callee(facts.parent(facts.parent(read))).startswith("torch.cuda.")
    ]
    return any(map(availability.is_opened, (*availability.widening.names, *moves)))


# A cast that can come before the move


def _narrowing_casts(move: ast.Call, facts: Facts) -> list[ast.Call]:
    """The casts, all to one dtype, of which each use of the moved tensor goes through one. Otherwise none."""
    node = _rearranged(move, facts)
    reads = _all_reads(target, facts) if (target := _variable(node, facts)) else [node]
    ends = [_rearranged(read, facts) for read in reads]
    # A batch of several tensors has `.to()` and `[...]` too, but no `.float()`.
    is_indexed = any(isinstance(part, ast.Subscript) for end in (node, *ends) for part in _chain(end, move))
    if is_indexed and not facts.value(method_call(move, "to", "cuda")).is_tensor:
        return []
    casts = [cast for end in ends if (cast := _cast_of(end, facts))]
    dtypes = {dtype for cast in casts for dtype in _dtypes_named(cast, facts)}
    return casts if len(casts) == len(reads) and len(dtypes) == 1 and dtypes != {"float64"} else []


def _variable(node: ast.expr, facts: Facts) -> ast.Name | None:
    """The one that it is assigned to, as in `x = node` or `x, y = node, other`."""
    match facts.file(node).statement(node):
        case ast.Assign([ast.Name() as name], value) if value is node:
            return name
        case ast.Assign([ast.Tuple(names)], ast.Tuple(values)) if node in values:
            if not any(isinstance(part, ast.Starred) for part in (*names, *values)):
                target = dict(zip(values, names, strict=False)).get(node)
                return target if isinstance(target, ast.Name) else None
    return None


def _chain(node: ast.expr, start: ast.expr) -> Iterator[ast.expr]:
    """The steps from `x.to(device)`, or from a variable, to `x.to(device)[0].t()`."""
    while node is not start and isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        yield node
        node = node.func if isinstance(node, ast.Call) else node.value


def _all_reads(target: ast.expr, facts: Facts) -> list[ast.expr]:
    """The reads that may see what is assigned to a variable."""
    return [
        read
        for read in facts.readers(target)
        if not isinstance(read, ast.Name) or target in reaching(facts.scope(read), read)
    ]


def _rearranged(node: ast.expr, facts: Facts) -> ast.expr:
    """For the `x` in `x[rows].t().float()`, that is `x[rows].t()`."""
    user = facts.parent(node)
    if isinstance(user, ast.Subscript) and user.value is node and isinstance(user.ctx, ast.Load):
        return _rearranged(user, facts)
    call = facts.parent(user) if isinstance(user, ast.Attribute) else None
    is_next = (
        isinstance(call, ast.Call)
        and method_call(call, *_REARRANGING) is node
        and not _dtypes_named(call, facts)
    )
    return _rearranged(call, facts) if isinstance(call, ast.Call) and is_next else node


def _cast_of(node: ast.expr, facts: Facts) -> ast.Call | None:
    user = facts.parent(node)
    call = facts.parent(user) if isinstance(user, ast.Attribute) else None
    if not isinstance(call, ast.Call) or method_call(call, *torch_api.CASTS, "to", "type") is not node:
        return None
    return call if _dtypes_named(call, facts) else None


def _may_narrow(moved: ast.expr, cast: ast.Call, facts: Facts) -> bool:
    """Whether the tensor may be float64. One that is cast to integers is taken to hold them, unless known."""
    if facts.value(moved).each(Object) or _is_there_already(moved, facts):
        return False
    if isinstance(moved, ast.Call) and _dtypes_named(moved, facts) - {"float64"}:
        return False
    dtypes = _dtypes_left(moved, facts)
    is_float = _dtypes_named(cast, facts) <= torch_api.FLOATS
    return "float64" in dtypes or (ANY_DTYPE in dtypes and is_float and last_name(cast.func) != "half")


def _cast_first(move: ast.Call, moved: ast.expr, casts: list[ast.Call], facts: Facts) -> Fault:
    (dtype,) = _dtypes_named(casts[0], facts)
    edits: list[Edit] = [append(moved, f".{_METHODS[dtype]}()")]
    chain = _rearranged(move, facts)
    if method_call(casts[0], *torch_api.CASTS) is chain:
        edits.append(Replace(casts[0], (chain,)))
    message = f"{_MESSAGE}, so this must be cast before it is moved, not after"
    fix = Fix(tuple(edits), may_change=Change.DTYPE)
    return Fault(casts[0] if len(edits) > 1 else move, message, fix, widens=True)
