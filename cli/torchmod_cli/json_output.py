"""The JSON documents. Other programs read them, so keys may be added but never changed."""

import json
import sys
from collections.abc import Iterable

from torchmod import FileError, Finding, Note, Patch, Report, Verification

from .terminal import shown_path, write

Json = dict[str, object]


def print_json(document: Json) -> None:
    write(sys.stdout, json.dumps({"version": 1, **document}, indent=2) + "\n")


def report_json(report: Report) -> Json:
    findings = [finding_json(finding) for finding in report.findings]
    return {"findings": findings, **errors_json(report.errors), **notes_json(report.notes)}


def patch_json(patch: Patch) -> Json:
    return {
        "rewrites": [
            {**finding_json(rewrite.finding), "effect": rewrite.effect} for rewrite in patch.rewrites
        ],
        "findings": [finding_json(finding) for finding in patch.left],
    }


def verification_json(verification: Verification) -> Json:
    return {
        "cuda": verification.cuda,
        "passed": verification.passed,
        "fixtures": [
            {"name": fixture.name, "status": fixture.status, "reason": fixture.reason}
            for fixture in verification.fixtures
        ],
        "rewrites": [
            {**finding_json(rewrite.finding), "verdict": verdict}
            for rewrite, verdict in verification.verdicts.items()
        ],
        "notes": list(verification.notes),
    }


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
