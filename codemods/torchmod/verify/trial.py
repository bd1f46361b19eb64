"""Puts one patch through one script: the runs, their comparison, and what they show of each rewrite."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..rewrite.patch import Patch, Rewrite
from ..runtime.records import Device
from .comparison import Comparison, Difference, compare, compare_first_values, find_noise
from .crashes import crashed_rewrite, describe_crash, is_caused_by_patch
from .notes import run_notes
from .reference import choose_reference
from .results import Fixture, Status, Verdict
from .runs import Run, Runner, Script
from .values import only_nans


@dataclass(frozen=True)
class Trial:
    fixture: Fixture
    reached: frozenset[Rewrite]
    """The rewrites whose code ran, before or after the change, whatever came of it."""
    confirmed: Mapping[Rewrite, Verdict] = field(default_factory=dict)
    blamed: bool = False
    """It failed, and would not have failed in this way without the patch."""
    suspect: Rewrite | None = None
    """The rewrite at which that failure first shows, if it shows at one."""
    notes: tuple[str, ...] = ()


def try_patch(runner: Runner, script: Script, patch: Patch, *, real: bool) -> Trial:
    return _Judge(runner, script, patch).judge(real)


class _NotDeterministic(Exception):
    def __init__(self, run: Run, difference: Difference) -> None:
        self.run, self.difference = run, difference


class _Judge:
    def __init__(self, runner: Runner, script: Script, patch: Patch) -> None:
        self.runner, self.script, self.patch = runner, script, patch
        self.reference = choose_reference(runner, script, patch)
        self.original = runner.run(script, patch.only(()), "reference", patch)
        self.runs: dict[Device, Run] = {}
        self.matched: dict[Device, frozenset[Rewrite]] = {}
        self.devices_agree = True
        self.notes: list[str] = []

    def judge(self, real: bool) -> Trial:
        if self.reference.trace.ending.how in ("timeout", "misloaded"):
            return self._unproven("failed", f"the original {describe_crash(self.runner, self.reference)}")
        # A real GPU is run as well as the emulated one, whose numbers stay comparable through training.
        devices: tuple[Device, ...] = ("emulated", "cpu", "real") if real else ("emulated", "cpu")
        failures = []
        for device in devices:
            self.runs[device] = self.runner.run(self.script, self.patch, device, self.patch)
            if failure := self._failure(self.runs[device]):
                if failure.blamed:
                    return failure
                failures.append(failure)  # The next device may yet show a fault of the patch.
        if failures:
            return min(failures, key=lambda trial: trial.fixture.status != "failed")
        if not self.reference.trace.survived:
            reason = f"there is nothing to compare with: the original {describe_crash(self.runner, self.reference)}"
            return self._unproven("skipped", reason)
        if reason := self._nan_reason():
            return self._unproven("skipped", reason)
        notes = (*self.notes, *run_notes(self.runner, self.script, self.runs["emulated"]))
        return Trial(Fixture(self.script.name, "passed"), self._reached(), self._confirmed(), notes=notes)

    def _failure(self, run: Run) -> Trial | None:
        try:
            difference = self._difference(run)
        except _NotDeterministic as unstable:
            if run.trace.survived:
                evidence = self._evidence(unstable.run, unstable.difference)
                return self._unproven(
                    "skipped", f"not deterministic: in a second run of the original{evidence}"
                )
            difference = None
        crash = None if run.trace.survived else describe_crash(self.runner, run)
        if difference:
            reason = f"in the {run.label}{self._evidence(run, difference)}" + (
                f"; then it {crash}" if crash else ""
            )
            if not self.patch.rewrites:
                return self._unproven("failed", f"the devices disagree: {reason}")
            return self._blamed(reason, difference.rewrite)
        if crash is None:
            return None
        if is_caused_by_patch(self.runner, self.script, self.reference, run):
            return self._blamed(f"the {run.label} {crash}", crashed_rewrite(run))
        excuse = (
            "; no rewrite caused this" if self.patch.rewrites and run.trace.ending.how == "crashed" else ""
        )
        return self._unproven("failed", f"the {run.label} {crash}{excuse}")

    def _difference(self, run: Run) -> Difference | None:
        comparison = self._compare(self.reference, run)
        self.matched[run.device] = comparison.matched
        if run.device == "cpu":
            return self._cpu_difference(run, comparison.difference)
        repairs = self.reference.patch.rewrites
        if repairs and comparison.difference is None and not any(rewrite.effect for rewrite in repairs):
            return compare_first_values(self.original, run, self.runner.rewrites)
        return comparison.difference

    def _cpu_difference(self, run: Run, difference: Difference | None) -> Difference | None:
        """A program may take other branches when it has no GPU. Then so must its reference."""
        rewrites = self.runner.rewrites
        cpu_only = self._rewrites(run.trace.reached - self.reference.trace.reached)
        if difference is None and all(rewrite.on_device for rewrite in cpu_only):
            return None
        substantial = self._compare(self.reference, run, shared_text=True).difference
        if not self.patch.rewrites:
            return substantial
        twin = self.runner.run(self.script, self.reference.patch, "cpu-reference", self.patch)
        comparison = self._compare(twin, run)
        if run.trace.survived and not twin.trace.survived:
            return difference
        if comparison.difference:
            return comparison.difference
        self.matched["cpu-reference"] = comparison.matched
        if substantial and self.reference.patch.rewrites:
            # The twin shares the repairs, so it cannot clear them of making the devices differ.
            bare = self.runner.run(self.script, self.original.patch, "cpu-reference", self.patch)
            if compare(self.original, bare, rewrites, text="shared").difference is None:
                return substantial
        if substantial:
            self.devices_agree = False
            self.notes.append(
                f"{self.script.name} computes other values when it finds no GPU, as the original does; "
                "on each device it was compared with the original."
            )
        return None

    def _compare(self, reference: Run, run: Run, *, shared_text: bool = False) -> Comparison:
        """Before a difference counts, the reference must show that it agrees with itself."""
        rewrites = self.runner.rewrites
        comparison = compare(reference, run, rewrites, text="shared" if shared_text else "all")
        if comparison.difference is None:
            return comparison
        again = self.runner.run(self.script, reference.patch, reference.device, self.patch, attempt=2)
        noise = find_noise(reference, again)
        if unstable := compare(reference, again, rewrites, noise=noise).difference:
            raise _NotDeterministic(again, unstable)
        note = (
            f"{self.script.name} prints or writes text that changes from run to run; that was not compared."
        )
        if noise and note not in self.notes:
            self.notes.append(note)
        return compare(reference, run, rewrites, noise=noise, text="shared" if shared_text else "all")

    def _confirmed(self) -> dict[Rewrite, Verdict]:
        cuda_runs = [run for device, run in self.runs.items() if device != "cpu"]
        matched = self.matched["emulated"]
        if not self.runs["cpu"].trace.complete:
            matched &= self.matched["cpu"]
        deleted = {r for file in self.patch.files for r, span in file.spans.items() if span is None}
        repairs = set(self.reference.patch.rewrites)
        verdicts: dict[Rewrite, Verdict] = {}
        for rewrite in self.patch.rewrites:
            if rewrite in deleted:
                ran = self._counts(rewrite, self.original if rewrite in repairs else self.reference)
            else:
                ran = rewrite in matched and all(self._counts(rewrite, run) for run in cuda_runs)
                ran |= not rewrite.on_device and rewrite in self.matched.get("cpu-reference", ())
            if ran and (rewrite not in repairs or self.devices_agree):
                verdicts[rewrite] = "repaired" if rewrite in repairs else "verified"
        return verdicts

    def _counts(self, rewrite: Rewrite, run: Run) -> bool:
        return self.runner.probes[rewrite] in (run.trace.on_cuda if rewrite.on_device else run.trace.reached)

    def _nan_reason(self) -> str | None:
        for (_, name), events in self.reference.trace.channels.items():
            for _, event in events if name in ("output", "loss") else ():
                if only_nans(event.leaves):
                    where = (
                        f" at {self.runner.show(event.place, self.reference.patch)}" if event.place else ""
                    )
                    return (
                        f"the {name}{where} is NaN in the original too, and NaN on both sides proves nothing"
                    )
        return None

    def _evidence(self, run: Run, difference: Difference) -> str:
        where = f", at {self.runner.show(difference.place, run.patch)}" if difference.place else ""
        return f"{where}, {difference.description}"

    def _rewrites(self, probes: frozenset[int]) -> frozenset[Rewrite]:
        return frozenset(self.runner.rewrites[probe] for probe in probes)

    def _reached(self) -> frozenset[Rewrite]:
        runs = (self.original, self.reference, *self.runs.values())
        return self._rewrites(frozenset().union(*(run.trace.reached for run in runs))) & set(
            self.patch.rewrites
        )

    def _unproven(self, status: Status, reason: str) -> Trial:
        return Trial(Fixture(self.script.name, status, reason), self._reached())

    def _blamed(self, reason: str, suspect: Rewrite | None) -> Trial:
        suspect = suspect if suspect in self.patch.rewrites else None
        return Trial(
            Fixture(self.script.name, "failed", reason), self._reached(), blamed=True, suspect=suspect
        )
