"""The function mode: what Python sees of a tensor's device. C++ is never told about the GPU."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from . import calls, gradients, legacy_types, transfers
from .core import devices, internals, tags
from .core.refusals import mixed_devices, refuse
from .core.scopes import gpu_visible, run_at
from .core.state import CPU, device_name, device_type, process, torch_device

Handler = Callable[..., Any]

# Their C++ compares devices itself, and then calls operators that would not mind, such as `copy_`.
_COMPARE_DEVICES_FIRST = (
    *(torch.meshgrid, torch.block_diag, torch.quantile, torch.nanquantile),
    *(torch.Tensor.quantile, torch.Tensor.nanquantile, torch.stft, torch.istft),
    *(torch.linalg.cond, torch.linalg.norm, torch.linalg.matrix_norm, torch.linalg.matrix_power),
    *(torch.linalg.tensorinv, torch.linalg.tensorsolve, torch.linalg.vecdot, torch.linalg.eigvals),
)
# So does theirs, but a tolerance may be anywhere.
_COMPARE_WITH_OUT = (torch.linalg.matrix_rank, torch.linalg.pinv)


class SurfaceMode(TorchFunctionMode):
    def __init__(self) -> None:
        self.handlers = {**_handlers(), **process.profile.calls()}
        self.check_result = process.profile.check_result

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if internals.inside_dispatch_mode():
            # Another tool's dispatch mode is passing on an operator of torch's, not a call of the user's.
            return func(*args, **(kwargs or {}))
        handler = self.handlers.get(func)
        result = handler(*args, **(kwargs or {})) if handler else calls.call(func, args, kwargs or {})
        if self.check_result:
            self.check_result(args, result)
        return result


def _handlers() -> dict[Any, Handler]:
    tensor = torch.Tensor
    # Nothing to place: these read metadata or values, or reach the engine, which has checks of its own.
    metadata = ("shape", "dtype", "ndim", "requires_grad", "is_sparse", "grad_fn")
    direct: list[Handler] = [
        *(_attribute(name).__get__ for name in metadata),
        *(tensor.size, tensor.dim, tensor.numel, tensor.is_floating_point, torch.is_complex, tensor.tolist),
        *(_attribute("data").__set__, internals.can_share_data),
        *(tensor.backward, torch.autograd.backward, torch.autograd.grad),
    ]
    return {
        **{function: function for function in direct},
        _attribute("device").__get__: _device,
        _attribute("is_cuda").__get__: lambda tensor: device_type(tags.device_of(tensor)) == "cuda",
        _attribute("is_mps").__get__: lambda tensor: _device(tensor).type == "mps",
        _attribute("is_cpu").__get__: lambda tensor: _device(tensor).type == "cpu",
        _attribute("grad").__get__: gradients.get_grad,
        _attribute("grad").__set__: gradients.set_grad,
        tensor.register_hook: gradients.register_hook,
        tensor.get_device: tags.device_of,
        torch.get_device: tags.device_of,
        torch.device: _make_device,
        tensor.to: transfers.to,
        tensor.cuda: transfers.cuda,
        tensor.cpu: transfers.cpu,
        tensor.type_as: transfers.type_as,
        internals.parse_to: transfers.parse_to,
        tensor.type: legacy_types.type_,
        tensor.new: legacy_types.new,
        tensor.__setitem__: _set_item,
        tensor.numpy: _numpy,
        tensor.__array__: _array,
        tensor.apply_: functools.partial(_cpu_only, tensor.apply_),
        tensor.map_: functools.partial(_cpu_only, tensor.map_),
        tensor.__repr__: _repr,
        tensor.__format__: _format,
        tensor.pin_memory: pin_memory,
        tensor.is_pinned: _is_pinned,
        **{
            function: functools.partial(_on_one_device, function)
            for function in (*_COMPARE_DEVICES_FIRST, *_COMPARE_WITH_OUT)
        },
        **{
            split: functools.partial(_tensor_split, split)
            for split in (torch.tensor_split, tensor.tensor_split)
        },
        torch.ctc_loss: functools.partial(_ctc_loss, torch.ctc_loss),
        torch.nn.functional.ctc_loss: functools.partial(_ctc_loss, torch.nn.functional.ctc_loss),
        internals.pad_packed_sequence: _pad_packed_sequence,
    }


def _attribute(name: str) -> Any:
    return inspect.getattr_static(torch.Tensor, name)


def _device(tensor: torch.Tensor) -> torch.device:
    device = tags.device_of(tensor)
    return tensor.device if device == CPU else torch_device(device)


def _make_device(*args: Any, **kwargs: Any) -> torch.device:
    values = [*args, *kwargs.values()]
    return devices.spelled(values[0]) if len(values) == 1 else torch.device(*args, **kwargs)


def _set_item(tensor: torch.Tensor, index: Any, value: Any) -> None:
    """Indices may be anywhere. torch 2.16 sees them all on the CPU, and would call `index_fill_`."""
    home = tags.device_of(tensor)

    def moved(part: Any) -> Any:
        is_indices = isinstance(part, torch.Tensor) and part.dim() > 0 and tags.storages(part)
        return transfers.move(part, home) if is_indices else part

    index = tuple(map(moved, index)) if isinstance(index, tuple) else moved(index)
    calls.call(torch.Tensor.__setitem__, (tensor, index, value), {})


def _refuse_numpy(tensor: torch.Tensor) -> None:
    if (device := tags.device_of(tensor)) != CPU:
        refuse(
            f"can't convert {device_name(device)} device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first.",
            tensor,
            TypeError,
        )


def _numpy(tensor: torch.Tensor, *, force: bool = False) -> Any:
    if force:
        tensor = transfers.move(tensor, CPU)
    _refuse_numpy(tensor)
    return torch.Tensor.numpy(tensor, force=force)


def _array(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    _refuse_numpy(tensor)
    return torch.Tensor.__array__(tensor, *args, **kwargs)  # type: ignore[no-untyped-call]


def _cpu_only(method: Handler, tensor: torch.Tensor, *args: Any) -> Any:
    if tags.device_of(tensor) != CPU:
        refuse(f"{method.__name__} is only implemented on CPU tensors", tensor, TypeError)
    return method(tensor, *args)


def _repr(tensor: torch.Tensor, *, tensor_contents: Any = None) -> Any:
    if tags.device_of(tensor) == CPU:
        return torch.Tensor.__repr__(tensor, tensor_contents=tensor_contents)  # type: ignore[call-arg,no-untyped-call]
    with gpu_visible(), internals.no_subclass_overrides():
        return internals.tensor_text(tensor, tensor_contents=tensor_contents)


def _format(tensor: torch.Tensor, specification: str) -> str:
    if tags.device_of(tensor) == CPU or tensor.dim() == 0:
        return format(tensor, specification)
    with gpu_visible():
        return object.__format__(tensor, specification)


def pin_memory(tensor: torch.Tensor, device: Any = None) -> torch.Tensor:
    if tags.device_of(tensor) != CPU:
        name = legacy_types.type_(tensor)
        refuse(f"cannot pin '{name}' only dense CPU tensors can be pinned", tensor)
        return tensor
    if _is_pinned(tensor):
        return tensor
    return tags.place(run_at(CPU, tensor.clone), CPU, pinned=True)


def _is_pinned(tensor: torch.Tensor, device: Any = None) -> bool:
    tag = tags.tag_of(tensor)
    return tag is not None and tag.pinned


def _on_one_device(function: Handler, *args: Any, **kwargs: Any) -> Any:
    compared = (*args[:1], kwargs.get("out")) if function in _COMPARE_WITH_OUT else (*args, *kwargs.values())
    tensors = sorted(tags.tensors_in(compared), key=tags.device_of)
    if tensors and (stray := tags.device_of(tensors[0])) != (home := tags.device_of(tensors[-1])):
        refuse(f"{mixed_devices(home, stray)} (in {function.__name__})", tensors[0])
        args = tree_map_only(torch.Tensor, lambda tensor: transfers.move(tensor, home), args)
    return calls.call(function, args, kwargs)


def _tensor_split(function: Handler, *args: Any, **kwargs: Any) -> Any:
    """Its C++ reads the indices straight from memory."""
    indices = args[1] if len(args) > 1 else kwargs.get("tensor_indices_or_sections")
    if isinstance(indices, torch.Tensor) and (device := tags.device_of(indices)) != CPU:
        expected = "tensor_split expected tensor_indices_or_sections to be on cpu"
        refuse(f"{expected}, but it's on {device_name(device)}", indices)
    return calls.call(function, args, kwargs)


def _ctc_loss(function: Handler, log_probs: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """Its C++ moves the targets and the lengths itself."""
    args, kwargs = transfers.move_arguments(args, kwargs, tags.device_of(log_probs))
    return calls.call(function, (log_probs, *args), kwargs)


def _pad_packed_sequence(*args: Any, **kwargs: Any) -> tuple[torch.Tensor, torch.Tensor]:
    padded, lengths = calls.call(internals.pad_packed_sequence, args, kwargs)
    return padded, tags.place(lengths, CPU)
