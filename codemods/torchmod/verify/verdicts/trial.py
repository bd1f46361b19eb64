"""Tries one patch with one fixture: the runs, their comparison, and what they show of each rewrite."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.runtime.protocol import Absent, Device, MadeOptimizer, Place, StandIn, Synthetic
from torchmod.verify.compare.agreement import Agreement
from torchmod.verify.compare.comparison import Difference
from torchmod.verify.compare.controls import NotDeterministic
from torchmod.verify.compare.values import only_nans
from torchmod.verify.execution import crashes
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.losses import losses_of
from torchmod.verify.execution.probe_sites import original_lines
from torchmod.verify.execution.runs import OutOfTime, Run, Runner
from torchmod.verify.execution.traces import Trace
from torchmod.verify.results import Fixture, Outcome, Status, Verdict
from .evidence import confirmed_rewrites
from .notes import mac_notes, partial_notes, run_notes
from .on_mac import MacJudge
from .reference import choose_reference
from .without_gpu import adapt_to_cpu, gave_up

NO_TIME = "the time ran out before its runs were over; raise --budget"
_DEVICES_DIFFER = "the CPU and the GPU give different results"


class Cause(Enum):
    """Why a fixture failed although the runs blame no rewrite. The value is what the user is told."""

    ORIGINAL_CODE = "no rewrite caused this"
    MISSING_FIX = "the rewrite that would fix this is withheld"
    LIMIT_OF_MPS = "that is a limit of MPS, and no rewrite caused it"


@dataclass(frozen=True)
class Blame:
    """A failure that would not have happened in this way without the patch. Bisection starts from it."""

    fixture: FixtureSpec
    reference: Run
    """The control: a run that lacks the failure, and the rewrites that may be to blame."""
    run: Run
    difference: Difference | None
    """None for a crash."""
    suspect: Rewrite | None
    """The rewrite at which the failure first shows, if it shows at one."""


@dataclass(frozen=True)
class Trial:
    """What one fixture showed about one patch.

    Say the patch turns `x.cuda()` into `x.to(device)`, and the fixture is `train.py`:

    - Every run agrees with the reference: `result` has passed, and `confirmed` calls the rewrite "verified".
    - The loss differs, or the new code crashes: `result` has failed, and `blame` holds the two runs.
    - It crashes as the original does: `result` has failed, there is no `blame`, and `cause` says why.
      What was compared before the crash is `confirmed` all the same.
    """

    result: Fixture
    reached: frozenset[Rewrite] = frozenset()
    """The rewrites whose code ran, before or after the change, whatever came of it."""
    confirmed: Mapping[Rewrite, Verdict] = field(default_factory=dict)
    blame: Blame | None = None
    notes: tuple[str, ...] = ()
    cause: Cause | None = None
    error: str = ""
    """What Python, torch or the program itself said when the run crashed."""
    is_excused: bool = False
    """It is a script that torchmod found, and neither a device fault nor a rewrite stopped it."""
    needed: tuple[Rewrite, ...] = ()
    """It passed, and the original cannot do so without these."""

    def explained(self) -> Fixture:
        """The result, with the cause added to its reason."""
        result, cause = self.result, self.cause
        if self.is_excused:
            reason = (result.reason or "").replace("the emulated GPU run", "it", 1)
            result = replace(
                result, status="skipped", reason=reason, cpu="not-run", cuda="not-run", mps="not-run"
            )
            cause = cause if cause is Cause.MISSING_FIX else None
        return replace(result, reason=f"{result.reason}; {cause.value}") if cause else result


def try_patch(runner: Runner, fixture: FixtureSpec, patch: Patch) -> Trial:
    try:
        trial = _try_patch(runner, fixture, patch)
    except OutOfTime:
        is_named = not (fixture.is_found or fixture.is_guessed)
        trial = Trial(Fixture(fixture.name, "failed" if is_named else "skipped", NO_TIME))
    return replace(trial, result=replace(trial.result, kind=fixture.kind))


def try_ahead(runner: Runner, fixtures: Sequence[FixtureSpec], patch: Patch) -> None:
    """Makes the runs of the found scripts side by side. The runner keeps them for when they are asked for."""
    if found := [fixture for fixture in fixtures if fixture.is_found]:
        runner.lanes.each(found, lambda fixture: try_patch(runner, fixture, patch))


def stand_ins(trace: Trace) -> tuple[str, ...]:
    made_up = (f"{data.name}: made-up pictures" for data in trace.all(Synthetic))
    return tuple(dict.fromkeys([*(stand_in.text for stand_in in trace.all(StandIn)), *made_up]))


def _try_patch(runner: Runner, fixture: FixtureSpec, patch: Patch) -> Trial:
    reference = choose_reference(runner, fixture, patch)
    if reference.trace.ending.how in ("timeout", "misloaded"):
        reason = f"the {reference.label} {crashes.describe_crash(runner, reference)}"
        return Trial(Fixture(fixture.name, "failed", reason), is_excused=fixture.is_found)
    judge = _Judge(runner, adapt_to_cpu(runner, fixture, patch, reference), patch, reference)
    trial = judge.judge()
    losses = losses_of(runner, [reference, *judge.runs.values()])
    return replace(trial, result=replace(trial.result, confirmed=frozenset(trial.confirmed), losses=losses))


class _Judge:
    """Runs the rewritten code on each device in turn, and turns what it sees into a `Trial`."""

    def __init__(self, runner: Runner, fixture: FixtureSpec, patch: Patch, reference: Run) -> None:
        self.runner, self.fixture, self.patch, self.reference = runner, fixture, patch, reference
        self.agreement = Agreement(runner, fixture, patch, reference)
        self.runs: dict[Device, Run] = {}
        self.is_deterministic = True

    def judge(self) -> Trial:
        trial = self._judge()
        gpu, cpu = self.runs["emulated"].trace, self.runs.get("cpu")
        cpu_steps = cpu.trace.steps if cpu else 0
        result = replace(trial.result, steps=gpu.steps, cpu_steps=cpu_steps, stand_ins=stand_ins(gpu))
        faults = [stand_in.fault for stand_in in gpu.all(StandIn) if stand_in.fault]
        if faults and result.status == "passed":
            result = replace(result, status="skipped", reason=faults[0], cpu="not-run", cuda="not-run")
        is_excused = self.fixture.is_found and result.status == "failed" and not trial.blame
        if is_excused and not self._has_device_fault():
            trial = replace(trial, is_excused=True, notes=())
        if result.status == "failed" and not trial.blame and self._left_out_a_move():
            result = replace(
                result, reason=f"{result.reason}; the program moves that tensor, but this guess did not"
            )
            trial = replace(trial, is_excused=True, notes=())
        return self._with_mac(replace(trial, result=result))

    def _left_out_a_move(self) -> bool:
        crash = self.runs["emulated"].trace.ending.crash
        if not (self.fixture.is_guessed and crash and crash.stray and self.runs["cpu"].trace.survived):
            return False
        return original_lines(crash.stray[1], self.patch)[0] in self.runner.moved_by_the_program()

    def _with_mac(self, trial: Trial) -> Trial:
        """The verdicts come from the CPU and CUDA. The Mac can only take one away, or fail a rewrite."""
        runner, result = self.runner, trial.result
        if not runner.mac or runner.excused or trial.blame or result.status == "skipped":
            return trial
        judge = MacJudge(runner, self.fixture, self.reference, self.runs["emulated"], self.runs["cpu"])
        mac = judge.judge(runner.mac)
        self.runs[runner.mac] = mac.run
        result = replace(result, mps=mac.outcome, mps_steps=mac.run.trace.steps)
        trial = replace(trial, result=result, notes=(*trial.notes, *mac.notes))
        if mac.reason is None:
            return trial
        failed = replace(result, status="failed", reason=mac.reason)
        if mac.control:
            blame = self._blame(mac.fixture, mac.control, mac.run, mac.difference)
            return Trial(failed, trial.reached | (mac.run.reached & set(self.patch.rewrites)), blame=blame)
        doubted = () if mac.is_limit else crashes.stopped_in(mac.run)
        confirmed = {
            rewrite: verdict for rewrite, verdict in trial.confirmed.items() if rewrite not in doubted
        }
        trial = replace(trial, confirmed=confirmed)
        if result.status == "failed":
            return replace(trial, notes=(*trial.notes, f"{result.name} fails on a Mac too: {mac.reason}."))
        cause = Cause.LIMIT_OF_MPS if mac.is_limit else Cause.ORIGINAL_CODE
        notes = (*trial.notes, *mac_notes(result.name, self.runs["emulated"], mac.run, confirmed))
        return replace(trial, result=failed, notes=notes, cause=cause if self.patch.rewrites else None)

    def _has_device_fault(self) -> bool:
        """Whether what went wrong depends on the device."""
        gpu, cpu = self.runs["emulated"], self.runs["cpu"]
        if any(run.trace.ending.how == "timeout" for run in self.runs.values()):
            return False
        if not gpu.trace.broken_rule and not set(cpu.trace.all(Absent)) <= set(gpu.trace.all(Absent)):
            return False  # It reads other files without a GPU, and their stand-ins have not been fitted.
        if gpu.trace.survived or gpu.trace.broken_rule:
            return True
        if not crashes.same_ending(gpu, self.reference) and "cuda" in gpu.trace.error_text.lower():
            return True
        return not (crashes.same_ending(gpu, cpu) or cpu.trace.progress >= gpu.trace.progress)

    def _judge(self) -> Trial:
        # A real GPU is run as well as the emulated one, whose numbers stay comparable through training.
        devices: list[Device] = ["emulated", "cpu", "real"] if self.runner.real else ["emulated", "cpu"]
        failures = []
        outcomes: dict[str, Outcome] = {"cpu": "not-run", "cuda": "not-run"}
        for device in devices:
            run = self.runs[device] = self.runner.run(self.fixture, self.patch, device, self.patch)
            failure = self._failure(run)
            column = "cpu" if device == "cpu" else "cuda"
            if failure and failure.result.status == "failed":
                outcomes[column] = "failed"
            elif outcomes[column] != "failed":
                used_device = run.trace.work if device == "cpu" else run.trace.used_cuda
                outcomes[column] = "passed" if used_device and not failure else "not-run"
            if failure:
                failures.append(failure)
                if failure.blame:
                    break  # Otherwise the next device may yet show a fault of the patch.
        if failures:
            trial = max(failures, key=lambda one: (one.blame is not None, one.result.status == "failed"))
        elif reason := self._why_nothing_is_shown():
            return self._not_passed("skipped", reason, self.runs["emulated"])
        else:
            trial = Trial(
                Fixture(self.fixture.name, "passed"), self._reached(), needed=self.reference.patch.rewrites
            )
        trial = replace(trial, result=replace(trial.result, cpu=outcomes["cpu"], cuda=outcomes["cuda"]))
        shows_nothing = not self.is_deterministic or not self.reference.trace.work or self._nan_reason()
        if trial.blame or shows_nothing:
            return trial
        confirmed = confirmed_rewrites(self.agreement, self.runs)
        notes = partial_notes(self.fixture, self.runs, confirmed) if failures else self._notes()
        return replace(trial, confirmed=confirmed, notes=tuple(notes))

    def _notes(self) -> Iterator[str]:
        return run_notes(self.runner, self.fixture, self.runs, self.agreement)

    def _why_nothing_is_shown(self) -> str | None:
        """No run crashed or differed. That is a pass, unless the runs prove nothing."""
        traces = [run.trace for run in self.runs.values()]
        said = self.runs["emulated"].trace.ending.last_line
        last_words = f", after printing {said!r}" if said else ""
        if not any(trace.work for trace in traces):
            return f"it ended without doing any tensor work{last_words}"
        used = {name for trace in traces for _, name in trace.channels} & {"output", "loss", "parameters"}
        if not used and any(trace.all(MadeOptimizer) for trace in traces):
            return f"it made an optimizer, but ended without training or calling a model{last_words}"
        if not self.reference.trace.survived:
            crash = crashes.describe_crash(self.runner, self.reference)
            return f"there is nothing to compare with: the original {crash}"
        return self._nan_reason()

    def _failure(self, run: Run) -> Trial | None:
        try:
            return self._difference(run) or self._early_end(run)
        except NotDeterministic as unstable:
            self.is_deterministic = False
            at = self.runner.at(unstable.difference.place, unstable.run.patch)
            evidence = f"in a second {unstable.run.label}{at}, {unstable.difference.description}"
            skipped = self._not_passed("skipped", f"not deterministic: {evidence}; seed what varies", run)
            return self._early_end(run) or skipped

    def _difference(self, run: Run) -> Trial | None:
        found = self.agreement.disagreement(run)
        shown = found.difference if found else self.agreement.reworded.get(run.device)
        if shown and not shown.rewrite and (caught := crashes.caught_error(self.reference, run)):
            at = self.runner.at(caught.place, run.patch)
            reason = f"the {run.label} failed{at}, and the script caught it: {caught.message}"
            return self._not_caused(reason, run)
        if run.device == "cpu" and (shared := self.agreement.shared_memory):
            at = self.runner.at(shared.move.place, run.patch)
            cause = f"The move{at} copies only if there is a GPU, so write it as .to(..., copy=True)"
            return self._not_caused(
                f"{_DEVICES_DIFFER}: {self._describe(shared.difference, run)}. {cause}", run
            )
        if found is None:
            return None
        if place := self._caught_idiom(found.control, run):
            if not run.trace.survived and crashes.stops_alike(self._tolerant(found.control, run), run):
                return None  # The crash is a fault of its own.
            at = self.runner.at(place, run.patch)
            reason = f"the {run.label} failed{at}, and the script caught it: a 0-dim tensor is indexed"
            skipped = self._not_passed("skipped", reason, run)
            return skipped if self.fixture.is_found else self._not_caused(reason, run)
        reason = self._describe(found.difference, run)
        if not run.trace.survived:
            reason += f"; then it {crashes.describe_crash(self.runner, run)}"
        if not self.patch.rewrites:
            return self._not_passed("failed", f"{_DEVICES_DIFFER}: {reason}", run)
        return self._blamed(reason, found.control, run, found.difference)

    def _caught_idiom(self, control: Run, run: Run) -> Place | None:
        """Old code that the patch leaves, if its error, under a `try`, is all that makes the runs differ."""
        if not crashes.old_idioms(self.reference):
            return None
        tolerant = self._tolerant(control, run)
        left = (
            p for p in crashes.old_idioms(tolerant) if crashes.was_tolerated(self.reference, tolerant, p, "")
        )
        place = next(left, None)
        agrees = place and not self.agreement.controls.compare(control, tolerant, wording=False).difference
        return place if agrees else None

    def _tolerant(self, control: Run, run: Run) -> Run:
        return self.agreement.controls.run(self.patch, run.reference_device, control.control)

    def _early_end(self, run: Run) -> Trial | None:
        if run.device == "cpu" and gave_up(run, self.runs["emulated"]):
            reason = f"the CPU run ended without doing the work of the GPU run{crashes.last_words(run)}"
            return self._not_passed("failed", reason, run)
        if run.trace.survived:
            return None
        reason = f"the {run.label} {crashes.describe_crash(self.runner, run)}"
        # Data of a guessed shape may suit the original only since that never did what it meant to.
        may_be_data = run.trace.has_guessed_data
        if rewrite := crashes.crashed_rewrite(run):
            # And a repair may crash on any made-up data that no version of the code has got past.
            before = self.reference.trace
            is_first = rewrite.repairs and not before.survived and before.progress <= run.trace.progress
            may_be_data = is_first and any(": made-up " in text for text in stand_ins(run.trace))
        may_be_data &= not run.trace.broken_rule
        may_be_data &= crashes.same_ending(run, self.runs["emulated"])
        if may_be_data and rewrite:
            return self._not_passed(
                "failed", f"{reason}; the made-up data or the rewrite there may be why", run
            )
        if not may_be_data and crashes.is_caused_by_patch(self.runner, self.fixture, self.reference, run):
            if self.agreement.controls.crash_repeats(self.reference, run):
                return self._blamed(reason, self.reference, run, None)
            return self._not_passed("failed", f"{reason.rstrip('.!')}; that happens only at times", run)
        if run.trace.ending.how == "crashed":
            return self._not_caused(reason, run)
        return self._not_passed("failed", reason, run)

    def _describe(self, difference: Difference, run: Run) -> str:
        return f"in the {run.label}{self.runner.at(difference.place, run.patch)}, {difference.description}"

    def _nan_reason(self) -> str | None:
        for (_, name), events in self.reference.trace.channels.items():
            for _, event in events:
                if name in ("output", "loss") and only_nans(event.leaves):
                    at = self.runner.at(event.place, self.reference.patch)
                    return f"the {name}{at} is NaN in the original too, and NaN on both sides proves nothing"
        return None

    def _reached(self) -> frozenset[Rewrite]:
        runs = (self.agreement.original, self.reference, *self.runs.values())
        return frozenset(self.patch.rewrites) & {rewrite for run in runs for rewrite in run.reached}

    def _not_passed(self, status: Status, reason: str, run: Run) -> Trial:
        return Trial(Fixture(self.fixture.name, status, reason), self._reached(), error=run.trace.error_text)

    def _not_caused(self, reason: str, run: Run) -> Trial:
        if not self.patch.rewrites:
            return self._not_passed("failed", reason, run)
        return replace(self._not_passed("failed", reason.rstrip(".!"), run), cause=Cause.ORIGINAL_CODE)

    def _blamed(self, reason: str, control: Run, run: Run, difference: Difference | None) -> Trial:
        blame = self._blame(self.fixture, control, run, difference)
        return replace(self._not_passed("failed", reason, run), blame=blame)

    def _blame(self, fixture: FixtureSpec, control: Run, run: Run, difference: Difference | None) -> Blame:
        suspect = difference.rewrite if difference else crashes.crashed_rewrite(run)
        return Blame(fixture, control, run, difference, suspect if suspect in self.patch.rewrites else None)
