"""Chooses what a patch is compared with: the original, plus the fewest fixes that it cannot do without."""

from collections.abc import Callable, Collection, Sequence

from torchmod.rewrite.patch import Patch
from torchmod.verify.compare.comparison import compare
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.runs import Run, Runner


def choose_reference(runner: Runner, fixture: FixtureSpec, patch: Patch) -> Run:
    """If no such reference runs to its end, the one that gets furthest.

    A fix that `repairs` gets in only for a crash. Were it let in for a difference, it would vouch for itself.
    """

    def run(groups: Collection[int]) -> Run:
        chosen = patch.only(rewrite for rewrite in patch.rewrites if rewrite.group in groups)
        return runner.run(fixture, chosen, "reference", patch)

    reference = run(())
    needed: list[int] = []
    candidates = sorted({rewrite.group for rewrite in patch.rewrites if rewrite.repairs or rewrite.effect})
    if reference.trace.ending.how == "crashed" and candidates:
        repaired = run(candidates)
        if not repaired.trace.survived:
            return max(repaired, reference, key=lambda tried: tried.trace.progress)
        likely = reached_groups(runner, reference, repaired)
        needed = fewest(candidates, lambda groups: run(groups).trace.survived, likely)
        reference = run(needed)
    effects = sorted({rewrite.group for rewrite in patch.rewrites if rewrite.effect} - set(needed))
    if not effects or not reference.trace.survived:
        return reference
    rewritten = runner.run(fixture, patch, "emulated", patch)
    if rewritten.trace.ending.how == "crashed":
        # An effect may show only after the crash, in a cpu run that gets further.
        rewritten = runner.run(fixture, patch, "reference", patch)

    def agrees(groups: Collection[int]) -> bool:
        tried = run([*needed, *groups])
        return tried.trace.survived and compare(tried, rewritten, runner.rewrites).difference is None

    if agrees(()):
        return reference
    if agrees(effects):
        return run([*needed, *fewest(effects, agrees, reached_groups(runner, reference, rewritten))])
    # Something else differs too, and is not to be hidden behind the differences that were declared.
    declared = run([*needed, *effects])
    return declared if declared.trace.survived else reference


def reached_groups(runner: Runner, *runs: Run) -> set[int]:
    return {runner.rewrites[probe].group for run in runs for probe in run.trace.reached}


def fewest(
    groups: Sequence[int], suffices: Callable[[Sequence[int]], bool], likely: Collection[int] = ()
) -> list[int]:
    """Drops halves, then quarters and so on, since each try is a whole run and most groups are not needed.

    All those that are not `likely` are the first to go.
    """
    kept = list(groups)
    chunks = (
        [group for group in groups if group in likely],
        [group for group in groups if group not in likely],
    )
    pending = [chunk for chunk in chunks if chunk]
    while pending:
        chunk = pending.pop()
        rest = [group for group in kept if group not in chunk]
        if suffices(rest):
            kept = rest
        elif len(chunk) > 1:
            pending += [chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]]
    return kept
