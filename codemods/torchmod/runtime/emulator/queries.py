"""What `torch.cuda`, `torch.accelerator` and the cuDNN flags say about the device."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .core import devices, internals
from .core.patching import replace
from .core.state import process, thread


@dataclass(frozen=True)
class Properties:
    """Nominal figures, those of a card recent enough for every dtype."""

    name: str = "Emulated GPU"
    major: int = 8
    minor: int = 0
    total_memory: int = 16 * 2**30
    multi_processor_count: int = 64
    max_threads_per_multi_processor: int = 2048
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    uuid: str = "00000000-0000-0000-0000-000000000000"


_CUDNN_VERSION = 90000


def install() -> None:
    _install_devices()
    _install_accelerator()
    _install_memory()
    replace(torch.backends.cudnn, is_available=lambda: True, version=lambda: _CUDNN_VERSION)
    replace(torch.cuda.profiler, start=lambda: None, stop=lambda: None)
    replace(torch.cuda.nvtx, range_push=lambda msg: 0, range_pop=lambda: 0, mark=lambda msg: None)


def _install_devices() -> None:
    # `torch.cuda.device` and `device_of` work through these three.
    internals.LAZY_INIT.wrap(lambda _: devices.initialize)
    internals.EXCHANGE_DEVICE.wrap(lambda _: devices.exchange_current)
    internals.RESTORE_DEVICE.wrap(lambda _: lambda index: devices.exchange_current(index))
    replace(
        torch.cuda,
        is_available=_is_available,
        is_initialized=lambda: process.initialized and not process.in_bad_fork,
        device_count=lambda: process.device_count,
        current_device=lambda: devices.resolve_cuda(),
        set_device=_set_device,
        get_device_properties=_properties,
        can_device_access_peer=lambda device, peer_device: False,
        synchronize=lambda device=None: _touch(device),
        is_current_stream_capturing=lambda: False,
        ipc_collect=lambda: None,
        utilization=lambda device=None: 0,
    )


def _install_accelerator() -> None:
    internals.BUILT_IN_ACCELERATOR.wrap(lambda _: lambda *check: torch.device("cuda"))
    replace(
        torch.accelerator,
        current_accelerator=lambda check_available=False: torch.device("cuda"),
        is_available=lambda: torch.cuda.is_available(),
        device_count=lambda: torch.cuda.device_count(),
        current_device_index=lambda: devices.resolve_cuda(),
        current_device_idx=lambda: devices.resolve_cuda(),
        set_device_index=lambda device: _set_device(device),
        set_device_idx=lambda device: _set_device(device),
        device_index=_device_index,
        synchronize=lambda device=None: _touch(device),
    )


def _install_memory() -> None:
    """Memory is not modelled: nothing is ever allocated, and all of it is free."""
    cuda = (torch.cuda, torch.cuda.memory)
    accelerator = (
        (torch.accelerator, torch.accelerator.memory) if hasattr(torch.accelerator, "memory") else ()
    )
    for owners in (cuda, accelerator):
        replace(
            *owners,
            memory_stats=lambda device=None: defaultdict(int),
            empty_cache=lambda: None,
            reset_peak_memory_stats=lambda device=None: _touch(device),
            reset_accumulated_memory_stats=lambda device=None: _touch(device),
        )
    replace(*accelerator, get_memory_info=lambda device=None: _free_and_total(device))
    replace(
        *cuda,
        get_allocator_backend=lambda: "native",
        mem_get_info=_free_and_total,
        memory_summary=lambda device=None, abbreviated=False: "Emulated GPU: memory is not measured",
        memory_snapshot=lambda *args, **kwargs: [],
        set_per_process_memory_fraction=lambda fraction, device=None: _touch(device),
    )


def _is_available() -> bool:
    process.driver_loaded = True
    return True


def _touch(device: Any) -> None:
    """Do nothing, but fail as CUDA does when the argument names no CUDA device."""
    devices.resolve_cuda(device)


def _set_device(device: Any) -> None:
    if devices.is_ordinal(device) and device < 0:
        return
    if devices.spelled(device).type == "cuda" and devices.spelled(device).index is None:
        raise ValueError(f"Expected a torch.device with a specified index or an integer, but got:{device}")
    thread.current_device = devices.resolve_cuda(device)


def _properties(device: Any = None) -> Properties:
    _touch(device)
    return Properties()


def _free_and_total(device: Any = None) -> tuple[int, int]:
    total = _properties(device).total_memory
    return total, total


@contextlib.contextmanager
def _device_index(device: int | None) -> Iterator[None]:
    with torch.cuda.device(-1 if device is None else device):
        yield
