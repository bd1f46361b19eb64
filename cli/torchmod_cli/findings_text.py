"""Findings and file errors, as text."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TextIO

from torchmod import FileError, Finding, Note, Report

from .terminal import Part, count, say, shown_path

_NAMED_PLACES = 5
_FIX_TAGS: dict[str | None, Part] = {
    "safe": (" [safe fix]", "green"),
    "unsafe": (" [unsafe fix]", "yellow"),
    None: "",
}


def print_report(report: Report) -> None:
    for finding in report.findings:
        print_finding(sys.stdout, finding)
    print_notes(report.notes)
    print_errors(report.errors)
    _print_totals(report)


def print_no_files() -> None:
    say(sys.stderr, ("No Python files found.", "yellow"))


def _print_totals(report: Report) -> None:
    if report.findings:
        files = len({finding.path for finding in report.findings})
        total = f"{count(len(report.findings), 'finding')} in {files} of {count(report.file_count, 'file')}:"
        say(sys.stderr)
        say(sys.stderr, (total, "bold"))
        fixes = Counter(finding.fix for finding in report.findings)
        for number, advice in (
            (fixes["safe"], "with a safe fix, which `torchmod apply` makes"),
            (fixes["unsafe"], "with an unsafe fix, which `apply` makes with --verify or --unsafe-fixes"),
            (fixes[None], "to fix by hand"),
        ):
            if number:
                say(sys.stderr, f"{number} {advice}", indent=2)
    elif report.errors:
        say(sys.stderr, "No findings in the files that could be read.")
    elif report.file_count:
        say(sys.stderr, (f"No findings in {count(report.file_count, 'file')}.", "green"))
    else:
        print_no_files()


def print_finding(stream: TextIO, finding: Finding, *, tag: Part | None = None, indent: int = 0) -> None:
    say(
        stream,
        (f"{place(finding)}:{finding.column}:", "bold"),
        (f" {finding.rule}:", "cyan"),
        f" {finding.message}",
        tag or _FIX_TAGS[finding.fix],
        indent=indent,
        hang=4,
    )


def print_errors(errors: Iterable[FileError]) -> None:
    for error in errors:
        print_error(f"{place(error)}: {error.message}")


def print_notes(notes: Iterable[Note]) -> None:
    """One line for each thing to say, however many files it is true of."""
    places: defaultdict[str, list[str]] = defaultdict(list)
    for note in notes:
        places[note.message].append(place(note))
    for message, found in places.items():
        more = f" and {len(found) - _NAMED_PLACES} more" if len(found) > _NAMED_PLACES else ""
        say(sys.stderr, ("note:", "bold yellow"), f" {', '.join(found[:_NAMED_PLACES])}{more}: {message}")


def print_error(message: str) -> None:
    say(sys.stderr, ("error:", "bold red"), f" {message}")


def place(about: Finding | FileError | Note) -> str:
    """As in `train.py:12` or `demo.ipynb:cell 3:12`."""
    cell, line = f":cell {about.cell}" if about.cell else "", f":{about.line}" if about.line else ""
    return shown_path(about.path) + cell + line
