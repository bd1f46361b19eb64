"""Why a value is where it is. The interpreter records origins; `placement` works out the devices.

    def shift(x):               # x: Given(x)
        ones = torch.ones(3)    # Made(<torch.ones(3)>)
        return x + ones         # Combined(<x + ones>, "add")

    a = load()                  # Fixed.UNKNOWN
    b = a.cuda()                # Moved(<a.cuda()>)
    c = shift(b)                # Returned(<shift(b)>, <def shift>, ())
    d = c.cpu()                 # Fixed.CPU

Since `shift` speaks only of its parameter, one summary of it serves callers on the CPU and on the GPU.
"""

import ast
from collections.abc import Hashable
from enum import Enum

from .fast_records import record


class Fixed(Enum):
    """An origin that no expression stands behind: `x.cpu()` is `CPU`, and `nn.Linear(2, 2)` is `BUILT`."""

    CPU = "put on the CPU on purpose"
    BUILT = "a module, parameter or buffer as it was built: it follows the module that owns it"
    FOLLOWS = "a module's input or weights: on whichever device the module is run"
    UNKNOWN = "comes from code that is not followed"

    __hash__ = object.__hash__  # Enum's own is written in Python.


@record
class Made:
    """Made on the CPU by this expression because no device was given, as by `torch.zeros(3)`."""

    node: ast.expr


@record
class Moved:
    """Put on the GPU, or on the device that the program chose, by this `x.cuda()` or `x.to(device)`."""

    node: ast.expr


@record
class Given:
    """Wherever the caller's argument is, as `x` is inside `def f(x)`."""

    parameter: ast.arg


@record
class Combined:
    """Wherever the operands of one operation end up, as for `a + b`. `Evidence.combinations` has them."""

    node: ast.AST
    operation: Hashable
    """Tells apart the operations that one node stands for, such as the layers of a `Sequential`."""


@record
class Returned:
    """Wherever a function's result is for the arguments of this call, as for `f(x)`."""

    call: ast.AST
    function: ast.AST
    part: tuple[int, ...]
    """Empty for the whole result. For an item of a tuple, its length and the index: `(2, 0)` in a pair."""


Origin = Fixed | Made | Moved | Given | Combined | Returned
Origins = frozenset[Origin]

NOWHERE: Origins = frozenset()
ON_CPU: Origins = frozenset({Fixed.CPU})
AS_BUILT: Origins = frozenset({Fixed.BUILT})
ANYWHERE: Origins = frozenset({Fixed.UNKNOWN})
