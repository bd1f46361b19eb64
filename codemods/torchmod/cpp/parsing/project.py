"""The given C++ files and their neighbours, and which of them include which."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from torchmod.errors import FileError
from torchmod.sources.cpp_files import UTF_16, cpp_bytes, is_cpp, mentions_torch
from torchmod.sources.diffing import common_folder
from torchmod.sources.discovery import discover
from torchmod.sources.gitignore import repository_root
from torchmod.sources.limits import file_too_large
from .syntax import File, Node, breadth_first

_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*[<"]([^>"\r\n]+)')
_LIBTORCH = re.compile(r"(?:torch|ATen|c10)/")


class Project:
    """A class is split between files, so the rest of the repository is read too. Only given files change."""

    def __init__(self, given: Sequence[Path], contents: Mapping[Path, bytes]) -> None:
        self._given, self._contents = given, contents
        self.data, self.read, self._included = cache(self._data), cache(self._read), cache(self._includes)
        self.visible, self.users = cache(self._visible), cache(self._users)
        self._mentions_torch = cache(lambda path: mentions_torch(path, contents))

    def uses_torch(self, path: Path) -> bool:
        return any(map(self._mentions_torch, breadth_first(path, self._included)))

    @cached_property
    def paths(self) -> list[Path]:
        """Outside a repository, the neighbours are those in the same folders and in `src` and `include`."""
        folders = {path.parent for path in self._given}
        roots = {repository_root(folder) for folder in folders}
        found = [*self._given, *discover(root for root in roots if root).cpp_files]
        if None in roots:
            above = {folder.parent for folder in folders if folder.name in ("src", "include")}
            near = {folder / name for folder in folders | above for name in ("src", "include")}
            for folder in sorted({*folders, *near, common_folder(folders)}):
                with suppress(OSError):
                    found += sorted(filter(is_cpp, folder.iterdir()))
        return list({os.path.realpath(path): path for path in reversed(found)}.values())[::-1]

    def macro(self, name: str, file: File) -> str | None:
        """The body of a macro of the project."""
        bodies = (visible.masked.macros.get(name) for visible in self.visible(file))
        return next((body for body in bodies if body is not None), None)

    def declares(self, method: str, file: File) -> bool:
        """Whether the project seems to have a function of this name."""
        declaration = re.compile(rf"[\w&*]\s+{method}\s*\(|TORCH_ARG\s*\([^()]*\b{method}\b")
        return any(declaration.search(visible.code) for visible in self.visible(file))

    def mentions(self, word: str, file: File) -> Iterator[Node]:
        """In this file and in those that include it."""
        for user in self.users(file):
            yield from user.mentions(word)

    def _data(self, path: Path) -> bytes:
        with suppress(OSError):
            return cpp_bytes(path, self._contents)
        return b""

    def _read(self, path: Path) -> File | FileError:
        try:
            data = self.data(path) or cpp_bytes(path, self._contents)
        except OSError as error:
            return FileError(path, f"cannot be read: {error.strerror or error}")
        if data.startswith(UTF_16):
            return FileError(path, "the file is UTF-16; save it as UTF-8")
        problem = file_too_large(len(data), is_notebook=False)
        return FileError(path, problem) if problem else File(path, data)

    def _visible(self, file: File) -> list[File]:
        """The file, and the headers of the project that it includes, directly or not."""
        return self._readable(breadth_first(file.path, self._included))

    def _users(self, file: File) -> list[File]:
        """The file, and those that include it, directly or not."""
        return self._readable(breadth_first(file.path, lambda header: self._includers[header]))

    def _readable(self, paths: list[Path]) -> list[File]:
        return [file for file in map(self.read, paths) if isinstance(file, File)]

    @cached_property
    def _includers(self) -> Mapping[Path, list[Path]]:
        found = defaultdict(list)
        for path in self.paths:
            for header in self._included(path):
                found[header].append(path)
        return found

    @cached_property
    def _by_name(self) -> Mapping[str, list[Path]]:
        found = defaultdict(list)
        for path in self.paths:
            found[path.name].append(path)
        return found

    def _includes(self, path: Path) -> list[Path]:
        names = (os.fsdecode(name).replace("\\", "/") for name in _INCLUDE.findall(self.data(path)))
        found = (self._locate(name, path) for name in names if not _LIBTORCH.match(name))
        return list(dict.fromkeys(header for header in found if header))

    def _locate(self, name: str, includer: Path) -> Path | None:
        """The include path is not known: beside the file, or else the one nearest file with that ending."""
        if os.path.isfile(beside := Path(os.path.normpath(includer.parent / name))):
            return beside
        by_nearness = defaultdict(list)
        for path in self._by_name.get(beside.name, ()):
            if path.as_posix().endswith(f"/{name}"):
                by_nearness[len(os.path.commonpath([path, includer]))].append(path)
        nearest = by_nearness[max(by_nearness, default=0)]
        return nearest[0] if len(nearest) == 1 else None
