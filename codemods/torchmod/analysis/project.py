"""The files that matter: those given, those they import, and those that import them."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import FileError
from ..partition import Partition
from ..progress import Progress, silent
from ..sources.imports import Import, imports_in
from ..sources.reading import read_source
from .layout import Layout
from .scopes import File


class Project:
    """Reads the given files and their neighbours. Only the given ones are ever edited."""

    def __init__(
        self,
        paths: Sequence[Path],
        layout: Layout | None = None,
        importers: Sequence[Path] | None = None,
        progress: Progress = silent,
    ) -> None:
        """`importers` are the layout's `likely_importers`, where those are known already."""
        self.layout = layout = layout or Layout()
        self._read: dict[Path, File | FileError] = {}
        self._imports: dict[File, list[File]] = {}
        for done, path in enumerate(paths):
            progress(done / len(paths))
            self._open(path)
        self.errors = [found for path in paths if isinstance(found := self._open(path), FileError)]
        self.files = {path: found for path in paths if isinstance(found := self._open(path), File)}
        self.given = list(self.files.values())
        likely = layout.likely_importers(paths) if importers is None else importers
        for path in layout.importers(list(self.files), likely, self._imports_of):
            self._load(path)
        pending = list(self.files.values())
        for file in pending:
            if file not in self._imports:
                self._follow_imports(file)
                pending += self._imports[file]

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
        return self.layout.locate(importer.path.parent, name, level)

    def file(self, module: Path) -> File | None:
        return self.files.get(module) or self.files.get(self.layout.file_of(module))

    def _imports_of(self, path: Path) -> Iterator[Import]:
        file = self._open(path)
        return imports_in(
            [*file.all(ast.Import), *file.all(ast.ImportFrom)] if isinstance(file, File) else ()
        )

    def _follow_imports(self, file: File) -> None:
        modules = self.layout.targets(file.path, self._imports_of(file.path))
        self._imports[file] = [
            loaded for each, _ in modules if (loaded := self._load(self.layout.file_of(each)))
        ]
        for node in file.all(ast.ImportFrom):
            if node.names[0].name == "*":
                module = self.locate(file, node.module or "", node.level)
                source = self.file(module) if module else None
                file.stars.append(source or node.module or "")
                if source:
                    source.star_importers.append(file)

    def _load(self, path: Path) -> File | None:
        if isinstance(file := self._open(path), File):
            self.files[path] = file
            return file
        return None

    def _open(self, path: Path) -> File | FileError:
        if path not in self._read:
            source = read_source(path, self.layout.contents.get(path))
            self._read[path] = source if isinstance(source, FileError) else File(source)
        return self._read[path]
