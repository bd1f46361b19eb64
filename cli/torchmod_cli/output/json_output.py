"""The JSON documents. Other programs read them, so keys may be added but never changed."""

import json
import sys
from collections.abc import Iterable

from torchmod import FileError, Finding, Note, Patch, Report
from torchmod_cli.terminal.console import shown_path, write

Json = dict[str, object]


def print_json(document: Json) -> None:
    print_document({"version": 1, **document})


def print_document(document: Json) -> None:
    # The same string to a JSON reader, but no command to a CI runner that shows it in its log.
    write(sys.stdout, json.dumps(document, indent=2).replace("##[", "#\\u0023[") + "\n")


def report_json(report: Report) -> Json:
    findings = [finding_json(finding) for finding in report.findings]
    return {"findings": findings, **errors_json(report.errors), **notes_json(report.notes)}


def patch_json(patch: Patch) -> Json:
    rewrites = [{**finding_json(rewrite.finding), "effect": rewrite.effect} for rewrite in patch.rewrites]
    return {"rewrites": rewrites, "findings": [finding_json(finding) for finding in patch.left]}


def errors_json(errors: Iterable[FileError]) -> Json:
    return {"errors": [_remark(error) for error in errors]}


def notes_json(notes: Iterable[Note]) -> Json:
    return {"notes": [_remark(note) for note in notes]}


def _remark(remark: FileError | Note) -> Json:
    cell = {"cell": remark.cell} if remark.cell else {}
    return {"path": shown_path(remark.path), **cell, "line": remark.line, "message": remark.message}


def finding_json(finding: Finding) -> Json:
    return {
        "rule": finding.rule,
        "path": shown_path(finding.path),
        **({"cell": finding.cell} if finding.cell else {}),
        "line": finding.line,
        "column": finding.column,
        "message": finding.message,
        "fix": finding.fix,
    }
