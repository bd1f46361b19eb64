"""What a verification reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from torchmod.rewrite.patch import Patch, Rewrite

Verdict = Literal["verified", "repaired", "failed", "not-run"]
Status = Literal["passed", "failed", "skipped"]
Kind = Literal["script", "test", "model"]
Outcome = Literal["passed", "failed", "not-run"]
Losses = Mapping[str, Mapping[str, tuple[float, ...]]]
"""By the place of a `backward()`, as in "train.py:31", and by the run's device: the loss at each call."""


@dataclass(frozen=True)
class Fixture:
    """How one script or model fared. `skipped` means that it can prove nothing either way."""

    name: str
    status: Status
    reason: str | None = None
    """Why it did not pass, with the evidence: the error, the user's line, the two values."""
    cpu: Outcome = "not-run"
    cuda: Outcome = "not-run"
    template: str | None = None
    """For a model that could not be built: a function to fill in and put in the fixtures file."""
    part_of: str | None = None
    """For a model that could not be built alone: the name of the fixture that runs it as a layer."""
    confirmed: frozenset[Rewrite] = field(default=frozenset(), repr=False, compare=False, kw_only=True)
    """The rewrites that its runs showed right."""
    losses: Losses = field(default_factory=dict, repr=False, compare=False, kw_only=True)
    kind: Kind = "model"
    steps: int = 0
    """The steps of training that its GPU run took."""
    cpu_steps: int = 0
    stand_ins: tuple[str, ...] = ()
    """What took the place of missing data, weights and packages, and the sizes that were made smaller."""
    mps: Outcome = "not-run"
    """On a Mac's GPU, which only the target "accelerator" tries."""
    mps_steps: int = 0


@dataclass(frozen=True)
class Verification:
    """The outcome of running a patch."""

    cuda: Literal["real", "emulated"]
    fixtures: tuple[Fixture, ...]
    verdicts: Mapping[Rewrite, Verdict]
    """A verdict for every rewrite of the patch, and for those that the runs' evidence added to it."""
    notes: tuple[str, ...]
    """Sentences for the user: what limited the runs, and what was withheld."""
    approved: Patch
    """The rewrites that may be written."""
    evidence: Mapping[Rewrite, str] = field(default_factory=dict)
    """For each failed rewrite, what went wrong with it in: the error, the line, the two values.

    For a rewrite of C++, why it was not run.
    """
    min_verified: float = 0
    """The least `verified_percent` that passes."""
    run: tuple[str, ...] = ()
    """The commands that torchmod found and that passed, as the `run` setting takes them."""
    mps: Literal["real", "emulated"] | None = None
    """The Mac that the fixtures ran on as well; None unless the target is "accelerator"."""

    @property
    def verified_percent(self) -> float:
        """The share of the rewrites that are `verified` or `repaired`; 100 if there is no rewrite."""
        confirmed = sum(verdict in ("verified", "repaired") for verdict in self.verdicts.values())
        return 100 * confirmed / len(self.verdicts) if self.verdicts else 100.0

    @property
    def passed(self) -> bool:
        """A fixture passed, none failed, and enough of the rewrites were verified."""
        statuses = {fixture.status for fixture in self.fixtures}
        return (
            "passed" in statuses and "failed" not in statuses and self.verified_percent >= self.min_verified
        )
