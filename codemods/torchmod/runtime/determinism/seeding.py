"""Gives every run the same random numbers."""

import functools
import random
import sys
from collections.abc import Callable
from typing import Any

import torch

SEED = 0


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
