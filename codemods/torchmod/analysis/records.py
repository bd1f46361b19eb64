"""Value objects that the interpreter makes by the million."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def record(cls: type[T]) -> type[T]:
    """A dataclass that mypy keeps frozen. Freezing it at run time makes each one much slower to build."""
    return dataclass(slots=True, unsafe_hash=True)(cls)


if TYPE_CHECKING:
    from dataclasses import replace as replace
else:

    def replace(original: Any, /, **changes: Any) -> Any:
        """`dataclasses.replace` for a record, without its checks."""
        return type(original)(
            *[changes[n] if n in changes else getattr(original, n) for n in original.__slots__]
        )
