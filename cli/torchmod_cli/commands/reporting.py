"""`--report`, for `apply` and `verify`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from torchmod import FileError, TorchmodError
from torchmod.sources.writing import replace_file
from torchmod_cli.output.report.content import MARK, Content
from torchmod_cli.output.report.markdown import markdown
from torchmod_cli.output.report.page import page
from torchmod_cli.terminal.console import say, shown_path

Reports = Annotated[
    list[Path] | None,
    typer.Option(
        "--report",
        metavar="FILE",
        help="Write a report for a reviewer: a web page if FILE ends in .html, and otherwise Markdown "
        "for a pull request. Repeatable.",
    ),
]


def check_reports(files: Sequence[Path]) -> None:
    """Said before minutes of runs, not after. Raises `TorchmodError`."""
    for file in files:
        if problem := _problem(file):
            raise TorchmodError(f"--report {file}: {problem}")


def write_reports(files: Sequence[Path], content: Content) -> tuple[FileError, ...]:
    errors = []
    for file in files:
        text = page(content) if file.suffix.lower() in (".html", ".htm") else markdown(content)
        try:
            if not (problem := _problem(file)):
                replace_file(file, text.encode())
                continue
        except OSError as error:
            problem = error.strerror
        errors.append(FileError(file.absolute(), f"the report was not written: {problem}"))
    return tuple(errors)


def print_reports(files: Sequence[Path], errors: Sequence[FileError]) -> None:
    failed = {error.path for error in errors}
    if written := [shown_path(file.absolute()) for file in files if file.absolute() not in failed]:
        say(sys.stderr)
        say(sys.stderr, f"The report is in {' and '.join(written)}")


def _problem(file: Path) -> str | None:
    if str(file) == "-" or (file.exists() and not file.is_file()):
        return "name a file, such as report.md or report.html"
    if not file.parent.is_dir():
        return f"there is no folder {file.parent}"
    if not os.access(file.resolve().parent, os.W_OK):
        return "its folder is read-only"
    if file.exists():
        with file.open("rb") as old:
            if MARK.encode() not in (start := old.read(200)) and (start.strip() or old.read(1)):
                return "this file is not a report of torchmod's, so it is not replaced; choose another name"
    return None
