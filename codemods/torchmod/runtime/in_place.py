"""`torchmod run`: chooses the device, then gets out of the script's way."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import astuple
from types import TracebackType
from typing import TYPE_CHECKING

from .prerequisites import NO_GPU, NO_MPS, has_gpu, torch_problem
from .script import enter_spawns, hide_our_frames, run_as_main

if TYPE_CHECKING:
    from .emulator import Mismatch

_ON_A_MAC = "torchmod: CUDA is emulated on the CPU; give --device mps to run on this Mac's GPU"


def main(problem_fd: str, device: str, mismatch_file: str, script: str, *args: str) -> None:
    """With a `mismatch_file`, the emulated device lists its mismatches there and raises none."""
    with open(int(problem_fd), "w", encoding="utf-8") as problems:
        if problem := set_up(device, mismatch_file):
            problems.write(problem)
            return
    sys.excepthook = _show
    run_as_main(script, args)


def set_up(device: str, mismatch_file: str) -> str | None:
    """In this process, and in those that it spawns."""
    problem = choose_device(device, _lister(mismatch_file) if mismatch_file else None)
    if not problem:
        from .emulator.core.state import process

        if process.installed or device == "cpu":
            enter_spawns(lambda: ("device", "emulated" if device == "auto" else device, mismatch_file))
    return problem


def choose_device(device: str, tolerate: "Callable[[Mismatch], None] | None" = None) -> str | None:
    """Sets the device up, or says why it cannot."""
    if problem := torch_problem():
        return problem
    from .devices import VISIBLE, emulate, emulate_mac, hide_gpus, listed_gpus
    from .emulator import UnsupportedTorch

    if device == "cpu":
        os.environ[VISIBLE] = ""  # For the processes that the script starts.
        hide_gpus()
        return None
    if device == "mps":
        return None if has_gpu("mps") else NO_MPS
    if device in ("auto", "cuda") and has_gpu():
        return None
    if device == "cuda":
        return NO_GPU
    is_mac = device == "auto" and has_gpu("mps")  # Asked before the emulator hides it.
    try:
        if device == "emulated-mps":
            os.environ[VISIBLE] = ""
            emulator = emulate_mac(strict=tolerate is None)
        else:
            emulator = emulate(strict=tolerate is None, count=listed_gpus())
    except UnsupportedTorch as error:
        return str(error)
    if tolerate:
        emulator.listen(lambda mismatch, _: tolerate(mismatch))
    if device == "auto":
        print(_ON_A_MAC if is_mac else "torchmod: no GPU found, so CUDA is emulated", file=sys.stderr)
    return None


def _lister(path: str) -> "Callable[[Mismatch], None]":
    """Writes at once and appends, so that the list outlives a crash and takes in forked workers."""
    file = os.open(path, os.O_WRONLY | os.O_APPEND)
    listed = set()

    def add(mismatch: "Mismatch") -> None:
        if mismatch not in listed:
            listed.add(mismatch)
            os.write(file, json.dumps(astuple(mismatch)).encode() + b"\n")

    return add


def _show(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
    hide_our_frames(error)
    sys.__excepthook__(kind, error, error.__traceback__)
