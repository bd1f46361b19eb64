"""Rewrite legacy PyTorch code to run on any device, and verify each rewrite.

The names in `__all__` are the public API. Everything else in the package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import FileError, TorchmodError
from .findings import Finding, Note, Report

if TYPE_CHECKING:
    from .api import check_paths, plan_patch, verify_patch, write_patch
    from .rewrite.patch import Patch, Rewrite
    from .verify import Fixture, Verification
else:
    # Most commands need only a few of these, and loading them all takes as long as checking a file.
    _HOMES = {
        **dict.fromkeys(["check_paths", "plan_patch", "verify_patch", "write_patch"], ".api"),
        **dict.fromkeys(["Patch", "Rewrite"], ".rewrite.patch"),
        **dict.fromkeys(["Fixture", "Verification"], ".verify"),
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})


__all__ = [
    "FileError",
    "Finding",
    "Fixture",
    "Note",
    "Patch",
    "Report",
    "Rewrite",
    "TorchmodError",
    "Verification",
    "check_paths",
    "plan_patch",
    "verify_patch",
    "write_patch",
]
