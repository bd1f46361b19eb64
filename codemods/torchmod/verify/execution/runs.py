"""Runs one fixture with any part of a patch on any device."""

import json
import math
import os
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from torchmod.errors import TorchmodError
from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.runtime.protocol import Control, Device, Job, Loaded, Moved, Place, TooLarge
from torchmod.sources.reading import read_source
from torchmod.sources.source import Source, Span
from .fixture_specs import FixtureSpec
from .lanes import Lanes
from .probe_sites import extent, original_lines, probe_spans
from .scratch_copy import ScratchCopy, in_tree, remove
from .server_client import run_environment
from .traces import Channel, Events, Trace, probe_of, read_trace

_LABELS: dict[Device, str] = {
    "reference": "run of the original",
    "cpu-reference": "run of the original with no GPU",
    "real-reference": "run of the original on the GPU",
    "cpu": "CPU run",
    "emulated": "emulated GPU run",
    "real": "GPU run",
    "mps": "emulated MPS run",
    "mps-reference": "control run on emulated MPS",
    "real-mps": "MPS run",
    "real-mps-reference": "control run on MPS",
}
_REFERENCE: dict[Device, Device] = {
    "cpu": "cpu-reference",
    "emulated": "reference",
    "real": "real-reference",
    "mps": "mps-reference",
    "real-mps": "real-mps-reference",
}


class OutOfTime(Exception):
    """The budget is used up. Only runs that have been made before can still be had."""


@dataclass(frozen=True)
class Run:
    """The code that ran, where it ran, and what it did."""

    patch: Patch
    device: Device
    trace: Trace
    probed: tuple[Rewrite, ...]
    """The rewrite of each probe, by its number."""
    control: Control = ()

    @property
    def label(self) -> str:
        return _LABELS[self.device]

    @property
    def reference_device(self) -> Device:
        """This run's device, made tolerant enough for code that is not rewritten, or only in part."""
        return _REFERENCE.get(self.device, self.device)

    @cached_property
    def reached(self) -> set[Rewrite]:
        """The rewrites whose code ran, in its old form or its new one."""
        return set(filter(None, map(self.rewrite_at, self.trace.channels)))

    def exercised(self, rewrite: Rewrite) -> bool:
        """Whether its code ran and, if the rewrite is about devices, handled a value on the GPU."""
        return rewrite in (self._on_gpu if rewrite.on_device else self.reached)

    def rewrite_at(self, channel: Channel) -> Rewrite | None:
        probe = probe_of(channel[1])
        return None if probe is None else self.probed[probe]

    def with_channels(self, channels: Mapping[Channel, Events]) -> "Run":
        return replace(self, trace=replace(self.trace, channels=channels))

    @cached_property
    def _on_gpu(self) -> set[Rewrite | None]:
        used_cuda = self.trace.ending.used_cuda
        return {self.probed[moved.probe] for moved in self.trace.all(Moved)} | {
            self.rewrite_at(channel)
            for channel, events in self.trace.channels.items()
            if any(used_cuda if event.cuda is None else event.cuda for _, event in events)
        }


@dataclass
class Progress:
    """Tells the caller of each run, with the number of fixtures done and their total."""

    tell: Callable[[str, int, int], None] | None = None
    done: int = 0
    total: int = 0
    deadline: float = math.inf

    def counting(self, fixtures: Sequence[FixtureSpec]) -> Iterator[FixtureSpec]:
        for done, fixture in enumerate(fixtures):
            self.done, self.total = done, len(fixtures)
            yield fixture

    def say(self, message: str) -> None:
        if self.deadline < math.inf:
            message += f" (at most {math.ceil(max(self.deadline - time.monotonic(), 1) / 60)} min left)"
        if self.tell:
            self.tell(message, self.done, self.total)


Questions = Mapping[Path, Sequence[tuple[int, Span]]]


