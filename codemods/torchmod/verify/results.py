"""What a verification reports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..rewrite.patch import Patch, Rewrite

Verdict = Literal["verified", "repaired", "failed", "not-run"]
Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Fixture:
    """How one script fared. `skipped` means that it ran but can prove nothing either way."""

    name: str
    status: Status
    reason: str | None = None
    """Why it did not pass, with the evidence: the error, the user's line, the two values."""


@dataclass(frozen=True)
class Verification:
    """The outcome of running a patch."""

    cuda: Literal["real", "emulated"]
    fixtures: tuple[Fixture, ...]
    verdicts: Mapping[Rewrite, Verdict]
    """A verdict for every rewrite of the patch."""
    notes: tuple[str, ...]
    """Sentences for the user: what limited the runs, and what was withheld."""
    approved: Patch
    """The part of the patch that may be written."""

    @property
    def passed(self) -> bool:
        """Something ran and nothing failed."""
        statuses = {fixture.status for fixture in self.fixtures}
        return "passed" in statuses and "failed" not in statuses
