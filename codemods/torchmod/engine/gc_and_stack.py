"""What the analysis needs of the Python process: a deep stack, and no garbage collection."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from torchmod.analysis.domain.fast_records import clear_memos

_RECURSION_LIMIT = 20_000
"""Enough for the deepest code that `sources` lets in."""


@contextmanager
def deep_stack_without_gc() -> Iterator[None]:
    """Trees are large and hold no garbage, so collecting while they are built only costs time."""
    limit, collects = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.disable()
    try:
        yield
    finally:
        clear_memos()
        sys.setrecursionlimit(limit)
        if collects:
            gc.enable()


def free_analysed_programs() -> None:
    """Frees the programs that were analysed since the last time, which are all in the youngest generation."""
    clear_memos()
    gc.collect(0)
