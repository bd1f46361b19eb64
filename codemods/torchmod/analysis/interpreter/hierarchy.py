"""The class hierarchy of one program: what each class inherits from, and which are constructed."""

import ast
from collections import defaultdict

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Class, Foreign
from torchmod.analysis.domain.heap import Cell, Heap
from torchmod.analysis.domain.values import Value
from torchmod.analysis.program.scopes import Scope

UNKNOWN_BASE = "?"


class ClassHierarchy:
    """A class of the project is its `Scope`, and a foreign one its dotted name.

    Bases are expressions, so they are read from the heap and become known as the interpreter runs.
    """

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self.instances: defaultdict[Scope, set[Scope]] = defaultdict(set)
        """For each class, the classes at or below it that were constructed."""
        self._mros: dict[Scope, list[Scope | str]] = {}
        self._drafts: dict[Scope, tuple[list[Scope | str], dict[Cell, Value]]] = {}
        self._layers: dict[Scope | str, str | None] = {}

    def mro(self, cls: Scope) -> list[Scope | str]:
        """The classes in which an attribute is looked up: the project's, and foreign ones by name."""
        if cls in self._mros:
            return self._mros[cls]
        # While a base is not known yet, whoever asks depends on the cells of all of them.
        order, cells = self._drafts.get(cls, ([], {}))
        if order and all(self._heap.read(cell) is base for cell, base in cells.items()):
            return order
        return self._find_mro(cls, (), {})

    def _find_mro(self, cls: Scope, below: tuple[Scope, ...], cells: dict[Cell, Value]) -> list[Scope | str]:
        if cls in self._mros:
            return self._mros[cls]
        assert isinstance(cls.node, ast.ClassDef)
        found: list[Scope | str] = [cls]
        settled = True
        for index in range(len(cls.node.bases)):
            base = cells["base", cls, index] = self._heap.read(("base", cls, index))
            settled &= bool(base)
            parents = [atom.scope for atom in base.each(Class)]
            for parent in sorted(parents, key=lambda scope: (scope.name, scope.position)):
                if parent is not cls and parent not in below:
                    found += self._find_mro(parent, (*below, cls), cells)
                    settled &= parent in self._mros
            found += sorted(atom.name for atom in base.each(Foreign) if atom.name != "builtins.object")
            if base and not parents and not base.each(Foreign):
                found.append(UNKNOWN_BASE)
        order = list(dict.fromkeys(reversed(found)))[::-1]
        if settled:
            self._mros[cls] = order
        elif not below:
            self._drafts[cls] = order, cells
        return order

    def definer(self, cls: Scope | str, name: str, after: Scope | None = None) -> Scope | None:
        """The class of the project that gives `cls` this member."""
        if isinstance(cls, str):
            return None
        order = self.mro(cls)
        if after and after in order:
            order = order[order.index(after) + 1 :]
        for base in order:
            if isinstance(base, Scope) and name in base.bindings:
                return base
        return None

    def foreign_bases(self, cls: Scope | str) -> list[str]:
        return [base for base in self.mro(cls) if isinstance(base, str)] if isinstance(cls, Scope) else [cls]

    def layer(self, cls: Scope | str) -> str | None:
        """The torch layer that a class is or extends, `Module` included."""
        if cls in self._layers:
            return self._layers[cls]
        found = next(filter(None, map(torch_api.layer_name, self.foreign_bases(cls))), None)
        if isinstance(cls, str) or cls in self._mros:
            self._layers[cls] = found
        return found

    def is_lightning(self, cls: Scope | str) -> bool:
        return bool(torch_api.LIGHTNING_MODULES.intersection(self.foreign_bases(cls)))

    def is_autograd_function(self, cls: Scope | str) -> bool:
        return bool(torch_api.AUTOGRAD_FUNCTIONS.intersection(self.foreign_bases(cls)))

    def is_dataset(self, cls: Scope) -> bool:
        return bool(torch_api.DATASETS.intersection(self.foreign_bases(cls)))
