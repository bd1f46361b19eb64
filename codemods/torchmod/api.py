"""The public functions: check paths, plan a patch, verify it, write it."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from .engine import check, plan
from .errors import FileError, TorchmodError
from .findings import Report
from .rewrite.patch import Patch
from .rules.registry import choose
from .sources.discovery import discover
from .sources.writing import write_sources
from .verify import verify_patch as verify_patch

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def check_paths(
    paths: Paths,
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    exclude: Iterable[str] = (),
    target: Literal["cuda", "accelerator"] = "cuda",
) -> Report:
    """The findings in these files and folders. Changes nothing and runs none of their code.

    `select` and `ignore` name rules; `exclude` holds gitignore patterns. A file that cannot be read is
    listed in the report's `errors`. Raises `TorchmodError` for a missing path or an unknown rule.
    """
    rules = choose(None if select is None else _names(select), _names(ignore))
    found = discover(_paths(paths), _names(exclude))
    report = check(found.files, rules, _target(target))
    return replace(report, errors=found.errors + report.errors)


def plan_patch(
    paths: Paths,
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    exclude: Iterable[str] = (),
    target: Literal["cuda", "accelerator"] = "cuda",
    unsafe_fixes: bool = False,
) -> Patch:
    """The rewrites for these files and folders, in memory. The arguments are those of `check_paths`.

    With `unsafe_fixes` it also holds the fixes that are likely right but that the source does not prove.
    """
    rules = choose(None if select is None else _names(select), _names(ignore))
    found = discover(_paths(paths), _names(exclude))
    patch = plan(found.files, rules, _target(target), unsafe_fixes=unsafe_fixes)
    return replace(patch, errors=found.errors + patch.errors)


def write_patch(patch: Patch) -> tuple[FileError, ...]:
    """Writes the patch, each file atomically, and returns the files that were refused.

    A file is refused when it changed since it was read, is read-only, or would no longer parse. Its
    rewrites are withheld, with those in other files that depend on them; the rest is written.
    """
    return write_what_can_be(patch)[1]


def write_what_can_be(patch: Patch) -> tuple[Patch, tuple[FileError, ...]]:
    """`write_patch`, and also the part of the patch that reached the disk."""
    errors: dict[Path, FileError] = {}
    while refused := write_sources({file.source: file.text for file in patch.changed}):
        paths = {error.path for error in refused}
        errors = {error.path: error for error in refused} | errors
        withheld = {rewrite.group for rewrite in patch.rewrites if rewrite.finding.path in paths}
        # A refused file that no rewrite claims leaves no way to tell what depends on it.
        patch = patch.only(r for r in patch.rewrites if withheld and r.group not in withheld)
    return patch, tuple(sorted(errors.values(), key=lambda error: error.path))


def _target(name: str) -> str:
    if name not in ("cuda", "accelerator"):
        raise TorchmodError(f"unknown target {name!r}; it is either cuda or accelerator")
    return name


def _paths(paths: Paths) -> Iterable[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _names(names: Iterable[str]) -> tuple[str, ...]:
    """A lone string is one name, not its letters."""
    return (names,) if isinstance(names, str) else tuple(names)
