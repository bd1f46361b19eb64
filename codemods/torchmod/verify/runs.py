"""Runs one script with any part of a patch on any device."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..errors import TorchmodError
from ..rewrite.patch import Patch, Rewrite
from ..runtime.records import Device, Job, Place, Range
from .interpreter import Server, run_environment
from .mirror import build_mirror, mirrored, project_of
from .scripts import Script
from .sites import extent, original_lines, probe_spans
from .traces import Trace, read_trace

_LABELS: dict[Device, str] = {
    "reference": "reference run",
    "cpu-reference": "reference run with no GPU",
    "real-reference": "reference run on the GPU",
    "cpu": "cpu run",
    "emulated": "emulated cuda run",
    "real": "cuda run",
}


@dataclass(frozen=True)
class Run:
    """The code that ran, where it ran, and what it did."""

    patch: Patch
    device: Device
    trace: Trace

    @property
    def label(self) -> str:
        return _LABELS[self.device]


@dataclass(frozen=True)
class Runner:
    """Every run gets a fresh scratch copy, at the same path so that paths in its output agree."""

    server: Server
    scratch: Path
    root: Path
    rewrites: tuple[Rewrite, ...]
    """Every rewrite under verification. Its position here is the number of its probe."""
    steps: int | None
    timeout: float
    progress: Callable[[str], None]
    _clock: float = field(default_factory=time.time)
    _traces: dict[object, Trace] = field(default_factory=dict)

    @cached_property
    def probes(self) -> dict[Rewrite, int]:
        return {rewrite: number for number, rewrite in enumerate(self.rewrites)}

    def run(self, script: Script, patch: Patch, device: Device, against: Patch, *, attempt: int = 1) -> Run:
        """Runs `patch`, probed for comparison with `against`. Only a new `attempt` repeats a run."""
        tree = self.scratch / "tree"
        probes: dict[str, list[tuple[int, Range]]] = {}
        rewritten = {file.source.path: file for file in against.files}
        for file in patch.files:
            spans = probe_spans(file, rewritten.get(file.source.path, file))
            probes[str(mirrored(tree, file.source.path.resolve()))] = [
                (self.probes[rewrite], extent(span)) for rewrite, span in spans if rewrite in self.probes
            ]
        job = self._job(script, device, probes, against)
        key = (script.path, tuple(job.args), frozenset(patch.rewrites), device, repr(probes), attempt)
        if key not in self._traces:
            self.progress(f"{script.name}: {_LABELS[device]}")
            self._traces[key] = self._record(job, patch)
        return Run(patch, device, self._traces[key])

    def at(self, place: Place | None, patch: Patch) -> str:
        """Names a place in a run of `patch` as the user finds it on disk, for the middle of a sentence."""
        if place is None:
            return ""
        path, line = original_lines(place, patch)[0]
        return f" at {os.path.relpath(path, self.root)}:{line}"

    def _job(
        self, script: Script, device: Device, probes: dict[str, list[tuple[int, Range]]], against: Patch
    ) -> Job:
        tree, project = self.scratch / "tree", project_of(self.root)
        cwd = str(mirrored(tree, self.root))
        args = script.cpu_args if device in ("cpu", "cpu-reference") else script.args
        return Job(
            script=os.path.relpath(script.path, self.root),
            args=[_redirected(arg, project, tree) for arg in args],
            cwd=cwd,
            environment=run_environment() | {"PWD": cwd, "TMPDIR": str(self.scratch / "tmp")},
            device=device,
            legacy=device.endswith("reference"),
            tree=str(tree),
            project=str(project),
            rewritten=[str(file.source.path.resolve()) for file in against.changed],
            probes=probes,
            records=str(self.scratch / "records"),
            steps=self.steps,
            timeout=self.timeout,
            clock=self._clock,
        )

    def _record(self, job: Job, patch: Patch) -> Trace:
        try:
            for name in ("records", "tmp"):
                (self.scratch / name).mkdir()
            build_mirror(Path(job.tree), Path(job.project), self.root, patch.files)
        except OSError as error:
            raise TorchmodError(f"cannot make a scratch copy of {job.project}: {error}") from None
        began = time.monotonic()
        code = self.server.run(job)
        trace = read_trace(Path(job.records), code, time.monotonic() - began)
        for folder in self.scratch.iterdir():
            _remove(folder)
        return trace


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="torchmod-")).resolve()
    try:
        yield folder
    finally:
        _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # The script made a folder read-only.
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _redirected(argument: str, project: Path, tree: Path) -> str:
    """`--out /project/runs` and `--out=/project/runs` mean the scratch copy's folder."""
    option, equals, value = argument.partition("=") if argument.startswith("-") else ("", "", argument)
    if os.path.isabs(value) and (path := Path(os.path.realpath(value))).is_relative_to(project):
        return f"{option}{equals}{mirrored(tree, path)}{os.sep if value.endswith(os.sep) else ''}"
    return argument
