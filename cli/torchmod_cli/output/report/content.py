"""What a report says, in sentences that quote code in backticks."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from torchmod import FileError, Finding, Fixture, Note, Patch, Rewrite, Verification
from torchmod.verify import Verdict
from torchmod_cli.output.findings_text import place
from torchmod_cli.output.verification_text import VERDICTS
from torchmod_cli.terminal.console import count

MARK = "<!-- torchmod report -->"
"""Only a file that opens with this is replaced by a new report."""


@dataclass(frozen=True)
class Item:
    """A rewrite that was made, or a finding that is left."""

    finding: Finding
    verdict: Verdict | None
    evidence: str


@dataclass(frozen=True)
class Device:
    name: str
    """In a sentence, as in "the CPU"."""
    outcome: str
    steps: int

    @property
    def result(self) -> str:
        if self.outcome == "not-run":
            return "-"
        return f"{self.outcome}, {count(self.steps, 'step')}" if self.steps else self.outcome


@dataclass(frozen=True)
class Content:
    patch: Patch
    """What was written, or would be."""
    verification: Verification | None
    is_written: bool
    errors: Sequence[FileError] = ()
    edited: Collection[Rewrite] = ()
    limits: Sequence[str] = ()
    """Those of the `Selection`."""

    def devices(self, fixture: Fixture) -> list[Device]:
        """The same devices for each fixture of a verification."""
        verification = self.verification
        assert verification
        cuda = "a real CUDA GPU" if verification.cuda == "real" else "emulated CUDA"
        devices = [
            Device("the CPU", fixture.cpu, fixture.cpu_steps),
            Device(cuda, fixture.cuda, fixture.steps),
        ]
        if verification.mps:
            mps = "a real Mac's GPU" if verification.mps == "real" else "emulated MPS"
            devices.append(Device(mps, fixture.mps, fixture.mps_steps))
        return devices

    @cached_property
    def fixtures(self) -> list[Fixture]:
        """Failures first, then the scripts that train."""
        order = ("failed", "passed", "skipped")
        fixtures = self.verification.fixtures if self.verification else ()
        return sorted(fixtures, key=lambda f: (order.index(f.status), f.kind == "model", not f.steps))

    @property
    def headline(self) -> str:
        if not self.verification:
            return "The code was not run"
        trains = {
            fixture.name: [d.name for d in self.devices(fixture) if d.outcome == "passed" and d.steps]
            for fixture in self.fixtures
            if fixture.kind == "script" and fixture.status == "passed"
        }
        if any(fixture.status == "failed" for fixture in self.fixtures):
            return "Verification failed"
        if not (devices := max(trains.values(), key=len, default=[])):
            return "No script was shown to train"
        is_on_disk = self.is_as_verified and (self.is_written or not self.patch.rewrites)
        subject = "It trains" if is_on_disk else "With the proposed rewrites, it trains"
        return f"{subject} on {listed(devices)}"

    @property
    def is_as_verified(self) -> bool:
        approved = self.verification.approved.rewrites if self.verification else ()
        return set(self.patch.rewrites) == set(approved) and not self.edited

    @cached_property
    def verdicts(self) -> dict[Rewrite, Verdict]:
        given = self.verification.verdicts if self.verification else {}
        return {
            rewrite: "not-run" if rewrite in self.edited else verdict for rewrite, verdict in given.items()
        }

    @property
    def tally(self) -> dict[Verdict, int]:
        totals = Counter(self.verdicts.values())
        return {verdict: totals[verdict] for verdict in VERDICTS if totals[verdict]}

    @property
    def share(self) -> str:
        if not self.verification:
            return "No rewrite is shown right. `torchmod apply --verify` runs the code before it writes."
        if not (total := len(self.verdicts)):
            return "There is nothing to rewrite."
        right = self.tally.get("verified", 0) + self.tally.get("repaired", 0)
        tally = ", ".join(f"{number} {verdict}" for verdict, number in self.tally.items())
        percent = math.floor(100 * right / total)
        return f"{percent}% of the rewrites are shown right ({right} of {total}): {tally}."

    @property
    def facts(self) -> Iterator[str]:
        """What else a reviewer must know before reading on."""
        rewrites, verification = self.patch.rewrites, self.verification
        made = f"{count(len(rewrites), 'rewrite')} in {count(len(self.patch.changed), 'file')}"
        withheld = f" {number} more withheld." if (number := len(self.verdicts.keys() - rewrites)) else ""
        left = f"{count(len(self.left), 'finding')} left" if self.left else "No finding is left"
        left += f" in {count(len(self.patch.paths), 'checked file')}"
        yield f"{'Made' if self.is_written else 'Proposed, not written:'} {made}.{withheld} {left}."
        if self.limits:
            yield f"Not everything was checked, because of {listed([f'`{flag}`' for flag in self.limits])}."
        if self.patch.now_ignored:
            yield f"{count(len(self.patch.now_ignored), 'finding')} silenced with a comment, and not fixed."
        if self.errors:
            yield f"{count(len(self.errors), 'file')} could not be processed."
        if self.edited:
            yield f"{count(len(self.edited), 'rewrite')} edited by hand, and not run in that form."
        if not verification:
            return
        if not self.is_as_verified:
            yield "The runs were of all the proposed rewrites together. The diff below was not run as it is."
        if verification.verified_percent < verification.min_verified:
            yield f"That fails `--min-verified {verification.min_verified:g}`."
        scripts = Counter(fixture.status for fixture in self.fixtures if fixture.kind == "script")
        if scripts["skipped"]:
            yield f"{scripts['skipped']} of {count(scripts.total(), 'script')} could not be verified."
        if any(fixture.stand_ins for fixture in self.fixtures if fixture.status == "passed"):
            yield "The runs were short, with stand-ins for what was missing or large; each is listed below."
        if self.fixtures and "emulated" in (verification.cuda, verification.mps):
            yield "An emulated GPU shows device errors, but not a real GPU's rounding or memory use."
        if self.fixtures and verification.mps == "emulated":
            yield "No real Mac has run the rules of the emulated MPS device."

    @property
    def effects(self) -> dict[str, list[str]]:
        """The places of each change to training, results or checkpoints."""
        places: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for rewrite in self.patch.rewrites:
            if rewrite.effect:
                places[rewrite.effect][place(rewrite.finding)] = None
        return {effect: list(where) for effect, where in places.items()}

    @cached_property
    def left(self) -> list[Item]:
        """Those that a run found fault with come first, and then those that have no fix."""
        withheld = {rewrite.finding: rewrite for rewrite in self.verdicts}
        items = []
        for finding in self.patch.left:
            advice = f"Its {finding.fix} fix was not made." if finding.fix else "There is no automatic fix."
            tried = self.item(withheld[finding]) if finding in withheld else Item(finding, None, "")
            items.append(Item(finding, tried.verdict, f"{advice} {tried.evidence}".strip()))
        return sorted(items, key=lambda item: (item.verdict != "failed", item.finding.fix is not None))

    @property
    def unchecked(self) -> list[FileError | Note]:
        """The files, cells and comments that torchmod could not make use of. They are left to do too."""
        return [*self.errors, *self.patch.notes]

    @property
    def nothing_left(self) -> str:
        return "Nothing in what was checked." if self.limits else "Nothing that torchmod has a rule for."

    @property
    def notes(self) -> Sequence[str]:
        return self.verification.notes if self.verification else ()

    def item(self, rewrite: Rewrite) -> Item:
        if rewrite in self.edited:
            return Item(rewrite.finding, self.verdicts.get(rewrite), "It was edited by hand.")
        if not self.verification:
            return Item(rewrite.finding, None, "")
        verdict = self.verdicts.get(rewrite, "not-run")
        names = [f"`{fixture.name}`" for fixture in self.fixtures if rewrite in fixture.confirmed]
        by = f"in {names[0]}{f' and {len(names) - 1} more' if names[1:] else ''}" if names else "in a run"
        evidence = {
            "verified": f"It gave the original's values {by}.",
            "repaired": f"The original needed it. With it, the devices agree {by}.",
            "not-run": "No run can tell which results you want."
            if rewrite.is_choice
            else "No run compared its value.",
            "failed": "",
        }
        return Item(rewrite.finding, verdict, self.verification.evidence.get(rewrite) or evidence[verdict])


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
