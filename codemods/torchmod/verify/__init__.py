"""Runs a project before and after its patch, and says what that shows about each rewrite."""

from .direct import run_script
from .results import Fixture, Verdict, Verification
from .verification import DEFAULT_STEPS, DEFAULT_TIMEOUT, verify_patch

__all__ = [
    "DEFAULT_STEPS",
    "DEFAULT_TIMEOUT",
    "Fixture",
    "Verdict",
    "Verification",
    "run_script",
    "verify_patch",
]
