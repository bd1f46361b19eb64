"""What cuDNN changes about `nn.RNN`, `nn.LSTM` and `nn.GRU`."""

from collections.abc import Callable
from typing import Any

import torch

from .. import autocast, calls
from ..core import internals, tags
from ..core.refusals import refuse
from ..core.state import CPU

OPERATORS = ("lstm", "gru", "rnn_tanh", "rnn_relu")


def run(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    results = calls.call(function, args, kwargs)
    _forbid_backward_in_eval(args, results)
    return results


def autocast_policy(arguments: dict[str, Any]) -> torch.dtype:
    """cuDNN's RNNs run in float16, whichever dtype autocast has."""
    inputs = tags.tensors_in(arguments.values())[0]
    return torch.float16 if _uses_cudnn(inputs) else autocast.narrow(arguments)


def _uses_cudnn(inputs: torch.Tensor) -> bool:
    suits = inputs.dtype in (torch.float16, torch.float32, torch.float64) and inputs.numel() > 0
    return bool(torch.backends.cudnn.enabled) and suits and tags.device_of(inputs) != CPU


def _forbid_backward_in_eval(args: tuple[Any, ...], results: tuple[torch.Tensor, ...]) -> None:
    """In `eval()`, cuDNN keeps nothing for the backward pass. `args` are those of one of `OPERATORS`."""
    # Packed or not, the flags come in the order `has_biases`, `train`.
    flags = [value for value in args if isinstance(value, bool)]
    if len(flags) < 2 or flags[1] or not _uses_cudnn(args[0]):
        return
    message = "cudnn RNN backward can only be called in training mode"
    with internals.no_function_modes():
        for result in results:
            if result.grad_fn is not None:
                result.grad_fn.register_prehook(lambda _: refuse(message))
