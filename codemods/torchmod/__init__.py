"""Rewrite legacy PyTorch code to run on any device, and verify each rewrite.

The names in `__all__` are the public API, together with `torchmod.runtime.emulator`. The rest is private.
"""

from .api import check_paths, plan_patch, verify_patch, write_patch
from .errors import FileError, TorchmodError
from .findings import Finding, Note, Report
from .rewrite.patch import Patch, Rewrite
from .verify import Fixture, Verification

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
