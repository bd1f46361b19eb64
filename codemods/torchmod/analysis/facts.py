"""Everything that is known about one program. A rule asks this, and no other part of the analysis."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar, cast

from torchmod.progress import Progress, silent
from .conditions import cuda_switches, device_branches, guards
from .devices import assignments, cuda_tests, literals, naming
from .devices.availability import Availability
from .devices.choice import Questions
from .devices.flags import Flags
from .devices.selection import Devices
from .domain.atoms import Foreign
from .domain.crashes import Crash, crashes_in
from .domain.observed import Observed, Place, Seen, questions
from .inference import Program
from .placement.aliasing import Aliasing
from .placement.device_expressions import DeviceFinder
from .placement.folding import Folding
from .placement.leaves import LostLeaf, lost_leaf
from .placement.mismatch_solver import Mismatches, Solver
from .placement.modules.strays import Stray, StrayFinder
from .placement.move_planning import Moves
from .placement.obedience import Obedience
from .program.project import Project
from .program.scopes import File, Scope
from .without_gpu import probes, stores

T = TypeVar("T")


class Facts(Program):
    """What a rule gets. For this program,

        model = nn.Linear(3, 1).cuda()
        loss = model(torch.ones(3)).sum()

    with `<code>` standing for the `ast` node of that code:

        facts.callee(<torch.ones(3)>)            "torch.ones"
        facts.value(<loss>).tensor.ranks         {0}
        facts.mismatches.sites                   has <torch.ones(3)>, which must be made on the GPU
        facts.moves.device(<...cuda()>)          the `device` that its fix should name

    `Program` has the questions about nodes, values, classes and calls. Those about devices are here.
    The larger analyses run when they are first asked for.
    """

    def __init__(
        self,
        project: Project,
        files: Sequence[File],
        target: str,
        seen: Mapping[ast.expr, frozenset[Seen]] | None = None,
        progress: Progress = silent,
        is_selected: Callable[[str, File], bool] = lambda rule, file: True,
    ) -> None:
        """Other rules count on the fixes of `cuda-flag` and `cuda-literal` where those are selected."""
        super().__init__(project, files, seen or {}, progress)
        self.target = target
        """`"cuda"`, or `"accelerator"` for any GPU."""
        self.editable = set(project.given).intersection(files)
        self.devices = Devices(self, self._device_questions)
        self.aliasing = Aliasing(self, self.devices.order)
        self.is_selected = is_selected
        self._derived: dict[object, Any] = {}
        self.scenes: list[Crash] = []
        """What each watched run saw. One that got through after a repair has no `error`."""

    def derived(self, analysis: Callable[["Facts"], T]) -> T:
        """The result of a rule's own analysis, which is run once for each program."""
        if analysis not in self._derived:
            self._derived[analysis] = analysis(self)
        return cast(T, self._derived[analysis])

    # Finding nodes

    def nodes(self, *kinds: type[ast.AST]) -> list[ast.AST]:
        """The nodes of exactly these types, in the files that may be edited."""
        files = (file for file in self.files if file in self.editable)
        return [node for file in files for kind in kinds for node in file.all(kind)]

    def references_to(self, prefix: str) -> list[ast.AST]:
        """The names, attributes and imports that may stand for a foreign name with this beginning."""
        return [node for name, nodes in self._foreign.items() if name.startswith(prefix) for node in nodes]

    def readers(self, target: ast.AST) -> list[ast.expr]:
        """Every expression that may read what is stored in a variable, parameter or attribute."""
        return assignments.readers(self, target)

    def reads_of_member(self, name: str) -> list[ast.expr]:
        """Every `owner.name`, `owner["name"]` and `owner.get("name")`, on whatever owner."""
        return cuda_tests.member_reads(self).get(name, [])

    def assigned(self, node: ast.expr) -> list[ast.expr]:
        """The expressions that a name or an attribute may have its value from."""
        return list(assignments.assigned(self, node))

    def final_readers(self, target: ast.AST) -> list[ast.expr]:
        """The same, followed through assignments and into the project's functions."""
        return list(assignments.final_readers(self, target))

    def defaults(self, function: Scope) -> dict[ast.arg, ast.expr]:
        return stores.defaults(function)

    def option(self, node: ast.expr) -> ast.Call | None:
        """For `args.lr`, the call `parser.add_argument("--lr")`."""
        return assignments.option(self, node)

    def whole_name(self, literal: ast.expr) -> ast.expr:
        """For the string in `"cuda:%d" % index`, the whole expression."""
        return literals.whole_name(self, literal)

    def is_unused_import(self, alias: ast.alias) -> bool:
        return naming.is_unused_import(self, alias)

    # The code around a node

    def conditions(self, node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
        """The tests that decide whether the node runs, innermost first, and the outcome each must have."""
        return cuda_switches.conditions(self, node)

    def is_gpu_probe(self, node: ast.AST) -> bool:
        """Whether a `try` may count on it to raise where there is no GPU."""
        return probes.is_gpu_probe(self, node)

    def is_under_no_grad(self, node: ast.AST) -> bool:
        return guards.is_under_no_grad(self, node)

    def is_message(self, node: ast.AST) -> bool:
        """Whether it is a call that prints, logs or warns."""
        return device_branches.is_message(self, node)

    @cached_property
    def availability(self) -> Availability:
        """What runs on a machine with no GPU."""
        names = [name for name in self.devices.literals if self.is_selected("cuda-literal", self.file(name))]
        return Availability(self, self.flags, names, self.devices, self.target)

    @cached_property
    def flags(self) -> Flags:
        """The switches that turn CUDA on with no check."""
        return Flags(self, self.devices.definitions, partial(self.is_selected, "cuda-flag"))

    # Where tensors are

    @cached_property
    def mismatches(self) -> Mismatches:
        """The CPU tensors that are used with GPU tensors, and how to get each there."""
        return Solver(self, self.devices, self.aliasing, self.editable).solve()

    @cached_property
    def moves(self) -> Moves:
        """For code that puts something on CUDA, the device to use instead."""
        finder = DeviceFinder(self, self.devices, self.mismatches.placement)
        return Moves(self, self.devices, self.aliasing, self.mismatches, finder, self._obedience)

    @cached_property
    def folding(self) -> Folding:
        """Which `if`s around moves can go."""
        return Folding(self, self.devices, self.moves, self.mismatches.placement, self.needs_no_fix)

    def needs_no_fix(self, move: ast.AST) -> bool:
        """Whether a move to CUDA runs on CUDA only."""
        return self.availability.runs_without_cuda(move) is False

    @cached_property
    def _obedience(self) -> Obedience:
        return Obedience(self, self.devices)

    def _device_questions(self) -> Questions:
        known = self._obedience
        return Questions(self.needs_no_fix, known.at_hand, known.is_split_without, known.meeting_unguarded)

    @cached_property
    def stray_modules(self) -> dict[ast.AST, Stray]:
        """The modules that are on the CPU when they are needed on the GPU, by the node to report."""
        return StrayFinder(self, self.devices, self.mismatches).find()

    def lost_leaf(self, move: ast.Call) -> LostLeaf | None:
        """For `nn.Parameter(t).cuda()` and the like, whose result is a copy that is not trained."""
        return lost_leaf(self, self.aliasing, move)

    # What a run can add

    @cached_property
    def questions(self) -> dict[Place, ast.expr]:
        """The expressions whose values a run could tell."""
        return dict(questions(self.evidence, self.editable))

    def crashes(self, pattern: str) -> dict[ast.AST, Crash]:
        """Where runs stopped at an error in which this regular expression is found. Empty without a run."""
        return {crash.node: crash for crash in self.scenes if re.search(pattern, crash.error)}

    def informed(self, observed: Observed) -> "Facts | None":
        """The facts once a run has crashed here or answered some of the questions; otherwise None."""
        if not observed:
            return None
        seen = {
            node: values
            for place, node in self.questions.items()
            if (values := frozenset(each for each in observed.get(place, ()) if isinstance(each, Seen)))
        }
        crashes = list(crashes_in(self.files, observed))
        if not (seen or crashes):
            return None
        informed = Facts(self.project, self.files, self.target, seen, is_selected=self.is_selected)
        informed.scenes = crashes
        return informed

    @cached_property
    def _foreign(self) -> dict[str, list[ast.AST]]:
        found: dict[str, list[ast.AST]] = {}
        for node in self.nodes(ast.Name, ast.Attribute, ast.alias):
            for atom in self.evidence.value(node).each(Foreign):
                found.setdefault(atom.name, []).append(node)
        return found
