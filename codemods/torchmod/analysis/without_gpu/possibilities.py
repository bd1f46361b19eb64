"""The concrete values that an expression may have, and Python's operations on them."""

import ast
import operator
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from enum import Enum
from itertools import product
from typing import Any

from torchmod.analysis.domain.fast_records import record

_MOST_VALUES = 8
_LARGEST = 200


class Mark(Enum):
    UNKNOWN = "a value that the source does not tell"
    HARDWARE = "as a source: what the machine has, or where a tensor is"

    __hash__ = object.__hash__  # Enum's own is written in Python.


@dataclass(frozen=True)
class TorchDevice:
    """A `torch.device`. As in torch, it is equal to no string."""

    name: str

    def __str__(self) -> str:
        return self.name


@record
class Possible:
    """For `args.gpu >= 0` after `add_argument("--gpu", default=0)`, the value True, from that option."""

    values: frozenset[Hashable] = frozenset()
    """Constants, with a tuple for any list. There are none for a variable that is never assigned."""
    sources: frozenset[Hashable] = frozenset()
    """What decided them: an option, a parameter or a constant, the name of a setting, or the hardware."""

    def __or__(self, other: "Possible") -> "Possible":
        if self is UNSET and len(other.values) <= _MOST_VALUES:
            return other
        values = self.values | other.values
        return Possible(
            values if len(values) <= _MOST_VALUES else UNKNOWN.values, self.sources | other.sources
        )

    @property
    def is_known(self) -> bool:
        return bool(self.values) and Mark.UNKNOWN not in self.values

    @property
    def is_hardware(self) -> bool:
        return Mark.HARDWARE in self.sources

    @property
    def truth(self) -> bool | None:
        """The outcome of a test of it, if there is only one."""
        outcomes = set(map(bool, self.values))
        return outcomes.pop() if self.is_known and len(outcomes) == 1 else None

    def may_be(self, truth: bool) -> bool:
        """Whether one of the values that are known gives a test this outcome."""
        return any(value is not Mark.UNKNOWN and bool(value) is truth for value in self.values)

    def having(self, sources: Iterable[Hashable]) -> "Possible":
        more = self.sources.union(sources)
        return Possible(self.values, more) if len(more) > len(self.sources) else self


def exactly(value: Hashable, *sources: Hashable) -> Possible:
    return Possible(frozenset({value}), frozenset(sources))


def either(parts: Iterable[Possible]) -> Possible:
    found = UNSET
    for part in parts:
        found |= part
    return found


UNSET = Possible()
UNKNOWN = exactly(Mark.UNKNOWN)
OFF = exactly(False, Mark.HARDWARE)


def compute(function: Callable[..., Hashable], *operands: Possible) -> Possible:
    """The function's results for all combinations of the operands' values."""
    found = UNSET if all(operand.values for operand in operands) else UNKNOWN
    for values in product(*(operand.values for operand in operands)):
        try:
            found |= UNKNOWN if Mark.UNKNOWN in values else exactly(_bounded(function(*values)))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            found |= UNKNOWN
    # What is unknown in `step % size` is the step, wherever the size came from.
    deciding = [operand for operand in operands if not operand.is_known] or operands
    return found.having(source for operand in deciding for source in operand.sources)


def _bounded(value: Hashable) -> Hashable:
    """A few lines of `a = a + a` would fill the memory."""
    size = (
        len(value) if isinstance(value, str | tuple) else value.bit_length() if isinstance(value, int) else 0
    )
    return value if size <= _LARGEST else Mark.UNKNOWN


def items(sequence: Possible) -> Possible:
    found = (
        either(map(exactly, value)) if isinstance(value, tuple) else UNKNOWN for value in sequence.values
    )
    return either(found).having(sequence.sources)


def is_device(value: object) -> bool:
    return isinstance(value, str | TorchDevice) and str(value).partition(":")[0] in ("cpu", "cuda")


def _of_numbers(function: Callable[[Any, Any], Hashable]) -> Callable[[Any, Any], Hashable]:
    """`[0] * n` could fill the memory."""
    return lambda a, b: function(a, b) if {type(a), type(b)} <= {bool, int, float} else Mark.UNKNOWN


def _equals(first: Any, second: Any) -> Hashable:
    is_same_length = isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second)
    return Mark.UNKNOWN if is_same_length and Mark.UNKNOWN in (*first, *second) else first == second


def _negated(test: Callable[[Any, Any], Hashable]) -> Callable[[Any, Any], Hashable]:
    return lambda *sides: found if (found := test(*sides)) is Mark.UNKNOWN else not found


def _contains(item: Any, whole: Any) -> Hashable:
    return item in whole or (isinstance(whole, tuple) and Mark.UNKNOWN in whole and Mark.UNKNOWN)


def _range(*bounds: int) -> Hashable:
    return Mark.UNKNOWN if range(*bounds)[_MOST_VALUES:] else tuple(range(*bounds))


def _device(name: Any, index: Any = None) -> TorchDevice:
    if isinstance(name, int):
        name, index = "cuda", name
    return TorchDevice(str(name) if index is None else f"{name}:{index}")


OPERATORS: dict[type, Callable[..., Hashable]] = {
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _of_numbers(operator.mul),
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Eq: _equals,
    ast.NotEq: _negated(_equals),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: _contains,
    ast.NotIn: _negated(_contains),
}
FUNCTIONS: dict[str, Callable[..., Hashable]] = {
    **{f"builtins.{kind.__name__}": kind for kind in (bool, int, float, str)},
    "builtins.len": len,
    "builtins.min": min,
    "builtins.max": max,
    "builtins.list": tuple,
    "builtins.tuple": tuple,
    "builtins.range": _range,
    "torch.device": _device,
}
METHODS: dict[str, Callable[..., Hashable]] = {
    **{name: getattr(str, name) for name in ("startswith", "strip", "lower", "replace", "format")},
    "split": lambda *given: tuple(str.split(*given)),
}
