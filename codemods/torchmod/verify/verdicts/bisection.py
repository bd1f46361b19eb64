"""Finds the groups of rewrites that cause a failure, by running parts of the patch.

Say groups 1 to 8 are in the patch, and the third loss differs. Without groups 5 to 8 that loss still differs,
so they are cleared. Without 3 and 4 it no longer does, so each is left out in turn, and so on until no group
can go. Only the same failure counts: half a patch often fails in some other way.
"""

from collections.abc import Callable, Iterable, Sequence

from torchmod.rewrite.patch import Patch
from torchmod.verify.compare.comparison import Difference
from torchmod.verify.compare.controls import Controls, NotDeterministic
from torchmod.verify.compare.fewest import fewest
from torchmod.verify.execution.crashes import stops_alike
from torchmod.verify.execution.runs import Run, Runner
from torchmod.verify.execution.traces import Channel
from .reference import groups_of, reached_groups, with_groups
from .trial import Blame, try_patch


def isolate(runner: Runner, patch: Patch, blame: Blame) -> set[int]:
    """The groups that bring the very same failure about in a tolerant run, or else the one it shows at.

    A strict run of part of a patch says little: it stops at the first `.cuda()` that is still there.
    """
    reproduces = _reproducer(runner, patch, blame)
    suspect = [blame.suspect.group] if blame.suspect else []
    if suspect and reproduces(suspect):
        return set(suspect)
    everything = sorted(groups_of(patch.rewrites))
    if not reproduces(everything):
        return set(suspect)
    return set(fewest(everything, reproduces, reached_groups(blame.reference, blame.run)) or suspect)


def fewest_to_fail(runner: Runner, patch: Patch, blame: Blame) -> set[int]:
    """The last resort: the smallest part of the patch that is blamed in strict runs."""

    def fails(groups: Sequence[int]) -> bool:
        return bool(groups and try_patch(runner, blame.fixture, with_groups(patch, groups)).blame)

    needed = set(fewest(sorted(groups_of(patch.rewrites)), fails))
    return needed & groups_of(r for r in patch.rewrites if r.finding.fix == "unsafe") or needed


def latest(patch: Patch, groups: set[int]) -> set[int]:
    """Without those that a failure needs only because another of these fixes follows from them."""
    return {
        group
        for group in groups
        if groups_of(with_groups(patch, groups - {group}).rewrites) == groups - {group}
    } or groups


def _reproducer(runner: Runner, patch: Patch, blame: Blame) -> Callable[[Sequence[int]], bool]:
    """A test of whether adding these groups to the reference brings the failure about."""
    needed = groups_of(blame.reference.patch.rewrites)
    controls = Controls(runner, blame.fixture, patch)

    def run(groups: Iterable[int]) -> Run:
        part = with_groups(patch, {*needed, *groups})
        return controls.run(part, blame.run.reference_device, blame.reference.control)

    def reproduces(groups: Sequence[int]) -> bool:
        base, tried = run(()), run(groups)
        if blame.difference is None:
            return stops_alike(tried, blame.run) and not stops_alike(base, blame.run)
        try:
            found = controls.compare(base, tried, wording=False).difference
        except NotDeterministic:
            return False
        return found is not None and _event(found, tried) == _event(blame.difference, blame.run)

    return reproduces


def _event(difference: Difference, run: Run) -> tuple[Channel, int]:
    """Which loss, output or message it is that differs."""
    events = run.trace.channels.get(difference.channel, ())
    return difference.channel, sum(position < difference.position for position, _ in events)
