"""What a run does, with one class for each kind of fixture.

`Job.task` names a class of this module and gives its fields. The other half of each kind, which asks for the
task, is in `verify/execution/fixture_specs.py`.
"""

import ast
import builtins
import importlib
import os
import sys
from dataclasses import dataclass
from typing import Any, ClassVar

from .emulator import Emulator
from .invocation import Kind
from .models.attempts import Bench, mark_lines
from .models.definitions import Loader, definitions_only
from .models.exercise import STAGES, Exercise, call_fixture
from .models.recipes import RecipeFinder
from .models.stand_ins import Missing
from .protocol import Job, Recipe
from .recording.recorder import Recorder
from .recording.work import mark_tries
from .script import run_program
from .switches import with_mps


@dataclass
class Task:
    """It is made in every process of a run, and `run` is called in the first."""

    job: Job
    recorder: Recorder
    emulator: Emulator | None

    is_compared: ClassVar[bool] = True
    """Its values are recorded, to be compared with those of another run."""
    largest_tensor: ClassVar[int | None] = None
    """In bytes. Allocating a larger one raises `MemoryError`."""

    def adapt(self, tree: ast.Module, path: str) -> ast.Module:
        """The code to run for one of the user's files, whose probes are already in `tree`."""
        return mark_tries(tree, path)

    def run(self) -> None:
        raise NotImplementedError


@dataclass
class RunProgram(Task):
    """Its fields are those of an `Invocation`."""

    kind: Kind
    program: str
    args: list[str]

    def run(self) -> None:
        if self.program.lower().endswith(".ipynb"):
            vars(builtins).update(display=print, get_ipython=lambda: None)
        run_program(self.kind, self.program, with_mps(self.args) if "mps" in self.job.device else self.args)


@dataclass
class _ModelTask(Task):
    """It loads only the definitions in the user's modules, since importing one in full may start training."""

    def __post_init__(self) -> None:
        self.loader = Loader(self.job, self.recorder)

    def adapt(self, tree: ast.Module, path: str) -> ast.Module:
        return definitions_only(tree)

    def _start(self, *, confined: bool) -> None:
        """Code that is `confined` may not use the network, start a program or write outside the copy."""
        sys.argv[:] = [self.job.file]
        sys.path.insert(0, self.job.cwd)
        self.loader.restraint.confined = confined

    def _exercise(self, build: Any, stages: list[str]) -> None:
        Exercise(*call_fixture(build)).run(stages)
        if self.loader.uses:
            raise Missing(self.loader.uses[0])


@dataclass
class CallFunction(_ModelTask):
    """Trains the model that a function of the fixtures file returns. That file is loaded in full."""

    function: str

    def adapt(self, tree: ast.Module, path: str) -> ast.Module:
        return tree if path == os.path.realpath(self.job.file) else definitions_only(tree)

    def run(self) -> None:
        self._start(confined=False)
        module = importlib.import_module(os.path.splitext(self.job.file)[0])
        self._exercise(getattr(module, self.function), list(STAGES))


@dataclass
class ExerciseModel(_ModelTask):
    """Trains the model that the function in `source` returns."""

    source: str
    stages: list[str]

    def run(self) -> None:
        self._start(confined=True)
        scope: dict[str, Any] = {}
        exec(self.source, scope)
        _, build = scope.popitem()
        self._exercise(build, self.stages)


@dataclass
class SearchModels(_ModelTask):
    """Records a `Recipe` for each class: how to build and call it, or why no way was found."""

    requests: list[dict[str, Any]]

    is_compared = False
    largest_tensor = 1 << 30

    def adapt(self, tree: ast.Module, path: str) -> ast.Module:
        return definitions_only(mark_lines(tree))

    def run(self) -> None:
        assert self.emulator is not None
        self._start(confined=True)
        bench = Bench(self.recorder.places, self.loader, self.emulator)
        finder = RecipeFinder(self.job, self.recorder.places, self.loader, bench)
        for request in self.requests:
            self.recorder.write(Recipe(request["number"], "begun"))
            self.recorder.write(finder.recipe(request))
