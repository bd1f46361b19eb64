"""`torchmod run`: chooses the device, then gets out of the script's way."""

import os
import sys
from types import TracebackType

from .prerequisites import NO_GPU, has_gpu, torch_problem
from .script import hide_our_frames, run_as_main


def main(problem_fd: str, device: str, script: str, *args: str) -> None:
    with open(int(problem_fd), "w", encoding="utf-8") as problems:
        problem = torch_problem() or _choose(device)
        if problem:
            problems.write(problem)
            return
    sys.excepthook = _show
    run_as_main(script, args)


def _choose(device: str) -> str | None:
    """Sets the device up, or says why it cannot."""
    from .devices import VISIBLE, emulate, hide_gpus, listed_gpus
    from .emulator import UnsupportedTorch

    if device == "cpu":
        os.environ[VISIBLE] = ""  # For the processes that the script starts.
        hide_gpus()
        return None
    if device != "emulated" and has_gpu():
        return None
    if device == "cuda":
        return NO_GPU
    try:
        emulate(strict=True, count=listed_gpus())
    except UnsupportedTorch as error:
        return str(error)
    if device == "auto":
        print("torchmod: no GPU found, so CUDA is emulated", file=sys.stderr)
    return None


def _show(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
    hide_our_frames(error)
    sys.__excepthook__(kind, error, error.__traceback__)
