"""What `torch.accelerator` says about the device."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .core import devices, internals
from .core.patching import replace
from .core.state import process, thread

MEMORY = 16 * 2**30


def install() -> None:
    kind = process.profile.type
    module = getattr(torch, kind)
    internals.BUILT_IN_ACCELERATOR.wrap(lambda _: lambda *check: torch.device(kind))
    replace(
        torch.accelerator,
        current_accelerator=lambda check_available=False: (
            None if check_available and not module.is_available() else torch.device(kind)
        ),
        is_available=lambda: module.is_available(),
        device_count=lambda: module.device_count(),
        current_device_index=lambda: devices.resolve_gpu(),
        current_device_idx=lambda: devices.resolve_gpu(),
        set_device_index=lambda device: set_device(device),
        set_device_idx=lambda device: set_device(device),
        device_index=_device_index,
        synchronize=lambda device=None: touch(device),
    )
    if hasattr(torch.accelerator, "memory"):
        replace(
            torch.accelerator,
            torch.accelerator.memory,
            **memory_queries(),
            get_memory_info=lambda device=None: free_and_total(device),
        )


def memory_queries() -> dict[str, Callable[..., Any]]:
    """Memory is not modelled: nothing is ever allocated, and all of it is free."""
    return {
        "memory_stats": lambda device=None: defaultdict(int),
        "empty_cache": lambda: None,
        "reset_peak_memory_stats": lambda device=None: touch(device),
        "reset_accumulated_memory_stats": lambda device=None: touch(device),
    }


def free_and_total(device: Any = None) -> tuple[int, int]:
    touch(device)
    return MEMORY, MEMORY


def touch(device: Any) -> None:
    """Do nothing, but fail as torch does when the argument names no GPU."""
    devices.resolve_gpu(device)


def set_device(device: Any) -> None:
    if devices.is_ordinal(device) and device < 0:
        return
    if devices.names_gpu(device) and devices.spelled(device).index is None:
        raise ValueError(f"Expected a torch.device with a specified index or an integer, but got:{device}")
    thread.current_device = devices.resolve_gpu(device)


@contextlib.contextmanager
def _device_index(device: int | None) -> Iterator[None]:
    previous = devices.exchange_current(-1 if device is None else device)
    try:
        yield
    finally:
        devices.exchange_current(previous)
