"""The kinds of thing that an expression may be. A `Value` is a set of them."""

import ast
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from torchmod.analysis.program.scopes import Scope
from .fast_records import record
from .origins import ANYWHERE, Fixed, Origin, Origins

if TYPE_CHECKING:
    from .values import Value

SOME_RANK = -1
"""At least one dimension."""
ANY_RANK = -2
ANY_DTYPE = "unknown"
INTEGER = "some integer type"
Roles = frozenset[Literal["parameter", "plain"]]
PLAIN: Roles = frozenset({"plain"})


@record
class Float64:
    """The dtype that numpy and pandas give by default, and the expression where it entered torch."""

    entry: ast.expr | None = None


DType = str | Float64


@record
class Tensor:
    """All the tensors that a value may be, merged."""

    origins: Origins = ANYWHERE
    dtypes: frozenset[DType] = frozenset({ANY_DTYPE})
    ranks: frozenset[int] = frozenset({ANY_RANK})
    storage: frozenset[ast.AST] = frozenset()
    """The expressions that allocated the memory it may use."""
    grad: bool = True
    """It may carry a gradient."""
    roles: Roles = PLAIN

    def merge(self, other: "Tensor") -> "Tensor":
        if (
            other.origins <= self.origins
            and other.storage <= self.storage
            and other.dtypes <= self.dtypes
            and other.ranks <= self.ranks
            and other.roles <= self.roles
            and other.grad <= self.grad
        ):
            return self
        return Tensor(
            self.origins | other.origins,
            self.dtypes | other.dtypes,
            self.ranks | other.ranks,
            self.storage | other.storage,
            self.grad or other.grad,
            self.roles | other.roles,
        )


@record
class Unknown:
    """Anything at all. Should it turn out to be a tensor, the fields say what is known of it."""

    origin: Origin = Fixed.UNKNOWN
    grad: bool = True
    """False for a part of a loader's batch."""
    intact: bool = False
    """It is a tensor just if the argument that `origin` names is one: it is no mere part of that."""


class Plain(Enum):
    INT = "int"
    FLOAT = "float"
    BOOL = "bool"
    TEXT = "text"
    SIZE = "torch.Size"
    SHAPE = "a torch.Size or a tuple, depending on whose `.shape` it is"
    INTS = "a tuple of ints"
    STORAGE = "a tensor's storage"
    UNBOUND = "a variable that may not have been assigned"
    OTHER = "an object of no interest"

    __hash__ = object.__hash__  # Enum's own is written in Python.


@record
class Const:
    value: bool | int | str | None
    kind: Plain
    """Keeps `True` apart from `1`."""


@record
class Flag:
    """A truth value that can switch CUDA on and off."""

    checked: bool
    """It is true only where CUDA is available."""
    default: bool | None
    """Its value on a machine with a GPU when no option is given, if that is known."""
    exact: bool = False
    """It is `torch.cuda.is_available()` and nothing more."""


@record
class Device:
    """A `torch.device`, or a string that names one."""

    node: ast.expr
    cuda: bool
    indexed: bool = False
    """It may be another GPU than the first."""
    text: bool = True


@record
class DeviceOf:
    origin: Origin


@record
class TensorType:
    """`torch.FloatTensor` and its kin, and the node that named it."""

    name: str
    cuda: bool
    node: ast.AST


@record
class Array:
    kind: Literal["ndarray", "frame"]
    dtype: DType


@record
class Foreign:
    """A module, class or function from outside the project, by its canonical dotted name."""

    name: str


@record
class Package:
    """A module or package of the project."""

    path: Path


@record
class Class:
    scope: Scope


@record
class Object:
    """An instance of a class of the project, or of a foreign class that the analysis knows."""

    cls: Scope | str
    site: ast.AST | None = None
    origin: Origin = Fixed.BUILT
    """Where its parameters are, if it is a module."""


@record
class Function:
    scope: Scope
    bound: "Object | Class | None" = None


@record
class Container:
    """A mutable collection, an iterator or a named tuple. The heap holds the items, under its site."""

    kind: Literal["list", "dict", "set", "iterator", "record"]
    site: ast.AST


@record
class Tuple:
    items: tuple["Value", ...]


Atom = (
    Unknown
    | Plain
    | Const
    | Flag
    | Device
    | DeviceOf
    | TensorType
    | Array
    | Foreign
    | Package
    | Class
    | Object
    | Function
    | Container
    | Tuple
)
