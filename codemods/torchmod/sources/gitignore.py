"""Gitignore patterns, from the user's repository and from `exclude`."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from torchmod.errors import TorchmodError

Ignores = tuple[tuple[Path, GitIgnoreSpec], ...]
"""Sets of patterns, each with the folder that it is relative to. A later set outranks an earlier one."""


# pathspec lets a pattern that matches a folder match all below it, which gives negations more reach than
# they have in git. Ending every pattern and path with one of these names leaves only exact matches.
_FOLDER_END = "\x01"
_FILE_END = "\x02"


def is_ignored(path: Path, ignores: Ignores, *, folder: bool) -> bool:
    """Whether the patterns ignore this path itself. The folders above it are the caller's to ask about."""
    parts = path.parts
    for base, spec in reversed(ignores):
        if len(parts) > (depth := len(base.parts)) and parts[:depth] == base.parts:
            name = f"{'/'.join(parts[depth:])}/{_FOLDER_END if folder else _FILE_END}"
            if (verdict := spec.check_file(name).include) is not None:
                return verdict
    return False


def matches(path: Path, ignores: Ignores) -> bool:
    """Whether the patterns ignore this path, or a folder above it."""
    return bool(ignores) and (
        any(is_ignored(parent, ignores, folder=True) for parent in path.parents)
        or is_ignored(path, ignores, folder=os.path.isdir(path))
    )


def repository_root(folder: Path) -> Path | None:
    """The top of the git work tree that holds this folder."""
    return next((above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), None)


def folder_ignores(folder: Path) -> Ignores:
    """The patterns that this folder adds for what lies below it."""
    return _read(folder, folder / ".git" / "info" / "exclude") + _read(folder, folder / ".gitignore")


def enclosing_ignores(folder: Path) -> Ignores:
    """The patterns of the folders above this one, up to the top of its repository."""
    top = repository_root(folder)
    if top is None:
        return ()
    above = [parent for parent in reversed(folder.parents) if parent.is_relative_to(top)]
    return tuple(ignore for parent in above for ignore in folder_ignores(parent))


def excludes(patterns: Iterable[str], root: Path) -> Ignores:
    """The user's patterns, which may start from the current folder, from `root`, or be absolute."""
    lines = _from_here(patterns)
    if not lines:
        return ()
    check_patterns(lines)
    spec = _spec(lines)
    # What the shell completes for a folder elsewhere, such as ../project/tests, is a path.
    paths = [Path(os.path.realpath(line)) for line in lines if "/" in line]
    inside = [f"/{path.relative_to(root).as_posix()}" for path in paths if root in path.parents]
    return ((root, _spec(inside)), (Path.cwd(), spec), (root, spec))


@lru_cache(maxsize=1024)
def anchored(patterns: tuple[str, ...], folder: Path) -> Ignores:
    """Patterns that start from this folder."""
    lines = _from_here(patterns)
    return ((folder, _spec(lines)),) if lines else ()


def check_patterns(patterns: Iterable[str]) -> None:
    for pattern in patterns:
        if not _is_pattern(pattern):
            raise TorchmodError(f"not a valid pattern to exclude: {pattern}")


def _from_here(patterns: Iterable[str]) -> list[str]:
    return [f"/{pattern[2:]}" if pattern.startswith("./") else pattern for pattern in patterns]


def _read(base: Path, file: Path) -> Ignores:
    with suppress(OSError):
        lines = os.fsdecode(file.read_bytes()).removeprefix("\ufeff").splitlines()
        # git passes over a malformed line too.
        return ((base, _spec(lines)),)
    return ()


def _spec(lines: Iterable[str]) -> GitIgnoreSpec:
    patterns = [line for line in lines if line.strip(" /") and not line.startswith("#") and _is_pattern(line)]
    return GitIgnoreSpec.from_lines(map(_exact, patterns))


def _exact(line: str) -> str:
    negation = "!" if line.startswith("!") else ""
    pattern = re.sub(r"(?<!\\) +$", "", line.removeprefix("!"))
    end = _FOLDER_END if pattern.endswith("/") else f"[{_FOLDER_END}{_FILE_END}]"
    pattern = pattern.removesuffix("/")
    if "/" not in pattern:
        pattern = f"**/{pattern}"
    if pattern.endswith("/**"):
        pattern += "/*"
    return f"{negation}{pattern}/{end}"


def _is_pattern(line: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
