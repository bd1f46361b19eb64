"""What `torchmod check` does, once its arguments are parsed."""

import os
import sys
from pathlib import Path

from torchmod import Report, TorchmodError
from torchmod.engine import check
from torchmod.selection import Selection
from torchmod_cli.output.findings_text import print_errors, print_findings, print_notes, print_totals
from torchmod_cli.terminal.console import count, say, shown_path
from torchmod_cli.terminal.progress_bar import progress_bar
from .choices import ReportFormat, Target, selection_of

_MOST_JOBS = 8
"""By default. Each worker holds a program in memory."""


def run_check(
    paths: list[str] | None = None,
    baseline: Path | None = None,
    new_baseline: Path | None = None,
    select: list[str] | None = None,
    ignore: list[str] | None = None,
    exclude: list[str] | None = None,
    target: Target | None = None,
    output: ReportFormat = ReportFormat.text,
    stdin_filename: Path | None = None,
    jobs: int | None = None,
) -> int:
    """Returns the exit status."""
    if baseline and new_baseline:
        raise TorchmodError("--baseline and --write-baseline cannot be used together")
    selection = selection_of(paths, select, ignore, exclude, target, stdin_filename)
    with progress_bar("checking") as progress:
        report = check.check(selection, jobs=jobs or min(_cores(), _MOST_JOBS), progress=progress)
    known = gone = 0
    if file := baseline or new_baseline:
        from torchmod.baseline import compare_with_baseline, write_baseline

        if new_baseline:
            write_baseline(report, selection, new_baseline)
        compared = compare_with_baseline(report, selection, file)
        report, known, gone = compared.report, compared.known, compared.gone
    _print_results(output, report, known, selection)
    print_notes(report.notes)
    print_errors(report.errors)
    if new_baseline:
        say(sys.stderr, f"Recorded {count(known, 'finding')} in {shown_path(new_baseline.absolute())}.")
    elif output not in (ReportFormat.json, ReportFormat.sarif):
        print_totals(report, known, gone)
    return 2 if report.errors else 1 if report.findings else 0


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _print_results(output: ReportFormat, report: Report, known: int, selection: Selection) -> None:
    match output:
        case ReportFormat.text | ReportFormat.concise:
            print_findings(report.findings, frames=output is ReportFormat.text)
        case ReportFormat.json:
            from torchmod_cli.output.json_output import print_json, report_json

            print_json(report_json(report))
        case ReportFormat.github:
            from torchmod_cli.output.github_output import print_github

            print_github(report)
        case ReportFormat.markdown:
            from torchmod_cli.output.markdown_output import print_markdown

            print_markdown(report, known)
        case ReportFormat.sarif:
            from torchmod.engine.plan import plan
            from torchmod_cli.output.sarif_output import print_sarif

            with progress_bar("planning the fixes") as progress:
                patch = plan(selection, unsafe_fixes=True, progress=progress)
            print_sarif(report, patch)
