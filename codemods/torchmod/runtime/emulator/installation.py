"""Turns the device on, in this thread, in later threads and across forks."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

import torch

from . import (
    accelerator,
    checkpoints,
    code_paths,
    cuda,
    generators,
    gradients,
    legacy_types,
    mps,
    self_test,
    streams,
)
from .core import internals, scopes, tags
from .core.patching import replace
from .core.state import CPU, Mismatch, process
from .dispatch import PlacementMode
from .surface import SurfaceMode

_PROFILES = {profile.type: profile for profile in (cuda.PROFILE, mps.PROFILE)}


class Emulator:
    """The installed device, as the verifier sees it."""

    @property
    def used(self) -> bool:
        """Whether anything was ever placed on the GPU."""
        return process.used

    @property
    def mismatches(self) -> list[Mismatch]:
        """The distinct errors, whether raised or tolerated, in the order first met."""
        return list(process.mismatches)

    def listen(self, listener: Callable[[Mismatch, tags.Tag | None], None]) -> None:
        """Tells the listener of every later error as it happens, with the tag of the tensor at fault."""
        process.listeners.append(listener)

    def holds(self, tensor: torch.Tensor) -> bool:
        """Whether a tensor is on the GPU. Unlike `is_cuda`, this is right inside modes and while paused."""
        return tags.device_of(tensor) != CPU

    def paused(self) -> AbstractContextManager[None]:
        """Within this, on this thread, every tensor is a plain CPU tensor and nothing is checked."""
        return scopes.paused()


def install(*, strict: bool = True, device_count: int = 1, device: str = "cuda") -> Emulator:
    """Turn the emulated device on for the rest of the process.

    `device` is "cuda" or "mps". A strict device raises its errors. A tolerant one records them and goes on.
    """
    internals.require_supported_torch()
    if device_count < 1:
        raise ValueError(f"device_count must be at least 1, not {device_count}")
    if device not in _PROFILES:
        raise ValueError(f'device must be "cuda" or "mps", not {device!r}')
    if device == "mps" and device_count != 1:
        raise ValueError(f"a Mac has one GPU, so device_count must be 1, not {device_count}")
    if process.installed:
        raise RuntimeError("the emulated GPU is already installed in this process")
    process.installed, process.strict, process.device_count = True, strict, device_count
    process.profile = _PROFILES[device]
    if internals.version() > internals.NEWEST:
        self_test.run(_turn_on)
    else:
        _turn_on()
    return Emulator()


def _turn_on() -> None:
    # An older torch crashes unless Python keeps a reference to the dispatch mode.
    process.function_mode, process.dispatch_mode = SurfaceMode(), PlacementMode()
    for part in (accelerator, streams, generators, legacy_types, gradients, checkpoints, code_paths):
        part.install()
    process.profile.install()
    _follow_threads()
    _enter_modes()


def _enter_modes() -> None:
    internals.push_function_mode(process.function_mode)
    internals.push_dispatch_mode(process.dispatch_mode)


def _follow_threads() -> None:
    """Modes belong to one thread, so each new thread enters them before it runs."""
    plain_start = threading.Thread.start

    @functools.wraps(plain_start)
    def start(self: threading.Thread) -> None:
        plain_run = self.run

        def run() -> None:
            _enter_modes()
            try:
                plain_run()
            finally:
                # Left to the thread's destructor, the modes would be freed without the interpreter's lock.
                internals.pop_dispatch_mode(None)
                while internals.function_modes():
                    internals.pop_function_mode()
                vars(self).pop("run", None)

        replace(self, run=run)
        plain_start(self)

    replace(threading.Thread, start=start)
