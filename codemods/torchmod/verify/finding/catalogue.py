"""The scripts of a project, each with the ways to run it that need no trial to think of."""

import os
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from torchmod.analysis.program.project import Project
from torchmod.analysis.program.scopes import File
from .arguments import completed, read, usable
from .blocks import Blocks
from .documents import PLACEHOLDER, Documented, documented
from .launches import Launch, command_line, starts
from .outcomes import Command
from .scripts import Script, has_main, looks_runnable


class Catalogue:
    def __init__(self, project: Project, root: Path) -> None:
        self.project, self.root = project, root
        self.blocks = Blocks(project)
        self.ways = cache(self._ways)

    @cached_property
    def documented(self) -> dict[Path, list[Documented]]:
        found: dict[Path, list[Documented]] = {}
        for line in documented(self.root, self.project.files.keys()):
            found.setdefault(line.script, []).append(line)
        return found

    @cached_property
    def libraries(self) -> set[File]:
        """The files that another imports and no document runs. A `__main__` block there is a self-test."""
        files = self.project.files.values()
        imported = {other for file in files for other in self.project.imported_by(file) if other is not file}
        return {file for file in imported if file.path not in self.documented}

    @cached_property
    def scripts(self) -> dict[Path, Script]:
        found = {}
        for path, file in sorted(self.project.files.items()):
            is_inside = path.is_relative_to(self.root) and path.resolve().is_relative_to(self.root)
            if is_inside and looks_runnable(file) and (file not in self.libraries or has_main(file)):
                found[path] = Script(self.blocks, file)
        return {path: script for path, script in found.items() if script.is_unattended}

    def prominence(self, script: Script) -> float:
        """From 1 for a script that no document runs, to 1.5 for the first that they train with."""
        told = [path for path in self.documented if path in self.scripts and self.scripts[path].widest.trains]
        if script.path in told:
            return 1 + 1 / (2 + told.index(script.path))
        return 1.1 if script.path in self.documented else 1

    def command(self, *launches: Launch) -> Command:
        script, trains = launches[-1].script, launches[-1].reach.trains
        text = command_line(launches, self.root)
        return Command(text, script.path, "test" if script.is_test else "script", trains, launches)

    def absolute(self, paths: tuple[Path, ...]) -> list[Path]:
        return [Path(os.path.normpath(self.root / path)) for path in paths]

    def _ways(self, script: Script) -> list[Launch]:
        """Each documented line and the script alone. Those go first that train and that ask for the least."""
        lines = self.documented.get(script.path, [])
        ways = {line: way for line in lines if (way := self._launch(script, line))}
        alone = self._launch(script, Documented(script.path, lines[0].folder if lines else None, ()))
        # A line that has lost all its arguments says nothing of how the script is meant to run.
        told = [way for line, way in ways.items() if way != alone or not line.words]
        vague = {way for line, way in ways.items() if str(line.words).count(PLACEHOLDER) > 2}

        def rank(way: Launch) -> tuple[int, ...]:
            reach = way.reach
            lacks = script.lacks_checkpoints(way.arguments, way.folder) > 0
            flags = sum(not words for _, words in way.arguments)
            return (
                reach.needs_several_gpus,
                not reach.trains,
                lacks,
                way not in told,
                way in vague,
                flags,
                len(way.arguments),
            )

        return sorted(dict.fromkeys([*told, *filter(None, [alone])]), key=rank)

    def _launch(self, script: Script, line: Documented) -> Launch | None:
        possible = starts(script, self.root, line.folder)
        as_told = [way for way in possible if line.as_module and way.as_module and way.folder == line.folder]
        if not (launch := next(iter(as_told or possible), None)):
            return None
        arguments = usable(script, read(script, line.words), launch.folder, self.root)
        words = line.words if script.has_other_parser and PLACEHOLDER not in str(line.words) else ()
        return replace(launch, arguments=completed(script, arguments, launch.folder), words=words)
