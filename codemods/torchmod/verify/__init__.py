"""Runs a project before and after its patch, and says what that shows about each rewrite."""

from .direct import Mismatch, list_mismatches, run_script
from .interpreter import find_python
from .results import Fixture, Verdict, Verification
from .scripts import FIXTURES_FILE
from .verification import DEFAULT_STEPS, DEFAULT_TIMEOUT, verify_patch

__all__ = [
    "DEFAULT_STEPS",
    "DEFAULT_TIMEOUT",
    "FIXTURES_FILE",
    "Fixture",
    "Mismatch",
    "Verdict",
    "Verification",
    "find_python",
    "list_mismatches",
    "run_script",
    "verify_patch",
]
