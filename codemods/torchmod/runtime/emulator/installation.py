"""Turns the device on, in this thread, in later threads and across forks."""

import functools
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

import torch

from . import (
    checkpoints,
    code_paths,
    generators,
    gradients,
    legacy_types,
    parallel,
    queries,
    self_test,
    streams,
)
from .core import internals, scopes, tags
from .core.patching import replace
from .core.state import CPU, Mismatch, process
from .dispatch import PlacementMode
from .surface import SurfaceMode


class Emulator:
    """The installed device, as the verifier sees it."""

    @property
    def used(self) -> bool:
        """Whether anything was ever placed on CUDA."""
        return process.used

    @property
    def mismatches(self) -> list[Mismatch]:
        """The distinct errors, whether raised or tolerated, in the order first met."""
        return list(process.mismatches)

    def listen(self, listener: Callable[[Mismatch, tags.Tag | None], None]) -> None:
        """Tells the listener of every later error as it happens, with the tag of the tensor at fault."""
        process.listeners.append(listener)

    def holds(self, tensor: torch.Tensor) -> bool:
        """Whether a tensor is on CUDA. Unlike `is_cuda`, this is right inside modes and while paused."""
        return tags.device_of(tensor) != CPU

    def paused(self) -> AbstractContextManager[None]:
        """Within this, on this thread, every tensor is a plain CPU tensor and nothing is checked."""
        return scopes.paused()


def install(*, strict: bool = True, device_count: int = 1) -> Emulator:
    """Turn the emulated device on for the rest of the process.

    A strict device raises CUDA's placement errors. A tolerant one records them and goes on.
    """
    internals.require_supported_torch()
    if device_count < 1:
        raise ValueError(f"device_count must be at least 1, not {device_count}")
    if process.installed:
        raise RuntimeError("the emulated CUDA device is already installed in this process")
    process.installed, process.strict, process.device_count = True, strict, device_count
    if internals.version() > internals.NEWEST:
        self_test.run(_turn_on)
    else:
        _turn_on()
    return Emulator()


def _turn_on() -> None:
    # An older torch crashes unless Python keeps a reference to the dispatch mode.
    process.function_mode, process.dispatch_mode = SurfaceMode(), PlacementMode()
    for part in (queries, streams, generators, legacy_types, gradients, checkpoints, parallel, code_paths):
        part.install()
    _follow_threads()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)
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


def _note_fork() -> None:
    process.in_bad_fork = process.initialized or process.driver_loaded
