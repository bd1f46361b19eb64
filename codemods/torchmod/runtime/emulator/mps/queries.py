"""What `torch.mps`, `torch.backends` and `torch.cuda` say on a Mac."""

import torch

from .. import accelerator, generators, streams
from ..core import devices, internals
from ..core.patching import replace


def install() -> None:
    _remove_cuda()
    replace(
        torch.backends.mps,
        is_built=lambda: True,
        is_available=lambda: True,
        is_macos_or_newer=lambda major, minor: (major, minor) <= (15, 0),
        is_macos13_or_newer=lambda minor=0: True,
        get_name=lambda: "Emulated GPU",
        get_core_count=lambda: 8,
    )
    replace(
        torch.mps,
        is_available=lambda: True,
        device_count=lambda: 1,
        synchronize=lambda: None,
        empty_cache=lambda: None,
        set_per_process_memory_fraction=lambda fraction: None,
        current_allocated_memory=lambda: 0,
        driver_allocated_memory=lambda: 0,
        recommended_max_memory=lambda: accelerator.MEMORY,
        manual_seed=generators.manual_seed,
        seed=lambda: None,
        get_rng_state=generators.get_rng_state,
        set_rng_state=generators.set_rng_state,
    )
    replace(torch.mps, torch.mps.event, Event=streams.Event)
    replace(torch.mps.profiler, start=lambda *args, **kwargs: None, stop=lambda: None)
    replace(torch.UntypedStorage, mps=lambda storage: storage.to(device="mps"))


def _remove_cuda() -> None:
    """The installed torch may be built for CUDA, and this machine may have it."""

    def fail() -> None:
        raise AssertionError(devices.NO_CUDA)

    internals.LAZY_INIT.wrap(lambda _: fail)
    replace(torch.cuda, is_available=lambda: False, device_count=lambda: 0)
    replace(torch.backends.cuda, is_built=lambda: False)
    replace(torch.backends.cudnn, is_available=lambda: False, version=lambda: None)
    replace(torch.version, cuda=None)