@dataclass(frozen=True)
class Runner:
    """Makes every run of a verification, and remembers each, so that asking again costs nothing.

        runner.run(fixture, patch.only(()), "reference", patch)   # the original, probed where `patch` edits
        runner.run(fixture, patch, "cpu", patch)                  # the rewritten code, with no GPU

    For each, it writes that code into the scratch copy, sends a `Job` to the server, and reads back the
    `Trace`. The copy is fresh for every run but always at the same path, so that printed paths agree.
    """

    lanes: Lanes
    rewrites: tuple[Rewrite, ...]
    """Every rewrite under verification. Its position here is the number of its probe."""
    steps: int | None
    timeout: float
    progress: Progress
    real: bool = False
    """A real GPU is to be used as well."""
    synthetic_data: bool = False
    deadline: float = math.inf
    """By `time.monotonic`. A run that is not over by then raises `OutOfTime`."""
    mac: Device | None = None
    """The Mac on which each fixture runs as well, if any."""
    excused: frozenset[Rewrite] = frozenset()
    """Withheld rewrites, whose old code even a strict run lets pass."""
    cures: dict[str, set[Hashable]] = field(default_factory=dict)
    """By the name of a fixture, the `identity` of each fix that alone got it past a crash."""
    moved_by_the_program: Callable[[], Collection[Place]] = tuple
    """The lines that make a CPU tensor which the program moves to the GPU."""
    references: dict[FixtureSpec, tuple[frozenset[Rewrite], frozenset[Rewrite]]] = field(default_factory=dict)
    """The rewrites of a patch, and those of them that its reference needed."""
    causes: dict[Rewrite, tuple[Rewrite, ...]] = field(default_factory=dict)
    """For a follow-up, the fixes that it follows from. Finding them takes a plan for each try."""
    _real: Callable[[Path], Path] = field(default_factory=lambda: cache(Path.resolve))
    _clock: float = field(default_factory=time.time)
    _traces: dict[object, list[tuple[dict[str, object], Trace]]] = field(default_factory=dict)

    @property
    def copy(self) -> ScratchCopy:
        """For what all the copies have in common."""
        return self.lanes.opened[0].copy

    @property
    def root(self) -> Path:
        return self.copy.root

    @property
    def traces(self) -> list[Trace]:
        """Those of all the runs so far."""
        return [trace for known in self._traces.values() for _, trace in known]

    def run(
        self,
        fixture: FixtureSpec,
        patch: Patch,
        device: Device,
        against: Patch,
        *,
        attempt: int = 1,
        control: Control = (),
        questions: Questions | None = None,
        watched: bool = False,
        fitting: bool = False,
    ) -> Run:
        """Runs `patch`, probed for comparison with `against`. Only a new `attempt` repeats a run."""
        if fixture.on_cpu and device in ("cpu", "cpu-reference"):
            fixture = fixture.on_cpu
        copy = self.lanes.of(fixture).copy
        job = self._job(fixture, patch, device, against, questions or {})
        job = replace(job, attempt=attempt, control=control, watched=watched, fitting=fitting)
        code: dict[str, object] = {}
        for file in patch.files:
            path = self._in_tree(file.source.path, copy)
            code[path] = file.text, job.probes[path], job.excused.get(path)
        key = (fixture.path, repr(job.task), device, attempt, control, repr(job.questions), watched)
        known = self._traces.setdefault((key, fixture.choices, fitting), [])
        for old_code, trace in known:
            # A script may read any file or start it in a subprocess, so then all of them must be the same.
            paths = (
                self._imported(trace, copy) if fixture.only_imports or fixture.choices else {*code, *old_code}
            )
            if all(code.get(path) == old_code.get(path) for path in paths):
                return Run(patch, device, trace, self.rewrites, control)
        if time.monotonic() >= self.deadline:
            raise OutOfTime
        purpose = ", as a control" if control or attempt > 1 else ""
        activity = "looking at its crash" if watched else fixture.activity or _LABELS[device]
        activity = "making it run" if fitting and not watched else activity
        self.progress.say(f"{fixture.short_name}: {activity}{purpose}")
        trace = self._record(job, fixture, patch)
        known.append((code, trace))
        return Run(patch, device, trace, self.rewrites, control)

    def at(self, place: Place | None, patch: Patch) -> str:
        """Names a place in a run of `patch` as the user finds it on disk, for the middle of a sentence."""
        if place is None:
            return ""
        path, line = original_lines(place, patch)[0]
        cell = None
        if path.lower().endswith(".ipynb") and isinstance(notebook := read_source(Path(path)), Source):
            cell, line = notebook.locate(line)
        return f" at {os.path.relpath(path, self.root)}{f':cell {cell}' if cell else ''}:{line}"

    def _imported(self, trace: Trace, copy: ScratchCopy) -> set[str]:
        return {self._in_tree(Path(file.path), copy) for file in trace.all(Loaded)}

    def _in_tree(self, path: Path, copy: ScratchCopy) -> str:
        return str(in_tree(copy.tree, self._real(path)))

    def _job(
        self, fixture: FixtureSpec, patch: Patch, device: Device, against: Patch, questions: Questions
    ) -> Job:
        copy = self.lanes.of(fixture).copy
        tree, project, scratch = copy.tree, copy.project, copy.tree.parent
        start = fixture.path.parent if fixture.notebook else self.root  # As in Jupyter.
        cwd = str(in_tree(tree, start))
        legacy = device.endswith("reference")
        rewritten = {file.source.path: file for file in against.files}
        numbers = {rewrite: number for number, rewrite in enumerate(self.rewrites)}
        probes, excused = {}, {}
        for file in patch.files:
            path = self._in_tree(file.source.path, copy)
            spans = probe_spans(file, rewritten.get(file.source.path, file))
            probes[path] = [(numbers[rewrite], extent(span)) for rewrite, span in spans if rewrite in numbers]
            if old := [extent(s) for r, s in file.spans.items() if s and r in self.excused and not legacy]:
                excused[path] = old
        home = copy.home
        places = {"PWD": cwd, "TMPDIR": str(scratch / "tmp")}
        places |= {"HOME": str(in_tree(tree, home))} if home else {}
        return Job(
            task=fixture.task(lambda argument: _redirected(argument, copy)),
            file=os.path.relpath(fixture.path, start),
            cwd=cwd,
            environment=run_environment() | places,
            device=device,
            legacy=legacy,
            tree=str(tree),
            project=str(project),
            rewritten=[str(self._real(file.source.path)) for file in against.changed],
            probes=probes,
            records=str(scratch / "records"),
            steps=self.steps if fixture.is_program else None,
            timeout=self.timeout,
            clock=self._clock,
            synthetic_data=self.synthetic_data,
            excused=excused,
            writable=list(map(str, copy.writable)),
            mirrored=[str(folder) for folder in (project, home) if folder],
            guarded=copy.is_guarded,
            network=not (fixture.is_guessed or fixture.choices),
            memory=short_run_memory() if fixture.choices else None,
            choices=json.loads(fixture.choices) if fixture.choices else None,
            questions={
                self._in_tree(path, copy): [(number, extent(span)) for number, span in asked]
                for path, asked in questions.items()
            },
        )

    def _record(self, job: Job, fixture: FixtureSpec, patch: Patch) -> Trace:
        lane = self.lanes.of(fixture)
        copy = lane.copy
        folders = [Path(job.records), Path(job.environment["TMPDIR"])]
        texts = {fixture.notebook: fixture.notebook.text} if fixture.notebook else {}
        texts |= {file.source: file.text for file in patch.files}
        contents = {self._real(s.path): s.runnable(text).encode(s.encoding) for s, text in texts.items()}
        try:
            for folder in folders:
                folder.mkdir()
            copy.prepare(contents)
        except OSError as error:
            raise TorchmodError(f"cannot make a scratch copy of {job.project}: {error}") from None
        began = time.monotonic()
        timeout = min(job.timeout, self.deadline - began)
        code = self.lanes.run(lane, replace(job, timeout=timeout))
        trace = read_trace(Path(job.records), code, time.monotonic() - began)
        copy.note_what_was_made()
        for folder in folders:
            remove(folder)
        if code is None and timeout < job.timeout and not trace.all(TooLarge):
            raise OutOfTime
        return trace


def short_run_memory() -> int:
    """A third of the machine's: two such runs may go on at once."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 3


def _redirected(argument: str, copy: ScratchCopy) -> str:
    """`--out /project/runs` and `--out=/project/runs` mean the scratch copy's folder."""
    option, equals, value = argument.partition("=") if argument.startswith("-") else ("", "", argument)
    if os.path.isabs(value) and (path := Path(os.path.realpath(value))).is_relative_to(copy.project):
        return f"{option}{equals}{in_tree(copy.tree, path)}{os.sep if value.endswith(os.sep) else ''}"
    return argument
