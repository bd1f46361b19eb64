"""How a script is started: in which folder, by its path or with `-m`, and with which arguments."""

import ast
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchmod.sources.imports import imports_in
from .arguments import read, written
from .reach import Reach
from .scripts import Arguments, Script


@dataclass(frozen=True)
class Launch:
    script: Script
    folder: Path
    as_module: bool = False
    import_root: Path | None = None
    """For `PYTHONPATH`."""
    arguments: Arguments = ()
    words: tuple[str, ...] = ()
    """Arguments that are kept as they were written: a user's, or those for a parser that cannot be read."""

    @property
    def reach(self) -> Reach:
        return self.script.reach(self.arguments)

    def arguments_as_words(self) -> list[str]:
        told = read(self.script, self.words)
        return [
            *self.words,
            *written(self.script, tuple(given for given in self.arguments if given not in told)),
        ]

    def line(self) -> str:
        path = os.path.relpath(self.script.path, self.folder)
        if self.script.is_test:
            start = ["python", "-m", "pytest", _plain(path)]
        elif self.as_module:
            start = ["python", "-m", ".".join(Path(path).with_suffix("").parts).removesuffix(".__main__")]
        else:
            start = [_plain(path)] if path.endswith((".py", ".ipynb")) else ["python", _plain(path)]
        line = shlex.join([*start, *self.arguments_as_words()])
        if self.import_root:
            return f"PYTHONPATH={shlex.quote(os.path.relpath(self.import_root, self.folder))} {line}"
        return line


def command_line(launches: Sequence[Launch], root: Path) -> str:
    parts, folder = [], root
    for launch in launches:
        if launch.folder != folder:
            parts.append(shlex.join(["cd", _plain(os.path.relpath(launch.folder, folder))]))
        parts.append(launch.line())
        folder = launch.folder
    return " && ".join(parts)


def starts(script: Script, root: Path, documented: Path | None = None) -> list[Launch]:
    """The ways to start the script, likeliest first. `documented` is the folder that a document names."""
    if script.is_notebook:
        return [Launch(script, root)]
    own = script.path.parent
    upwards = [folder for folder in (own, *own.parents) if folder.is_relative_to(root)]
    needed = _import_roots(script)
    if script.is_test:
        return [
            Launch(script, folder)
            for folder in dict.fromkeys([*(f for f in upwards if f in needed), root, own])
        ]
    paths = set(_relative_paths(script))
    folders = sorted(
        dict.fromkeys([*filter(None, [documented]), *upwards]),
        key=lambda folder: (folder != documented, -sum(os.path.exists(folder / path) for path in paths)),
    )
    is_relative = any(node.level for node in script.file.all(ast.ImportFrom))
    above = sorted(needed - {own})
    finds_its_own = not above or "sys.path" in script.file.source.text
    plain = [Launch(script, folder) for folder in folders]
    modules = [
        Launch(script, folder, as_module=True)
        for folder in sorted(upwards[1:], key=lambda f: (f not in needed, (f / "__init__.py").exists()))
        if all(part.isidentifier() for part in script.path.relative_to(folder).with_suffix("").parts)
    ]
    with_path = [
        replace(launch, import_root=base) for base in above or [root] for launch in plain if base != own
    ]
    if is_relative:
        return modules
    if finds_its_own:
        return [*plain, *with_path[:1], *modules]
    fitting = [launch for launch in modules if needed == {launch.folder} and not documented]
    return list(dict.fromkeys([*fitting, *with_path, *modules, *plain]))


def _import_roots(script: Script) -> set[Path]:
    """The folders from which the script and the files beside it import the project's modules."""
    project, own, found = script.blocks.project, script.path.parent, set()
    for file in (file for file in script.widest.files if file.path.parent == own):
        for entry in imports_in([*file.all(ast.Import), *file.all(ast.ImportFrom)]):
            if not entry.level and project.locate(file, entry.module):
                top = project.locate(file, entry.module.partition(".")[0])
                found.add(top.parent if top and not project.layout.find_module(own, entry.module) else own)
    return found


def _relative_paths(script: Script) -> Iterator[str]:
    for node in script.file.all(ast.Constant):
        if isinstance(node.value, str) and re.fullmatch(r"[\w./-]*\w[./][\w./-]*|\./[\w./-]+", node.value):
            yield node.value


def _plain(path: str) -> str:
    """A path that cannot be taken for a flag or an assignment."""
    return f"./{path}" if path.startswith("-") or "=" in path else path
