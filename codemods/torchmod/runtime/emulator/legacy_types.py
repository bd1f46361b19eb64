"""`torch.FloatTensor`, `torch.cuda.FloatTensor` and their kin: constructors, casts and the default type.

No mode sees these constructors, so stand-ins take their names.
"""

import contextlib
import functools
import pkgutil
from collections.abc import Callable
from typing import Any

import torch

from . import calls, transfers
from .core import devices, internals, tags
from .core.patching import replace
from .core.refusals import refuse
from .core.scopes import paused, run_at
from .core.state import CPU, device_type, process, thread

_KINDS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


class TensorType(type):
    cpu_type: Any
    is_cuda: bool

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return _construct(cls.cpu_type, _cuda(cls) if cls.is_cuda else CPU, args, kwargs)

    def __instancecheck__(cls, value: Any) -> bool:
        if not isinstance(value, cls.cpu_type):
            return False
        found = "cpu" if thread.paused else device_type(tags.device_of(value))
        return found == ("cuda" if cls.is_cuda else "cpu")

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.cpu_type, name)

    @property
    def __name__(cls) -> str:  # type: ignore[override]
        return cls.__qualname__


def _cuda(tensor_type: TensorType) -> int:
    name = f"{tensor_type.__module__}.{tensor_type.__name__}"
    devices.require_cuda(f"type {name} not available. {devices.NO_CUDA}.", TypeError)
    return devices.resolve_gpu()


def install() -> None:
    for cpu, cuda in ((torch, torch.cuda), (torch.sparse, torch.cuda.sparse)):
        for name in (f"{kind}Tensor" for kind in _KINDS):
            if cpu_type := getattr(cpu, name, None):
                for module in (cpu, cuda):
                    members = {"cpu_type": cpu_type, "is_cuda": module is cuda}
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
        named = pkgutil.resolve_name(t) if isinstance(t, str) else t
        cpu_type, is_cuda = _split(named)
        if is_cuda and isinstance(named, TensorType):
            _cuda(named)
        original(cpu_type)
        process.default_type_on_gpu = bool(is_cuda)

    return set_default_tensor_type


def _split(tensor_type: Any) -> tuple[Any, bool | None]:
    """The CPU's form of a type, and whether it names CUDA. None for a dtype, which names no device."""
    if isinstance(tensor_type, TensorType):
        return tensor_type.cpu_type, tensor_type.is_cuda
    if tensor_type is torch.Tensor or tensor_type == "torch.Tensor":
        return tensor_type, process.default_type_on_gpu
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
        if (named == CPU) != (home == CPU):
            refuse(
                f"legacy constructor expects device type: {device_type(home)} "
                f"but device type: {device_type(named)} was passed"
            )
        home = home if named == CPU else named
        kwargs = {**kwargs, "device": "cpu"}
    given = [value for value in args if isinstance(value, torch.Tensor)]
    if len(given) == 2 and given[0].dim() == 2:
        # These are a sparse tensor's indices and values. It goes by their device, not by its type's.
        home = calls.sparse_home(given, given[1])
    elif len(given) == len(args) == 1:
        (tensor,) = given
        device = tags.settle(tensor, CPU)
        if (device == CPU) != (home == CPU):
            refuse(
                f"expected TensorOptions(device={device_type(home)}) "
                f"(got TensorOptions(device={device_type(device)}))",
                tensor,
                TypeError,
            )
        home = home if device == CPU else device
    if home == CPU and len(args) == 1 and type(args[0]) is list:
        with paused():  # No rule applies, and data sets are built of many such calls.
            from_list = make(*args, **kwargs)
        return tags.place(from_list, CPU)
    with internals.no_function_modes():
        args, _ = transfers.move_arguments(args, {}, home)
        result: torch.Tensor = run_at(home, make, *args, **kwargs)
        memory = tags.storages(result)
        if home != CPU and not given and memory and not memory[0].resizable():
            # The result borrows an array's memory, which a GPU tensor never does.
            result = run_at(home, result.clone)
    tags.settle(result, home)
    return result


def new(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    return _construct(functools.partial(torch.Tensor.new, tensor), tags.device_of(tensor), args, kwargs)


def type_(tensor: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    device = tags.settle(tensor, tags.device_of(tensor))
    if dtype is None:
        name = torch.Tensor.type(tensor)
        return name if device == CPU else name.replace("torch.", f"torch.{device_type(device)}.", 1)
    cpu_type, is_cuda = _split(dtype)
    if is_cuda:
        devices.require_cuda("Cannot initialize CUDA without ATen_cuda library.", RuntimeError)
    converted = run_at(device, torch.Tensor.type, tensor, cpu_type, *args, **kwargs)
    if is_cuda is None or is_cuda == (device != CPU):
        return converted
    return transfers.deliver(tensor, converted, devices.resolve_gpu() if is_cuda else CPU)
