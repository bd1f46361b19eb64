"""How many dimensions the result of an operation has."""

from collections.abc import Sequence

from torchmod.analysis.domain.atoms import ANY_RANK, SOME_RANK, Array, Plain, Tensor, Tuple, Unknown
from torchmod.analysis.domain.values import constant
from torchmod.analysis.interpreter.frame import Arg, Call
from torchmod.analysis.torch_api import Op

_HIGHEST_RANK = 6
SCALAR = frozenset({0})
SOME = frozenset({SOME_RANK})
ANY = frozenset({ANY_RANK})


def of_result(op: Op, name: str, call: Call, result: Tensor, args: Sequence[Arg]) -> frozenset[int]:
    match op.rank:
        case "same":
            return result.ranks
        case "broadcast":
            return broadcast(args)
        case "scalar":
            return SCALAR
        case "some":
            return SOME
        case "more":
            return shifted(result.ranks, 1)
        case "like":
            return other.ranks if (other := call.value(1, "other").tensor) else ANY
        case "shape":
            return shape_rank(call.shifted())
        case "product":
            known = [arg.value.tensor.ranks for arg in args if arg.value.tensor]
            return SOME if any(ranks and min(ranks) > 1 for ranks in known) else ANY
        case "reduce":
            return _reduced(result.ranks, call, 2 if name == "norm" else 1)
    return ANY


def _reduced(ranks: frozenset[int], call: Call, position: int) -> frozenset[int]:
    """`position` is that of the argument `dim`."""
    if not call.get(position, "dim", "axis") and not call.open_keywords:
        return SCALAR
    if keep := call.get(position + 1, "keepdim"):
        return ranks if keep.value == constant(True) else ANY
    if not (dimension := call.value(position, "dim", "axis")).is_a(Plain.INT):
        return ANY
    # Only a tensor of two dimensions or more has a second one.
    is_inner = dimension.literals and {0, -1}.isdisjoint(dimension.literals)
    return frozenset(SOME_RANK if is_inner and rank < 1 else rank for rank in shifted(ranks, -1))


def shape_rank(call: Call) -> frozenset[int]:
    """The rank of a tensor whose sizes are the call's positional arguments."""
    if call.rest is not None:
        return SOME if call.args else ANY
    shape = call.value(0, "size")
    if len(call.args) > 1 or shape.is_a(Plain.INT):
        return frozenset({len(call.args)})
    return frozenset(len(atom.items) for atom in shape.only(Tuple)) or (ANY if shape else frozenset())


def shifted(ranks: frozenset[int], by: int) -> frozenset[int]:
    def shift(rank: int) -> int:
        if rank >= 0:
            return SOME_RANK if rank + by > _HIGHEST_RANK else max(rank + by, 0)
        if by == 0:
            return rank
        return SOME_RANK if by > 0 else ANY_RANK

    return frozenset(map(shift, ranks))


def broadcast(args: Sequence[Arg]) -> frozenset[int]:
    def larger(a: int, b: int) -> int:
        if min(a, b) >= 0:
            return max(a, b)
        return ANY_RANK if {a, b} <= {0, ANY_RANK} else SOME_RANK

    ranks = SCALAR
    for arg in args:
        own = arg.value.tensor.ranks if arg.value.tensor else frozenset()
        own |= {ANY_RANK if isinstance(atom, Unknown | Array) else 0 for atom in arg.value.present.atoms}
        ranks = frozenset(larger(a, b) for a in ranks for b in own)
    return ranks
