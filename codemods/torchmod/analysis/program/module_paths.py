"""Where a project's modules are on disk, and which files may import which."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from torchmod.sources.discovery import INSTALLED, discover, is_python
from torchmod.sources.gitignore import repository_root
from torchmod.sources.imports import Import, scan_imports
from torchmod.sources.settings_files import cuda_settings, settings_files

FOREIGN = sys.stdlib_module_names | {"torch", "torchvision", "numpy", "pandas"}
_LEVELS_UP = 3
"""How far above a script its imports are looked for: old scripts do `sys.path.append("..")`."""

Imports = Callable[[Path], Iterable[Import]]


class Layout:
    """Asks the disk each question once."""

    def __init__(self, contents: Mapping[Path, bytes] | None = None) -> None:
        """`contents` holds the files that are not to be read from disk."""
        self.contents = contents or {}
        self.scanned = cache(lambda path: scan_imports(path, self.contents.get(path)))
        self.locate = cache(self._locate)
        self.find_module = cache(self._find_module)
        self.file_of = cache(_file_of)
        self.settings_files = cache(settings_files)
        self.cuda_settings = cache(lambda path: list(cuda_settings(path)))
        self._roots = cache(_roots)
        self._entries = cache(_entries)
        self._holds_code = cache(_holds_code)

    def targets(self, importer: Path, imports: Iterable[Import]) -> Iterator[tuple[Path, bool]]:
        """Every module that these imports load, and whether it is star-imported."""
        folder = importer.parent
        for name, level, members in imports:
            if not level and name.partition(".")[0] in FOREIGN:
                continue
            if not members:
                parts = name.split(".")
                for count in range(1, len(parts) + 1):
                    if module := self.locate(folder, ".".join(parts[:count]), level):
                        yield module, False
            elif module := self.locate(folder, name, level):
                yield module, members[0] == "*"
                yield from ((sub, False) for member in members if (sub := self.find_module(module, member)))

    def importers(self, paths: Collection[Path], among: Iterable[Path], imports: Imports) -> list[Path]:
        """A name that a file stops using, or a function's argument, may matter to those that import it."""
        mentioning: defaultdict[str, set[Path]] = defaultdict(set)
        for path in among:
            for name, _, members in self.scanned(path):
                packages = name.split(".") if name else [path.parent.name]
                for word in (*packages, *members):
                    mentioning[word].add(path)
        found: dict[Path, None] = {}
        while paths and mentioning:
            modules = {path.parent if path.name == "__init__.py" else path for path in paths}
            likely = {path for module in modules for path in mentioning.get(module.stem, ())}
            paths = []
            for path in sorted(likely - found.keys()):
                targets = self.targets(path, imports(path))
                if starred := [is_star for target, is_star in targets if target in modules]:
                    found[path] = None
                    # A star import hands the names on to whoever imports this file in turn.
                    if any(starred):
                        paths.append(path)
        return list(found)

    def likely_importers(self, paths: Sequence[Path]) -> list[Path]:
        """The other files around these that seem, from their text, to import them."""
        return self.importers(paths, _neighbours(paths).difference(paths), self.scanned)

    def _locate(self, folder: Path, name: str, level: int) -> Path | None:
        """The file or package folder that an import in this folder names, if it is in the project."""
        if level:
            roots = [folder, *folder.parents][level - 1 : level]
            return self.find_module(roots[0], name) if roots else None
        if (top := name.partition(".")[0]) in FOREIGN:
            return None
        roots, package = self._roots(folder)
        for root in roots:
            if (
                self._holds_code(self.find_module(root, top))
                and (not package or (root / top).is_relative_to(package))
                and (module := self.find_module(root, name))
            ):
                return module
        return None

    def _find_module(self, folder: Path, name: str) -> Path | None:
        top, entries = name.partition(".")[0], self._entries(folder)
        if name and top not in entries and f"{top}.py" not in entries:
            return None
        base = os.path.join(folder, *name.split("."))
        if name and not os.path.isfile(os.path.join(base, "__init__.py")) and os.path.isfile(f"{base}.py"):
            return Path(f"{base}.py")
        return Path(base) if os.path.isdir(base) else None


def _entries(folder: Path) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()


def _file_of(module: Path) -> Path:
    return module / "__init__.py" if os.path.isdir(module) else module


def _import_root(folder: Path) -> Path:
    while os.path.isfile(os.path.join(folder, "__init__.py")) and folder.parent != folder:
        folder = folder.parent
    return folder


def _installed_package(folder: Path) -> Path | None:
    """The top-level package, if the folder is in an environment. Its neighbours there are foreign to it."""
    if set(INSTALLED).isdisjoint(folder.parts):
        return None
    return next((path for path in (folder, *folder.parents) if path.parent.name in INSTALLED), None)


def _roots(folder: Path) -> tuple[list[Path], Path | None]:
    """Where absolute imports in this folder are looked for, and the installed package that bounds them."""
    root, repository = _import_root(folder), repository_root(folder)
    above = [path for path in root.parents[:_LEVELS_UP] if not repository or path.is_relative_to(repository)]
    return [root, folder, *above], _installed_package(folder)


def _holds_code(module: Path | None) -> bool:
    """A folder of data that happens to have a library's name is not that library."""
    if module is None or os.path.isfile(module):
        return module is not None
    return next(module.glob("*.py"), None) is not None or next(module.glob("*/*.py"), None) is not None


def _neighbours(paths: Sequence[Path]) -> set[Path]:
    trees: set[Path] = set()
    roots: set[Path] = set()
    for folder in {path.parent for path in paths}:
        root = _import_root(folder)
        if package := _installed_package(folder):
            trees.add(package)
            continue
        if repository := repository_root(folder):
            trees.add(repository)
        elif root != folder:
            trees.add(root / folder.relative_to(root).parts[0])
        roots.add(root)
    found = {root / name for root in roots for name in _entries(root) if is_python(root / name)}
    return found.union(discover(trees).files)
