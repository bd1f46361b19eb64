"""Decides which differences count: those that neither chance nor the program's own branches explain."""

from dataclasses import replace

from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.runtime.protocol import Device
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.runs import Run, Runner
from .allowances import turns_gradients_off
from .comparison import Comparison, Difference, compare, compare_first_values, compare_parameters
from .messages import Strictness, find_noise


class NotDeterministic(Exception):
    """Two runs of the reference differ."""

    def __init__(self, run: Run, difference: Difference) -> None:
        self.run, self.difference = run, difference


class Agreement:
    """Holds each run of a patch against the reference. It makes more runs only to explain a difference."""

    def __init__(self, runner: Runner, fixture: FixtureSpec, patch: Patch, reference: Run) -> None:
        self._runner, self._fixture, self._patch = runner, fixture, patch
        self.reference = reference
        self.original = self._run(patch.only(()), "reference")
        self.matched: dict[Device, frozenset[Rewrite]] = {}
        """The rewrites whose values were compared and agreed, by the device of the run."""
        self.noisy = False
        """Some text was left out because it changes from run to run."""
        self.device_dependent = False
        """The program computes other values with no GPU, before the patch as well as after."""

    def difference(self, run: Run) -> Difference | None:
        comparison = self.compare(self.reference, run)
        self.matched[run.device] = comparison.matched
        if run.device == "cpu":
            return self._on_cpu(run, comparison.difference)
        if run.device == "real":
            return comparison.difference and self._on_real_gpu(run, comparison.difference)
        repairs = self.reference.patch.rewrites
        if repairs and comparison.difference is None:
            if any(rewrite.effect for rewrite in repairs):
                return compare_parameters(self.original, run, self._runner.rewrites)
            return self._in_first_values(run)
        return comparison.difference

    def _in_first_values(self, run: Run) -> Difference | None:
        rewrites = self._runner.rewrites
        difference = compare_first_values(self.original, run, rewrites)
        if difference and (between := self._with_no_grad(self.original, run)):
            difference = compare_first_values(self.original, run, rewrites, no_grad=True)
            return difference or compare_first_values(between, run, rewrites)
        return difference

    def _on_cpu(self, run: Run, difference: Difference | None) -> Difference | None:
        """A program may take other branches when it finds no GPU. Then so must its reference."""
        cpu_only = run.trace.reached - self.reference.trace.reached
        if difference is None and all(self._runner.rewrites[probe].on_device for probe in cpu_only):
            return None
        beyond_wording = self.compare(self.reference, run, "shared").difference
        if not self._patch.rewrites:
            return beyond_wording
        twin = self._run(self.reference.patch, "cpu-reference")
        if run.trace.survived and not twin.trace.survived:
            return difference
        comparison = self.compare(twin, run)
        if comparison.difference:
            return comparison.difference
        if beyond_wording and self.reference.patch.rewrites:
            # The twin shares the repairs, so it cannot clear them of making the devices differ.
            bare = self._run(self.original.patch, "cpu-reference")
            if self.compare(self.original, bare, "shared").difference is None:
                return beyond_wording
        self.matched["cpu-reference"] = comparison.matched
        self.device_dependent = beyond_wording is not None
        return None

    def _on_real_gpu(self, run: Run, difference: Difference) -> Difference | None:
        """Rounding can tip an `argmax` or a threshold. If so, it does the same to the reference's code."""
        if self._patch.rewrites:
            twin = self._run(self.reference.patch, "real-reference")
            if twin.trace.survived:
                return self.compare(twin, run).difference
        return difference

    def compare(self, reference: Run, run: Run, text: Strictness = "all") -> Comparison:
        """A gradient may be lost only where the `no_grad` blocks of the patch lose it by themselves."""
        comparison = self._compare(reference, run, text)
        if comparison.difference and (between := self._with_no_grad(reference, run)):
            comparison = self._compare(reference, run, text, no_grad=True)
            if comparison.difference is None:
                return replace(comparison, difference=self._compare(between, run, text).difference)
        return comparison

    def _with_no_grad(self, reference: Run, run: Run) -> Run | None:
        """The reference's code with the `no_grad` blocks of the run, if it lacks any and gets as far."""
        made = reference.patch.rewrites
        groups = {each.group for each in run.patch.rewrites if turns_gradients_off(each) and each not in made}
        if not groups:
            return None
        added = (each for each in run.patch.rewrites if each.group in groups)
        between = self._run(self._patch.only({*made, *added}), reference.device)
        return (
            between if between.trace.progress >= reference.trace.progress or between.trace.survived else None
        )

    def _compare(self, reference: Run, run: Run, text: Strictness, *, no_grad: bool = False) -> Comparison:
        """Before a difference counts, the reference must show that it agrees with itself."""
        rewrites = self._runner.rewrites
        comparison = compare(reference, run, rewrites, text=text, no_grad=no_grad)
        if comparison.difference is None:
            return comparison
        again = self._run(reference.patch, reference.device, attempt=2)
        noise = find_noise(reference.trace, again.trace)
        if unstable := compare(reference, again, rewrites, noise=noise).difference:
            raise NotDeterministic(again, unstable)
        self.noisy |= bool(noise)
        return compare(reference, run, rewrites, noise=noise, text=text, no_grad=no_grad)

    def _run(self, patch: Patch, device: Device, attempt: int = 1) -> Run:
        return self._runner.run(self._fixture, patch, device, self._patch, attempt=attempt)
