"""Runs one script with any part of a patch on any device."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from torchmod.errors import TorchmodError
from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.runtime.protocol import Device, Job, Loaded, Place
from torchmod.sources.reading import read_source
from torchmod.sources.source import Source, Span
from .fixture_specs import FixtureSpec
from .probe_sites import extent, original_lines, probe_spans
from .scratch_copy import Mirror, mirrored, remove
from .server_client import Server, run_environment
from .traces import Trace, read_trace

_LABELS: dict[Device, str] = {
    "reference": "reference run",
    "cpu-reference": "reference run with no GPU",
    "real-reference": "reference run on the GPU",
    "cpu": "cpu run",
    "emulated": "emulated cuda run",
    "real": "cuda run",
}
_TWINS: dict[Device, Device] = {"cpu": "cpu-reference", "emulated": "reference", "real": "real-reference"}


@dataclass(frozen=True)
class Run:
    """The code that ran, where it ran, and what it did."""

    patch: Patch
    device: Device
    trace: Trace

    @property
    def label(self) -> str:
        return _LABELS[self.device]

    @property
    def twin(self) -> Device:
        """The device on which unfinished code can be compared with this run."""
        return _TWINS.get(self.device, self.device)


Questions = Mapping[Path, Sequence[tuple[int, Span]]]


@dataclass(frozen=True)
class Runner:
    """Every run gets a fresh scratch copy, at the same path so that paths in its output agree."""

    server: Server
    mirror: Mirror
    rewrites: tuple[Rewrite, ...]
    """Every rewrite under verification. Its position here is the number of its probe."""
    steps: int | None
    timeout: float
    progress: Callable[[str], None]
    real: bool = False
    """A real GPU is to be used as well."""
    synthetic_data: bool = False
    excused: frozenset[Rewrite] = frozenset()
    """Withheld rewrites, whose old code even a strict run lets pass."""
    _clock: float = field(default_factory=time.time)
    _traces: dict[object, list[tuple[dict[str, object], Trace]]] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        return self.mirror.root

    @cached_property
    def probes(self) -> dict[Rewrite, int]:
        return {rewrite: number for number, rewrite in enumerate(self.rewrites)}

    def run(
        self,
        fixture: FixtureSpec,
        patch: Patch,
        device: Device,
        against: Patch,
        *,
        attempt: int = 1,
        questions: Questions | None = None,
    ) -> Run:
        """Runs `patch`, probed for comparison with `against`. Only a new `attempt` repeats a run."""
        if fixture.on_cpu and device in ("cpu", "cpu-reference"):
            fixture = fixture.on_cpu
        job = self._job(fixture, patch, device, against, questions or {})
        code: dict[str, object] = {}
        for file in patch.files:
            path = self._in_tree(file.source.path)
            code[path] = file.text, job.probes[path], job.excused.get(path)
        known = self._traces.setdefault(
            (fixture.path, repr(job.task), device, attempt, repr(job.questions)), []
        )
        trace = next((trace for old, trace in known if self._holds_for(code, old, trace, fixture)), None)
        if trace is None:
            self.progress(f"{fixture.name}: {fixture.activity or _LABELS[device]}")
            trace = self._record(job, fixture, patch)
            known.append((code, trace))
        return Run(patch, device, trace)

    def at(self, place: Place | None, patch: Patch) -> str:
        """Names a place in a run of `patch` as the user finds it on disk, for the middle of a sentence."""
        if place is None:
            return ""
        path, line = original_lines(place, patch)[0]
        cell = None
        if path.endswith(".ipynb") and isinstance(notebook := read_source(Path(path)), Source):
            cell, line = notebook.locate(line)
        return f" at {os.path.relpath(path, self.root)}{f':cell {cell}' if cell else ''}:{line}"

    def _holds_for(
        self, new: dict[str, object], old: dict[str, object], trace: Trace, fixture: FixtureSpec
    ) -> bool:
        """A script may read code or start it in a subprocess. A discovered model can only import it."""
        if not fixture.only_imports:
            return new == old
        loaded = (self._in_tree(Path(each.path)) for each in trace.all(Loaded))
        return all(new.get(path) == old.get(path) for path in loaded)

    def _in_tree(self, path: Path) -> str:
        return f"{self.mirror.tree}{self._real(path)}"

    @cached_property
    def _real(self) -> Callable[[Path], Path]:
        return cache(Path.resolve)

    def _job(
        self, fixture: FixtureSpec, patch: Patch, device: Device, against: Patch, questions: Questions
    ) -> Job:
        tree, project, scratch = self.mirror.tree, self.mirror.project, self.mirror.tree.parent
        start = fixture.path.parent if fixture.notebook else self.root  # As in Jupyter.
        cwd = str(mirrored(tree, start))
        legacy = device.endswith("reference")
        rewritten = {file.source.path: file for file in against.files}
        probes, excused = {}, {}
        for file in patch.files:
            path = self._in_tree(file.source.path)
            spans = probe_spans(file, rewritten.get(file.source.path, file))
            probes[path] = [(self.probes[r], extent(span)) for r, span in spans if r in self.probes]
            if old := [extent(s) for r, s in file.spans.items() if s and r in self.excused and not legacy]:
                excused[path] = old
        return Job(
            task=fixture.task(lambda argument: _redirected(argument, project, tree)),
            file=os.path.relpath(fixture.path, start),
            cwd=cwd,
            environment=run_environment() | {"PWD": cwd, "TMPDIR": str(scratch / "tmp")},
            device=device,
            legacy=legacy,
            tree=str(tree),
            project=str(project),
            rewritten=[str(self._real(file.source.path)) for file in against.changed],
            probes=probes,
            records=str(scratch / "records"),
            steps=self.steps if fixture.command() else None,
            timeout=self.timeout,
            clock=self._clock,
            synthetic_data=self.synthetic_data,
            excused=excused,
            questions={
                self._in_tree(path): [(number, extent(span)) for number, span in asked]
                for path, asked in questions.items()
            },
        )

    def _record(self, job: Job, fixture: FixtureSpec, patch: Patch) -> Trace:
        folders = [Path(job.records), Path(job.environment["TMPDIR"])]
        texts = {fixture.notebook: fixture.notebook.text} if fixture.notebook else {}
        texts |= {file.source: file.text for file in patch.files}
        try:
            for folder in folders:
                folder.mkdir()
            self.mirror.prepare(
                {
                    self._real(each.path): each.runnable(text).encode(each.encoding)
                    for each, text in texts.items()
                }
            )
        except OSError as error:
            raise TorchmodError(f"cannot make a scratch copy of {job.project}: {error}") from None
        began = time.monotonic()
        code = self.server.run(job)
        trace = read_trace(Path(job.records), code, time.monotonic() - began)
        for folder in folders:
            remove(folder)
        return trace


@contextmanager
def scratch_copy(root: Path) -> Iterator[Mirror]:
    folder = Path(tempfile.mkdtemp(prefix="torchmod-")).resolve()
    try:
        yield Mirror(folder / "tree", root)
    finally:
        try:
            remove(folder)
        except BaseException:  # A Ctrl-C in the middle of it.
            remove(folder)
            raise


def _redirected(argument: str, project: Path, tree: Path) -> str:
    """`--out /project/runs` and `--out=/project/runs` mean the scratch copy's folder."""
    option, equals, value = argument.partition("=") if argument.startswith("-") else ("", "", argument)
    if os.path.isabs(value) and (path := Path(os.path.realpath(value))).is_relative_to(project):
        return f"{option}{equals}{mirrored(tree, path)}{os.sep if value.endswith(os.sep) else ''}"
    return argument
