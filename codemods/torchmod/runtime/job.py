"""One run of verification: sets the conditions, runs the job's task, and records how it ended."""

import ast
import atexit
import json
import multiprocessing
import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from . import tasks
from .commands.shell import Shell
from .determinism import conditions
from .determinism.clock import fix_clock
from .determinism.controls import apply_controls
from .determinism.seeding import seed_everything
from .determinism.synthetic import use_synthetic_data
from .devices import emulate, emulate_mac, hide_gpus
from .distributed.install import prepare_distributed
from .emulator import Emulator
from .isolation.guard import Guard
from .isolation.overlay import Overlay
from .isolation.redirects import redirect_paths
from .processes.loading import hook_imports
from .processes.spawning import follow_spawns
from .processes.testing import watch_tests
from .processes.workers import watch_workers
from .protocol import MAIN, PYTHON, SHELL, Device, Ending, Job, Synthetic, Tolerated
from .recording import printing, training
from .recording.recorder import Recorder
from .recording.steps import Steps
from .recording.summaries import Summariser
from .recording.user_frames import Places
from .recording.work import Work
from .short.choices import Choices
from .short.replays import Replays
from .short.short_run import ShortRun
from .stand_ins.install import install_stand_ins
from .stand_ins.waiting import shorten_sleeps


def main(request: str, name: str = MAIN) -> None:
    """`request` is a job as JSON, or the file that holds it."""
    job = Job(**json.loads(request if request.startswith("{") else Path(request).read_text("utf-8")))
    if name.rpartition(".")[2].startswith((MAIN, PYTHON)):
        _run(job, name)
    else:  # A process that a run has spawned. It goes on to work of its own.
        _prepare(job, name)


def _run(job: Job, name: str) -> None:
    os.environ.clear()
    os.environ.update(job.environment)
    os.chdir(job.cwd)
    tempfile.tempdir = None
    atexit._clear()  # torch's own exit handlers take longer than a small run.
    if job.task[0] == SHELL:
        Shell(job, _run, lambda: _install(_guard(job)), **job.task[1]).serve()
    task, choices = _prepare(job, name)
    recorder = task.recorder
    replays = Replays(choices)
    replays.replay()
    process = os.getpid()
    crash = None
    try:
        task.run()
    except BaseException as error:
        recorder.exited = isinstance(error, SystemExit)
        code = error.code if isinstance(error, SystemExit) else 1
        if code not in (None, 0):
            crash = recorder.places.crash(error)
            recorder.exit_code = code if isinstance(code, int) else 1
            choices.ask_advisers(error)
    if os.getpid() != process:  # A child of `os.fork`.
        if crash and not (recorder.exited or recorder.is_over()):
            recorder.write(Ending("crashed", crash))
        os._exit(int(crash is not None))
    if crash is None:
        _wait_as_python_does()
        if not recorder.counts["loss"]:
            choices.ask_advisers(None)
        replays.keep()
    recorder.end("crashed" if crash else "finished", crash)


def _wait_as_python_does() -> None:
    threading._shutdown()  # type: ignore[attr-defined]
    for child in multiprocessing.active_children():
        if not child.daemon:
            child.join()
    atexit._run_exitfuncs()


def _prepare(job: Job, name: str) -> tuple[tasks.Task, Choices]:
    """Sets up the device, the recording and the repeatable conditions. The order of the steps matters."""
    task_name, task_fields = job.task
    task_class: type[tasks.Task] = getattr(tasks, task_name)
    # Entered first, so that it lies beneath the emulator's mode and sees only what really runs.
    memory = conditions.ZeroedMemory(task_class.largest_tensor)
    memory.__enter__()
    # Before the emulator too, which knows `backward` by its identity.
    if task_class.is_compared:
        training.watch_backward(
            lambda channel, value: recorder.value(channel, value),
            lambda leaves: steps.before_backward(leaves),
        )
    emulator, used_cuda = _choose(job.device)
    conditions.use_plain_kernels()

    places, guard = Places(job.tree), _guard(job)
    recorder = Recorder(job.records, places, Summariser(emulator, memory.is_blank), used_cuda, name)
    task = task_class(job, recorder, emulator, **task_fields)
    choices, short = Choices(job, recorder), None

    def adapt(tree: ast.Module, path: str) -> ast.Module:
        return task.adapt(short.adapt(tree, path) if short else tree, path)

    hook_imports(job, recorder, adapt, probed=task.is_compared)
    training.watch_saves(recorder)
    if task.is_compared:
        recorder.before_end.append(lambda: printing.record_files(recorder, guard))
        if emulator:
            recorder.before_end.append(lambda: _record_mismatches(emulator, recorder))
        training.watch_modules(recorder)
        steps = Steps(recorder, job.steps)
        printing.watch_printing(recorder)
        work = Work(recorder)
        memory.on_operator = work.operator
        recorder.hidden_crashes.append(work.caught_crash)
        watch_workers(recorder, work)
        watch_tests(recorder, steps, work)
        follow_spawns(job, recorder)
        short = None if job.choices is None else ShortRun(choices, steps)
    if short:
        shorten_sleeps(choices)
    prepare_distributed(choices, guard)
    fix_clock(places, job.clock)
    if job.synthetic_data and not short:
        use_synthetic_data(lambda made: recorder.write(Synthetic(made)))
    seed_everything()
    apply_controls(job, recorder, emulator)
    _install(guard)
    if short:
        install_stand_ins(choices)
    return task, choices


def _guard(job: Job) -> Guard:
    return Guard(Overlay(job.tree, job.mirrored, job.writable, dead=not job.guarded), job.project)


def _install(guard: Guard) -> None:
    redirect_paths(guard)
    guard.install()


def _choose(device: Device) -> tuple[Emulator | None, Callable[[], bool]]:
    """The emulator, if the device needs one, and a way to ask whether a tensor has been on the GPU."""
    if device == "cpu":
        hide_gpus()
        return None, lambda: False
    if device.startswith("real"):
        conditions.use_exact_gpu_kernels()
        draws = conditions.CpuDraws("mps" if "mps" in device else "cuda")
        draws.__enter__()
        return None, lambda: draws.used
    if "mps" in device:
        emulator = emulate_mac(strict=device == "mps")
    else:
        emulator = emulate(strict=device == "emulated", count=0 if device == "cpu-reference" else 1)
    return emulator, lambda: emulator.used


def _record_mismatches(emulator: Emulator, recorder: Recorder) -> None:
    for mismatch in emulator.mismatches:
        if place := recorder.places.place(mismatch.file or "<unknown>", mismatch.line or 0):
            recorder.write(Tolerated(place, mismatch.message))
