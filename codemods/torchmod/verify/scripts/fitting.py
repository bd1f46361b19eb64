"""Gets one short command as far as it will go, with other choices for its stand-ins and with repairs."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torchmod.rewrite.patch import Rewrite
from torchmod.runtime.protocol import SIZE, UNLIKELY, Chosen, Covered, Restarted, Retry
from torchmod.verify.execution.crashes import same_ending
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.runs import OutOfTime, Run, Runner
from torchmod.verify.verdicts.replanning import Planning, follow_crashes

_LONGEST_RUN = 90.0
_MOST_RESTARTS = 40
_PATIENCE, _PATIENT_SECONDS = 25, 20.0
"""It gives up after so many runs or seconds that got no further."""


@dataclass(frozen=True)
class Fit:
    """A fixture with its choices, and a run of the rewritten code with them, on the tolerant GPU."""

    fixture: FixtureSpec
    run: Run
    is_worse_than_original: bool = False

    @property
    def progress(self) -> tuple[int, int, bool]:
        trace = self.run.trace
        if trace.ending.how == "timeout":
            return 0, 0, False
        return trace.work, sum(covered.statements for covered in trace.all(Covered)), trace.survived

    @property
    def trouble(self) -> object:
        crash = self.run.trace.ending.crash
        return crash and (crash.place, crash.error)


def first_try(
    runner: Runner, fixture: FixtureSpec, planning: Planning, earlier: Sequence[FixtureSpec]
) -> Fit:
    """It starts from the choices of the `earlier` commands, which often read the same files."""
    for other in earlier:
        choices = json.loads(other.choices or "{}")
        is_alike = other.path == fixture.path
        fixture = _with(
            fixture, {key: choices[key] for key in choices if is_alike or not key.startswith(SIZE)}
        )
    return _attempt(_limited(runner), fixture, planning)


def _limited(runner: Runner) -> Runner:
    return replace(runner, timeout=min(runner.timeout, _LONGEST_RUN))


def fit(runner: Runner, start: Fit, planning: Planning) -> Fit:
    """Each crash is first put down to a stand-in or a cut, and only then to the code.

    That order matters: a rule would gladly cast the labels that a stand-in made of the wrong dtype.
    """
    best = start
    runner = _limited(runner)
    while not (best.run.trace.survived and best.run.trace.work == 3):
        try:
            better = (
                _retried(runner, best, planning, last_resort=False)
                or _repaired(runner, best, planning)
                or _retried(runner, best, planning, last_resort=True)
            )
        except OutOfTime:
            if best.run.trace.work < 3:
                raise
            return best  # It trains before it stops, and there is still time to verify that much.
        if better is None:
            break
        best = better
    # The loops beyond the crash need cuts too, for the runs that get there.
    other = _further_without_rewrites(runner, best, planning)
    return Fit(other.fixture, best.run, is_worse_than_original=True) if other else best


def _further_without_rewrites(runner: Runner, best: Fit, planning: Planning) -> Fit | None:
    """A wrong rewrite may be what stops it. Tries the original, and then with its repairs alone."""
    if best.run.trace.ending.how != "crashed":
        return None
    repairs = [rewrite for rewrite in planning.current.rewrites if rewrite.repairs]
    for rewrites in ([], repairs):
        other = _attempt(runner, best.fixture, planning, rewrites)
        if same_ending(other.run, best.run):
            break
        if other.progress > best.progress:
            return other
    return None


def _attempt(
    runner: Runner, fixture: FixtureSpec, planning: Planning, only: Sequence[Rewrite] | None = None
) -> Fit:
    """Runs until no run asks for another, so that the last one shows what the compared runs will do."""
    patch = planning.current
    runner, code = replace(runner, rewrites=patch.rewrites), patch if only is None else patch.only(only)
    for _ in range(_MOST_RESTARTS):
        run = runner.run(fixture, code, "reference", patch, fitting=True)
        changes = {chosen.key: chosen.value for chosen in run.trace.all(Chosen)}
        fixture = _with(fixture, changes)
        if not (changes and run.trace.all(Restarted)):
            break
    return Fit(fixture, run)


def _with(fixture: FixtureSpec, changes: dict[str, Any]) -> FixtureSpec:
    return replace(fixture, choices=json.dumps(json.loads(fixture.choices or "{}") | changes, sort_keys=True))


def _retried(runner: Runner, start: Fit, planning: Planning, *, last_resort: bool) -> Fit | None:
    """A retry that only brings another error is followed up: the channels may fit now, and not the size."""

    def retries(of: Fit) -> Iterator[tuple[Fit, Retry]]:
        ranked = sorted(of.run.trace.all(Retry), key=lambda retry: retry.rank)
        return ((of, retry) for retry in ranked if (retry.rank >= UNLIKELY) == (last_resort and of is start))

    pending, troubles, tried = list(retries(start)), {start.trouble}, {start.fixture}
    deadline = time.monotonic() + _PATIENT_SECONDS
    while pending and len(tried) <= _PATIENCE and time.monotonic() < deadline:
        parent, retry = pending.pop(0)
        if (fixture := _with(parent.fixture, retry.changes)) in tried:
            continue
        if retry.leaves_out and _further_without_rewrites(runner, parent, planning):
            continue
        tried.add(fixture)
        new = _attempt(runner, fixture, planning)
        is_new = new.trouble not in troubles
        # More statements before the same error are no progress: a false `exists` adds some.
        if new.progress > start.progress and (
            is_new or not new.trouble or new.progress[0] > start.progress[0]
        ):
            return new
        # The same error may have come back for the next file, such as the test set after the training set.
        if new.progress > parent.progress or (
            is_new and (parent is start or new.progress == parent.progress)
        ):
            troubles.add(new.trouble)
            is_promising = new.progress >= start.progress or parent is not start or last_resort
            pending = [*retries(new), *pending] if is_promising else [*pending, *retries(new)]
    return None


def _repaired(runner: Runner, start: Fit, planning: Planning) -> Fit | None:
    before = planning.current
    if start.run.trace.ending.how == "crashed" and before.replan:
        follow_crashes(runner, start.fixture, planning, "reference", fitting=True)
    return None if planning.current is before else _attempt(runner, start.fixture, planning)
