"""Sorts a value into the few kinds that the analysis can learn from."""

import numbers
import sys

import torch
from torch import nn

from ..protocol import Sighting
from .summaries import Summariser, state


def sight(question: int, value: object, summariser: Summariser) -> Sighting:
    kind = type(value)  # `isinstance` would ask a proxy for its `__class__`.
    if issubclass(kind, torch.Tensor):
        assert isinstance(value, torch.Tensor)
        dtype = str(value.dtype).removeprefix("torch.")
        return Sighting(question, "tensor", summariser.on_cuda(value), dtype, value.dim())
    # Of a module with no tensors, there is no telling where it is.
    if issubclass(kind, nn.Module) and hasattr(value, "_modules") and (tensors := state(value)):  # type: ignore[arg-type]
        held = (tensor for tensor in tensors.values() if isinstance(tensor, torch.Tensor))
        return Sighting(question, "module", any(map(summariser.on_cuda, held)))
    if kind is torch.Size:
        return Sighting(question, "size")
    if kind is not bool and issubclass(kind, numbers.Integral):
        return Sighting(question, "int")
    numpy = sys.modules.get("numpy")
    return Sighting(question, "data" if kind in (list, tuple, getattr(numpy, "ndarray", None)) else "other")
