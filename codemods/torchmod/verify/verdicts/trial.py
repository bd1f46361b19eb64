"""Tries one patch with one fixture: the runs, their comparison, and what they show of each rewrite."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.runtime.protocol import Device, Doubted
from torchmod.verify.compare.agreement import Agreement, NotDeterministic
from torchmod.verify.compare.comparison import Difference
from torchmod.verify.compare.values import only_nans
from torchmod.verify.execution import crashes
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.runs import Run, Runner
from torchmod.verify.results import Fixture, Outcome, Status, Verdict
from .notes import run_notes
from .reference import choose_reference, groups_of, without_groups
from .without_gpu import adapt_to_cpu, gave_up


class Cause(Enum):
    """Why a fixture failed although the runs blame no rewrite. The value is what the user is told."""

    ORIGINAL_CODE = "no rewrite caused this"
    MISSING_FIX = "the rewrite that would fix this is withheld"


@dataclass(frozen=True)
class Blame:
    """A failure that would not have happened in this way without the patch. Bisection starts from it."""

    fixture: FixtureSpec
    reference: Run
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

    def explained(self) -> Fixture:
        """The result, with the cause added to its reason."""
        if self.cause is None:
            return self.result
        return replace(self.result, reason=f"{self.result.reason}; {self.cause.value}")


def try_patch(runner: Runner, fixture: FixtureSpec, patch: Patch) -> Trial:
    reference = choose_reference(runner, fixture, patch)
    if reference.trace.ending.how in ("timeout", "misloaded"):
        reason = f"the {reference.label} {crashes.describe_crash(runner, reference)}"
        return Trial(Fixture(fixture.name, "failed", reason))
    return _Judge(runner, adapt_to_cpu(runner, fixture, patch, reference), patch, reference).judge()


class _Judge:
    """Runs the rewritten code on each device in turn, and turns what it sees into a `Trial`."""

    def __init__(self, runner: Runner, fixture: FixtureSpec, patch: Patch, reference: Run) -> None:
        self.runner, self.fixture, self.patch, self.reference = runner, fixture, patch, reference
        self.agreement = Agreement(runner, fixture, patch, reference)
        self.runs: dict[Device, Run] = {}

    def judge(self) -> Trial:
        # A real GPU is run as well as the emulated one, whose numbers stay comparable through training.
        devices: list[Device] = ["emulated", "cpu", "real"] if self.runner.real else ["emulated", "cpu"]
        failures = []
        outcomes: dict[str, Outcome] = {"cpu": "not-run", "cuda": "not-run"}
        for device in devices:
            run = self.runs[device] = self.runner.run(self.fixture, self.patch, device, self.patch)
            failure = self._failure(run)
            status = failure.result.status if failure else "passed"
            column = "cpu" if device == "cpu" else "cuda"
            if outcomes[column] != "failed":
                outcomes[column] = "not-run" if status == "skipped" else status
            if failure:
                failures.append(failure)
                if failure.blame:
                    break  # Otherwise the next device may yet show a fault of the patch.
        if not failures:
            return self._without_failure()
        worst = max(failures, key=lambda trial: (trial.blame is not None, trial.result.status == "failed"))
        return replace(worst, result=replace(worst.result, cpu=outcomes["cpu"], cuda=outcomes["cuda"]))

    def _without_failure(self) -> Trial:
        """No run crashed or differed. That is a pass, unless the runs prove nothing."""
        if not self.reference.trace.survived:
            crash = crashes.describe_crash(self.runner, self.reference)
            reason = f"there is nothing to compare with: the original {crash}"
            return self._not_passed("skipped", reason, self.reference)
        cpu_run, gpu_run = self.runs["cpu"], self.runs["emulated"]
        if gave_up(cpu_run, gpu_run):
            reason = f"the CPU run ended without doing the work of the GPU run{crashes.last_words(cpu_run)}"
            result = Fixture(self.fixture.name, "failed", reason, cpu="failed", cuda="passed")
            return Trial(result, self._reached(), error=cpu_run.trace.error_text)
        if nan_reason := self._nan_reason():
            return self._not_passed("skipped", nan_reason, self.reference)
        result = Fixture(self.fixture.name, "passed", cpu="passed", cuda="passed")
        notes = tuple(run_notes(self.runner, self.fixture, gpu_run, self.agreement))
        return Trial(result, self._reached(), self._confirmed(), notes=notes)

    def _failure(self, run: Run) -> Trial | None:
        crash = None if run.trace.survived else crashes.describe_crash(self.runner, run)
        try:
            difference = self.agreement.difference(run)
        except NotDeterministic as unstable:
            if crash is None:
                at = self.runner.at(unstable.difference.place, unstable.run.patch)
                evidence = f"in a second run of the original{at}, {unstable.difference.description}"
                return self._not_passed("skipped", f"not deterministic: {evidence}; seed what varies", run)
            difference = None
        if difference and not difference.rewrite and (caught := crashes.caught_error(self.reference, run)):
            at = self.runner.at(caught.place, run.patch)
            reason = f"the {run.label} failed{at}, and the script caught it: {caught.message}"
            return self._not_caused(reason, run)
        if difference:
            at = self.runner.at(difference.place, run.patch)
            reason = f"in the {run.label}{at}, {difference.description}"
            if crash:
                reason += f"; then it {crash}"
            if not self.patch.rewrites:
                return self._not_passed(
                    "failed", f"the CPU and the GPU give different results: {reason}", run
                )
            return self._blamed(reason, run, difference)
        if crash is None:
            return None
        reason = f"the {run.label} {crash}"
        if crashes.is_caused_by_patch(self.runner, self.fixture, self.reference, run):
            return self._blamed(reason, run, None)
        if run.trace.ending.how == "crashed":
            return self._not_caused(reason, run)
        return self._not_passed("failed", reason, run)

    def _confirmed(self) -> dict[Rewrite, Verdict]:
        """The verdict of each rewrite that this passing fixture really put to the test."""
        gpu_runs = [run for device, run in self.runs.items() if device != "cpu"]
        matched = self.agreement.matched["emulated"]
        if not self.runs["cpu"].trace.complete:
            matched = matched & self.agreement.matched["cpu"]
        matched_on_cpu = self.agreement.matched.get("cpu-reference", set())
        deleted = {r for file in self.patch.files for r, span in file.spans.items() if span is None}
        repairs = set(self.reference.patch.rewrites)
        doubted = {run.probed[doubt.probe] for run in self.runs.values() for doubt in run.trace.all(Doubted)}
        with_effect = groups_of(repair for repair in repairs if repair.effect)
        unsafe = groups_of(repair for repair in repairs if repair.finding.fix == "unsafe")
        needless = set(filter(self._runs_without, with_effect & unsafe))
        verdicts: dict[Rewrite, Verdict] = {}
        for rewrite in self.patch.rewrites:
            if rewrite in doubted or rewrite.group in needless:
                continue
            if rewrite in deleted:
                old_code = self.agreement.original if rewrite in repairs else self.reference
                ran = old_code.exercised(rewrite)
            else:
                ran = rewrite in matched and all(run.exercised(rewrite) for run in gpu_runs)
                ran |= rewrite in matched_on_cpu and not rewrite.on_device
            # All that speaks for a repair is that the devices agree.
            if ran and not (rewrite in repairs and self.agreement.device_dependent):
                verdicts[rewrite] = "repaired" if rewrite in repairs else "verified"
        return verdicts

    def _runs_without(self, group: int) -> bool:
        """That an unsafe fix changes results as it said it would is no sign that the change is wanted."""
        rest = without_groups(self.patch, {group})
        return self.runner.run(self.fixture, rest, "emulated", self.patch).trace.survived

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

    def _blamed(self, reason: str, run: Run, difference: Difference | None) -> Trial:
        suspect = difference.rewrite if difference else crashes.crashed_rewrite(run)
        suspect = suspect if suspect in self.patch.rewrites else None
        blame = Blame(self.fixture, self.reference, run, difference, suspect)
        return replace(self._not_passed("failed", reason, run), blame=blame)
