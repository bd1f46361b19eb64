"""The copies between devices that `DataParallel` makes in C++. The rest of it is torch's own Python."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.parallel import comm

from ..core import devices, internals
from ..core.patching import replace
from ..core.refusals import refuse
from ..core.state import torch_device


def install() -> None:
    replace(comm, scatter=_scatter, gather=_gather, broadcast=_broadcast, broadcast_coalesced=_broadcast_all)
    replace(torch.nn.DataParallel, forward=_checked_forward(torch.nn.DataParallel.forward))
    replace(torch.cuda.nccl, is_available=lambda tensors: False)
    internals.SCATTER_STREAM.wrap(lambda _: lambda device: torch.cuda.current_stream(device))


def _checked_forward(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Make torch's check of the module first, since its own error has no origin and cannot be gone past."""

    @functools.wraps(forward)
    def checked(self: Any, *inputs: Any, **kwargs: Any) -> Any:
        tensors = [*self.module.parameters(), *self.module.buffers()] if self.device_ids else []
        stray = next((tensor for tensor in tensors if tensor.device != self.src_device_obj), None)
        if stray is None:
            return forward(self, *inputs, **kwargs)
        refuse(
            f"module must have its parameters and buffers on device {self.src_device_obj} (device_ids[0]) "
            f"but found one of them on device: {stray.device}",
            stray,
        )
        (moved,), (moved_kwargs,) = self.scatter(inputs, kwargs, self.device_ids[:1])
        return self.module(*moved, **moved_kwargs)

    return checked


def _on(tensor: torch.Tensor, device: Any) -> torch.Tensor:
    return tensor.to(torch_device(devices.resolve_gpu(device)))


def _scatter(
    tensor: torch.Tensor,
    devices: Sequence[Any],
    chunk_sizes: Sequence[int] | None = None,
    dim: int = 0,
    streams: Any = None,
) -> tuple[torch.Tensor, ...]:
    chunks = tensor.split_with_sizes(chunk_sizes, dim) if chunk_sizes else tensor.chunk(len(devices), dim)
    return tuple(_on(chunk, device) for chunk, device in zip(chunks, devices, strict=False))


def _gather(tensors: Sequence[torch.Tensor], dim: int = 0, destination: Any = None) -> torch.Tensor:
    on_cpu = destination == -1 or str(destination) == "cpu"
    return torch.cat([tensor.cpu() if on_cpu else _on(tensor, destination) for tensor in tensors], dim)


def _broadcast(tensor: torch.Tensor, devices: Sequence[Any]) -> tuple[torch.Tensor, ...]:
    return tuple(_on(tensor, device) for device in devices)


def _broadcast_all(
    tensors: Sequence[torch.Tensor], devices: Sequence[Any], buffer_size: int = 0
) -> list[list[torch.Tensor]]:
    return [[_on(tensor, device) for tensor in tensors] for device in devices]
