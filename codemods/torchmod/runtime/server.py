"""Imports torch once, then forks a process for each job: a run costs a tenth of a second, not two.

    the server ── a fork for each socket, so that jobs can go on at once ── a fork for each job

It speaks JSON, a line for each message. It greets on stdout, reads from stdin the modules to import
first, and says when it has them. It never computes: after one parallel operation here, its children would
hang.
"""

import contextlib
import gc
import importlib
import json
import os
import pickle
import select
import signal
import sys
import tempfile
import time
import traceback
from typing import NoReturn

from .isolation import kernel
from .isolation.refusals import ErrorOutput
from .prerequisites import has_gpu, torch_problem
from .processes.orphans import adopt_orphans, end_orphans
from .processes.table import processes
from .protocol import Job, Refused, Remark, TooLarge
from .script import RUNTIME

POLL = 0.002
_MEMORY_POLL = 0.25


def main(*sockets: str) -> None:
    gc.disable()  # Importing torch makes little garbage, and much to search through for it.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Else jobs ignore it in the background.
    # Whatever an import prints must not be taken for the greeting.
    greeting = os.dup(1)
    os.dup2(2, 1)
    problem = torch_problem()
    gpu, mps = (not problem and has_gpu(kind) for kind in ("cuda", "mps"))
    _reply(greeting, problem=problem or _preload(), gpu=gpu, mps=mps)
    with open(0, closefd=False, encoding="utf-8") as stdin:
        imported, folder = json.loads(stdin.readline() or "[[], null]")
    _import_for_jobs(imported, folder)
    _reply(greeting, ready=True)
    os.close(greeting)
    lines, forks = list(map(int, sockets)), []
    while lines:
        line = lines.pop()
        if (fork := os.fork()) == 0:
            for other in lines:
                os.close(other)
            os.dup2(line, 0)
            os.close(line)
            _serve(imported)
        os.close(line)
        forks.append(fork)
    for fork in forks:
        os.waitpid(fork, 0)
    os._exit(0)  # Unloading torch takes longer than a run.


def _serve(imported: list[str]) -> NoReturn:
    """Answers the jobs that come on stdin, which is a socket."""
    adopt_orphans()
    with open(0, closefd=False, encoding="utf-8") as requests:
        for request in requests:
            modules, fields = json.loads(request)
            if modules != imported:
                _import_for_jobs(imported := modules)
            job, errors = Job(**fields), ErrorOutput()
            child = os.fork()
            if child == 0:
                _run(json.dumps(fields), job, errors.writing)
            code = _supervise(child, job, errors)
            if errors.refusal:
                _remark(job, Refused(errors.refusal.replace(job.tree, "")))
            _reply(0, code=code)
    os._exit(0)


def _reply(stream: int, **message: object) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(stream, json.dumps(message).encode() + b"\n")


def _remark(job: Job, remark: Remark) -> None:
    with contextlib.suppress(OSError), open(os.path.join(job.records, "server"), "ab") as file:
        pickle.dump(remark, file, 4)


def _preload() -> str | None:
    try:
        importlib.import_module(f"{__package__}.devices").require_emulator()
        # Every optimizer imports torch._dynamo, which takes as long as torch itself.
        for name in ("torch._dynamo", f"{__package__}.job"):
            importlib.import_module(name)
    except Exception as error:
        return f"cannot verify: {' '.join(str(error).split())}"
    _import_for_jobs(["numpy.random", "torch.utils.serialization"])
    return None


def _import_for_jobs(names: list[str], folder: str | None = None) -> None:
    if sys.platform != "linux":  # There a job starts a Python of its own.
        return
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        os.environ.setdefault("MPLCONFIGDIR", scratch)  # Its list of fonts would go to the user's home.
        for name in names:
            with contextlib.suppress(Exception):  # The run that needs it will say what is wrong.
                importlib.import_module(name)
    if os.environ["MPLCONFIGDIR"] == scratch:
        del os.environ["MPLCONFIGDIR"]
    gc.freeze()


def _run(request: str, job: Job, errors: int) -> NoReturn:
    log = os.dup(2)
    try:
        os.setsid()
        gc.enable()
        nothing = os.open(os.devnull, os.O_RDWR)
        # A flood from C code or a subprocess must not fill the disk.
        for stream, target in enumerate((nothing, nothing, errors)):
            os.dup2(target, stream)
        writable = [os.path.dirname(job.tree), *job.writable]
        if sys.platform != "linux":
            # The system libraries of macOS do not survive a fork.
            command = [sys.executable, RUNTIME + "entry.py", "job", request]
            command = kernel.sandboxed(command, writable, network=job.network) if job.guarded else command
            os.execv(command[0], command)
        if job.guarded:
            kernel.restrict(writable, network=job.network)
        importlib.import_module(f"{__package__}.job").main(request)
    except BaseException:
        os.write(log, traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(1)


def _supervise(child: int, job: Job, errors: ErrorOutput) -> int | None:
    """The child's exit code; None if time or memory ran out, or torchmod went away. Leaves no process."""
    deadline, next_look = time.monotonic() + job.timeout, time.monotonic() + _MEMORY_POLL
    ended = 0
    try:
        while not ended and time.monotonic() < deadline:
            if 0 in select.select([0, errors.reading], [], [], POLL)[0]:
                break
            errors.drain()
            if job.memory and time.monotonic() > next_look:
                next_look = time.monotonic() + _MEMORY_POLL
                if any(each.session == child and each.memory > job.memory for each in processes()):
                    _remark(job, TooLarge(job.memory / 2**30))
                    break
            ended, status = os.waitpid(child, os.WNOHANG)
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child, signal.SIGKILL)
        if not ended:
            os.kill(child, signal.SIGKILL)  # It may not have had the time to form its group.
            os.waitpid(child, 0)
        end_orphans()
        errors.close()
    return os.waitstatus_to_exitcode(status) if ended else None
