"""The files that matter: those given, those they import, and those that import them."""

import ast
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..errors import FileError
from ..partition import Partition
from ..sources.discovery import INSTALLED, discover
from ..sources.ignoring import repository_root
from ..sources.limits import MAX_FILE
from ..sources.reading import read_source
from .scopes import File

FOREIGN = sys.stdlib_module_names | {"torch", "torchvision", "numpy", "pandas"}
_LEVELS_UP = 3
"""How far above a script its imports are looked for: old scripts do `sys.path.append("..")`."""


class Project:
    """Reads the given files and their neighbours. Only the given ones are ever edited."""

    def __init__(self, paths: Sequence[Path], contents: Mapping[Path, bytes] | None = None) -> None:
        """`contents` holds those of the given files that are not to be read from disk."""
        self.files: dict[Path, File] = {}
        self.errors: list[FileError] = []
        self._unreadable: set[Path] = set()
        self._located: dict[tuple[Path, str, int], Path | None] = {}
        self._imports: dict[File, list[File]] = {}
        for path in paths:
            if isinstance(source := read_source(path, (contents or {}).get(path)), FileError):
                self.errors.append(source)
                self._unreadable.add(path)
            else:
                self.files[path] = File(source)
        self.given = list(self.files.values())
        self._add_importers()
        while pending := [file for file in self.files.values() if file not in self._imports]:
            for file in pending:
                self._follow_imports(file)

    def programs(self) -> list[list[File]]:
        """The files in sets that are connected by imports; what one set does cannot affect another."""
        connected: Partition[File] = Partition()
        for file, imported in self._imports.items():
            connected.join(file, *imported)
        given = set(self.given)
        return [sorted(files, key=lambda file: file.path) for files in connected.sets() if given & set(files)]

    def imported_by(self, file: File) -> list[File]:
        return self._imports[file]

    def locate(self, importer: File, name: str, level: int = 0) -> Path | None:
        """The file or package folder that an import in `importer` names, if it is in the project."""
        key = (importer.path.parent, name, level)
        if key not in self._located:
            found = (find_module(root, name) for root in _roots(*key))
            self._located[key] = next((path for path in found if path), None)
        return self._located[key]

    def file(self, module: Path) -> File | None:
        return self.files.get(module) or self.files.get(module / "__init__.py")

    def _targets(self, file: File) -> Iterator[tuple[Path, Path | None]]:
        """Every module that the file's imports load; second, the same if it is star-imported."""
        for plain in file.all(ast.Import):
            for alias in plain.names:
                parts = alias.name.split(".")
                for count in range(1, len(parts) + 1):
                    if module := self.locate(file, ".".join(parts[:count])):
                        yield module, None
        for node in file.all(ast.ImportFrom):
            if module := self.locate(file, node.module or "", node.level):
                yield module, module if node.names[0].name == "*" else None
                yield from ((sub, None) for alias in node.names if (sub := find_module(module, alias.name)))

    def _follow_imports(self, file: File) -> None:
        self._imports[file] = [loaded for module, _ in self._targets(file) if (loaded := self._load(module))]
        for node in file.all(ast.ImportFrom):
            if node.names[0].name == "*":
                module = self.locate(file, node.module or "", node.level)
                source = self.file(module) if module else None
                file.stars.append(source or node.module or "")
                if source:
                    source.star_importers.append(file)

    def _load(self, module: Path) -> File | None:
        path = module / "__init__.py" if os.path.isdir(module) else module
        if path not in self.files and path not in self._unreadable:
            if isinstance(source := read_source(path), FileError):
                self._unreadable.add(path)
            else:
                self.files[path] = File(source)
        return self.files.get(path)

    def _add_importers(self) -> None:
        """A name that a file stops using, or a function's argument, may matter to a file not given."""
        texts = {
            path: _import_words(path)
            for path in _neighbours(list(self.files)) - {*self.files, *self._unreadable}
        }
        wanted = list(self.files)
        while wanted and texts:
            modules = {path.parent if path.name == "__init__.py" else path for path in wanted}
            names = {os.fsencode(module.stem) for module in modules}
            wanted = []
            for path in sorted(path for path, words in texts.items() if words & names):
                if isinstance(source := read_source(path), FileError):
                    continue
                file = File(source)
                if starred := [star for module, star in self._targets(file) if module in modules]:
                    self.files[path] = file
                    del texts[path]
                    # A star import hands the names on to whoever imports this file in turn.
                    wanted += [path] if any(starred) else []


def find_module(folder: Path, name: str) -> Path | None:
    base = folder.joinpath(*name.split("."))
    if name and not os.path.isfile(base / "__init__.py") and os.path.isfile(f"{base}.py"):
        return Path(f"{base}.py")
    return base if os.path.isdir(base) else None


def _import_root(folder: Path) -> Path:
    while os.path.isfile(folder / "__init__.py") and folder.parent != folder:
        folder = folder.parent
    return folder


def _installed_package(folder: Path) -> Path | None:
    """The top-level package, if the folder is in an environment. Its neighbours there are foreign to it."""
    return next((each for each in (folder, *folder.parents) if each.parent.name in INSTALLED), None)


def _roots(folder: Path, name: str, level: int) -> list[Path]:
    if level:
        return [folder, *folder.parents][level - 1 : level]
    top = name.partition(".")[0]
    if top in FOREIGN:
        return []
    root, repository = _import_root(folder), repository_root(folder)
    above = [each for each in root.parents[:_LEVELS_UP] if not repository or each.is_relative_to(repository)]
    roots = [root, folder, *above]
    if package := _installed_package(folder):
        roots = [each for each in roots if (each / top).is_relative_to(package)]
    return [each for each in roots if _holds_code(find_module(each, top))]


def _holds_code(module: Path | None) -> bool:
    """A folder of data that happens to have a library's name is not that library."""
    if module is None or os.path.isfile(module):
        return module is not None
    return next(module.glob("*.py"), None) is not None or next(module.glob("*/*.py"), None) is not None


def _neighbours(paths: Sequence[Path]) -> set[Path]:
    trees: set[Path] = set()
    found: set[Path] = set()
    for folder in {path.parent for path in paths}:
        root = _import_root(folder)
        if package := _installed_package(folder):
            trees.add(package)
            continue
        if repository := repository_root(folder):
            trees.add(repository)
        elif root != folder:
            trees.add(root / folder.relative_to(root).parts[0])
        found.update(root.glob("*.py"), root.glob("*.ipynb"))
    return found | set(discover(trees).files)


def _import_words(path: Path) -> set[bytes]:
    """The words on the file's import lines."""
    try:
        data = path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_FILE else b""
    except OSError:
        return set()
    if path.suffix == ".ipynb":
        data = data.replace(b"\\n", b"\n")
    lines = re.findall(rb"\b(?:from|import)\s[^\r\n(]*(?:\([^)]*)?", data)
    return set(re.findall(rb"[\w\x80-\xff]+", b" ".join(lines)))
