"""Findings and file errors, as text."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TextIO

from torchmod import FileError, Finding, Note, Report
from torchmod_cli.terminal.console import Part, count, say, shown_path
from .code_text import print_code

_NAMED_PLACES = 5
_LONGEST_LINE = 400
FIX_TAGS = {"safe": (" [safe fix]", "green"), "unsafe": (" [unsafe fix]", "yellow"), None: ("", "")}


def print_findings(findings: Iterable[Finding], *, frames: bool) -> None:
    for index, finding in enumerate(findings):
        if frames and index:
            say(sys.stdout)
        print_finding(sys.stdout, finding)
        if frames:
            _print_frame(finding)


def _print_frame(finding: Finding) -> None:
    excerpt = finding.excerpt
    width = len(str(excerpt.lines[-1][0])) + 2
    for number, text in excerpt.lines:
        start = finding.column - 1 if number == finding.line else len(text) - len(text.lstrip())
        end = excerpt.end_column - 1 if number == excerpt.end_line else len(text)
        marked = range(start, end) if finding.line <= number <= excerpt.end_line else range(0)
        if len(text) > _LONGEST_LINE:
            skipped = max(marked.start - _LONGEST_LINE // 4, 0)
            lead = "..." if skipped else ""
            text = f"{lead}{text[skipped : skipped + _LONGEST_LINE]}..."
            marked = range(marked.start - skipped + len(lead), marked.stop - skipped + len(lead))
        print_code(sys.stdout, f"{number:>{width}} | ", text, marked)


def print_no_files(since: str | None) -> None:
    say(sys.stderr, (_no_files(since), "yellow"))


def _no_files(since: str | None) -> str:
    return f"No Python file has changed since {since}." if since else "No Python files found."


def headline(report: Report, known: int, since: str | None) -> str:
    """`known` findings are in the baseline, and not in the report."""
    noun, files = (
        "new finding" if known else "finding",
        count(report.file_count, "changed file" if since else "file"),
    )
    if report.findings:
        total = f"{count(len(report.findings), noun)} in {len({f.path for f in report.findings})} of {files}"
    elif report.errors:
        total = f"No {noun}s in the files that could be read"
    elif report.file_count:
        total = f"No {noun}s in {files}"
    else:
        return _no_files(since)
    return total + (f", besides {known} in the baseline" if known else "") + (":" if report.findings else ".")


def print_totals(report: Report, known: int, gone: int, since: str | None) -> None:
    style = "green" if report.file_count and not report.errors else "yellow"
    if report.findings:
        say(sys.stderr)
        style = "bold"
    say(sys.stderr, (headline(report, known, since), style))
    fixes = Counter(finding.fix for finding in report.findings)
    for number, advice in (
        (fixes["safe"], "with a safe fix, which `torchmod apply` makes"),
        (fixes["unsafe"], "with an unsafe fix, which `apply` makes with --verify or --unsafe-fixes"),
        (fixes[None], "to fix by hand"),
    ):
        if number:
            say(sys.stderr, f"{number} {advice}", indent=2)
    if gone:
        fixed = f"{count(gone, 'finding')} of the baseline {'is' if gone == 1 else 'are'} gone"
        say(sys.stderr, f"{fixed}; --write-baseline brings it up to date.")


def print_finding(stream: TextIO, finding: Finding, *, tag: Part | None = None, indent: int = 0) -> None:
    where, rule = (f"{place(finding)}:{finding.column}:", "bold"), (f" {finding.rule}:", "cyan")
    say(stream, where, rule, f" {finding.message}", tag or FIX_TAGS[finding.fix], indent=indent, hang=4)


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
