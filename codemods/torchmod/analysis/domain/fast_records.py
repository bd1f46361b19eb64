"""Value objects that the interpreter makes by the million, and memory for the functions of them."""

from collections import namedtuple
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, cast, dataclass_transform

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_MEMO_SIZE = 2048
_memos: list[Any] = []


@dataclass_transform(frozen_default=True)
def record(cls: type[T]) -> type[T]:
    """Like a frozen dataclass, but a tuple underneath, so that hashing and comparing run no Python.

    The tuple ends with the name of its class, which keeps records of different classes unequal.
    """
    names, body = list(cls.__annotations__), dict(vars(cls))
    defaults = [body.pop(name) for name in names if name in body]
    base = namedtuple("Record", [*names, "record"], defaults=[*defaults, cls.__name__])  # type: ignore[misc]
    del body["__dict__"], body["__weakref__"]
    return cast(type[T], type(cls.__name__, (base,), body | {"__slots__": ()}))


if TYPE_CHECKING:
    from dataclasses import replace as replace
else:

    def replace(original: Any, /, **changes: Any) -> Any:
        """`dataclasses.replace` for a record."""
        return tuple.__new__(type(original), map(changes.get, original._fields, original))


def memo(function: F) -> F:
    """Keeps the latest results of a function that depends on its arguments alone. Never change a result."""
    _memos.append(remembering := lru_cache(_MEMO_SIZE)(function))
    return cast(F, remembering)


def clear_memos() -> None:
    """Their arguments keep whole trees alive."""
    for function in _memos:
        function.cache_clear()
