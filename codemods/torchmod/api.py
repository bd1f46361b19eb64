"""The public functions: check paths, plan a patch, verify it, write it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from . import verify
from .engine.check import check
from .engine.plan import plan
from .errors import FileError
from .findings import Report
from .rewrite.patch import Patch
from .selection import Paths, Selection
from .settings import settings_for
from .sources.writing import BeforeWriting, write_sources


def check_paths(
    paths: Paths,
    *,
    select: Iterable[str] | None = None,
    extend_select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    exclude: Iterable[str] = (),
    target: Literal["cuda", "accelerator", "mps", "xpu"] | None = None,
) -> Report:
    """The findings in these files and folders. Changes nothing and runs none of their code.

    `select`, `extend_select` and `ignore` name rules; `exclude` holds gitignore patterns. They and `target`
    go on top of the project's settings. A file that cannot be read is listed in the report's `errors`.
    Raises `TorchmodError` for a missing path, an unknown rule or bad settings.
    """
    return check(
        Selection(
            paths, select=select, extend_select=extend_select, ignore=ignore, exclude=exclude, target=target
        )
    )


def plan_patch(
    paths: Paths,
    *,
    select: Iterable[str] | None = None,
    extend_select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    exclude: Iterable[str] = (),
    target: Literal["cuda", "accelerator", "mps", "xpu"] | None = None,
    unsafe_fixes: bool = False,
) -> Patch:
    """The rewrites for these files and folders, in memory. The arguments are those of `check_paths`.

    With `unsafe_fixes` it also holds the fixes that are likely right but that the source does not prove.
    """
    selection = Selection(
        paths, select=select, extend_select=extend_select, ignore=ignore, exclude=exclude, target=target
    )
    return plan(selection, unsafe_fixes=unsafe_fixes)


def verify_patch(patch: Patch, root: str | os.PathLike[str], **options: Any) -> verify.Verification:
    """Runs the code in scratch copies of the folder `root`, with and without the patch.

    The options are `run`, `cuda`, `python`, `steps`, `timeout`, `budget`, `scripts`, `synthetic_data`,
    `allow_write`, `min_verified`, `unsafe_fixes`, `confirm` and `progress`. One that is not given comes from
    the project's settings, whose commands start in their own folder.
    Raises `TorchmodError` if a script, torch or the GPU that was asked for is missing.
    """
    root = Path(root).resolve()
    settings = settings_for(root)
    if settings.run and not options.get("run"):
        root, options["run"] = settings.folder, settings.run
    names = (
        "cuda",
        "python",
        "steps",
        "timeout",
        "budget",
        "scripts",
        "synthetic_data",
        "allow_write",
        "min_verified",
    )
    stored = {name: getattr(settings, name) for name in names}
    return verify.verify_patch(patch, root, **{k: v for k, v in stored.items() if v is not None} | options)


def write_patch(patch: Patch) -> tuple[FileError, ...]:
    """Writes the patch, each file atomically, and returns the files that were refused.

    A file is refused when it changed since it was read, is read-only, or would no longer parse. Its
    rewrites are withheld, with those in other files that depend on them; the rest is written.
    """
    return write_what_can_be(patch)[1]


def write_what_can_be(
    patch: Patch, before_writing: BeforeWriting | None = None
) -> tuple[Patch, tuple[FileError, ...]]:
    """`write_patch`, and also the part of the patch that reached the disk."""
    errors: dict[Path, FileError] = {}
    while refused := write_sources({file.source: file.text for file in patch.changed}, before_writing):
        paths = {error.path for error in refused}
        errors = {error.path: error for error in refused} | errors
        withheld = {rewrite.group for rewrite in patch.rewrites if rewrite.finding.path in paths}
        # A refused file that no rewrite claims leaves no way to tell what depends on it.
        is_claimed = withheld or any(rewrite.finding.path in paths for rewrite in patch.silenced)
        silenced = [r for r in patch.silenced if is_claimed and r.finding.path not in paths]
        patch = patch.only(r for r in patch.rewrites if is_claimed and r.group not in withheld)
        patch = patch.silencing(silenced)
    return patch, tuple(sorted(errors.values(), key=lambda error: error.path))
