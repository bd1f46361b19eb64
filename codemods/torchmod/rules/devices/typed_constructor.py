"""`torch.FloatTensor(...)` is tied to the CPU, and `torch.cuda.FloatTensor(...)` to the GPU.

```python
torch.FloatTensor(n, k)                # torch.zeros(n, k, device=x.device), if it is used with x
torch.cuda.FloatTensor(n).fill_(1)     # torch.ones(n, device=device)
torch.cuda.LongTensor([1, 2])          # torch.tensor([1, 2], device=device)
```

This covers every dtype, `torch.Tensor`, and aliases such as
`Tensor = torch.cuda.FloatTensor if cuda else torch.FloatTensor`, which go once nothing uses them.

An int or a `torch.Size` is a shape; a list, a tuple or an array is data. Where the source cannot
tell which, the CPU constructor stays and `.to(device)` follows it. Memory that was uninitialised
becomes zeros. A random fill stays on the generator that it had.

A CPU tensor that stays on the CPU is left as it is. So is a constructor whose type comes through a
parameter, may be one of several dtypes, or has a switch that cannot be followed. Where that type is named
with no check, it becomes `torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor`.
"""

import ast
from collections.abc import Iterator
from typing import Literal

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Array, Plain, TensorType
from torchmod.analysis.domain.queries import tensor_types
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, method_call
from torchmod.fixes import Code, Edit, EditCall, Fault, Fix, Replace, Torch, append
from torchmod.rules.registry import rule
from ._default_types import DEFAULT_DEVICE, changes_dtype, default_dtype, replacement
from ._tensor_types import device_for, kept_types, one_type, unchecked_type

_ON_CPU = "this makes its tensor on the CPU, but it may be needed on the GPU"
_BY_DEFAULT = "this follows the default tensor type, but not the default device that replaces it"


@rule(
    among=lambda facts: [*facts.nodes(ast.Call), *facts.derived(kept_types).named_for(casts=False)],
    needs_cuda=True,
)
def typed_constructor(node: ast.expr, facts: Facts) -> Iterator[Fault]:
    if not isinstance(node, ast.Call):
        yield unchecked_type(node, facts)
    elif node not in facts.derived(kept_types).uses:
        yield from _constructor(node, facts)


