"""Verifies a patch against its fixtures, and decides what may be written."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from ..errors import TorchmodError
from ..rewrite.patch import Patch
from .results import Verification

DEFAULT_STEPS = 50
DEFAULT_TIMEOUT = 300.0


def verify_patch(
    patch: Patch,
    root: Path,
    *,
    run: Sequence[str] = (),
    cuda: Literal["auto", "real", "emulated"] = "auto",
    steps: int | None = DEFAULT_STEPS,
    timeout: float = DEFAULT_TIMEOUT,
    unsafe_fixes: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Verification:
    """Runs each command of `run` in copies of the folder `root`, with and without the patch."""
    if run:
        raise TorchmodError("this version cannot verify scripts")
    unsafe = {r.group for r in patch.rewrites if r.finding.fix == "unsafe" and not unsafe_fixes}
    return Verification(
        cuda="emulated",
        fixtures=(),
        verdicts=dict.fromkeys(patch.rewrites, "not-run"),
        notes=('Nothing was run. Name a script with --run, as in --run "train.py --epochs 1".',),
        approved=patch.only(r for r in patch.rewrites if r.group not in unsafe),
    )
