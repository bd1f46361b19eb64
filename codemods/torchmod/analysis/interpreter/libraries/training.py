"""Gradients, optimizers, initialisation and checkpoints."""

from torchmod.analysis.domain.atoms import Function, Plain, Tensor, Tuple
from torchmod.analysis.domain.evidence import Operand
from torchmod.analysis.domain.origins import NOWHERE
from torchmod.analysis.domain.values import NONE, OTHER, UNKNOWN, Value, join, value
from torchmod.analysis.interpreter import containers
from torchmod.analysis.interpreter.frame import Arg, Call, Frame
from . import tensors
from .registry import function, tensor_method

_DEEPEST_GROUP = 4
"""How far an optimizer's argument is searched for tensors, as in `[{"params": [w]}]`."""


@function("torch.autograd.grad", "torch.autograd.backward")
def _gradients(frame: Frame, call: Call) -> Value:
    outputs = call.get(0, "outputs", "tensors")
    seeds = call.get(2 if call.name == "grad" else 1, "grad_outputs", "grad_tensors")
    if outputs and seeds:
        pairs = zip(tensors.flatten(frame, outputs), tensors.flatten(frame, seeds), strict=False)
        for index, (output, seed) in enumerate(pairs):
            frame.combine(call.node, index, _seeded(output, seed))
    origins = NOWHERE
    if inputs := call.get(1, "inputs"):
        origins = origins.union(*(arg.value.origins for arg in tensors.flatten(frame, inputs)))
    return containers.make(frame, "list", call.node, value(Tensor(origins) if origins else None))


@tensor_method("backward")
def _backward(frame: Frame, call: Call) -> Value:
    if seed := call.get(1, "gradient"):
        frame.combine(call.node, "backward", _seeded(call.args[0], seed))
    return NONE


def _seeded(output: Arg, seed: Arg) -> list[Operand | None]:
    """The gradient that a backward pass starts from must be where the output is. Only it may be moved."""
    return [tensors.operand(Arg(None, output.value)), tensors.operand(seed, loose=True)]


@function("torch.optim.*")
def _optimizer(frame: Frame, call: Call) -> Value:
    _optimise(frame, call.value(0, "params"), call, _DEEPEST_GROUP)
    return UNKNOWN


def _optimise(frame: Frame, given: Value, call: Call, depth: int) -> None:
    """An optimizer changes its tensors in place, and refuses one that it is given twice."""
    if given.tensor:
        frame.change(given.tensor, call.node, "write")
        frame.evidence.managed.update(given.tensor.storage)
    if depth:
        for group in given.sequences:
            items = join(group.items) if isinstance(group, Tuple) else containers.held(frame, group.site)
            _optimise(frame, items, call, depth - 1)


@function("torch.nn.init.*")
def _initialise(frame: Frame, call: Call) -> Value:
    given = call.value(0, "tensor")
    if given.tensor:
        frame.change(given.tensor, call.node, "write")
    return given


@function("torch.save")
def _save(frame: Frame, call: Call) -> Value:
    """Whoever loads a tensor finds it on the device that it was saved from."""
    if saved := call.get(0, "obj"):
        for index, item in enumerate(tensors.flatten(frame, saved)):
            frame.needs_cpu(call.node, item, index)
    return NONE


@function("torch.load")
def _load(frame: Frame, call: Call) -> Value:
    mappers = call.value(1, "map_location").each(Function)
    frame.call(value(*mappers), Call(call.node, (Arg(None, value(Plain.STORAGE)), Arg(None, OTHER))))
    return UNKNOWN
