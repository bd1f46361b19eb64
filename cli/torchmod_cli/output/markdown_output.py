"""Findings as a Markdown table, for a job summary or a comment on a pull request."""

import re
import sys

from torchmod import Report
from torchmod_cli.terminal.console import printable, write
from .findings_text import headline, place

_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$!@#]|(?<=\w):(?=//)")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def print_markdown(report: Report, known: int, since: str | None) -> None:
    lines = ["## torchmod", "", _text(headline(report, known, since))]
    if report.findings:
        lines += ["", "| Place | Rule | Finding | Fix |", "|---|---|---|---|"]
    for finding in report.findings:
        where = code(f"{place(finding)}:{finding.column}")
        lines.append(
            f"| {where} | {finding.rule} | {sentence(finding.message)} | {finding.fix or 'by hand'} |"
        )
    for title, remarks in (("Errors", report.errors), ("Notes", report.notes)):
        if remarks:
            lines += ["", f"### {title}", ""]
        lines += [f"- {code(place(remark))}: {sentence(remark.message)}" for remark in remarks]
    write(sys.stdout, "\n".join(lines) + "\n")


def sentence(message: str) -> str:
    """A message quotes code in backticks, and that code may be the user's."""
    parts = re.split(r"`([^`]+)`(?!`)", message)
    return "".join(code(part) if index % 2 else _text(part) for index, part in enumerate(parts))


def code(text: str) -> str:
    """Renderers disagree on what some characters do in a code span in a table, so those get no span."""
    return _text(text) if re.search(r"[`<>|\\]", printable(text)) else f"`{text}`"


def _text(text: str) -> str:
    return _MARKUP.sub(lambda sign: _ENTITIES.get(sign[0], f"&#{ord(sign[0])};"), printable(text))
