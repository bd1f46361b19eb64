"""What the commands that execute the user's code have in common."""

import signal
import sys
from pathlib import Path

from torchmod import Patch, TorchmodError, Verification, verify_patch
from torchmod.runtime.prerequisites import missing_torch
from torchmod.sources.diffing import common_folder
from torchmod.verify import DEFAULT_STEPS, DEFAULT_TIMEOUT

from .terminal import say
from .verify_options import Cuda


def require_torch() -> None:
    """Said before a large project is analysed, not after."""
    if problem := missing_torch():
        raise TorchmodError(problem)


def verify_with_progress(
    patch: Patch,
    paths: list[str],
    *,
    run: list[str] | None,
    cuda: Cuda | None,
    steps: int | None,
    timeout: float | None,
    unsafe_fixes: bool = False,
) -> Verification:
    # Unwinding stops the runs and removes their scratch copies; Python's default for SIGTERM would not.
    default = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        verification = verify_patch(
            patch,
            common_folder(map(Path, paths)),
            run=run or (),
            cuda=(cuda or Cuda.auto).value,
            steps=DEFAULT_STEPS if steps is None else steps,
            timeout=DEFAULT_TIMEOUT if timeout is None else timeout,
            unsafe_fixes=unsafe_fixes,
            progress=lambda message: say(sys.stderr, (message, "dim")),
        )
    finally:
        signal.signal(signal.SIGTERM, default)
    if verification.fixtures:
        say(sys.stderr)
    return verification
