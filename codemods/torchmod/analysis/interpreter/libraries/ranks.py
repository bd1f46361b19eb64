"""How many dimensions the result of an operation has."""

from collections.abc import Sequence

from torchmod.analysis.domain.atoms import ANY_RANK, SOME_RANK, Array, Const, Plain, Tensor, Tuple, Unknown
from torchmod.analysis.domain.values import value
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
            position = 2 if name == "norm" else 1
            if not call.get(position, "dim", "axis") and not call.open_keywords:
                return SCALAR
            keep = call.get(position + 1, "keepdim")
            if keep is None and (dimension := call.value(position, "dim", "axis")).is_a(Plain.INT):
                # Only a tensor of two dimensions or more has a second one.
                is_inner = bool(dimension.only(Const)) and all(
                    const.value not in (0, -1) for const in dimension.each(Const)
                )
                return frozenset(
                    SOME_RANK if is_inner and rank < 1 else rank for rank in shifted(result.ranks, -1)
                )
            return result.ranks if keep and keep.value == value(Const(True, Plain.BOOL)) else ANY
    return ANY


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
        return SOME_RANK if by > 0 else rank if by == 0 else ANY_RANK

    return frozenset(map(shift, ranks))


def broadcast(args: Sequence[Arg]) -> frozenset[int]:
    def larger(a: int, b: int) -> int:
        return max(a, b) if min(a, b) >= 0 else ANY_RANK if {a, b} <= {0, ANY_RANK} else SOME_RANK

    ranks = SCALAR
    for arg in args:
        own = arg.value.tensor.ranks if arg.value.tensor else frozenset()
        own |= {ANY_RANK if isinstance(atom, Unknown | Array) else 0 for atom in arg.value.present.atoms}
        ranks = frozenset(larger(a, b) for a in ranks for b in own)
    return ranks
