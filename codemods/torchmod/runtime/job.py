"""One run of verification: sets the conditions, runs the script, and records how it ended."""

import ast
import atexit
import builtins
import json
import multiprocessing
import os
import tempfile
import threading
from collections.abc import Callable

import torch

from .determinism import conditions
from .determinism.clock import fix_clock
from .determinism.seeding import seed_everything
from .determinism.synthetic import use_synthetic_data
from .devices import emulate, hide_gpus
from .emulator import Emulator
from .isolation.guard import Guard
from .isolation.native_writes import announce_native_writes
from .models.attempts import mark_lines
from .models.definitions import Loader
from .models.tasks import run_task
from .processes.loading import hook_imports
from .processes.spawning import follow_spawns
from .processes.workers import watch_workers
from .protocol import MAIN, Device, Job, Synthetic, Tolerated
from .recording import printing, training
from .recording.probes import Probes
from .recording.recorder import Recorder
from .recording.summaries import Summariser
from .recording.user_frames import Places
from .script import run_as_main

_LARGEST_GUESS = 1 << 30
"""The bytes of one tensor, while arguments are being guessed."""


def main(request: str, name: str = MAIN) -> None:
    """Under any other name, this is a process that a run has spawned. It goes on to work of its own."""
    job = Job(**json.loads(request))
    if name != MAIN:
        _prepare(job, name)
        return
    os.environ.clear()
    os.environ.update(job.environment)
    os.chdir(job.cwd)
    tempfile.tempdir = None
    atexit._clear()  # torch's own exit handlers take longer than a small run.
    recorder, work = _prepare(job, name)
    if job.script.endswith(".ipynb"):
        vars(builtins).update(display=print, get_ipython=lambda: None)
    process = os.getpid()
    crash = None
    try:
        work()
    except BaseException as error:
        recorder.exited = isinstance(error, SystemExit)
        if not isinstance(error, SystemExit) or error.code not in (None, 0):
            crash = recorder.places.crash(error)
    if os.getpid() != process:
        os._exit(int(crash is not None))
    if crash is None:
        _wait_as_python_does()
    recorder.end("crashed" if crash else "finished", crash)


def _wait_as_python_does() -> None:
    threading._shutdown()  # type: ignore[attr-defined]
    for child in multiprocessing.active_children():
        if not child.daemon:
            child.join()
    atexit._run_exitfuncs()


def _prepare(job: Job, name: str) -> tuple[Recorder, Callable[[], None]]:
    # Entered first, so that it lies beneath the emulator's mode and sees only what really runs.
    memory = conditions.ZeroedMemory(_LARGEST_GUESS if job.task == "search" else None)
    memory.__enter__()
    # Before the emulator too, which knows `backward` by its identity.
    if job.task != "search":
        training.watch_backward(lambda channel, value: recorder.value(channel, value))
    emulator = _choose(job.device)
    conditions.use_plain_kernels()

    def used_cuda() -> bool:
        return emulator.used if emulator else bool(torch.cuda.is_initialized())  # type: ignore[no-untyped-call]

    places, guard = Places(job.tree), Guard(job.tree, job.project)
    recorder = Recorder(job.records, places, Summariser(emulator, memory.is_blank), used_cuda, name)
    loader = None if job.task == "script" else Loader(job, recorder)

    def adapt(tree: ast.Module, path: str) -> ast.Module:
        assert loader is not None
        return loader.adapt(mark_lines(tree) if job.task == "search" else tree, path)

    hook_imports(job, recorder, Probes(recorder), adapt if loader else None)
    training.watch_saves(recorder)
    announce_native_writes()
    if job.task != "search":
        recorder.before_end.append(lambda: printing.record_files(recorder, guard))
        if emulator:
            recorder.before_end.append(lambda: _record_mismatches(emulator, recorder))
        training.watch_modules(recorder)
        training.watch_steps(recorder, job.steps)
        printing.watch_printing(recorder)
        watch_workers(recorder)
        follow_spawns(job, recorder)
    fix_clock(places, job.clock)
    if job.synthetic_data:
        use_synthetic_data(lambda made: recorder.write(Synthetic(made)))
    seed_everything()
    guard.install()
    if loader:
        return recorder, lambda: run_task(job, recorder, loader, emulator)
    return recorder, lambda: run_as_main(job.script, job.args)


def _choose(device: Device) -> Emulator | None:
    if device == "cpu":
        hide_gpus()
        return None
    if device in ("real", "real-reference"):
        conditions.use_exact_gpu_kernels()
        conditions.HostDraws().__enter__()
        return None
    return emulate(strict=device == "emulated", count=0 if device == "cpu-reference" else 1)


def _record_mismatches(emulator: Emulator, recorder: Recorder) -> None:
    for mismatch in emulator.mismatches:
        if place := recorder.places.place(mismatch.file or "<unknown>", mismatch.line or 0):
            recorder.write(Tolerated(place, mismatch.message))
