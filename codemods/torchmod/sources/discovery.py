"""Finds the Python and C++ files under the paths that the user gave."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torchmod.errors import FileError, TorchmodError
from .cpp_files import CPP_SUFFIXES, CUDA_SUFFIXES, is_cpp, mentions_torch
from .gitignore import Ignores, enclosing_ignores, excludes, folder_ignores, is_ignored, matches

_SUFFIXES = (".py", ".ipynb", *CPP_SUFFIXES, *CUDA_SUFFIXES)
INSTALLED = ("site-packages", "dist-packages")
_SKIPPED_NAMES = frozenset({"__pycache__", "node_modules", *INSTALLED})


@dataclass(frozen=True)
class Discovery:
    files: tuple[Path, ...]
    """Absolute and sorted, each real file once."""
    errors: tuple[FileError, ...]
    """Folders that could not be listed, and named folders whose Python files were all skipped."""
    cpp_files: tuple[Path, ...] = ()
    """Like `files`, which holds none of these."""


def discover(paths: Iterable[str | os.PathLike[str]], exclude: Iterable[str] = ()) -> Discovery:
    """The Python files, notebooks and C++ files under each folder, and every file named outright.

    Below a named folder this skips hidden folders, environments, links to folders and what git
    ignores. `exclude` holds gitignore patterns, and also applies to files named outright.
    Raises `TorchmodError` for a path that does not exist.
    """
    patterns = tuple(exclude)
    found: list[Path | FileError] = []
    for path in [_locate(path) for path in paths]:
        is_folder = path.is_dir()
        excluded = excludes(patterns, path if is_folder else path.parent)
        if not matches(path, excluded):
            found += _search(path, excluded) if is_folder else [path]
    # A file that is also reached through a link goes by its own name.
    files = sorted((item for item in found if isinstance(item, Path)), key=lambda p: (os.path.islink(p), p))
    by_target = {os.path.realpath(file): file for file in reversed(files)}
    errors = {item for item in found if isinstance(item, FileError)}
    unique = sorted(by_target.values())
    python = tuple(path for path in unique if not is_cpp(path))
    cpp = tuple(path for path in unique if is_cpp(path))
    return Discovery(python, tuple(sorted(errors, key=lambda error: error.path)), cpp)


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


def _search(root: Path, excluded: Ignores) -> list[Path | FileError]:
    outer = enclosing_ignores(root)
    found = list(_walk(root, outer, excluded))
    if outer and not any(map(_counts, found)):
        # Naming a folder outranks the rules above it that hide all of it.
        found = list(_walk(root, (), excluded))
    python = (item for item in _walk(root, None, excluded) if not (isinstance(item, Path) and is_cpp(item)))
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


def _walk(root: Path, outer: Ignores | None, excluded: Ignores) -> Iterator[Path | FileError]:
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
        if ignores is not None:
            ignores += folder_ignores(folder)
        for name, is_folder in sorted(entry for entry in entries if entry[1] or entry[0].endswith(_SUFFIXES)):
            path = folder / name
            if is_ignored(path, excluded, folder=is_folder):
                continue
            if ignores is not None and _is_skipped(path, ignores, folder=is_folder):
                continue
            if is_folder:
                pending.append((path, ignores))
            elif not os.path.isdir(path):
                yield path


def _is_skipped(path: Path, ignores: Ignores, *, folder: bool) -> bool:
    if not folder:
        # What macOS and Emacs leave beside a file is not Python, whatever its name ends with.
        return path.name.startswith(("._", ".#")) or is_ignored(path, ignores, folder=False)
    return (
        path.name.startswith(".")
        or path.name in _SKIPPED_NAMES
        # An environment is known by its contents: `env` may as well be a reinforcement learning package.
        or any(os.path.exists(path / marker) for marker in ("pyvenv.cfg", "conda-meta"))
        or is_ignored(path, ignores, folder=True)
    )
