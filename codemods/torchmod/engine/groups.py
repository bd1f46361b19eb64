"""Fixes that depend on each other are safe together or not at all."""

from collections.abc import Callable, Sequence

from .diagnostic import D

_INCOMPLETE = "its fix depends on another finding's fix, which is unsafe, missing, ignored or not selected"


def settle_groups(diagnostics: Sequence[D], is_wanted: Callable[[D], bool]) -> list[D]:
    """The wanted diagnostics, of which a fix stays safe only if every fix in its group is safe and wanted.

    Here the two fixes are one group, since moving only `a` would break the addition:

        a.to(device)
        b.to(device)  # torchmod: ignore
        print(a + b)

    `b` is not wanted, so it is dropped and the fix for `a` becomes unsafe. That is why `diagnostics` has
    to hold what every rule found, selected or not.
    """
    ready = {member for member in diagnostics if member.finding.fix == "safe" and is_wanted(member)}
    incomplete = {member.group for member in diagnostics if member not in ready}
    settled = []
    for diagnostic in filter(is_wanted, diagnostics):
        if diagnostic in ready and diagnostic.group in incomplete:
            diagnostic = diagnostic.unsafe(_INCOMPLETE)
        settled.append(diagnostic)
    return settled


def withhold_groups(diagnostics: Sequence[D], obstacle_to: Callable[[D], str | None]) -> list[D]:
    """Where one fix has an obstacle, its whole group loses its fixes, even as unsafe ones, and says why."""
    fixable = (member for member in diagnostics if member.finding.fix)
    obstacles = {member.group: why for member in fixable if (why := obstacle_to(member))}
    return [member.unfixed_if(obstacles.get(member.group)) for member in diagnostics]
