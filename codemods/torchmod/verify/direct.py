"""`torchmod run`: one script, in place, on one device."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ..errors import TorchmodError
from .interpreter import runtime_command


def run_script(script: Path, args: Sequence[str], device: Literal["cpu", "cuda", "emulated"] | None) -> int:
    """Runs the script as `python script args` would, and returns its exit code.

    With no device it takes a real GPU if there is one, and the emulated one otherwise.
    """
    if not script.is_file():
        raise TorchmodError(f"{script}: no such script")
    # The script owns stderr and every exit code, so a missing prerequisite is told through a pipe.
    reader, writer = os.pipe()
    with open(reader, encoding="utf-8") as problems:
        try:
            command = runtime_command("run", str(writer), device or "auto", str(script), *args)
            process = subprocess.Popen(command, pass_fds=[writer])
        finally:
            os.close(writer)
        with process:
            problem = problems.read()
            code = _wait(process)
    if problem:
        raise TorchmodError(problem)
    return code if code >= 0 else 128 - code


def _wait(process: subprocess.Popen[bytes]) -> int:
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:
            continue  # The terminal sent it to the script too, which may want to save its work first.
