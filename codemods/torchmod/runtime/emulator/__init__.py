"""A CUDA device that computes on the CPU and enforces CUDA's placement rules. See docs/emulator.md."""

from .installation import Emulator, install
from .internals import UnsupportedTorch
from .state import Mismatch

__all__ = ["Emulator", "Mismatch", "UnsupportedTorch", "install"]
