"""`torchmod run`: one script, in place, on one device."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from torchmod.errors import TorchmodError
from torchmod.runtime.protocol import Place
from .server_client import find_python, runtime_command


class Mismatch(NamedTuple):
    """A rule of the GPU's that a script broke."""

    message: str
    place: Place | None
    origin: Place | None
    """The line that made the tensor, if the rule is about one."""


def run_script(
    script: Path,
    args: Sequence[str],
    device: Literal["cpu", "cuda", "mps", "emulated", "emulated-mps"] | None,
    python: str | None = None,
) -> int:
    """Runs the script as `python script args` would, and returns its exit code.

    With no device it takes a real CUDA GPU if there is one, and the emulated one otherwise.
    """
    return _run(script, args, device or "auto", python, "")


def list_mismatches(
    script: Path, args: Sequence[str], python: str | None = None, device: str = "emulated"
) -> tuple[int, list[Mismatch]]:
    """Runs the script on an emulated device that raises nothing. Gives its exit code and its mismatches."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8", prefix="torchmod-") as listed:
        code = _run(script, args, device, python, listed.name)
        rows = [json.loads(line) for line in dict.fromkeys(listed)]
    return code, [Mismatch(row[0], _place(*row[1:3]), _place(*row[3:5])) for row in rows]


def _place(file: str | None, line: int | None) -> Place | None:
    return Place(file, line) if file and line else None


def _run(script: Path, args: Sequence[str], device: str, python: str | None, mismatch_file: str) -> int:
    if not script.is_file() and script.name == "torchrun":
        raise TorchmodError("put torchrun first, as in `torchrun --no-python torchmod run train.py`")
    if not script.is_file():
        raise TorchmodError(f"{script}: no such script")
    executable = find_python(python)
    # The script owns stderr and every exit code, so a missing prerequisite is told through a pipe.
    reader, writer = os.pipe()
    with open(reader, encoding="utf-8") as problems:
        try:
            arguments = ("run", str(writer), device, mismatch_file, str(script), *args)
            process = subprocess.Popen(runtime_command(*arguments, python=executable), pass_fds=[writer])
        finally:
            os.close(writer)
        with process:
            problem = problems.read()
            code = _wait(process)
    if problem:
        raise TorchmodError(f"{python}: {problem}" if python else problem)
    return code if code >= 0 else 128 - code


def _wait(process: subprocess.Popen[bytes]) -> int:
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:
            continue  # The terminal sent it to the script too, which may want to save its work first.
