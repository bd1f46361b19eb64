"""One file per C++ rule. Files that start with `_` hold what the rules need."""

from .cuda_literal import cuda_literal
from .discarded_move import discarded_move
from .unregistered_modules import unregistered_modules

RULES = {
    "cuda-literal": cuda_literal,
    "discarded-move": discarded_move,
    "unregistered-modules": unregistered_modules,
}
"""Each has the name, and the page, of the Python rule for the same fault."""
