"""`torch.distributions`: a distribution is where its parameters are, and so is what it draws."""

from torchmod.analysis.domain.atoms import Object, Plain, Tensor
from torchmod.analysis.domain.evidence import Operand
from torchmod.analysis.domain.origins import ON_CPU
from torchmod.analysis.domain.values import Value, value
from torchmod.analysis.interpreter.frame import Call, Frame
from . import tensors
from .registry import function, method

_DISTRIBUTION = "torch.distributions.Distribution"


@function("torch.distributions.**")
def _distribution(frame: Frame, call: Call) -> Value | None:
    if not call.name[:1].isupper():
        return None
    parameters = [tensors.operand(arg, loose=True) for arg in call.everything]
    origins = frame.combine(call.node, call.callee, parameters)
    if all(arg.value.is_a(Plain.INT, Plain.FLOAT) for arg in call.everything):
        origins = ON_CPU
    return value(*(Object(_DISTRIBUTION, None, origin) for origin in origins)) or None


@method(*(f"{_DISTRIBUTION}.{name}" for name in ("sample", "rsample", "log_prob", "entropy")))
def _draw(frame: Frame, distribution: Object, call: Call) -> Value:
    own = Operand(None, frozenset({distribution.origin}), "module")
    scored = tensors.operand(call.args[0]) if call.name == "log_prob" and call.args else None
    return value(Tensor(frame.combine(call.node, distribution, [own, scored])))
