"""The report of a verification, as text."""

from collections import Counter
from typing import TextIO

from torchmod import Finding, Fixture, Verification
from torchmod.verify import Verdict

from .findings_text import place
from .terminal import count, say

_STATUS_STYLES = {"passed": "green", "failed": "red", "skipped": "yellow"}

# What needs attention comes last, where the eye is when the command ends.
_VERDICTS: dict[Verdict, tuple[str, str]] = {
    "verified": ("green", "ran, and CPU and CUDA both match the original"),
    "repaired": ("green", "the original needed the fix; it ran, and CPU and CUDA agree"),
    "not-run": ("yellow", "not reached by a run that passed, so not verified"),
    "failed": ("red", "caused a crash or a difference"),
}


def print_verification(stream: TextIO, verification: Verification) -> None:
    if verification.fixtures:
        device = "a real CUDA GPU" if verification.cuda == "real" else "emulated CUDA (not a real GPU)"
        say(stream, (f"Ran on CPU and on {device}:", "bold"))
        for fixture in verification.fixtures:
            _print_fixture(stream, fixture)
        say(stream)
    for verdict, (colour, meaning) in _VERDICTS.items():
        findings = [rewrite.finding for rewrite, given in verification.verdicts.items() if given == verdict]
        if findings:
            say(stream, (f"{len(findings)} {verdict}", f"bold {colour}"), f": {meaning}")
            _print_places(stream, findings)
            say(stream)
    for note in verification.notes:
        first, *rest = note.split("\n")
        say(stream, ("Note:", "bold"), f" {first}", hang=6)
        for line in rest:
            say(stream, line, indent=6)
    if verification.notes:
        say(stream)
    _print_outcome(stream, verification)


def _print_fixture(stream: TextIO, fixture: Fixture) -> None:
    say(stream, (fixture.status.ljust(8), _STATUS_STYLES[fixture.status]), fixture.name, indent=2, hang=8)
    for line in fixture.reason.split("\n") if fixture.reason else ():
        say(stream, line, indent=10, hang=0)


def _print_places(stream: TextIO, findings: list[Finding]) -> None:
    places = [f"{place(finding)}:{finding.column}" for finding in findings]
    width = max(map(len, places)) + 2
    for where, finding in zip(places, findings, strict=True):
        unsafe = " [unsafe fix]" if finding.fix == "unsafe" else ""
        say(stream, where.ljust(width), (finding.rule, "cyan"), (unsafe, "yellow"), indent=2, wrap=False)


def _print_outcome(stream: TextIO, verification: Verification) -> None:
    if verification.passed:
        outcome = ("Verification passed", "bold green")
    elif any(fixture.status == "failed" for fixture in verification.fixtures):
        outcome = ("Verification failed", "bold red")
    else:
        outcome = ("Nothing was verified", "bold yellow")
    totals = Counter(verification.verdicts.values())
    tally = ", ".join(f"{totals[verdict]} {verdict}" for verdict in _VERDICTS if totals[verdict])
    rewrites = (
        f"Of {count(totals.total(), 'rewrite')}: {tally}." if totals else "There is nothing to rewrite."
    )
    say(stream, outcome, f". {rewrites}")
