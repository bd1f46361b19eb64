"""`torch.FloatTensor`, `torch.cuda.FloatTensor` and their kin: constructors, casts and the default type.

No mode sees these constructors, so stand-ins take their names.
"""

from __future__ import annotations

import contextlib
import functools
import pkgutil
from collections.abc import Callable
from typing import Any

import torch

from . import transfers
from .core import devices, internals, tags
from .core.patching import replace
from .core.refusals import refuse
from .core.scopes import run_at
from .core.state import HOST, process, thread

_KINDS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


class TensorType(type):
    host_type: Any
    is_cuda: bool

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return _construct(cls.host_type, devices.resolve_cuda() if cls.is_cuda else HOST, args, kwargs)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.host_type) and cls.is_cuda == (
            not thread.paused and tags.device_of(value) != HOST
        )

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.host_type, name)

    @property
    def __name__(cls) -> str:  # type: ignore[override]
        return cls.__qualname__


def install() -> None:
    for host, cuda in ((torch, torch.cuda), (torch.sparse, torch.cuda.sparse)):
        for name in (f"{kind}Tensor" for kind in _KINDS):
            if host_type := getattr(host, name, None):
                for module in (host, cuda):
                    members = {"host_type": host_type, "is_cuda": module is cuda}
                    members |= {"__module__": module.__name__, "__qualname__": name}
                    # C++ knows a tensor type by this dotted name, so casts work where the mode is off.
                    setattr(module, name, TensorType(f"{module.__name__}.{name}", (), members))
    replace(torch.Tensor, __new__=staticmethod(_tensor_constructor(torch.Tensor.__new__)))
    replace(torch, set_default_tensor_type=_default_type_setter(torch.set_default_tensor_type))


def _tensor_constructor(original: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    @functools.wraps(original)  # the compiler checks this signature when it is imported
    def __new__(cls: type, *args: Any, **kwargs: Any) -> torch.Tensor:
        def make(*args: Any, **kwargs: Any) -> torch.Tensor:
            # A tensor that a dispatch mode has seen can no longer become an instance of a subclass.
            with contextlib.nullcontext() if cls is torch.Tensor else internals.no_dispatch_modes():
                return original(cls, *args, **kwargs)

        # Unlike the typed constructors, this one accepts a tensor on any device and returns an alias.
        if thread.paused or (args and isinstance(args[0], torch.Tensor)):
            return make(*args, **kwargs)
        return _construct(make, devices.default_type_device(), args, kwargs)

    return __new__


def _default_type_setter(original: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(original)
    def set_default_tensor_type(t: Any, /) -> None:
        host_type, is_cuda = _split(pkgutil.resolve_name(t) if isinstance(t, str) else t)
        original(host_type)
        process.default_type_is_cuda = bool(is_cuda)

    return set_default_tensor_type


def _split(tensor_type: Any) -> tuple[Any, bool | None]:
    """The CPU's form of a type, and whether it names CUDA. None for a dtype, which names no device."""
    if isinstance(tensor_type, TensorType):
        return tensor_type.host_type, tensor_type.is_cuda
    if tensor_type is torch.Tensor or tensor_type == "torch.Tensor":
        return tensor_type, process.default_type_is_cuda
    if isinstance(tensor_type, str):
        return tensor_type.replace("torch.cuda.", "torch."), tensor_type.startswith("torch.cuda.")
    return tensor_type, None


def _construct(
    make: Callable[..., Any], home: int, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> torch.Tensor:
    if thread.paused:
        plain: torch.Tensor = make(*args, **kwargs)
        return plain
    if kwargs.get("device") is not None and (named := devices.resolve(kwargs["device"])) is not None:
        if (named == HOST) != (home == HOST):
            refuse(
                f"legacy constructor expects device type: {_kind(home)} "
                f"but device type: {_kind(named)} was passed"
            )
        home = home if named == HOST else named
        kwargs = {key: value for key, value in kwargs.items() if key != "device"}
    given = [value for value in args if isinstance(value, torch.Tensor)]
    for tensor in given:
        device = tags.settle(tensor, HOST)
        if (device == HOST) != (home == HOST):
            refuse(
                f"expected TensorOptions(device={_kind(home)}) (got TensorOptions(device={_kind(device)}))",
                tags.tag_of(tensor),
                TypeError,
            )
        home = home if device == HOST else device
    with internals.no_function_modes():
        args = tuple(
            transfers.move(value, home) if isinstance(value, torch.Tensor) else value for value in args
        )
        result: torch.Tensor = run_at(home, make, *args, **kwargs)
        memory = tags.storages(result)
        if home != HOST and not given and memory and not memory[0].resizable():
            # The result borrows an array's memory, which a CUDA tensor never does.
            result = run_at(home, result.clone)
    tags.settle(result, home)
    return result


def _kind(device: int) -> str:
    return "cpu" if device == HOST else "cuda"


def new(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    return _construct(functools.partial(torch.Tensor.new, tensor), tags.device_of(tensor), args, kwargs)


def type_(tensor: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    device = tags.settle(tensor, tags.device_of(tensor))
    if dtype is None:
        name = torch.Tensor.type(tensor)
        return name if device == HOST else name.replace("torch.", "torch.cuda.", 1)
    host_type, is_cuda = _split(dtype)
    converted = run_at(device, torch.Tensor.type, tensor, host_type, *args, **kwargs)
    if is_cuda is None or is_cuda == (device != HOST):
        return converted
    return transfers.deliver(tensor, converted, devices.resolve_cuda() if is_cuda else HOST)
