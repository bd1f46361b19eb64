"""Makes fixtures of a project's own modules, by having a run search for their arguments and inputs."""

import ast
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..analysis.project import Project
from ..rewrite.patch import Patch
from ..runtime.records import Crash, Recipe
from .call_sites import CallSites
from .crashes import describe_crash
from .model_classes import ModelClass, model_classes
from .results import Fixture
from .runs import Runner
from .scripts import FIXTURES_FILE, Script

_REMOTE_CAUSE = re.compile("[Dd]ouble|float64|[Bb]ool|Byte|uint8|the import of|was not run|inplace|in-place")


@dataclass
class Models:
    scripts: list[Script] = field(default_factory=list)
    skipped: list[Fixture] = field(default_factory=list)
    classes: dict[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)
    """For the name of each script, the file and name of every class that it calls."""


def discover_models(
    runner: Runner, patch: Patch, project: Project, written: set[str], progress: Callable[[int, int], None]
) -> Models:
    """`written` holds the names that the fixtures file uses: those classes are its business."""
    classes = [
        each
        for each in model_classes(project)
        if each.node.name not in written and each.file.path.name != FIXTURES_FILE
        if each.file.path.is_relative_to(runner.mirror.project)
    ]
    finder = _Finder(runner, patch, project, classes)
    by_folder = defaultdict(list)
    for number, each in enumerate(classes):
        by_folder[each.folders[0]].append(number)
    for numbers in by_folder.values():
        progress(len(finder.recipes), len(classes))
        finder.find(numbers[::-1])  # A whole model tends to come after its parts.
    return finder.models()


class _Finder:
    def __init__(self, runner: Runner, patch: Patch, project: Project, classes: Sequence[ModelClass]) -> None:
        self._runner, self._patch, self._project, self._classes = runner, patch, project, classes
        self._sites = CallSites()
        self.recipes: dict[int, tuple[Recipe, Patch]] = {}

    def find(self, numbers: list[int]) -> None:
        """In the original first: a search in rewritten code would steer clear of a wrong rewrite."""
        self._search(numbers, self._patch.only(()))
        repairs = self._patch.only(r for r in self._patch.rewrites if r.repairs or r.effect)
        self._search([number for number in numbers if self._is_mendable(number, repairs)], repairs)

    def models(self) -> Models:
        models = Models()
        found = {
            number: recipe for number, (recipe, _) in sorted(self.recipes.items()) if recipe.state == "found"
        }
        for number, (recipe, patch) in sorted(self.recipes.items()):
            model, name = self._classes[number], self._name(number)
            at = self._runner.at(recipe.crash.place, patch) if recipe.crash else ""
            error = recipe.crash.error if recipe.crash else ""
            if recipe.state == "found":
                notes = (f"{name} was not put through every stage, as the original fails{at}: {error}",)
                args, cpu_args = ((source, *recipe.stages) for source in (recipe.source, recipe.cpu_source))
                models.scripts.append(
                    Script(name, model.file.path, args, cpu_args, "model", notes * bool(error))
                )
                models.classes[name] = recipe.classes
            elif recipe.state == "stuck":
                identity = str(model.file.path), model.node.name
                owner = next((other for other in found if identity in found[other].classes), None)
                if owner is not None:
                    models.skipped.append(
                        Fixture(name, "skipped", f"it runs only as part of {self._name(owner)}")
                    )
                else:
                    reason = (
                        f"the best guess at its arguments fails{at}: {error}" if recipe.source else error + at
                    )
                    models.skipped.append(Fixture(name, "skipped", reason, template=recipe.source or None))
        return models

    def _is_mendable(self, number: int, repairs: Patch) -> bool:
        """A repair lies in the function that failed, or the error is of a kind whose cause lies elsewhere."""
        crash = self.recipes[number][0].crash
        if crash is None or not repairs.rewrites:
            return False
        file = self._project.files.get(Path(crash.place.path)) if crash.place else None
        if crash.place is None or file is None or _REMOTE_CAUSE.search(crash.error):
            return crash.place is not None or "import" in crash.error
        return any(
            node.lineno <= crash.place.line <= (node.end_lineno or 0)
            and node.lineno <= rewrite.span.line <= (node.end_lineno or 0)
            for rewrite in repairs.rewrites
            if rewrite.finding.path == file.path
            for node in file.all(ast.FunctionDef)
        )

    def _search(self, numbers: list[int], patch: Patch) -> None:
        """A class that kills the run or uses up its time costs only itself."""
        while numbers:
            leader = numbers[0]
            first = self._classes[leader].file.path
            name = os.path.relpath(first.parent, self._runner.root)
            request = (json.dumps([self._request(number) for number in numbers]),)
            script = Script(
                "models" if name == "." else f"models in {name}", first, request, request, "search"
            )
            run = self._runner.run(script, patch, "reference", self._patch)
            recipes = {recipe.number: recipe for recipe in run.trace.all(Recipe)}
            for number, recipe in (recipes or {n: Recipe(n, "begun") for n in numbers}).items():
                if recipe.state == "begun" and number != leader and run.trace.ending.how == "timeout":
                    continue  # The others took its time.
                if recipe.state == "begun":
                    recipe = Recipe(
                        number, "stuck", crash=Crash(f"building it {describe_crash(self._runner, run)}")
                    )
                if number not in self.recipes or _merit(recipe) > _merit(self.recipes[number][0]):
                    self.recipes[number] = recipe, patch
                numbers = [other for other in numbers if other != number]

    def _request(self, number: int) -> dict[str, object]:
        model, root = self._classes[number], self._runner.root
        # What lies nearest the class speaks first, and what imports it before what does not.
        files = sorted(
            self._project.files.values(),
            key=lambda file: (
                file is not model.file and model.file not in self._project.imported_by(file),
                -len(os.path.commonpath([file.path.parent, model.file.path.parent])),
                file.path,
            ),
        )
        defaults = {
            name: value for file in reversed(files) for name, value in self._sites.defaults(file).items()
        }
        sites = [
            site
            for file in files
            if file is model.file or not any(n.name == model.node.name for n in file.all(ast.ClassDef))
            for site in self._sites.of(model.node.name, file, defaults)
        ]
        return {
            "number": number,
            "name": model.node.name,
            "module": model.module,
            "file": os.path.relpath(model.file.path, root),
            "folders": [os.path.relpath(folder, root) for folder in model.folders],
            "sites": sorted(sites[:4], key=lambda site: list(site.values()).count(None)),
            "options": defaults,
        }

    def _name(self, number: int) -> str:
        model = self._classes[number]
        return f"{os.path.relpath(model.file.path, self._runner.root)}::{model.node.name}"


def _merit(recipe: Recipe) -> tuple[bool, bool]:
    return recipe.state == "found", recipe.crash is None
