"""Sheds the rewrites that fail or stay unconfirmed, and runs what is left until it stands."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.verify.execution.runs import Runner
from torchmod.verify.execution.scripts import FixtureSpec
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
        scripts: Sequence[FixtureSpec],
        patch: Patch,
        *,
        unsafe_fixes: bool,
        done: Callable[[int, int], None],
    ) -> None:
        self._runner, self._scripts, self._unsafe_fixes, self._done = runner, scripts, unsafe_fixes, done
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

    def fixture(self, script: FixtureSpec) -> Fixture:
        """A failure stays on the record, unless it was only that of unsafe fixes that nobody asked for."""
        last = self._setbacks.get(script, self.trials[script].explained())
        if script not in self._failures:
            return last
        failure, groups = self._failures[script]
        if last.status != "passed":
            return failure
        if groups <= self._unsafe and not self._unsafe_fixes:
            return last
        return replace(failure, reason=f"{failure.reason}\n{_PASSES_WITHOUT}")

    def _round(self) -> bool:
        """Whether the approved patch stands. If not, something has been taken out of it."""
        confirmed: dict[Rewrite, Verdict] = {}
        for number, script in enumerate(self._scripts):
            self._done(number, len(self._scripts))
            trial = self.trials[script] = try_patch(self._runner, script, self.approved)
            if culprits := self._culprits(script, trial):
                return self._withhold(script, trial, culprits)
            if self.evidence and trial.fixture.status == "failed":
                # The line of a withheld fix crashes as it always did, which hides all that comes after it.
                runner = replace(self._runner, excused=frozenset(self.evidence))
                trial = try_patch(runner, script, self.approved)
                if trial.blame and (culprits := isolate(runner, self.approved, trial.blame)):
                    return self._withhold(script, trial, culprits)
                self.excused |= bool(trial.confirmed)
                blocked_by_missing_fix = trial.fixture.status == "passed" and self.trials[script].cause
                if blocked_by_missing_fix:
                    self.trials[script] = replace(self.trials[script], cause=Cause.MISSING_FIX)
            confirmed |= {
                r: verdict for r, verdict in trial.confirmed.items() if confirmed.get(r) != "repaired"
            }
        self._confirmed = {r: v for r, v in self._confirmed.items() if r not in self.approved.rewrites}
        self._confirmed |= confirmed
        unconfirmed = groups_of(rewrite for rewrite in self.approved.rewrites if rewrite not in confirmed)
        if self._unsafe_fixes or not unconfirmed & self._unsafe:
            return True
        for script, trial in self.trials.items():
            if trial.fixture.status != "passed":
                # It got further than it will without them.
                self._setbacks.setdefault(script, trial.explained())
        # Even a fix that never ran can matter: `async=` anywhere stops its file from loading.
        self.approved = self._without(unconfirmed & self._unsafe)
        return False

    def _culprits(self, script: FixtureSpec, trial: Trial) -> set[int]:
        if trial.blame:
            arguments = self._runner, self.approved, trial.blame
            return isolate(*arguments) or fewest_to_fail(*arguments)
        if trial.cause is not Cause.ORIGINAL_CODE:
            return set()

        # A crash that looks like the original's own is the patch's after all, if less of it passes.
        def cures(groups: Sequence[int]) -> bool:
            return try_patch(self._runner, script, self._without(set(groups))).fixture.status == "passed"

        doubtful = sorted(self._unsafe & groups_of(trial.reached))
        return set(fewest(doubtful, cures)) if doubtful and cures(doubtful) else set()

    def _withhold(self, script: FixtureSpec, trial: Trial, groups: set[int]) -> bool:
        for rewrite in self.approved.rewrites:
            if rewrite.group in groups:
                self.evidence[rewrite] = f"{script.name}: {trial.fixture.reason}"
        first, before = self._failures.get(script, (trial.fixture, set()))
        self._failures[script] = first, before | groups
        self.approved = self._without(groups)
        return False

    def _without(self, groups: set[int]) -> Patch:
        return with_groups(self.approved, groups_of(self.approved.rewrites) - groups)
