"""`torchmod check`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from torchmod import Report, TorchmodError, engine
from torchmod.baseline import Compared, compare_with_baseline, write_baseline
from torchmod.selection import Selection

from . import options
from .findings_text import print_errors, print_findings, print_notes, print_totals
from .json_output import print_json, report_json
from .terminal import count, say, shown_path

ReportFormat = Annotated[options.ReportFormat, typer.Option("--format", help="How to print the findings.")]
Baseline = Annotated[
    Path | None, typer.Option("--baseline", metavar="FILE", help="Let the findings in this file pass.")
]
WriteBaseline = Annotated[
    Path | None,
    typer.Option("--write-baseline", metavar="FILE", help="Record the present findings in this file."),
]


def check(
    paths: options.Paths = None,
    baseline: Baseline = None,
    new_baseline: WriteBaseline = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    target: options.TargetOption = None,
    output: ReportFormat = options.ReportFormat.text,
    stdin_filename: options.StdinFilename = None,
) -> None:
    """List what is wrong, without changing or running anything."""
    if baseline and new_baseline:
        raise TorchmodError("--baseline and --write-baseline cannot be used together")
    selection = options.selection(paths, select, ignore, exclude, target, stdin_filename)
    report = engine.check(selection)
    if new_baseline:
        write_baseline(report, selection, new_baseline)
    file = baseline or new_baseline
    compared = compare_with_baseline(report, selection, file) if file else Compared(report, 0, 0)
    report = compared.report
    _print_results(output, report, compared.known, selection)
    print_notes(report.notes)
    print_errors(report.errors)
    if new_baseline:
        say(
            sys.stderr,
            f"Recorded {count(compared.known, 'finding')} in {shown_path(new_baseline.absolute())}.",
        )
    elif output not in (options.ReportFormat.json, options.ReportFormat.sarif):
        print_totals(report, compared.known, compared.gone)
    raise typer.Exit(2 if report.errors else 1 if report.findings else 0)


def _print_results(output: options.ReportFormat, report: Report, known: int, selection: Selection) -> None:
    match output:
        case options.ReportFormat.text | options.ReportFormat.concise:
            print_findings(report.findings, frames=output is options.ReportFormat.text)
        case options.ReportFormat.json:
            print_json(report_json(report))
        case options.ReportFormat.github:
            from .github_output import print_github

            print_github(report)
        case options.ReportFormat.markdown:
            from .markdown_output import print_markdown

            print_markdown(report, known)
        case options.ReportFormat.sarif:
            from .sarif_output import print_sarif

            print_sarif(report, engine.plan(selection, unsafe_fixes=True))
