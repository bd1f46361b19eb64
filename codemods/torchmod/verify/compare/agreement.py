"""Decides which differences count against a patch: those that no run without its rewrites shows."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from torchmod.fixes import Change
from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.runtime.protocol import Device
from torchmod.verify.execution.crashes import new_code_at
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.runs import Run, Runner
from .comparison import Comparison, Difference, compare_first_values, compare_parameters, without_tests
from .controls import Controls
from .fewest import fewest
from .shared_memory import SharedMemory, find_shared_memory


@dataclass(frozen=True)
class Disagreement:
    difference: Difference
    control: Run
    """The run that has no such difference. It lacks the rewrites that may be to blame."""


class Agreement:
    """Holds each run of a patch against the reference, and against a control if the two differ.

    A program may compute other values on another device, as with `batch = 64 if use_cuda else 8`. So a CPU
    run that differs is compared with the reference's code on a machine with no GPU, and a run on a real GPU
    with the reference's code there. Only a difference from that control counts against the patch.
    """

    def __init__(self, runner: Runner, fixture: FixtureSpec, patch: Patch, reference: Run) -> None:
        self._patch, self.reference = patch, reference
        self.controls = Controls(runner, fixture, patch)
        self.original = self.controls.run(patch.only(()), "reference")
        self.matched: dict[Device, set[Rewrite]] = {}
        """The rewrites whose values were compared and agreed, by the device of the run."""
        self.reworded: dict[Device, Difference] = {}
        """Where the words of a text differ from the control's, by the device of the run."""
        self.device_dependent: dict[Device, Difference] = {}
        """Where a device first gives other values than the emulated GPU, through no fault of the patch."""
        self.shared_memory: SharedMemory | None = None
        """A fault of the program's own, which makes the CPU and the GPU disagree."""

    def disagreement(self, run: Run) -> Disagreement | None:
        """The first difference that nothing but the patch explains."""
        if run.device == "cpu":
            return self._on_cpu(run)
        if run.device == "real":
            return self._on_real_gpu(run)
        return self._against(self.reference, run) or self._in_repairs(run)

    def _against(self, control: Run, run: Run) -> Disagreement | None:
        comparison = self.controls.repeated(control, run)
        joined = set(control.patch.rewrites) - set(self.reference.patch.rewrites)
        self.matched[run.device] = comparison.matched - joined
        if comparison.reworded:
            self.reworded[run.device] = comparison.reworded
        return Disagreement(comparison.difference, control) if comparison.difference else None

    def _in_repairs(self, run: Run) -> Disagreement | None:
        """The reference has these fixes too, so they are held to what the original did without them."""
        if not (repairs := self.reference.patch.rewrites):
            return None
        if any(rewrite.effect for rewrite in repairs):
            difference = compare_parameters(self.original, run)
        else:
            difference = compare_first_values(self.original, run)
            if difference and (with_no_grad := self.controls.with_no_grad(self.original, run)):
                difference = compare_first_values(self.original, run, no_grad=True)
                difference = difference or compare_first_values(with_no_grad, run)
        if difference is None:
            return None
        self.controls.noise_of_both(self.original, run)  # This raises if chance explains it.
        return Disagreement(difference, self.reference)

    def _on_cpu(self, run: Run) -> Disagreement | None:
        across = self.controls.compare(self.reference, run, wording=False)
        only_here = any(not rewrite.on_device for rewrite in run.reached - self.reference.reached)
        control = self.reference
        if self._patch.rewrites and (across.difference or across.reworded or only_here):
            control = self._control_without_gpu(run)
            if found := self._against(control, run):
                return found
        if across.difference and across.difference.rewrite:
            across = self.controls.compare(self.reference, without_tests(run), wording=False)
        if not run.trace.survived or not (across.difference or "cpu" in self.reworded):
            return None
        if shared := find_shared_memory(self.controls, run):
            return self._for_shared_memory(shared, control, run)
        if across.difference and across.difference.channel[1] == "state_dict":
            # Its keys differ where only a GPU gets `DataParallel`. Other values show in the outputs too.
            across = self.controls.compare(
                self.reference, without_tests(run), wording=False, ignored="state_dict"
            )
        if across.difference:
            self.device_dependent["cpu"] = across.difference
        return None

    def _control_without_gpu(self, run: Run) -> Run:
        """The reference's code with no GPU; if that differs, with what the patch changes there on purpose.

        An original that insists on a GPU has never taken its branches for the CPU. So it gets the fixes that
        tell it of the device, as in `device = "cuda" if ... else "cpu"`, and `x.is_cuda` is false for it.
        """
        control = self.controls.run(self.reference.patch, "cpu-reference")
        plain = Comparison(control, run)
        if not (plain.difference or plain.reworded):
            return control
        insists = control.trace.used_cuda
        intended = Change.COPIES | Change.CPU_FALLBACK if insists else Change.COPIES
        suspect = plain.difference and plain.difference.rewrite
        fixes = [
            r for r in run.patch.rewrites if r.may_change & intended and r in run.reached and r is not suspect
        ]
        told = self._patch.only([*control.patch.rewrites, *fixes])
        tried = self.controls.run(told, "cpu-reference", ("say cpu",) if insists else ())
        return tried if tried.trace.survived or tried.trace.progress >= run.trace.progress else control

    def _for_shared_memory(self, shared: SharedMemory, control: Run, run: Run) -> Disagreement | None:
        """It is the fault of the rewrite that wrote the move, unless the control shows it to be older."""
        rewrite = new_code_at(run.patch, shared.move.place, shared.move.range)
        reworded, difference = self.reworded.get("cpu"), shared.difference
        is_new = reworded and (reworded.channel, reworded.position) == (
            difference.channel,
            difference.position,
        )
        if rewrite and (is_new or rewrite in self.reference.patch.rewrites or not control.trace.survived):
            return Disagreement(replace(difference, rewrite=rewrite), control)
        self.shared_memory = shared
        return None

    def _on_real_gpu(self, run: Run) -> Disagreement | None:
        """Rounding can tip an `argmax` or a threshold. If so, it does the same to the reference's code."""
        if not (difference := self.controls.compare(self.reference, run).difference):
            return None
        control = self._control_on_real_gpu(run)
        if not control.trace.survived or control.trace.used_cuda != self.reference.trace.used_cuda:
            return Disagreement(difference, self.reference)
        self.device_dependent["real"] = difference
        return self._against(control, run)

    def _control_on_real_gpu(self, run: Run) -> Run:
        """A real GPU tolerates no stray tensor, so this has the fewest more fixes that get it through."""

        def with_groups(groups: Collection[int]) -> Run:
            more = [rewrite for rewrite in run.patch.rewrites if rewrite.group in groups]
            return self.controls.run(
                self._patch.only([*self.reference.patch.rewrites, *more]), "real-reference"
            )

        control = with_groups(())
        if control.trace.survived or not run.trace.survived:
            return control
        candidates = sorted({rewrite.group for rewrite in run.patch.rewrites})
        return with_groups(fewest(candidates, lambda groups: with_groups(groups).trace.survived))
