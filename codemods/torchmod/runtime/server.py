"""Imports torch once, then forks a process for each job: a run costs a tenth of a second, not two.

It speaks JSON, a line for each message: a job, or a list of modules to import first. It never
computes: after one parallel operation here, its children would hang.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import sys
import time
import traceback
from typing import NoReturn

from .prerequisites import has_gpu, torch_problem
from .processes.orphans import adopt_orphans, end_orphans
from .script import RUNTIME

POLL = 0.002


def main() -> None:
    gc.disable()  # Importing torch makes little garbage, and much to search through for it.
    # Whatever an import prints must not be taken for a reply.
    replies = os.dup(1)
    os.dup2(2, 1)

    def reply(**message: object) -> None:
        os.write(replies, json.dumps(message).encode() + b"\n")

    problem = torch_problem() or _preload()
    adopt_orphans()
    reply(problem=problem, gpu=not problem and has_gpu())
    with open(0, closefd=False, encoding="utf-8") as requests:
        for request in requests:
            if request.startswith("["):
                _import_for_jobs(json.loads(request))
                continue
            child = os.fork()
            if child == 0:
                os.close(replies)
                _run(request)
            code = _supervise(child, json.loads(request)["timeout"])
            with contextlib.suppress(BrokenPipeError):
                reply(code=code)
    os._exit(0)  # Unloading torch takes longer than a run.


def _preload() -> str | None:
    try:
        importlib.import_module(f"{__package__}.emulator.core.internals").require_supported_torch()
        # Every optimizer imports torch._dynamo, which takes as long as torch itself.
        for name in ("torch._dynamo", f"{__package__}.job"):
            importlib.import_module(name)
    except Exception as error:
        return f"cannot verify: {' '.join(str(error).split())}"
    _import_for_jobs(["numpy.random", "torch.utils.serialization"])
    return None


def _import_for_jobs(names: list[str]) -> None:
    for name in names:
        with contextlib.suppress(Exception):  # The run that needs it will say what is wrong.
            importlib.import_module(name)
    gc.freeze()


def _run(request: str) -> NoReturn:
    log = os.dup(2)
    try:
        os.setsid()
        gc.enable()
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):  # A flood from C code or a subprocess must not fill the disk.
            os.dup2(nothing, stream)
        if sys.platform != "linux":
            # The system libraries of macOS do not survive a fork.
            os.execv(sys.executable, [sys.executable, RUNTIME + "entry.py", "job", request])
        importlib.import_module(f"{__package__}.job").main(request)
    except BaseException:
        os.write(log, traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(1)


def _supervise(child: int, timeout: float) -> int | None:
    """The child's exit code; None if its time ran out or torchmod went away. Leaves no process behind."""
    deadline = time.monotonic() + timeout
    ended = 0
    try:
        while not ended and time.monotonic() < deadline and not select.select([0], [], [], POLL)[0]:
            ended, status = os.waitpid(child, os.WNOHANG)
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child, signal.SIGKILL)
        if not ended:
            os.kill(child, signal.SIGKILL)  # It may not have had the time to form its group.
            os.waitpid(child, 0)
        end_orphans()
    return os.waitstatus_to_exitcode(status) if ended else None
