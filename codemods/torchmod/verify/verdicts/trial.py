"""Puts one patch through one script: the runs, their comparison, and what they show of each rewrite."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.runtime.protocol import Device, Doubted
from torchmod.verify.compare.agreement import Agreement, NotDeterministic
from torchmod.verify.compare.comparison import Difference
from torchmod.verify.compare.values import only_nans
from torchmod.verify.execution.crashes import (
    caught_error,
    crashed_rewrite,
    describe_crash,
    is_caused_by_patch,
    last_words,
)
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.runs import Run, Runner
from torchmod.verify.results import Fixture, Outcome, Status, Verdict
from .notes import run_notes
from .reference import choose_reference
from .without_gpu import adapt_to_cpu, gave_up

_OUTCOMES: dict[Status, Outcome] = {"failed": "failed", "skipped": "not-run"}


class Cause(Enum):
    """Why a fixture failed although the runs blame no rewrite. The value is what the user is told."""

    ORIGINAL_CODE = "no rewrite caused this"
    MISSING_FIX = "the rewrite that would mend this is withheld"


@dataclass(frozen=True)
class Blame:
    """A failure that would not have happened in this way without the patch."""

    fixture: FixtureSpec
    reference: Run
    run: Run
    difference: Difference | None
    """None for a crash."""
    suspect: Rewrite | None
    """The rewrite at which the failure first shows, if it shows at one."""


@dataclass(frozen=True)
class Trial:
    result: Fixture
    reached: frozenset[Rewrite]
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
        reason = f"the reference run {describe_crash(runner, reference)}"
        return Trial(Fixture(fixture.name, "failed", reason), frozenset())
    judge = _Judge(runner, adapt_to_cpu(runner, fixture, patch, reference), patch, reference)
    # A real GPU is run as well as the emulated one, whose numbers stay comparable through training.
    return judge.judge(("emulated", "cpu", "real") if runner.real else ("emulated", "cpu"))


class _Judge:
    def __init__(self, runner: Runner, fixture: FixtureSpec, patch: Patch, reference: Run) -> None:
        self.runner, self.fixture, self.patch = runner, fixture, patch
        self.agreement = Agreement(runner, fixture, patch, reference)
        self.reference = reference
        self.runs: dict[Device, Run] = {}

    def judge(self, devices: tuple[Device, ...]) -> Trial:
        failures = []
        outcomes: dict[bool, Outcome] = {}
        for device in devices:
            self.runs[device] = self.runner.run(self.fixture, self.patch, device, self.patch)
            if failure := self._failure(self.runs[device]):
                failure = replace(failure, error=self.runs[device].trace.error_text)
            if outcomes.get(device == "cpu") != "failed":
                outcomes[device == "cpu"] = _OUTCOMES[failure.result.status] if failure else "passed"
            failures += [failure] if failure else []
            if failure and failure.blame:
                break  # Otherwise the next device may yet show a fault of the patch.
        failures.sort(key=lambda trial: (not trial.blame, trial.result.status != "failed"))
        trial = failures[0] if failures else self._without_failure()
        if not failures and trial.result.status != "passed":
            outcomes = {True: "failed", False: "passed"} if trial.result.status == "failed" else {}
        cpu, cuda = outcomes.get(True, "not-run"), outcomes.get(False, "not-run")
        return replace(trial, result=replace(trial.result, cpu=cpu, cuda=cuda))

    def _without_failure(self) -> Trial:
        if not self.reference.trace.survived:
            crash = describe_crash(self.runner, self.reference)
            trial = self._unproven("skipped", f"there is nothing to compare with: the original {crash}")
            return replace(trial, error=self.reference.trace.error_text)
        if gave_up(self.runs["cpu"], self.runs["emulated"]):
            said = last_words(self.runs["cpu"])
            trial = self._unproven(
                "failed", f"the cpu run ended without doing the work of the cuda run{said}"
            )
            return replace(trial, error=self.runs["cpu"].trace.error_text)
        if reason := self._nan_reason():
            return self._unproven("skipped", reason)
        notes = tuple(run_notes(self.runner, self.fixture, self.runs["emulated"], self.agreement))
        return Trial(Fixture(self.fixture.name, "passed"), self._reached(), self._confirmed(), notes=notes)

    def _failure(self, run: Run) -> Trial | None:
        crash = None if run.trace.survived else describe_crash(self.runner, run)
        try:
            difference = self.agreement.difference(run)
        except NotDeterministic as unstable:
            if crash is None:
                at = self.runner.at(unstable.difference.place, unstable.run.patch)
                evidence = f"in a second run of the original{at}, {unstable.difference.description}"
                return self._unproven("skipped", f"not deterministic: {evidence}")
            difference = None
        if difference and not difference.rewrite and (caught := caught_error(self.reference, run)):
            at = self.runner.at(caught.place, run.patch)
            return self._not_caused(f"the {run.label} failed{at}, and the script caught it: {caught.message}")
        if difference:
            at = self.runner.at(difference.place, run.patch)
            reason = f"in the {run.label}{at}, {difference.description}"
            reason += f"; then it {crash}" if crash else ""
            if not self.patch.rewrites:
                return self._unproven("failed", f"the devices disagree: {reason}")
            return self._blamed(reason, run, difference)
        if crash is None:
            return None
        reason = f"the {run.label} {crash}"
        if is_caused_by_patch(self.runner, self.fixture, self.reference, run):
            return self._blamed(reason, run, None)
        if run.trace.ending.how == "crashed":
            return self._not_caused(reason)
        return self._unproven("failed", reason)

    def _confirmed(self) -> dict[Rewrite, Verdict]:
        cuda_runs = [run for device, run in self.runs.items() if device != "cpu"]
        matched = self.agreement.matched["emulated"]
        if not self.runs["cpu"].trace.complete:
            matched &= self.agreement.matched["cpu"]
        matched_on_cpu = self.agreement.matched.get("cpu-reference", frozenset())
        deleted = {r for file in self.patch.files for r, span in file.spans.items() if span is None}
        repairs = set(self.reference.patch.rewrites)
        doubted = {each.probe for run in self.runs.values() for each in run.trace.all(Doubted)}
        verdicts: dict[Rewrite, Verdict] = {}
        declared = {each.group for each in repairs if each.effect} & {
            each.group for each in repairs if each.finding.fix == "unsafe"
        }
        needless = set(filter(self._runs_without, declared))
        for rewrite in self.patch.rewrites:
            if self.runner.probes[rewrite] in doubted or rewrite.group in needless:
                continue
            if rewrite in deleted:
                ran = self._counts(rewrite, self.agreement.original if rewrite in repairs else self.reference)
            else:
                ran = rewrite in matched and all(self._counts(rewrite, run) for run in cuda_runs)
                ran |= rewrite in matched_on_cpu and not rewrite.on_device
            # All that speaks for a repair is that the devices agree.
            if ran and not (rewrite in repairs and self.agreement.device_dependent):
                verdicts[rewrite] = "repaired" if rewrite in repairs else "verified"
        return verdicts

    def _runs_without(self, group: int) -> bool:
        """That an unsafe fix changes results as it said it would is no sign that the change is wanted."""
        rest = self.patch.only(each for each in self.patch.rewrites if each.group != group)
        return self.runner.run(self.fixture, rest, "emulated", self.patch).trace.survived

    def _counts(self, rewrite: Rewrite, run: Run) -> bool:
        return self.runner.probes[rewrite] in (run.trace.on_cuda if rewrite.on_device else run.trace.reached)

    def _nan_reason(self) -> str | None:
        for (_, name), events in self.reference.trace.channels.items():
            for _, event in events if name in ("output", "loss") else ():
                if only_nans(event.leaves):
                    at = self.runner.at(event.place, self.reference.patch)
                    return f"the {name}{at} is NaN in the original too, and NaN on both sides proves nothing"
        return None

    def _reached(self) -> frozenset[Rewrite]:
        runs = (self.agreement.original, self.reference, *self.runs.values())
        probes = {probe for run in runs for probe in run.trace.reached}
        return frozenset(rewrite for rewrite in self.patch.rewrites if self.runner.probes[rewrite] in probes)

    def _unproven(self, status: Status, reason: str) -> Trial:
        return Trial(Fixture(self.fixture.name, status, reason), self._reached())

    def _not_caused(self, reason: str) -> Trial:
        if not self.patch.rewrites:
            return self._unproven("failed", reason)
        return replace(self._unproven("failed", reason.rstrip(".!")), cause=Cause.ORIGINAL_CODE)

    def _blamed(self, reason: str, run: Run, difference: Difference | None) -> Trial:
        suspect = difference.rewrite if difference else crashed_rewrite(run)
        suspect = suspect if suspect in self.patch.rewrites else None
        blame = Blame(self.fixture, self.reference, run, difference, suspect)
        return Trial(Fixture(self.fixture.name, "failed", reason), self._reached(), blame=blame)
