"""Gives an ordinary torch call a home device, runs it on the CPU, and places its new results there."""

from collections.abc import Callable
from typing import Any

import torch

from . import autocast, generators, transfers
from .core import devices, internals, tags
from .core.refusals import mixed_devices, refuse
from .core.scopes import run_at
from .core.state import CPU, device_name, thread

# Constructors that take their device from a tensor they are given, and may return that very tensor.
_FROM_DATA = {"tensor", "as_tensor", "asarray"}
_IN_PLACE_OPERATORS = {"__setitem__"} | {
    f"__i{name}__"
    for name in ("add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
}


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = thread.call = getattr(function, "__name__", "")
    is_constructor = function in internals.device_constructors() or name.startswith("new_")
    if is_constructor or kwargs.get("device") is not None:
        return _construct(function, name, args, kwargs)
    inputs = tags.tensors_in((*args, *kwargs.values()) if kwargs else args)
    places = [_device_of_input(tensor) for tensor in inputs]
    home = next((device for device in places if device != CPU), CPU)
    if name == "normal" and not inputs:  # The one factory that torch leaves out of its list of constructors.
        home = devices.default_type_device()
    if torch.is_grad_enabled() and len(set(places)) > 1:
        args, kwargs = _return_gradients(name, home, args, kwargs)
    result = _run(function, name, home, args, kwargs)
    for tensor in tags.tensors_in(result if isinstance(result, tuple) else (result,)):
        tags.settle(tensor, home)
    return result


def _device_of_input(tensor: torch.Tensor) -> int:
    tag = tags.tag_of(tensor)
    # Tagged now, so that the dispatch mode does not mistake it for one of torch's temporaries.
    return tags.settle(tensor, CPU) if tag is None else tag.device


def _run(
    function: Callable[..., Any], name: str, home: int, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if name == "randperm" and args[:1] == (0,):
        kwargs = {**kwargs, "generator": None}  # It draws nothing, and so checks nothing.
    if kwargs.get("generator") is not None:
        kwargs = {**kwargs, "generator": generators.checked(kwargs["generator"], home)}
    pinned = kwargs.get("pin_memory")
    if pinned:
        if home != CPU:
            refuse("Only dense CPU tensors can be pinned")
        kwargs = {**kwargs, "pin_memory": False}
    if home != CPU and autocast.is_on():
        result = run_at(home, autocast.call, function, args, kwargs)
    else:
        result = run_at(home, function, *args, **kwargs)
    return tags.place(result, CPU, pinned=True) if pinned and home == CPU else result


def _construct(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a call whose result has a device of its own, whatever the devices of its inputs."""
    given = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
    places = [_device_of_input(tensor) for tensor in given]
    takes_data = name in _FROM_DATA or name.startswith("sparse_")
    named = kwargs.get("device")
    if named is None and function in internals.device_constructors():
        named = devices.default_device()
    if named is not None:
        home = devices.resolve(named)
        if home is None:
            return function(*args, **kwargs)
        kwargs = {**kwargs, "device": "cpu"}
    elif places and name.startswith("sparse_"):
        values = kwargs["values"] if "values" in kwargs else args[1 if "coo" in name else 2]
        home = sparse_home(given, values)
    elif places and (takes_data or "out" in kwargs):
        home = places[-1]
    elif places and name.startswith("new_"):
        home = places[0]
    else:
        home = devices.default_type_device()
    if name == "asarray" and kwargs.get("copy") is False and places and places[0] != home:
        message = f"can't alias tensor from device '{device_name(places[0])}' to '{device_name(home)}'."
        refuse(message, given[0], ValueError)
    if takes_data:
        args, kwargs = transfers.move_arguments(args, kwargs, home)
    result = _run(function, name, home, args, kwargs)
    if not isinstance(result, torch.Tensor) or not (memory := tags.storages(result)):
        return result
    if any(tags.storages(tensor)[:1] == memory[:1] for tensor in given):
        return result
    if args and torch.is_storage(args[0]) and args[0].data_ptr() == memory[0].data_ptr():
        return result  # A storage says that it is on the CPU, but its tag knows better.
    if home != CPU and not memory[0].resizable():
        # The result borrows an array's memory, which a GPU tensor never does.
        result = run_at(home, result.detach().clone).requires_grad_(result.requires_grad)
    return result if kwargs.get("pin_memory") and home == CPU else tags.place(result, home)


def sparse_home(given: list[torch.Tensor], values: Any) -> int:
    """A sparse tensor is made where its values are, and tensors of indices must be there already."""
    home = tags.device_of(values) if isinstance(values, torch.Tensor) else devices.default_type_device()
    on_gpu = max(home, *map(tags.device_of, given))
    if any(tags.device_of(tensor) != home for tensor in given):
        stray = next((tensor for tensor in given if tags.device_of(tensor) != on_gpu), None)
        found = home if stray is None else tags.device_of(stray)
        refuse(f"{mixed_devices(on_gpu, found)} (in the indices and values of a sparse tensor)", stray)
    return on_gpu


def _return_gradients(
    name: str, home: int, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """In a call across devices, see that each input's gradient comes back to that input's device."""
    in_place = name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))
    written = args[:1] if in_place else ()
    if written and isinstance(written[0], torch.Tensor):
        home = tags.device_of(written[0])

    def aliased(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(aliased(item) for item in value)
        if isinstance(value, torch.Tensor) and tags.device_of(value) != home:
            return transfers.with_gradient_returned(value)
        return value

    kwargs = {key: value if key == "out" else aliased(value) for key, value in kwargs.items()}
    return (*written, *aliased(args[len(written) :])), kwargs
