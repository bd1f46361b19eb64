"""Verifies a patch against its fixtures, and decides what may be written."""

import ast
import contextlib
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

from torchmod.analysis.program.project import Project
from torchmod.engine.gc_and_stack import deep_stack_without_gc
from torchmod.errors import TorchmodError
from torchmod.rewrite.patch import Patch
from torchmod.runtime.prerequisites import NO_GPU
from torchmod.runtime.protocol import Device
from torchmod.sources.discovery import discover
from .execution.commands import SHORT, parse_command
from .execution.lanes import Lane, Lanes
from .execution.runs import Progress, Runner
from .execution.scratch_copy import scratch_copy
from .execution.server_client import borrowed_server, find_python
from .fixtures.own_moves import made_and_then_moved
from .report.advice import closing_notes
from .results import Verification
from .schedule import Schedule
from .verdicts.cpp_verdicts import with_unrun
from .verdicts.replanning import added

DEFAULT_STEPS = 50
DEFAULT_TIMEOUT = 300.0
DEFAULT_BUDGET = 600.0
_MACS: dict[str, Device] = {"real": "real-mps", "emulated": "mps"}
_WRITABLE = (
    "No script was run, since with --allow-write it could put made-up data and untrained weights over your"
    " files. Leave that option out, or name a command with --run."
)
_SLOW_LIBRARIES = (
    "torchvision",
    "matplotlib.pyplot",
    "networkx",
    "pandas",
    "scipy.io",
    "scipy.stats",
    "sklearn",
)


