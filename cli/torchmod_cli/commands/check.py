"""`torchmod check`."""

from pathlib import Path
from typing import Annotated

import typer

from . import choices, options
from .checking import run_check

ReportFormat = Annotated[choices.ReportFormat, typer.Option("--format", help="How to print the findings.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs", "-j", min=1, metavar="N", help="The most processes to use. [default: the cores, up to 8]"
    ),
]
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
    output: ReportFormat = choices.ReportFormat.text,
    stdin_filename: options.StdinFilename = None,
    jobs: Jobs = None,
) -> None:
    """List what is wrong, without changing or running anything."""
    raise typer.Exit(
        run_check(
            paths, baseline, new_baseline, select, ignore, exclude, target, output, stdin_filename, jobs
        )
    )
