"""How a fixture fares on a Mac's GPU, and whether a rewrite is at fault.

The original may never have run on a Mac, so a failure there is held against the patch only if less of the
patch works there:

    x.double().cuda()             # It never ran on a Mac. That MPS has no float64 is no rewrite's doing.
    x.double().to(cuda_or_cpu)    # It ran on a Mac's CPU, so the rewrite that takes it to MPS breaks it.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from torchmod.runtime.protocol import Absent, Device, Tolerated
from torchmod.verify.compare.comparison import Comparison, Difference, without_tests
from torchmod.verify.compare.controls import Controls, NotDeterministic
from torchmod.verify.execution import crashes
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.probe_sites import code_of
from torchmod.verify.execution.runs import Run, Runner
from torchmod.verify.results import Outcome
from .reference import groups_of, without_groups
from .without_gpu import gave_up

# torch writes "MPS" where it lacks something, and "mps:0" where devices are mixed.
_LIMIT = re.compile(r"^(?!.*Placeholder storage).*MPS\b")
_LACKS_OPERATOR = re.compile("not currently implemented|Could not run")
_ASKS_FOR_ANY_GPU = re.compile(r"accelerator|\bmps\b")


@dataclass(frozen=True)
class OnMac:
    fixture: FixtureSpec
    run: Run
    outcome: Outcome
    reason: str | None = None
    """What went wrong on the Mac alone. None if it only fails as it does elsewhere."""
    is_limit: bool = False
    """It needs something that MPS lacks, such as float64."""
    control: Run | None = None
    """If a rewrite is at fault, a run on the Mac that lacks the failure, and that rewrite."""
    difference: Difference | None = None
    notes: tuple[str, ...] = ()


class MacJudge:
    """`cuda` and `cpu` are the runs of the whole patch, in which no rewrite was found at fault."""

    def __init__(self, runner: Runner, fixture: FixtureSpec, reference: Run, cuda: Run, cpu: Run) -> None:
        self._runner, self._fixture, self._patch = runner, fixture, cuda.patch
        self._reference, self._cuda, self._cpu = reference, cuda, cpu
        self._controls = Controls(runner, fixture, self._patch)

    def judge(self, device: Device) -> OnMac:
        run = self._controls.run(self._patch, device)
        if self._has_stopped(run) and (other := self._without_switch(run)):
            return other
        result = self._stop(run) if self._has_stopped(run) else self._values(run)
        if result.control and not self._repeats(result.control, result):
            return replace(result, reason=f"{result.reason}; that happens only at times", control=None)
        return result

    def _has_stopped(self, run: Run) -> bool:
        return not run.trace.survived or gave_up(run, self._cuda)

    def _without_switch(self, run: Run) -> OnMac | None:
        """`train.py --cuda` may refuse a Mac. If the original does too, it runs there without the switch."""
        fixture = self._fixture.without_cuda()
        if fixture is None or run.trace.used_cuda or _is_limit(run) or self._original(run):
            return None
        judge = MacJudge(self._runner, fixture, self._reference, self._cuda, self._cpu)
        tried = judge._controls.run(self._patch, run.device)
        if self._has_stopped(tried) and crashes.gets_as_far(run, tried):
            return None
        result = judge.judge(run.device)
        note = f"{fixture.name} asks for CUDA, so on the Mac it was run {fixture.change_for_cpu()}."
        return replace(result, notes=(note, *result.notes)) if fixture.is_program else result

    def _stop(self, run: Run) -> OnMac:
        failed = OnMac(self._fixture, run, "failed", is_limit=_is_limit(run))
        stopped = filter(self._has_stopped, (self._cpu, self._cuda))
        if not failed.is_limit and any(crashes.same_ending(run, other) for other in stopped):
            return failed
        if run.trace.survived:
            reason = f"the {run.label} ended without doing the work of the GPU run{crashes.last_words(run)}"
        else:
            reason = f"the {run.label} {crashes.describe_crash(self._runner, run)}".rstrip(".!")
        if doubt := self._doubt(run):
            return OnMac(self._fixture, run, "not-run", notes=(f"{self._fixture.name}: {reason}. {doubt}",))
        control = self._control(run)
        if control and (original := self._original(run)):
            reason += f"; the original runs on a Mac{'' if original.trace.used_cuda else ', on its CPU'}"
        elif control is None and self._fixture.is_guessed and not failed.is_limit:
            note = f"{self._fixture.name}: {reason}. The arguments that torchmod guessed may ask for CUDA."
            return OnMac(self._fixture, run, "not-run", notes=(note,))
        return replace(failed, reason=reason, control=control)

    def _doubt(self, run: Run) -> str | None:
        """Why the stop may be torchmod's own doing."""
        trace = run.trace
        if trace.ending.how == "timeout" and self._fixture.is_found:
            return "Name it with --run to give it more time."
        if not _is_limit(run):
            has_own_files = not set(trace.all(Absent)) <= set(self._cuda.trace.all(Absent))
            return "It reads other files there, which have no stand-ins." if has_own_files else None
        error = _error(run)
        is_guess = trace.has_guessed_data or (self._fixture.is_guessed and "float64" not in error)
        if is_guess and not _LACKS_OPERATOR.search(error):
            return "That may come from the dtype or the size of made-up data, so try it on real data."
        return None

    def _control(self, run: Run) -> Run | None:
        """A run with less of the patch that lacks the failure, if the patch is to answer for that."""
        original, patch = self._original(run), self._patch
        if not patch.rewrites or (_is_limit(run) and not original):
            return None
        # Only these act otherwise on a Mac than with no GPU. They are tried first, to keep the blame narrow.
        suspects = [r for r in patch.rewrites if _ASKS_FOR_ANY_GPU.search(code_of(r, patch)[1])]
        suspects += filter(None, [None if original else crashes.crashed_rewrite(run)])
        if suspects and self._gets_past(rest := self._without(groups_of(suspects), run), run):
            return rest
        return original

    def _without(self, groups: Collection[int], run: Run) -> Run:
        return self._controls.run(without_groups(self._patch, groups), run.reference_device)

    def _original(self, run: Run) -> Run | None:
        """The reference's code, if it gets as far on a Mac as the CPU run does, and needs no tolerance."""
        original = self._controls.run(self._reference.patch, run.reference_device)
        is_clean = not any(error.message for error in original.trace.all(Tolerated))
        works = is_clean and self._gets_past(original, run) and crashes.gets_as_far(original, self._cpu)
        return original if works else None

    def _gets_past(self, control: Run, run: Run) -> bool:
        is_further = not self._has_stopped(control) or control.trace.progress > run.trace.progress
        return is_further and (run.trace.survived or not crashes.stops_alike(control, run))

    def _repeats(self, control: Run, result: OnMac) -> bool:
        if result.difference or result.run.trace.survived:
            return True
        return self._controls.crash_repeats(control, result.run)

    def _values(self, run: Run) -> OnMac:
        """A program may choose other values for a Mac. Only a rewrite without which they agree is blamed."""
        name = self._fixture.name
        result = OnMac(self._fixture, run, "passed" if run.trace.used_cuda else "not-run")
        if self._cuda.trace.used_cuda and not run.trace.used_cuda and self._fixture.is_program:
            result = replace(result, notes=(f"{name} uses CUDA, but on a Mac it stays on the CPU.",))
        if not all(Comparison(other, without_tests(run)).difference for other in (self._cuda, self._cpu)):
            return result
        try:
            difference = self._controls.repeated(self._cuda, without_tests(run)).difference
        except NotDeterministic:
            return result
        if difference is None:
            return result
        first = f"{self._runner.at(difference.place, run.patch)}, {difference.description}"
        if difference.rewrite and run.device == "mps":
            control = self._without({difference.rewrite.group}, run)
            agrees = control.trace.survived and not Comparison(self._reference, control).difference
            if agrees and control.trace.used_cuda and (found := Comparison(control, run).difference):
                reason = f"in the {run.label}{first}"
                return replace(result, outcome="failed", reason=reason, control=control, difference=found)
        note = f"{name} computes other values on MPS than on CUDA and on the CPU. First{first}."
        return replace(result, notes=(*result.notes, note))


def _error(run: Run) -> str:
    """The emulator is asked first, since `*` and its kin replace torch's `TypeError` with Python's."""
    return run.trace.broken_rule or run.trace.error_text


def _is_limit(run: Run) -> bool:
    return not run.trace.survived and _LIMIT.search(_error(run)) is not None
