"""Gives every run the same random numbers and the same clock."""

import functools
import random
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch

from .places import Places

SEED = 0
TICK = 0.0125
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")


def seed_everything() -> None:
    """Seeds the global generators, and those that would otherwise take a seed from the system."""
    entropy = random.Random(SEED)
    seed: Callable[..., None] = random.Random.seed

    def repeatable_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        # Temporary files need names that differ between the processes of a run.
        fresh = a is None and sys._getframe(2).f_globals.get("__name__") != "tempfile"
        seed(self, entropy.getrandbits(64) if fresh else a, version)

    def reseed_torch() -> int:
        return torch.manual_seed(entropy.getrandbits(32)).initial_seed()

    random.Random.seed = repeatable_seed  # type: ignore[method-assign]
    random.seed = functools.partial(repeatable_seed, random._inst)
    random.seed(SEED)
    torch.seed = torch.random.seed = reseed_torch
    torch.manual_seed(SEED)
    if "numpy" in sys.modules:
        import numpy.random

        vars(numpy.random.bit_generator)["randbits"] = entropy.getrandbits
        numpy.random.seed(SEED)


def fix_clock(places: Places, start: float) -> None:
    """For the user's code, time passes only when it is read or slept.

    Printed timings, seeds taken from the time and loops that run for a while then agree between a
    fast run and a slow one. Libraries keep the real clock, which their timeouts need.
    """
    elapsed = 0.0
    sleep = time.sleep

    def read(real: Callable[[], float], unit: int) -> float:
        nonlocal elapsed
        if not places.owns(sys._getframe(1)):
            return real()
        elapsed += TICK
        return start + elapsed if unit == 1 else int((start + elapsed) * unit)

    def counted_sleep(seconds: float) -> None:
        nonlocal elapsed
        if places.owns(sys._getframe(1)):
            elapsed += seconds
        sleep(seconds)

    # Like the built-in that it replaces, a static method stays unbound when a class holds it.
    for clock in _CLOCKS:
        for name, unit in ((clock, 1), (f"{clock}_ns", 10**9)):
            setattr(time, name, staticmethod(functools.partial(read, getattr(time, name), unit)))
    vars(time)["sleep"] = staticmethod(counted_sleep)
    timeit.default_timer = time.perf_counter
