"""`torchmod check`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from torchmod import Report, TorchmodError
from torchmod.baseline import compare_with_baseline, write_baseline
from torchmod.engine import check as engine
from torchmod.engine import plan
from torchmod.selection import Selection
from torchmod_cli.output.findings_text import print_errors, print_findings, print_notes, print_totals
from torchmod_cli.output.github_output import print_github
from torchmod_cli.output.json_output import print_json, report_json
from torchmod_cli.output.markdown_output import print_markdown
from torchmod_cli.output.sarif_output import print_sarif
from torchmod_cli.terminal.console import count, say, shown_path
from torchmod_cli.terminal.progress_bar import progress_bar
from . import options


class ReportFormat(StrEnum):
    text = "text"
    concise = "concise"
    json = "json"
    github = "github"
    sarif = "sarif"
    markdown = "markdown"


ReportFormatOption = Annotated[ReportFormat, typer.Option("--format", help="How to print the findings.")]
Baseline = Annotated[
    Path | None,
    typer.Option("--baseline", metavar="FILE", help="Report only the findings that are not in this file."),
]
WriteBaseline = Annotated[
    Path | None,
    typer.Option("--write-baseline", metavar="FILE", help="Record today's findings, for --baseline."),
]
NoBaseline = Annotated[
    bool, typer.Option("--no-baseline", help="Report every finding, although the settings name a baseline.")
]


def check(
    paths: options.Paths = None,
    since: options.Since = None,
    baseline: Baseline = None,
    new_baseline: WriteBaseline = None,
    no_baseline: NoBaseline = False,
    select: options.Select = None,
    extend_select: options.ExtendSelect = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    target: options.TargetOption = None,
    output: ReportFormatOption = ReportFormat.text,
    stdin_filename: options.StdinFilename = None,
    jobs: options.Jobs = None,
) -> None:
    """List legacy and GPU-only PyTorch code. Nothing is changed or run.

    It exits with 1 if it finds any, and with 2 if a file cannot be read.
    """
    flags = {"--baseline": baseline, "--write-baseline": new_baseline, "--no-baseline": no_baseline}
    if len(given := [flag for flag, value in flags.items() if value]) > 1:
        raise TorchmodError(f"{' and '.join(given)} cannot be used together")
    jobs = options.processes(jobs)
    selection = options.selection_of(
        paths, select, extend_select, ignore, exclude, target, stdin_filename, since
    )
    with progress_bar("checking") as progress:
        report = engine.check(selection, jobs=jobs, progress=progress)
    known = gone = 0
    if new_baseline:
        write_baseline(report, selection, new_baseline)
    for file in filter(None, (baseline, new_baseline)) if given else selection.baselines:
        compared = compare_with_baseline(report, selection, file)
        report, known, gone = compared.report, known + compared.known, gone + compared.gone
    _print_results(output, report, known, selection, since)
    print_notes(report.notes)
    print_errors(report.errors)
    if new_baseline:
        say(sys.stderr, f"Recorded {count(known, 'finding')} in {shown_path(new_baseline.absolute())}.")
    elif output not in (ReportFormat.json, ReportFormat.sarif):
        print_totals(report, known, gone, since)
    if report.errors or report.findings:
        raise typer.Exit(2 if report.errors else 1)


def _print_results(
    output: ReportFormat, report: Report, known: int, selection: Selection, since: str | None
) -> None:
    match output:
        case ReportFormat.text | ReportFormat.concise:
            print_findings(report.findings, frames=output is ReportFormat.text)
        case ReportFormat.json:
            print_json(report_json(report))
        case ReportFormat.github:
            print_github(report)
        case ReportFormat.markdown:
            print_markdown(report, known, since)
        case ReportFormat.sarif:
            with progress_bar("planning the fixes") as progress:
                patch = plan.plan(selection, unsafe_fixes=True, progress=progress)
            print_sarif(report, patch)
