"""Imports torch once, then forks a process for each job: a run costs a tenth of a second, not two.

It speaks JSON, a line for each message. It never computes: after one parallel operation here, its
children would hang.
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
from .script import RUNTIME

POLL = 0.005


def main() -> None:
    # Whatever an import prints must not be taken for a reply.
    replies = os.dup(1)
    os.dup2(2, 1)

    def reply(**message: object) -> None:
        os.write(replies, json.dumps(message).encode() + b"\n")

    problem = torch_problem() or _preload()
    reply(problem=problem, gpu=not problem and has_gpu())
    with open(0, closefd=False, encoding="utf-8") as requests:
        for request in requests:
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
        importlib.import_module(f"{__package__}.emulator.internals").require_supported_torch()
        # Every optimizer imports torch._dynamo, which takes as long as torch itself.
        for name in ("torch._dynamo", f"{__package__}.job"):
            importlib.import_module(name)
    except Exception as error:
        return f"cannot verify: {' '.join(str(error).split())}"
    with contextlib.suppress(ImportError):
        importlib.import_module("numpy.random")
    gc.freeze()
    return None


def _run(request: str) -> NoReturn:
    try:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)
        if sys.platform != "linux":
            # The system libraries of macOS do not survive a fork.
            os.execv(sys.executable, [sys.executable, RUNTIME + "entry.py", "job", request])
        importlib.import_module(f"{__package__}.job").main(request)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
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
    return os.waitstatus_to_exitcode(status) if ended else None
