"""The report of a verification, as text."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TextIO

from torchmod import Finding, Fixture, Rewrite, Verification
from torchmod.verify import FIXTURES_FILE, Verdict
from torchmod_cli.terminal.console import count, say, shown_path
from .findings_text import place

_STYLES = {"passed": "green", "failed": "red", "skipped": "yellow", "not-run": "dim"}
_MACS = {"real": "this Mac's GPU", "emulated": "an emulated Mac (no real Mac has run its rules)"}
_LISTED = 20
"""More rewrites than this are told file by file. JSON always has each."""
_TEMPLATES = 3
_SKIPPED = 5
_ORDER = ("passed", "skipped", "failed")

# What needs attention comes last, where the eye is when the command ends.
VERDICTS: dict[Verdict, tuple[str, str]] = {
    "verified": ("green", "ran, and gave the original's values"),
    "repaired": ("green", "the original needed the fix; it ran, and CPU and GPU agree"),
    "not-run": ("yellow", "no run compared its value, so it is not verified"),
    "failed": ("red", "caused a crash or a difference"),
}


def print_verification(stream: TextIO, verification: Verification) -> None:
    if verification.fixtures:
        _print_heading(stream, verification)
        idle = [
            f for f in verification.fixtures if f.status == "skipped" and f.kind != "model" and not f.steps
        ]
        for fixture in sorted(verification.fixtures, key=lambda fixture: _ORDER.index(fixture.status)):
            if fixture not in idle[_SKIPPED:]:
                _print_fixture(stream, fixture, bool(verification.mps))
        if more := len(idle[_SKIPPED:]):
            say(stream, f"--format json has {count(more, 'more skipped script')}.", indent=2)
        say(stream)
        _print_templates(stream, verification.fixtures)
    for verdict, (colour, meaning) in VERDICTS.items():
        if rewrites := [rewrite for rewrite, given in verification.verdicts.items() if given == verdict]:
            say(stream, (f"{len(rewrites)} {verdict}", f"bold {colour}"), f": {meaning}")
            if verdict == "failed":
                _print_failed(stream, rewrites, verification)
            elif len(rewrites) > _LISTED or verification.run:
                _print_files(stream, [rewrite.finding for rewrite in rewrites])
            else:
                _print_places(stream, [rewrite.finding for rewrite in rewrites])
            say(stream)
    for note in verification.notes:
        first, *rest = note.split("\n")
        say(stream, ("Note:", "bold"), f" {first}", hang=6)
        for line in rest:
            say(stream, line, indent=6, wrap=False)
    if verification.notes:
        say(stream)
    if verification.run:
        say(
            stream,
            "To run just these commands from now on, put this in torchmod.toml, and edit it as you like:",
        )
        commands = ", ".join(json.dumps(command, ensure_ascii=False) for command in verification.run)
        say(stream, f"run = [{commands}]", indent=2, wrap=False)
        say(stream)
    _print_outcome(stream, verification)


def _print_heading(stream: TextIO, verification: Verification) -> None:
    device = "a real GPU" if verification.cuda == "real" else "an emulated GPU (not a real one)"
    if verification.mps is None:
        say(stream, (f"What was run, on the CPU and on {device}:", "bold"))
        say(stream, ("CPU      GPU", "dim"), indent=2)
    else:
        say(
            stream,
            (f"What was run, on the CPU, on {device} with CUDA, and on {_MACS[verification.mps]}:", "bold"),
        )
        say(stream, ("CPU      CUDA     MPS", "dim"), indent=2)


def _print_fixture(stream: TextIO, fixture: Fixture, has_mps: bool) -> None:
    cells: tuple[str, ...] = (
        (fixture.cpu, fixture.cuda, fixture.mps) if has_mps else (fixture.cpu, fixture.cuda)
    )
    if fixture.status != "passed" and fixture.status not in cells:
        cells = (fixture.status,) * len(cells)
    parts = [(("-" if cell == "not-run" else cell).ljust(9), _STYLES[cell]) for cell in cells]
    say(stream, *parts, fixture.name, indent=2, hang=9 * len(cells))
    if fixture.kind == "script" and (training := _training(fixture, has_mps)):
        say(stream, training, indent=6, hang=0)
    if fixture.reason:
        for line in fixture.reason.split("\n"):
            say(stream, line, indent=6, hang=0)
    if fixture.stand_ins:
        say(stream, (f"Stand-ins: {'; '.join(fixture.stand_ins)}", "dim"), indent=6, hang=2)


def _training(fixture: Fixture, has_mps: bool) -> str:
    """A script that passes without using a GPU has `-` in that column, whatever its steps."""
    gpu_steps = 0 if fixture.status == "passed" and fixture.cuda != "passed" else fixture.steps
    taken = {"on the CPU": fixture.cpu_steps, "on CUDA" if has_mps else "on the GPU": gpu_steps}
    taken["on MPS"] = 0 if fixture.mps == "not-run" else fixture.mps_steps
    places: dict[int, list[str]] = defaultdict(list)
    for device, steps in taken.items():
        places[steps].append(device)
    where = _listed(
        [f"{count(steps, 'step')} {_listed(devices)}" for steps, devices in places.items() if steps]
    )
    return where and (f"It trains: {where}." if fixture.status == "passed" else f"It takes {where}, but:")


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _print_templates(stream: TextIO, fixtures: Sequence[Fixture]) -> None:
    templates = [fixture.template for fixture in fixtures if fixture.template]
    if templates:
        say(stream, (f"To run a skipped model, fill in its fixture and put it in {FIXTURES_FILE}:", "bold"))
        say(stream)
    for template in templates[:_TEMPLATES]:
        for line in (*template.splitlines(), ""):
            say(stream, line, indent=4 if line else 0, wrap=False)
    if more := len(templates[_TEMPLATES:]):
        say(stream, f"--format json has {more} more.", indent=4)
        say(stream)


def _print_failed(stream: TextIO, rewrites: list[Rewrite], verification: Verification) -> None:
    by_evidence: dict[str, list[Finding]] = defaultdict(list)
    for rewrite in rewrites:
        by_evidence[verification.evidence.get(rewrite, "")].append(rewrite.finding)
    for evidence, findings in by_evidence.items():
        _print_places(stream, findings)
        if evidence:
            say(stream, evidence, indent=6, hang=0)


def _print_places(stream: TextIO, findings: list[Finding]) -> None:
    places = [f"{place(finding)}:{finding.column}" for finding in findings]
    width = max(map(len, places)) + 2
    for where, finding in zip(places, findings, strict=True):
        unsafe = " [unsafe fix]" if finding.fix == "unsafe" else ""
        say(stream, where.ljust(width), (finding.rule, "cyan"), (unsafe, "yellow"), indent=2, wrap=False)


def _print_files(stream: TextIO, findings: list[Finding]) -> None:
    lines: dict[str, dict[str, None]] = defaultdict(dict)
    for finding in findings:
        line = f"cell {finding.cell}:{finding.line}" if finding.cell else str(finding.line)
        lines[shown_path(finding.path)][line] = None
    for path, numbers in lines.items():
        say(stream, f"{path}: ", (", ".join(numbers), "dim"), indent=2, hang=4)


def _print_outcome(stream: TextIO, verification: Verification) -> None:
    totals = Counter(verification.verdicts.values())
    if any(fixture.status == "failed" for fixture in verification.fixtures):
        outcome = ("Verification failed", "bold red")
    elif all(fixture.status != "passed" for fixture in verification.fixtures):
        outcome = ("Nothing was verified", "bold yellow")
    elif not verification.passed:
        share = f"{math.floor(verification.verified_percent * 10) / 10:g}% of the rewrites were verified"
        outcome = (
            f"Verification failed: {share}, not the {verification.min_verified:g}% asked for",
            "bold red",
        )
    elif totals and not totals["verified"] + totals["repaired"]:
        outcome = ("No rewrite was verified, although no fixture failed", "bold yellow")
    else:
        outcome = ("Verification passed", "bold green")
    tally = ", ".join(f"{totals[verdict]} {verdict}" for verdict in VERDICTS if totals[verdict])
    of_all = f"Of {count(totals.total(), 'rewrite')}: {tally}."
    if verification.run and totals["verified"] + totals["repaired"]:
        of_all += f" So {math.floor(verification.verified_percent)}% are shown right."
    scripts = {fixture.status for fixture in verification.fixtures if fixture.kind == "script"}
    caveat = ", but no script ran to its end" if verification.passed and scripts == {"skipped"} else ""
    say(stream, outcome, caveat, ". ", of_all if totals else "There is nothing to rewrite.")
