"""A CUDA device that computes on the CPU and enforces CUDA's placement rules. See docs/emulator.md."""

from .core.internals import UnsupportedTorch
from .core.state import Mismatch
from .installation import Emulator, install

__all__ = ["Emulator", "Mismatch", "UnsupportedTorch", "install"]
