"""Chooses what a patch is compared with: the original, plus the fewest fixes that it cannot do without."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

from torchmod.findings import Finding
from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.verify.compare.comparison import Comparison
from torchmod.verify.compare.controls import Controls, NotDeterministic
from torchmod.verify.compare.fewest import fewest
from torchmod.verify.execution.crashes import gets_as_far, same_ending, stopped_in
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.probe_sites import original_lines
from torchmod.verify.execution.runs import Run, Runner


def choose_reference(runner: Runner, fixture: FixtureSpec, patch: Patch) -> Run:
    """The search takes many runs, so for a patch that has only lost fixes it starts from the last result.

    It cannot end there: a wrong rewrite, now withheld, may have stopped the run before an effect showed.
    """
    whole, needed = runner.references.get(fixture, (None, frozenset()))
    is_known = whole is not None and needed <= set(patch.rewrites) <= whole
    reference = _search(runner, fixture, patch, sorted(groups_of(needed)) if is_known else [])
    if reference.trace.survived and not (whole and set(patch.rewrites) < whole):
        runner.references[fixture] = frozenset(patch.rewrites), frozenset(reference.patch.rewrites)
    return reference


def _search(runner: Runner, fixture: FixtureSpec, patch: Patch, needed: list[int]) -> Run:
    """If no such reference runs to its end, the fewest fixes that get it as far as it can go.

    A fix that `repairs` gets in only for a crash. Were it let in for a difference, it would vouch for itself.
    """

    def run(groups: Collection[int]) -> Run:
        return runner.run(fixture, _with_causes(runner, patch, groups), "reference", patch)

    reference = run(needed)
    if reference.trace.ending.how == "crashed":
        candidates = groups_of(rewrite for rewrite in patch.rewrites if rewrite.repairs or rewrite.effect)
        cures = runner.cures.get(fixture.name, ())
        sure = candidates & groups_of(r for r in patch.rewrites if identity(r.finding) in cures)
        found, alone = _at_crashes(candidates, sure, run, patch)
        repaired = run(found)
        if repaired.trace.survived:
            candidates = found
        elif (repaired := run(candidates)).trace.ending.how == "crashed":
            if run(groups_of(patch.rewrites)).trace.survived:  # A fix may cure what its rule did not foresee.
                repaired = run(candidates := groups_of(patch.rewrites))
            elif gets_as_far(run(found), repaired):
                candidates = found
        if repaired.trace.ending.how in ("timeout", "misloaded"):
            return repaired
        if repaired.trace.survived or repaired.trace.progress >= reference.trace.progress:
            likely = reached_groups(reference, repaired)
            # A fix elsewhere may cure a crash at its root, and make the one on its line needless.
            sure = sure & likely | (alone if candidates == found else set())
            others = sorted(candidates - sure)
            needed = [*sure, *fewest(others, lambda some: gets_as_far(run([*sure, *some]), repaired), likely)]
            reference = run(needed)
    effects = sorted(groups_of(rewrite for rewrite in patch.rewrites if rewrite.effect) - set(needed))
    if not effects or not (reference.trace.survived or reference.trace.ending.how == "crashed"):
        return reference
    rewritten = runner.run(fixture, patch, "emulated", patch)
    if rewritten.trace.ending.how == "crashed":
        # An effect may show only after the crash, in a CPU run that gets further.
        rewritten = runner.run(fixture, patch, "reference", patch)

    def agrees(groups: Collection[int]) -> bool:
        tried = run([*needed, *groups])
        return gets_as_far(tried, reference) and Comparison(tried, rewritten).difference is None

    if agrees(()):
        return reference
    if agrees(effects):
        return run([*needed, *fewest(effects, agrees, reached_groups(reference, rewritten))])
    # Something else differs too, and is not to be hidden behind the differences that were declared.
    declared = run([*needed, *effects])
    if not gets_as_far(declared, reference):
        return reference

    def has_every_effect(groups: Collection[int]) -> bool:
        tried = run([*needed, *groups])
        compared = Controls(runner, fixture, patch).compare(tried, declared, wording=False)
        return gets_as_far(tried, declared) and compared.difference is None

    try:
        return run([*needed, *fewest(effects, has_every_effect, reached_groups(reference, declared))])
    except NotDeterministic:
        return declared


def _at_crashes(
    groups: set[int], start: set[int], run: Callable[[set[int]], Run], patch: Patch
) -> tuple[set[int], set[int]]:
    """Adds those on the line of each crash in turn. A run that crashes is short, so this is a cheap guess.

    Gives them, and those that are known to be needed: each alone got a run past its crash.
    """
    found, alone = set(start), set()
    while crash := (before := run(found)).trace.ending.crash:
        line = crash.place and original_lines(crash.place, before.patch)[0]
        # The fix of an import is probed where the name is used, but its finding is on the line.
        here = (r for r in patch.rewrites if (str(r.finding.path.resolve()), r.finding.line) == line)
        if not (new := groups_of([*stopped_in(before), *here]) & groups - found):
            break
        found |= new
        if len(new) == 1 and not same_ending(run(found), before):
            alone |= new
    return found, alone


def _with_causes(runner: Runner, patch: Patch, groups: Collection[int]) -> Patch:
    """A follow-up can be written only with the fixes that it follows from. One with an effect gets them."""
    part = with_groups(patch, groups)
    lost = [r for r in patch.rewrites if r.effect and r.group in groups and r not in part.rewrites]
    for rewrite in lost:
        if rewrite not in runner.causes:
            runner.causes[rewrite] = _causes(patch, rewrite)
    causes = groups_of(cause for rewrite in lost for cause in runner.causes[rewrite])
    return with_groups(patch, {*groups, *causes}) if causes else part


def _causes(patch: Patch, follow_up: Rewrite) -> tuple[Rewrite, ...]:
    def holds(groups: Sequence[int]) -> bool:
        return follow_up in with_groups(patch, {follow_up.group, *groups}).rewrites

    near = groups_of(rewrite for rewrite in patch.rewrites if rewrite.finding.path == follow_up.finding.path)
    groups = fewest(sorted(groups_of(patch.rewrites) - {follow_up.group}), holds, near)
    return tuple(rewrite for rewrite in patch.rewrites if rewrite.group in groups)


def identity(finding: Finding) -> Hashable:
    """It is the same in every plan."""
    return finding.rule, finding.path, finding.cell, finding.line, finding.column


def groups_of(rewrites: Iterable[Rewrite]) -> set[int]:
    return {rewrite.group for rewrite in rewrites}


def reached_groups(*runs: Run) -> set[int]:
    return groups_of(rewrite for run in runs for rewrite in run.reached)


def with_groups(patch: Patch, groups: Collection[int]) -> Patch:
    return patch.only(rewrite for rewrite in patch.rewrites if rewrite.group in groups)


def without_groups(patch: Patch, groups: Collection[int]) -> Patch:
    return patch.only(rewrite for rewrite in patch.rewrites if rewrite.group not in groups)
