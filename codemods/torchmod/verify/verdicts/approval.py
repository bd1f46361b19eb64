"""Sheds the rewrites that fail or stay unconfirmed, and runs what is left until it stands."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.runs import Runner
from torchmod.verify.results import Fixture, Verdict
from .bisection import fewest_to_fail, groups_of, isolate, with_groups
from .reference import fewest
from .trial import Cause, Trial, try_patch

_PASSES_WITHOUT = "it passes without the rewrites that failed"


class Settlement:
    """With `unsafe_fixes`, an unsafe fix stays unless it fails; otherwise only if a run confirms it."""

    def __init__(
        self,
        runner: Runner,
        fixtures: Sequence[FixtureSpec],
        patch: Patch,
        *,
        unsafe_fixes: bool,
        done: Callable[[int, int], None],
    ) -> None:
        self._runner, self._fixtures, self._unsafe_fixes, self._done = runner, fixtures, unsafe_fixes, done
        self._unsafe = groups_of(rewrite for rewrite in patch.rewrites if rewrite.finding.fix == "unsafe")
        self.planned = self.approved = patch
        self.evidence: dict[Rewrite, str] = {}
        self.trials: dict[FixtureSpec, Trial] = {}
        """The last round, which ran exactly what is approved."""
        self.excused = False
        """Some verdicts come from runs that let the lines of failed rewrites work as they used to."""
        self._confirmed: dict[Rewrite, Verdict] = {}
        self._failures: dict[FixtureSpec, tuple[Fixture, set[int]]] = {}
        self._setbacks: dict[FixtureSpec, Fixture] = {}
        while not self._round():
            pass

    @property
    def verdicts(self) -> dict[Rewrite, Verdict]:
        return {
            rewrite: "failed" if rewrite in self.evidence else self._confirmed.get(rewrite, "not-run")
            for rewrite in self.planned.rewrites
        }

    def result(self, fixture: FixtureSpec) -> Fixture:
        """A failure stays on the record, unless it was only that of unsafe fixes that nobody asked for."""
        last = self._setbacks.get(fixture, self.trials[fixture].explained())
        if fixture not in self._failures:
            return last
        failure, groups = self._failures[fixture]
        if last.status != "passed":
            return failure
        if groups <= self._unsafe and not self._unsafe_fixes:
            return last
        return replace(failure, reason=f"{failure.reason}\n{_PASSES_WITHOUT}")

    def _round(self) -> bool:
        """Whether the approved patch stands. If not, something has been taken out of it."""
        confirmed: dict[Rewrite, Verdict] = {}
        for number, fixture in enumerate(self._fixtures):
            self._done(number, len(self._fixtures))
            trial = self.trials[fixture] = try_patch(self._runner, fixture, self.approved)
            if culprits := self._culprits(fixture, trial):
                return self._withhold(fixture, trial, culprits)
            if self.evidence and trial.result.status == "failed":
                # The line of a withheld fix crashes as it always did, which hides all that comes after it.
                runner = replace(self._runner, excused=frozenset(self.evidence))
                trial = try_patch(runner, fixture, self.approved)
                if trial.blame and (culprits := isolate(runner, self.approved, trial.blame)):
                    return self._withhold(fixture, trial, culprits)
                self.excused |= bool(trial.confirmed)
                blocked_by_missing_fix = trial.result.status == "passed" and self.trials[fixture].cause
                if blocked_by_missing_fix:
                    self.trials[fixture] = replace(self.trials[fixture], cause=Cause.MISSING_FIX)
            confirmed |= {
                r: verdict for r, verdict in trial.confirmed.items() if confirmed.get(r) != "repaired"
            }
        self._confirmed = {r: v for r, v in self._confirmed.items() if r not in self.approved.rewrites}
        self._confirmed |= confirmed
        unconfirmed = groups_of(rewrite for rewrite in self.approved.rewrites if rewrite not in confirmed)
        if self._unsafe_fixes or not unconfirmed & self._unsafe:
            return True
        for fixture, trial in self.trials.items():
            if trial.result.status != "passed":
                # It got further than it will without them.
                self._setbacks.setdefault(fixture, trial.explained())
        # Even a fix that never ran can matter: `async=` anywhere stops its file from loading.
        self.approved = self._without(unconfirmed & self._unsafe)
        return False

    def _culprits(self, fixture: FixtureSpec, trial: Trial) -> set[int]:
        if trial.blame:
            arguments = self._runner, self.approved, trial.blame
            return isolate(*arguments) or fewest_to_fail(*arguments)
        if trial.cause is not Cause.ORIGINAL_CODE:
            return set()

        # A crash that looks like the original's own is the patch's after all, if less of it passes.
        def cures(groups: Sequence[int]) -> bool:
            return try_patch(self._runner, fixture, self._without(set(groups))).result.status == "passed"

        doubtful = sorted(self._unsafe & groups_of(trial.reached))
        return set(fewest(doubtful, cures)) if doubtful and cures(doubtful) else set()

    def _withhold(self, fixture: FixtureSpec, trial: Trial, groups: set[int]) -> bool:
        for rewrite in self.approved.rewrites:
            if rewrite.group in groups:
                self.evidence[rewrite] = f"{fixture.name}: {trial.result.reason}"
        first, before = self._failures.get(fixture, (trial.result, set()))
        self._failures[fixture] = first, before | groups
        self.approved = self._without(groups)
        return False

    def _without(self, groups: set[int]) -> Patch:
        return with_groups(self.approved, groups_of(self.approved.rewrites) - groups)
