"""Loss functions, called directly or through their modules."""

from collections.abc import Sequence

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Const, Plain, Tensor
from torchmod.analysis.domain.evidence import Operand
from torchmod.analysis.domain.values import Value, value
from torchmod.analysis.interpreter.frame import Call, Frame
from .ranks import ANY, SCALAR, SOME
from .registry import function, in_torch
from .tensors import operand


@function(*in_torch(torch_api.LOSSES.values()))
def _functional(frame: Frame, call: Call) -> Value:
    return loss(frame, call.name, call, [], reduction(call, 3))


def loss(frame: Frame, name: str, call: Call, extra: Sequence[Operand], reduced: bool | None) -> Value:
    """A loss function; `reduced` says whether it gives one number, if that is known."""
    scores, target = call.get(0, "input"), call.get(1, "target")
    given = [arg for arg in call.everything if arg.value.tensor or arg in (scores, target)]
    for arg in filter(None, (scores, target)):
        frame.tensor(arg.value, arg.node)
    origins = frame.combine(call.node, name, [*(operand(arg) for arg in given), *extra])
    backward_roots = scores and scores.value.tensor and "float32" in scores.value.tensor.dtypes
    if name in torch_api.EXACT_LOSSES | torch_api.PROMOTING_LOSSES and backward_roots:
        frame.float_use(call.node, name, target, crashes=name in torch_api.EXACT_LOSSES)
    elif name in torch_api.CLASS_LOSSES and target:
        frame.exact_use(target.value)
    ranks = SCALAR if reduced else ANY if reduced is None else SOME
    return value(Tensor(origins or Tensor().origins, ranks=ranks, storage=frozenset({call.node})))


def reduction(call: Call, positional: int) -> bool | None:
    """Whether a loss with these options gives one number; `positional` counts what comes before them."""
    reduce, how = call.get(None, "reduce"), call.get(None, "reduction")
    if call.open_keywords or call.rest or len(call.args) > positional + 1:
        return None
    options = [
        atom.value
        for arg in (reduce, how)
        if arg
        for atom in arg.value.only(Const) or [Const(None, Plain.OTHER)]
    ]
    if None in options:
        return None
    kinds = {option not in ("none", False) for option in options}
    return None if len(kinds) > 1 else False not in kinds
