"""Reads the many spellings of a device, and knows which device is current and which is the default."""

import operator
from typing import Any

import torch

from . import internals
from .refusals import refuse
from .state import CPU, process, thread

NO_CUDA = "Torch not compiled with CUDA enabled"


def initialize() -> None:
    if process.in_bad_fork:
        refuse(
            "Cannot re-initialize CUDA in forked subprocess. "
            "To use CUDA with multiprocessing, you must use the 'spawn' start method"
        )
    process.initialized = True


def is_ordinal(value: Any) -> bool:
    """Whether a value is a bare device number, which means a GPU."""
    return hasattr(value, "__index__") and not isinstance(value, (bool, torch.Tensor))


def spelled(device: Any) -> torch.device:
    with internals.no_function_modes():
        return (
            torch.device(process.profile.type, operator.index(device))
            if is_ordinal(device)
            else torch.device(device)
        )


def names_gpu(device: Any) -> bool:
    """Whether `resolve` answers for a device: the emulated GPU, or CUDA on a machine that has none."""
    return spelled(device).type in (process.profile.type, "cuda")


def require_cuda(message: str = NO_CUDA, error: type[Exception] = AssertionError) -> None:
    """Refuses CUDA on a Mac. A tolerant run goes on, with the Mac's GPU in its place."""
    if process.profile.type != "cuda":
        refuse(message, error=error)


def resolve(device: Any) -> int | None:
    """The device that an argument names, or None for one outside the emulation, such as "meta"."""
    named = spelled(device)
    if not names_gpu(named):
        return CPU if named.type == "cpu" else None
    if named.type == "cuda":
        require_cuda()
    initialize()
    index: int | None = named.index
    if index is None or process.profile.type == "mps":  # MPS takes any index for its one device.
        return thread.current_device
    if index >= (count := process.device_count):
        refuse(f"CUDA error: invalid device ordinal (cuda:{index}, but the device count is {count})")
        return 0
    return index


def resolve_gpu(device: Any = None) -> int:
    """As `resolve`, for the arguments that take only a GPU and default to the current one."""
    if isinstance(device, torch.cuda.device):
        device = device.idx
    index = resolve(process.profile.type if device is None else device)
    if index is None or index == CPU:
        raise ValueError(f"Expected a {process.profile.type} device, but got: {device}")
    return index


def exchange_current(index: int) -> int:
    """Make a device current and return the one that was. As in torch, a negative number changes nothing."""
    if index < 0:
        return -1
    previous, thread.current_device = thread.current_device, resolve_gpu(index)
    return previous


def default_type_device() -> int:
    """The device that `torch.set_default_tensor_type` chose."""
    return resolve_gpu() if process.default_type_on_gpu else CPU


def default_device() -> torch.device | None:
    """The device that `torch.set_default_device` chose. Its mode lies beneath ours, and acts later."""
    for mode in reversed(internals.function_modes()):
        if isinstance(mode, internals.DeviceContext):
            return spelled(mode.device)
    return None
