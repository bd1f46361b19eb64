"""A GPU that computes on the CPU, and enforces the rules of CUDA or of Apple's MPS. See docs/emulator.md."""

from .core.internals import UnsupportedTorch
from .core.state import Mismatch
from .installation import Emulator, install

__all__ = ["Emulator", "Mismatch", "UnsupportedTorch", "install"]
