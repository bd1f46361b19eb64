"""Moves between devices (`.to`, `.cuda`, `.cpu`). Each makes a copy, and sends its gradient back."""

import operator
from typing import Any

import torch

from .core import devices, internals, tags
from .core.scopes import run_at
from .core.state import CPU


def move(tensor: torch.Tensor, device: int) -> torch.Tensor:
    """The tensor itself if it is on the device, and otherwise a copy there."""
    return deliver(tensor, tensor, device)


def move_arguments(args: tuple[Any, ...], kwargs: dict[str, Any], device: int) -> tuple[Any, Any]:
    def moved(value: Any) -> Any:
        return move(value, device) if isinstance(value, torch.Tensor) else value

    return tuple(map(moved, args)), {key: moved(value) for key, value in kwargs.items()}


def deliver(source: torch.Tensor, converted: torch.Tensor, device: int) -> torch.Tensor:
    """Put on a device the result of a conversion, which is either its source or a copy of it."""
    start = tags.settle_beside(source, device)
    if start == device:
        return converted
    if tags.storages(converted)[:1] == tags.storages(source)[:1]:
        converted = run_at(start, torch.Tensor.to, converted, "cpu", copy=True)
    return _send_gradient_to(start, tags.place(converted, device))


def with_gradient_returned(tensor: torch.Tensor) -> torch.Tensor:
    """An alias whose gradient is moved to the tensor's device, for use in an operation on another."""
    with internals.no_function_modes():
        if not tensor.requires_grad or tensor.layout is not torch.strided:
            return tensor
    return _send_gradient_to(tags.device_of(tensor), tensor.view_as(tensor))


def _send_gradient_to(device: int, result: torch.Tensor) -> torch.Tensor:
    def send(gradients: tuple[torch.Tensor | None, ...], _: Any) -> tuple[torch.Tensor | None, ...]:
        with internals.no_function_modes():
            return tuple(None if gradient is None else move(gradient, device) for gradient in gradients)

    with internals.no_function_modes():
        if result.grad_fn is not None:
            result.grad_fn.register_hook(send)
    return result


def to(tensor: torch.Tensor, /, *args: Any, **kwargs: Any) -> torch.Tensor:
    device: int | None = None
    other = args[0] if args else kwargs.get("tensor", kwargs.get("other"))
    if isinstance(other, torch.Tensor):
        device = tags.device_of(other) if tags.storages(other) else None
    elif isinstance(other, (str, torch.device)) or devices.is_ordinal(other):
        device = devices.resolve(other)
        args = args if device is None else ("cpu", *args[1:])
    elif kwargs.get("device") is not None:
        device = devices.resolve(kwargs["device"])
        kwargs = kwargs if device is None else {**kwargs, "device": "cpu"}
    converted: torch.Tensor = run_at(tags.device_of(tensor), torch.Tensor.to, tensor, *args, **kwargs)
    return converted if device is None else deliver(tensor, converted, device)


def cuda(
    tensor: torch.Tensor,
    device: Any = None,
    non_blocking: bool = False,
    *,
    memory_format: torch.memory_format = torch.preserve_format,
) -> torch.Tensor:
    if devices.is_ordinal(device):
        device = f"cuda:{operator.index(device)}"
    if device is not None and devices.spelled(device).type != "cuda":
        raise RuntimeError("Invalid device, must be cuda device")
    return to(tensor, "cuda" if device is None else device, memory_format=memory_format)


def cpu(tensor: torch.Tensor, *, memory_format: torch.memory_format = torch.preserve_format) -> torch.Tensor:
    return to(tensor, "cpu", memory_format=memory_format)


def type_as(tensor: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return to(tensor, other)


def parse_to(*args: Any, **kwargs: Any) -> Any:
    """`Module.to` reads its arguments in C++, which knows neither device numbers nor where a tensor is."""
    if kwargs.get("device") is not None:
        kwargs["device"] = devices.spelled(kwargs["device"])
    if args and devices.is_ordinal(args[0]):
        args = (devices.spelled(args[0]), *args[1:])
    device, *rest = internals.parse_to(*args, **kwargs)
    for other in tags.tensors_in([*args, *kwargs.values()]):
        if tags.device_of(other) != CPU:
            device = devices.spelled(tags.device_of(other))
    return (device, *rest)