def _constructor(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    callee = facts.value(call.func).present
    types = tensor_types(callee, call) if callee.each(TensorType) else []
    if not types and not callee.is_foreign("torch.Tensor"):
        if any(kind.cuda for kind in callee.each(TensorType)):
            yield Fault(
                call, "this may be a CUDA tensor type; use a factory such as `torch.zeros` with `device=`"
            )
        return
    plan, name = facts.derived(replacement), one_type(types) if types else "Tensor"
    by_default = plan.is_made and call in plan.constructors
    on_cuda = any(kind.cuda for kind in types) or by_default
    filled = _fill(call, facts)
    move = _move(filled or call, facts) if name and not on_cuda and _kind(call, facts) else None
    given = argument(call, None, "device")
    if given:
        device: Code | None = (given,)
    elif (on_cuda or move) and facts.is_gpu_probe(call):
        device = None
    elif by_default:
        # A factory follows the default device by itself.
        device = () if _kind(call, facts) else DEFAULT_DEVICE
    elif on_cuda or move:
        device = (facts.moves.device(move),) if move else device_for(call, types, facts)
    elif destination := facts.mismatches.sites.get(call):
        device = (destination.device,)
    else:
        return
    message = _BY_DEFAULT if by_default else "this constructor needs a GPU" if on_cuda else _ON_CPU
    group = plan.setters[0] if by_default else facts.mismatches.groups.find(call)
    if device and not name and not on_cuda:
        yield Fault(call, message, Fix((append(call, ".to(", *device, ")"),), group=group, on_device=True))
        return
    if device is None or not name or any(keyword.arg != "device" for keyword in call.keywords):
        yield Fault(
            call,
            f"{message}; use `torch.zeros` or `torch.tensor` with `dtype=` and `device=`",
            group=group if by_default else None,
        )
        return
    edits = _edits(call, name, device, filled, on_cuda, facts)
    if move:
        edits.append(Replace(move, (filled or call,)))
    fix = Fix(tuple(edits), group=group, covers=(move,) if move else (), on_device=True)
    yield Fault(move or filled or call, message, fix)


def _kind(call: ast.Call, facts: Facts) -> Literal["shape", "data"] | None:
    """Whether the arguments are a `shape` or `data`, if the source tells."""
    if len(call.args) != 1 or isinstance(call.args[0], ast.Starred):
        spread = len(call.args) == 1 and not facts.value(call.args[0]).is_a(Plain.INT)
        return None if spread else "shape"
    held = facts.value(call.args[0]).present
    if held.is_a(Plain.INT, Plain.SIZE):
        return "shape"
    return None if not held or held.without(*held.sequences, *held.each(Array), Plain.INTS) else "data"


def _fill(call: ast.Call, facts: Facts) -> ast.Call | None:
    """The `.zero_()` or `.fill_(number)` that follows a constructor of a shape."""
    outer = facts.parent(facts.parent(call))
    if not isinstance(outer, ast.Call) or outer.keywords or _kind(call, facts) != "shape":
        return None
    if method_call(outer, "zero_") is call:
        return outer
    is_number = len(outer.args) == 1 and facts.value(outer.args[0]).is_a(Plain.INT, Plain.FLOAT)
    return outer if method_call(outer, "fill_") is call and is_number else None


def _move(made: ast.Call, facts: Facts) -> ast.Call | None:
    """The plain `.cuda()` that follows, unless it goes with a guard."""
    outer = facts.parent(facts.parent(made))
    if (
        isinstance(outer, ast.Call)
        and method_call(outer, "cuda") is made
        and not (outer.args or outer.keywords)
    ):
        return None if facts.folding.guard(outer) else outer
    return None


def _edits(
    call: ast.Call, name: str, device: Code, filled: ast.Call | None, on_cuda: bool, facts: Facts
) -> list[Edit]:
    dtype: Code = (Torch(torch_api.TENSOR_TYPES[name]),) if name != "Tensor" else default_dtype(facts)
    drop = tuple(keyword.value for keyword in call.keywords)
    kind = _kind(call, facts)
    if kind is None:
        if facts.value(call.args[0]).is_tensor and not isinstance(call.args[0], ast.Starred):
            return [Replace(call, (call.args[0], ".to(", *device, ")"))]
        cpu = EditCall(call, function=(Torch(name),) if on_cuda else None, drop=drop)
        return [cpu, append(call, ".to(", *device, ")")]
    is_default = name == "Tensor" or (name == "FloatTensor" and not facts.derived(changes_dtype))
    implied = float if is_default else int if name == "LongTensor" else None

    def options(contents: ast.expr | None) -> tuple[tuple[str, Code], ...]:
        """`dtype=` is left out where the factory would choose that dtype by itself."""
        is_implied = implied and _number_type(contents) is implied if contents else is_default
        return (*([] if is_implied else [("dtype", dtype)]), *([("device", device)] if device else []))

    if kind == "data":
        return [EditCall(call, function=(Torch("tensor"),), drop=drop, keywords=options(call.args[0]))]
    number = filled.args[0] if filled and filled.args else None
    literal = number.value if isinstance(number, ast.Constant) else None
    unfill: list[Edit] = [Replace(filled, (call,))] if filled else []
    if number is None or literal in (0, 1):
        factory = Torch("ones" if literal else "zeros")
        return [
            EditCall(
                call,
                function=(factory,),
                drop=drop,
                first=() if call.args else (("0",),),
                keywords=options(None),
            ),
            *unfill,
        ]
    shape = _shape(call, facts)
    return [
        EditCall(
            call,
            function=(Torch("full"),),
            drop=(*call.args, *drop),
            first=(shape, (number,)),
            keywords=options(number),
        ),
        *unfill,
    ]


def _number_type(node: ast.expr) -> type | None:
    """`float` for `[1, 0.5]` and `int` for `[[1], [-2]]`. None unless all of it is written out."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node = node.operand
    if isinstance(node, ast.Constant):
        return type(node.value)
    found = {_number_type(item) for item in node.elts} if isinstance(node, ast.List | ast.Tuple) else set()
    return None if not found or found - {int, float} else float if float in found else int


def _shape(call: ast.Call, facts: Facts) -> Code:
    """The sizes as one argument."""
    match call.args:
        case [ast.Starred(value=sizes)]:
            return (sizes,)
        case [only] if facts.value(only).is_a(Plain.SIZE):
            return (only,)
        case [only]:
            return ("(", only, ",)")
    parts: Code = ()
    for size in call.args:
        parts += (", ", "*", size.value) if isinstance(size, ast.Starred) else (", ", size)
    return ("(", *parts[1:], ")") if parts else ("(0,)",)
