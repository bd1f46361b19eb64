"""The variables of a scope as each of its statements begins, kept as what changed from one to the next."""

import ast
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import compress
from operator import is_not, itemgetter

from torchmod.analysis.domain.atoms import Device
from torchmod.analysis.domain.values import NOTHING, Value


def differing(new: Mapping[str, Value], old: Mapping[str, Value]) -> Iterator[str]:
    """The names whose values are not the very same in `old`. A script has many, so this runs no Python."""
    return compress(new, map(is_not, new.values(), map(old.get, new)))


class History:
    def __init__(self) -> None:
        self._times: dict[ast.AST, int] = {}
        self._changes: dict[str, list[tuple[int, Value]]] = {}
        self._last: dict[str, Value] = {}
        self._now = 0

    def note(
        self, statement: ast.stmt, variables: Mapping[str, Value], assigned: Iterable[str] | None
    ) -> None:
        """`assigned` are all that changed since the last note, if known. In a loop, the last pass counts."""
        self._times[statement] = self._now = self._now + 1
        last = self._last
        changed = list(differing(variables, last)) if assigned is None else assigned
        for name in changed:
            if name in variables:
                last[name] = variables[name]
                self._changes.setdefault(name, []).append((self._now, last[name]))
        if len(last) > len(variables):
            for name in last.keys() - variables.keys():
                del last[name]
                self._changes[name].append((self._now, NOTHING))

    def value(self, name: str, statement: ast.stmt) -> Value:
        changes = self._changes.get(name, [])
        count = bisect_right(changes, self._times.get(statement, 0), key=itemgetter(0))
        return changes[count - 1][1] if count else NOTHING

    @cached_property
    def devices(self) -> list[str]:
        """The variables that surely hold a device at some time."""
        changes = self._changes.items()
        return sorted(name for name, values in changes if any(held.only(Device) for _, held in values))
