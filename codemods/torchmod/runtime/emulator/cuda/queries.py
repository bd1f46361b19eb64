"""What `torch.cuda` and the cuDNN flags say about the device."""

from dataclasses import dataclass
from typing import Any

import torch

from .. import accelerator, generators, streams
from ..core import devices, internals
from ..core.patching import replace
from ..core.state import process


@dataclass(frozen=True)
class Properties:
    """Nominal figures, those of a card recent enough for every dtype."""

    name: str = "Emulated GPU"
    major: int = 8
    minor: int = 0
    total_memory: int = accelerator.MEMORY
    multi_processor_count: int = 64
    max_threads_per_multi_processor: int = 2048
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    uuid: str = "00000000-0000-0000-0000-000000000000"


_CUDNN_VERSION = 90000


def install() -> None:
    _install_devices()
    _install_streams()
    _install_generators()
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
        current_device=lambda: devices.resolve_gpu(),
        set_device=accelerator.set_device,
        get_device_properties=_properties,
        can_device_access_peer=lambda device, peer_device: False,
        synchronize=lambda device=None: accelerator.touch(device),
        is_current_stream_capturing=lambda: False,
        ipc_collect=lambda: None,
        utilization=lambda device=None: 0,
    )


def _install_streams() -> None:
    replace(torch.cuda, torch.cuda.streams, Stream=streams.Stream, Event=streams.Event)
    replace(
        torch.cuda,
        current_stream=streams.current_stream,
        default_stream=streams.default_stream,
        set_stream=streams.set_stream,
    )


def _install_generators() -> None:
    defaults = generators.defaults()

    def manual_seed_all(seed: int) -> None:
        for generator in defaults:
            generator.manual_seed(int(seed))

    replace(torch.cuda, default_generators=defaults)
    replace(
        torch.cuda,
        torch.cuda.random,
        manual_seed=generators.manual_seed,
        manual_seed_all=manual_seed_all,
        seed=lambda: None,
        seed_all=lambda: None,
        initial_seed=lambda: defaults[devices.resolve_gpu()].initial_seed(),
        get_rng_state=generators.get_rng_state,
        get_rng_state_all=lambda: [generator.get_state() for generator in defaults],
        set_rng_state=generators.set_rng_state,
    )


def _install_memory() -> None:
    replace(
        torch.cuda,
        torch.cuda.memory,
        **accelerator.memory_queries(),
        get_allocator_backend=lambda: "native",
        mem_get_info=accelerator.free_and_total,
        memory_summary=lambda device=None, abbreviated=False: "Emulated GPU: memory is not measured",
        memory_snapshot=lambda *args, **kwargs: [],
        set_per_process_memory_fraction=lambda fraction, device=None: accelerator.touch(device),
    )


def _is_available() -> bool:
    process.driver_loaded = True
    return True


def _properties(device: Any = None) -> Properties:
    accelerator.touch(device)
    return Properties()
