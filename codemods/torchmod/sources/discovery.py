"""Finds the Python and C++ files under the paths that the user gave."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from torchmod.errors import FileError, TorchmodError
from torchmod.findings import Note
from .cpp_files import CPP_SUFFIXES, CUDA_SUFFIXES, is_cpp, mentions_torch
from .git import GitError, changed_paths, ignored_paths, judging_repository
from .gitignore import (
    Ignores,
    enclosing_ignores,
    excludes,
    folder_ignores,
    is_ignored,
    matches,
    repository_root,
)

_PYTHON_SUFFIXES = (".py", ".pyw", ".ipynb")
_SHEBANG = re.compile(rb"(?:\xef\xbb\xbf)?#![^\r\n]*(?:\b(?:i?python|pypy)[\d.]*|\buv run)(?:\s|$)")
INSTALLED = ("site-packages", "dist-packages")
_SKIPPED_NAMES = frozenset({"__pycache__", "node_modules", *INSTALLED})

_Ignored = frozenset[Path] | Ignores
"""What git says that it ignores. Outside a repository, or without git, the patterns of .gitignore files."""


@dataclass(frozen=True)
class Discovery:
    files: tuple[Path, ...]
    """Absolute and sorted, each real file once."""
    errors: tuple[FileError, ...]
    """Folders that could not be listed, and named folders whose Python files were all skipped."""
    cpp_files: tuple[Path, ...] = ()
    """Like `files`, which holds none of these."""
    notes: tuple[Note, ...] = ()


def discover(paths: Iterable[str | os.PathLike[str]], exclude: Iterable[str] = ()) -> Discovery:
    """The Python files, notebooks and C++ files under each folder, and every file named outright.

    Below a named folder this skips hidden folders, environments, links to folders and what git
    ignores. `exclude` holds gitignore patterns, and also applies to files named outright.
    Raises `TorchmodError` for a path that does not exist.
    """
    patterns, git = tuple(exclude), _Git()
    found: list[Path | FileError] = []
    for path in [_locate(path) for path in paths]:
        is_folder = path.is_dir()
        excluded = excludes(patterns, path if is_folder else path.parent)
        if not matches(path, excluded):
            found += _search(path, excluded, git) if is_folder else [path]
    # A file that is also reached through a link goes by its own name.
    files = sorted((item for item in found if isinstance(item, Path)), key=lambda p: (os.path.islink(p), p))
    by_target = {os.path.realpath(file): file for file in reversed(files)}
    errors = {item for item in found if isinstance(item, FileError)}
    unique = sorted(by_target.values())
    python = tuple(path for path in unique if not is_cpp(path))
    cpp = tuple(path for path in unique if is_cpp(path))
    return Discovery(python, tuple(sorted(errors, key=lambda error: error.path)), cpp, tuple(git.notes))


def discover_changed(paths: Iterable[str | os.PathLike[str]], exclude: Iterable[str], ref: str) -> Discovery:
    """Those of `discover` that have changed since the merge base with `ref`. Raises `TorchmodError`."""
    changes_in = cache(lambda top: changed_paths(top, ref))
    changed: set[Path] = set()
    kept = []
    for given in paths:
        path = Path(os.path.realpath(given))
        folder = path if path.is_dir() else path.parent
        changed |= changes_in(judging_repository(folder) or folder)
        is_deleted = path in changed and not path.exists()
        if not is_deleted and (not path.is_file() or is_python(path) or is_cpp(path)):
            kept.append(given)
    found = discover(kept, exclude)

    def has_changed(file: Path) -> bool:
        return not changed.isdisjoint((file, Path(os.path.realpath(file)), *file.parents))

    holding_changes = {folder for path in changed if is_python(path) for folder in path.parents}
    return replace(
        found,
        files=tuple(filter(has_changed, found.files)),
        cpp_files=tuple(filter(has_changed, found.cpp_files)),
        errors=tuple(error for error in found.errors if error.path in holding_changes),
    )


def _locate(given: str | os.PathLike[str]) -> Path:
    try:
        os.stat(given)
    except FileNotFoundError:
        raise TorchmodError(f"no such file or folder: {os.fspath(given) or repr('')}") from None
    except OSError as error:
        raise TorchmodError(f"cannot open {os.fspath(given)}: {error.strerror}") from None
    path = Path(given)
    # A link to a file keeps its own name and place, which decide what it can import.
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def is_python(path: Path) -> bool:
    """By its suffix or, if it has none, by a first line such as `#!/usr/bin/env python`."""
    if path.suffix:
        return path.suffix.lower() in _PYTHON_SUFFIXES
    # Opening a pipe could wait for ever.
    with suppress(OSError):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                return bool(_SHEBANG.match(file.read(200)))
    return False


class _Git:
    """Asks each repository once what it ignores."""

    def __init__(self) -> None:
        self.ignored = cache(self._ask)
        self.notes: list[Note] = []

    def _ask(self, top: Path) -> frozenset[Path] | None:
        try:
            return ignored_paths(top)
        except GitError as error:
            if not (top / ".git").is_dir() or (top / ".git" / "index").exists():  # It may track files.
                self.notes.append(
                    Note(top, f"{error}; so even a tracked file is skipped if .gitignore has it")
                )
            return None


def _search(root: Path, excluded: Ignores, git: _Git) -> list[Path | FileError]:
    top = repository_root(root)
    ignored = git.ignored(top) if top else None
    outer = enclosing_ignores(root) if ignored is None else ignored
    is_hidden = ignored is not None and not ignored.isdisjoint((root, *root.parents))
    found = [] if is_hidden else list(_walk(root, outer, excluded, git))
    if outer and root != top and not any(map(_counts, found)):
        # Naming a folder outranks the rules above it that hide all of it.
        found = list(_walk(root, (), excluded, git))
    everything = _walk(root, None, excluded, git)
    python = (item for item in everything if not (isinstance(item, Path) and is_cpp(item)))
    if not any(map(_counts, found)) and (skipped := next(python, None)):
        example = (skipped.path if isinstance(skipped, FileError) else skipped).relative_to(root)
        message = (
            "every Python file in it is hidden, ignored by git or part of an environment; "
            f"give the files that you want by name, such as {example}"
        )
        return [FileError(root, message)]
    return found


def _counts(item: Path | FileError) -> bool:
    """A folder with nothing but C++ files that have no torch in them is as good as empty."""
    return isinstance(item, FileError) or not is_cpp(item) or mentions_torch(item, {})


def _walk(root: Path, outer: _Ignored | None, excluded: Ignores, git: _Git) -> Iterator[Path | FileError]:
    """With `outer` None, only `excluded` is skipped."""
    pending = [(root, outer)]
    while pending:
        folder, ignores = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
        except OSError as error:
            yield FileError(folder, f"cannot be listed: {error.strerror}")
            continue
        if ignores is not None and any(name == ".git" for name, _ in entries):
            ignores = () if (own := git.ignored(folder)) is None else own
        if isinstance(ignores, tuple):
            ignores += folder_ignores(folder)
        for name, is_folder in sorted(entry for entry in entries if entry[1] or _may_be_code(entry[0])):
            path = folder / name
            if is_ignored(path, excluded, folder=is_folder):
                continue
            if ignores is not None and _is_skipped(path, ignores, folder=is_folder):
                continue
            if is_folder:
                pending.append((path, ignores))
            elif not os.path.isdir(path) and (is_cpp(path) or is_python(path)):
                yield path


def _may_be_code(name: str) -> bool:
    """Quick, for a folder of a million pictures."""
    return "." not in name or name.lower().endswith(_PYTHON_SUFFIXES + CPP_SUFFIXES + CUDA_SUFFIXES)


def _is_skipped(path: Path, ignores: _Ignored, *, folder: bool) -> bool:
    if is_ignored(path, ignores, folder=folder) if isinstance(ignores, tuple) else path in ignores:
        return True
    if not folder:
        # What macOS and Emacs leave beside a file is not Python, whatever its name ends with.
        return path.name.startswith(("._", ".#"))
    return (
        path.name.startswith(".")
        or path.name in _SKIPPED_NAMES
        # An environment is known by its contents: `env` may as well be a reinforcement learning package.
        or any(os.path.exists(path / marker) for marker in ("pyvenv.cfg", "conda-meta"))
    )
