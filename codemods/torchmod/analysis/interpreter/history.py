"""The variables of a scope as each of its statements begins, kept as what changed from one to the next."""

import ast
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import cached_property
from operator import itemgetter

from torchmod.analysis.domain.atoms import Device
from torchmod.analysis.domain.values import NOTHING, Value


class History:
    def __init__(self) -> None:
        self._times: dict[ast.AST, int] = {}
        self._changes: dict[str, list[tuple[int, Value]]] = {}
        self._last: dict[str, Value] = {}
        self._now = 0

    def note(self, statement: ast.stmt, variables: Mapping[str, Value], changed: Iterable[str]) -> None:
        """Only those in `changed` may differ from the last note. In a loop, the last pass counts."""
        self._times[statement] = self._now = self._now + 1
        for name in changed:
            if (held := variables.get(name, NOTHING)) is not self._last.get(name, NOTHING):
                self._last[name] = held
                self._changes.setdefault(name, []).append((self._now, held))

    def value(self, name: str, statement: ast.stmt) -> Value:
        changes = self._changes.get(name, [])
        count = bisect_right(changes, self._times.get(statement, 0), key=itemgetter(0))
        return changes[count - 1][1] if count else NOTHING

    @cached_property
    def devices(self) -> list[str]:
        """The variables that surely hold a device at some time."""
        changes = self._changes.items()
        return sorted(name for name, values in changes if any(held.only(Device) for _, held in values))
