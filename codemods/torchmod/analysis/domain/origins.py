"""Why a value is where it is. The interpreter records origins; `placement` works out the devices."""

import ast
from collections.abc import Hashable
from enum import Enum

from .fast_records import record


class Fixed(Enum):
    CPU = "put on the host on purpose"
    BUILT = "a module, parameter or buffer as it was built: it follows the module that owns it"
    FOLLOWS = "a module's input or weights: on whichever device the module is run"
    UNKNOWN = "comes from code that is not followed"

    __hash__ = object.__hash__  # Enum's own is written in Python.


@record
class Made:
    """Made on the host by this expression, because nobody said otherwise."""

    node: ast.expr


@record
class Moved:
    """Put on the accelerator, or on the device that the program chose, by this expression."""

    node: ast.expr


@record
class Given:
    """Wherever the caller's argument is."""

    parameter: ast.arg


@record
class Combined:
    """Wherever the operands of one operation end up. One node may stand for several operations."""

    node: ast.AST
    operation: Hashable


@record
class Returned:
    """Wherever one part of a function's result is, for the arguments of this call."""

    call: ast.AST
    function: ast.AST
    part: tuple[int, ...]


Origin = Fixed | Made | Moved | Given | Combined | Returned
Origins = frozenset[Origin]

NOWHERE: Origins = frozenset()
ON_CPU: Origins = frozenset({Fixed.CPU})
AS_BUILT: Origins = frozenset({Fixed.BUILT})
ANYWHERE: Origins = frozenset({Fixed.UNKNOWN})
