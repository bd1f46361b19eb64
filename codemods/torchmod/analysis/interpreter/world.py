"""The state that all scopes of one program share while it is interpreted."""

import ast
from collections.abc import Callable, Sequence

from torchmod.analysis.domain.atoms import Atom, Object
from torchmod.analysis.domain.evidence import Evidence
from torchmod.analysis.domain.heap import Heap, Reader
from torchmod.analysis.domain.observed import Sightings
from torchmod.analysis.domain.values import Value
from torchmod.analysis.program.index import SyntaxIndex
from torchmod.analysis.program.project import Project
from torchmod.analysis.program.scopes import File, Scope
from .hierarchy import ClassHierarchy


class Step(Reader):
    """What a statement started from when it last ran, and what it did to the variables."""

    __slots__ = ("assigned", "bound", "conditional", "fallback", "forgotten", "inputs", "result")
    inputs: tuple[Value | None, ...]
    conditional: bool
    fallback: bool
    forgotten: tuple[str, ...]
    bound: tuple[tuple[str, Value], ...]
    assigned: tuple[tuple[str, Value | None], ...]
    result: object


class World:
    def __init__(
        self, project: Project, files: Sequence[File], run: Callable[[Scope], None], seen: Sightings
    ) -> None:
        self.seen = seen
        """What a run saw at expressions of which the source says too little."""
        self.project = project
        self.files = files
        self.index = SyntaxIndex(files)
        self.heap = Heap(run)
        self.classes = ClassHierarchy(self.heap)
        self.evidence = Evidence()
        self.steps: dict[ast.stmt, Step] = {}
        self.escaped: set[Atom] = set()
        """What has been handed to code that the analysis does not follow."""


def heap_key(instance: Object) -> object:
    """Instances of a project class share their attributes; foreign objects are told apart by site."""
    return instance.cls if isinstance(instance.cls, Scope) else instance.site