def verify_patch(
    patch: Patch,
    root: Path,
    *,
    run: Sequence[str] = (),
    cuda: Literal["auto", "real", "emulated"] = "auto",
    steps: int | None = DEFAULT_STEPS,
    timeout: float = DEFAULT_TIMEOUT,
    python: str | os.PathLike[str] | None = None,
    synthetic_data: bool = False,
    allow_write: Sequence[str | os.PathLike[str]] = (),
    min_verified: float = 0,
    scripts: bool = True,
    budget: float | None = None,
    unsafe_fixes: bool = False,
    confirm: Callable[[Sequence[str]], bool] | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Verification:
    """Runs the project in scratch copies of the folder `root`, with and without the patch.

    The fixtures are the commands of `run` and the functions of the fixtures file. With no `run`, they are
    the scripts that it finds, unless `scripts` is false or `allow_write` is given, and then the project's own
    modules. Where the kernel cannot confine a found script, it is run only if `confirm` is given the commands
    and agrees.
    A script is stopped after `steps` training steps, a run fails after `timeout` seconds, and all runs end
    after `budget` seconds. With `unsafe_fixes`, an unsafe fix is approved unless it fails; otherwise only if
    a run confirms it. `progress` is told of each run, with the number of fixtures done and their total.
    It does not pass with less than `min_verified` percent of the rewrites verified or repaired.
    If the patch was planned for the target "accelerator", each fixture also runs on a Mac's GPU.
    Runs write to no file of the user's, except in the folders of `allow_write`.
    Raises `TorchmodError` if a script, the interpreter, torch or the GPU that was asked for is missing.
    """
    root = Path(root).resolve()
    _check_arguments(root, cuda, steps, timeout, min_verified, budget)
    finds_scripts = scripts and not run and not allow_write
    deadline = time.monotonic() + (budget or (DEFAULT_BUDGET if finds_scripts else math.inf))
    writable = [_folder(path) for path in allow_write]
    cpp = None
    if patch.halves:
        patch, cpp = (half.only(patch.rewrites) for half in patch.halves)
        if cpp.paths and not (patch.paths or run):
            nothing = Verification("real" if cuda == "real" else "emulated", (), {}, (), patch)
            return with_unrun(nothing, cpp, unsafe_fixes=unsafe_fixes)
    executable = find_python(None if python is None else os.fspath(python))
    named = [parse_command(command, root, executable) for command in ([run] if isinstance(run, str) else run)]
    with deep_stack_without_gc():
        project = Project(patch.paths or discover([root]).files)
    has_short_runs = finds_scripts or any(fixture.choices for fixture in named)
    preloaded = _slow_imports(project, _SLOW_LIBRARIES if has_short_runs else ["torchvision"])
    with borrowed_server(executable, preloaded) as server, contextlib.ExitStack() as stack:

        def open_lane() -> Lane:
            return Lane(server, stack.enter_context(scratch_copy(root, writable)))

        if cuda == "real" and not server.has_gpu:
            raise TorchmodError(NO_GPU)
        real = server.has_gpu and cuda != "emulated"
        lanes = Lanes(open_lane(), None if writable or real else open_lane)
        tell = Progress(progress, deadline=deadline)
        mps: Literal["real", "emulated"] = "real" if server.has_mps and cuda == "auto" else "emulated"
        mac = _MACS[mps] if patch.target == "accelerator" else None
        runner = Runner(lanes, patch.rewrites, steps, timeout, tell, real, synthetic_data, deadline, mac)
        runner = replace(runner, moved_by_the_program=cache(lambda: made_and_then_moved(project)))
        schedule = Schedule(runner, project, patch, list(dict.fromkeys(named)))
        if finds_scripts:
            schedule.find_scripts(executable, confirm)
        elif scripts and not run:
            schedule.notes.append(_WRITABLE)
        approval = schedule.approve(unsafe_fixes=unsafe_fixes)
    results = {fixture: approval.result(fixture) for fixture in approval.trials}
    repairs = len(added(approval.approved, patch))
    verification = Verification(
        "real" if real else "emulated",
        (*results.values(), *schedule.skipped),
        approval.verdicts,
        (*schedule.notes, *closing_notes(runner, project, approval, repairs, schedule.has_scripts)),
        approval.approved,
        approval.evidence,
        min_verified,
        tuple(
            f"{SHORT} {f.name}" for f, result in results.items() if f.is_found and result.status == "passed"
        ),
        mps if mac else None,
    )
    return with_unrun(verification, cpp, unsafe_fixes=unsafe_fixes) if cpp else verification


def _slow_imports(project: Project, libraries: Sequence[str]) -> list[str]:
    """These take longer to import than most runs take, so the server does it once."""
    found = set()
    for file in project.files.values():
        names = {alias.name for node in file.all(ast.Import) for alias in node.names}
        for node in file.all(ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names if not node.level}
        found |= {name for name in libraries if any(f"{other}.".startswith(f"{name}.") for other in names)}
    own = {part for path in project.files for part in (path.stem, *path.parent.parts[-3:])}
    return sorted(name for name in found if name.partition(".")[0] not in own)


def _folder(path: str | os.PathLike[str]) -> Path:
    folder = Path(path).expanduser().resolve()
    if not folder.is_dir():
        raise TorchmodError(f"{os.fspath(path)}: no such folder to allow writes in")
    return folder


def _check_arguments(
    root: Path, cuda: str, steps: int | None, timeout: float, min_verified: float, budget: float | None
) -> None:
    if not root.is_dir():
        raise TorchmodError(f"{root}: no such folder")
    if cuda not in ("auto", "real", "emulated"):
        raise TorchmodError(f"cuda must be auto, real or emulated, not {cuda!r}")
    if steps is not None and steps < 1:
        raise TorchmodError(f"steps must be at least 1, not {steps}")
    if not timeout > 0:
        raise TorchmodError(f"the timeout must be more than 0 seconds, not {timeout:g}")
    if budget is not None and not budget > 0:
        raise TorchmodError(f"the budget must be more than 0 seconds, not {budget:g}")
    if not 0 <= min_verified <= 100:
        raise TorchmodError(f"min-verified must be a percentage from 0 to 100, not {min_verified:g}")
