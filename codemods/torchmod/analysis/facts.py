"""Everything that is known about one program, as the rules ask for it."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

from torchmod.progress import Progress, silent
from .devices.availability import Availability
from .devices.flags import Flags
from .devices.selection import Devices
from .domain.atoms import Foreign
from .domain.observed import Observed, Place, Seen, questions
from .domain.values import UNKNOWN
from .inference import Program
from .placement.aliasing import Aliasing
from .placement.device_expressions import DeviceFinder
from .placement.leaves import LostLeaf, lost_leaf
from .placement.mismatch_solver import Mismatches, solve_mismatches
from .placement.move_planning import Moves
from .program.project import Project
from .program.scopes import File

T = TypeVar("T")


class Facts(Program):
    def __init__(
        self,
        project: Project,
        files: Sequence[File],
        target: str,
        seen: Mapping[ast.expr, frozenset[Seen]] | None = None,
        progress: Progress = silent,
    ) -> None:
        self.target = target
        super().__init__(project, files, seen or {}, progress)
        self.editable = set(project.given).intersection(files)
        self.devices = Devices(self)
        self.aliasing = Aliasing(self, self.devices.order)
        self._derived: dict[object, Any] = {}

    def derived(self, analysis: Callable[["Facts"], T]) -> T:
        """The result of a rule's own analysis, which is run once for each program."""
        if analysis not in self._derived:
            self._derived[analysis] = analysis(self)
        return cast(T, self._derived[analysis])

    @cached_property
    def questions(self) -> dict[Place, ast.expr]:
        """The expressions whose values a run could tell."""
        return dict(questions(self.evidence, self.editable))

    def informed(self, observed: Observed) -> "Facts | None":
        """The facts once a run has answered some of the questions; None if it answered none."""
        asked = self.questions.items() if observed else ()
        seen = {node: observed[place] for place, node in asked if observed.get(place)}
        if not seen:
            return None
        informed = Facts(self.project, self.files, self.target, seen)
        # Fixes from both will share one file, and so its definitions.
        informed.devices.users = self.devices.users
        return informed

    def nodes(self, *kinds: type[ast.AST]) -> list[ast.AST]:
        return [
            node for file in self.files if file in self.editable for kind in kinds for node in file.all(kind)
        ]

    def own(self, *groups: Iterable[ast.AST]) -> list[ast.AST]:
        """Those of these nodes that are in a file that may be edited."""
        return [node for nodes in groups for node in nodes if self.file(node) in self.editable]

    def naming(self, prefix: str) -> list[ast.AST]:
        """The names, attributes and imports that may stand for a foreign name with this beginning."""
        return [node for name, nodes in self._foreign.items() if name.startswith(prefix) for node in nodes]

    @cached_property
    def _foreign(self) -> dict[str, list[ast.AST]]:
        found: dict[str, list[ast.AST]] = {}
        values = self.evidence.values
        for node in self.nodes(ast.Name, ast.Attribute, ast.alias):
            for atom in values.get(node, UNKNOWN).atoms:
                if type(atom) is Foreign:
                    found.setdefault(atom.name, []).append(node)
        return found

    def lost_leaf(self, move: ast.Call) -> LostLeaf | None:
        return lost_leaf(self, self.aliasing, move)

    @cached_property
    def mismatches(self) -> Mismatches:
        return solve_mismatches(self, self.devices, self.aliasing, self.editable)

    @cached_property
    def moves(self) -> Moves:
        finder = DeviceFinder(self, self.devices, self.mismatches.placement)
        return Moves(self, self.devices, self.aliasing, self.mismatches, finder)

    @cached_property
    def availability(self) -> Availability:
        return Availability(self, self.target)

    @cached_property
    def flags(self) -> Flags:
        return Flags(self, self.availability, self.devices.definitions)
