"""The memory that all scopes share, and the worklist that runs them until it stops growing."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from .scopes import Scope
from .values import NOTHING, UNKNOWN, Value

Cell = tuple[str, Hashable, Hashable]
_DEEPEST_CALL = 12
_MOST_ATOMS = 16
"""A helper that the whole project calls would otherwise hand everything to everyone."""


class Heap:
    """Cells only grow. A scope that read a cell runs again when that cell changes."""

    def __init__(self, run: Callable[[Scope], None]) -> None:
        self._run = run
        self._cells: dict[Cell, Value] = {}
        self._readers: defaultdict[Cell, dict[Scope, None]] = defaultdict(dict)
        self._optional: set[Cell] = set()
        self._stale: dict[Scope, None] = {}
        self._running: list[Scope] = []
        self._full: set[Cell] = set()
        self.lost: list[Value] = []
        """What did not fit in a cell, and is no longer followed."""
        self.reached: set[Scope] = set()

    def read(self, cell: Cell, *, optional: bool = False) -> Value:
        """An `optional` cell may stay empty; any other is unknown if nothing ever writes it."""
        if self._running:
            self._readers[cell][self._running[-1]] = None
            if optional:
                self._optional.add(cell)
        return self._cells.get(cell, NOTHING)

    def peek(self, cell: Cell) -> Value:
        return self._cells.get(cell, NOTHING)

    def write(self, cell: Cell, value: Value) -> None:
        old = self._cells.get(cell, NOTHING)
        new = old | value
        if new is old:
            return
        if len(new.atoms) > _MOST_ATOMS or cell in self._full:
            self._full.add(cell)
            self.lost.append(Value(new.atoms - UNKNOWN.atoms))
            new = Value(UNKNOWN.atoms, new.tensor)
        if new != old:
            self._cells[cell] = new
            self._stale.update(self._readers.get(cell, {}))

    def enter(self, scope: Scope) -> None:
        """Runs a scope for the first time: now if the stack allows, and otherwise later."""
        if scope not in self.reached:
            self.reached.add(scope)
            self._stale[scope] = None
            if len(self._running) < _DEEPEST_CALL:
                self._execute(scope)

    def settle(self) -> None:
        while self._stale:
            self._execute(next(iter(self._stale)))

    def give_up(self, kind: str) -> bool:
        """Marks as unknown the cells of one kind that were read and never written."""
        empty = [
            c for c in self._readers if c[0] == kind and c not in self._cells and c not in self._optional
        ]
        for cell in empty:
            self.write(cell, UNKNOWN)
        return bool(empty)

    def _execute(self, scope: Scope) -> None:
        del self._stale[scope]
        self._running.append(scope)
        try:
            self._run(scope)
        finally:
            self._running.pop()
