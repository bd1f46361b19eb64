"""Puts a model through what a training script would: train, evaluate, train again, save and load."""

import inspect
import io
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves, tree_map

STAGES = ("train", "eval", "train", "reload")
"""There is also "forward": a call in training mode, with no gradient."""
_LEARNING_RATE = 1e-3


def current_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def call_fixture(fixture: Callable[..., Any]) -> tuple[nn.Module, Any]:
    """A fixture that takes the device places its model and inputs itself."""
    device = current_device()
    takes_device = bool(inspect.signature(fixture).parameters)
    result = fixture(device) if takes_device else fixture()
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], nn.Module)):
        raise TypeError(f"the fixture {fixture.__name__} must return a module and its inputs")
    model, inputs = result
    if takes_device:
        return model, inputs
    if device.type == "cuda":
        model.cuda()  # Not `.to`: old models override this one.
    elif device.type == "mps":
        model.to(device)
    return model, _each_tensor(lambda tensor: tensor.to(device), inputs)


class Exercise:
    """`inputs` is a tuple of arguments, a dict of keywords, or the one argument."""

    def __init__(self, model: nn.Module, inputs: Any) -> None:
        self._model, self._inputs = model, inputs
        self.stages_done = 0
        self.outputs: list[torch.Tensor] | None = None
        """The tensors that the first call returned."""

    def run(self, stages: Sequence[str]) -> None:
        for stage in stages:
            if stage == "reload":
                self._reload()
            self._model.train(stage in ("train", "forward"))
            with torch.set_grad_enabled(stage == "train"):
                outputs = self._call()
            if stage == "train":
                self._step([output for output in outputs if output.requires_grad])
            self.stages_done += 1

    def _call(self) -> list[torch.Tensor]:
        # Each call has its own inputs, since a model may change them in place.
        inputs = _each_tensor(lambda t: t.detach().clone().requires_grad_(t.requires_grad), self._inputs)
        if isinstance(inputs, dict):
            result = self._model(**inputs)
        else:
            result = self._model(*inputs) if type(inputs) is tuple else self._model(inputs)
        outputs = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        self.outputs = outputs if self.outputs is None else self.outputs
        return outputs

    def _step(self, outputs: list[torch.Tensor]) -> None:
        # Bounded, so that neither an infinite logit nor a large output ruins the later stages.
        losses = [output.tanh().mean() for output in outputs if output.is_floating_point() and output.numel()]
        if not losses:
            return
        nn.Module.zero_grad(self._model)
        torch.autograd.backward(losses)
        if parameters := [parameter for parameter in self._model.parameters() if parameter.grad is not None]:
            torch.optim.SGD(parameters, lr=_LEARNING_RATE).step()

    def _reload(self) -> None:
        checkpoint = io.BytesIO()
        torch.save(self._model.state_dict(), checkpoint)
        checkpoint.seek(0)
        self._model.load_state_dict(torch.load(checkpoint, weights_only=False))


def _each_tensor(change: Callable[[torch.Tensor], torch.Tensor], inputs: Any) -> Any:
    def changed(value: Any) -> Any:
        if isinstance(value, PackedSequence):  # Its batch sizes stay on the CPU.
            order = (index if index is None else change(index) for index in value[2:])
            return PackedSequence(change(value.data), value.batch_sizes, *order)
        return change(value) if isinstance(value, torch.Tensor) else value

    return tree_map(changed, inputs, is_leaf=lambda value: isinstance(value, PackedSequence))
