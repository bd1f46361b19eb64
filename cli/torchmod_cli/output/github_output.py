"""Findings as the workflow commands that GitHub Actions turns into annotations."""

import sys
from pathlib import Path

from torchmod import FileError, Finding, Note, Report
from torchmod_cli.terminal.console import printable, repository_path, write
from .findings_text import FIX_TAGS, place


def print_github(report: Report) -> None:
    for finding in report.findings:
        message = f"{place(finding)}:{finding.column}: {finding.rule}: {finding.message}"
        message += FIX_TAGS[finding.fix][0]
        _command("error", finding.path, f"torchmod ({finding.rule})", _region(finding), message)
    for error in report.errors:
        _remark("error", error)
    for note in report.notes:
        _remark("notice", note)


def _region(finding: Finding) -> dict[str, int]:
    excerpt = finding.excerpt
    if finding.cell:
        return {"line": excerpt.file_line}
    if excerpt.end_line != finding.line:  # GitHub takes columns only within one line.
        return {"line": finding.line, "endLine": excerpt.end_line}
    line = finding.line
    return {"line": line, "col": finding.column, "endLine": line, "endColumn": excerpt.end_column}


def _remark(level: str, remark: FileError | Note) -> None:
    region = {"line": remark.line} if remark.line and not remark.cell else {}
    _command(level, remark.path, "torchmod", region, f"{place(remark)}: {remark.message}")


def _command(level: str, path: Path, title: str, region: dict[str, int], message: str) -> None:
    properties = {"title": title, "file": repository_path(path), **region}
    listed = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    write(sys.stdout, f"::{level} {listed}::{_escaped(message)}\n")


def _escaped(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
