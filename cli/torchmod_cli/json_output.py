"""The JSON documents. Other programs read them, so keys may be added but never changed."""

import json
import sys
from collections.abc import Iterable

from torchmod import FileError, Finding, Patch, Report, Verification

from .terminal import shown_path, write

Json = dict[str, object]


def print_json(document: Json) -> None:
    write(sys.stdout, json.dumps({"version": 1, **document}, indent=2) + "\n")


def report_json(report: Report) -> Json:
    return {"findings": [_finding(finding) for finding in report.findings], **errors_json(report.errors)}


def patch_json(patch: Patch) -> Json:
    return {
        "rewrites": [{**_finding(rewrite.finding), "effect": rewrite.effect} for rewrite in patch.rewrites],
        "findings": [_finding(finding) for finding in patch.left],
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
            {**_finding(rewrite.finding), "verdict": verdict}
            for rewrite, verdict in verification.verdicts.items()
        ],
        "notes": list(verification.notes),
    }


def errors_json(errors: Iterable[FileError]) -> Json:
    return {"errors": [{"path": shown_path(e.path), "line": e.line, "message": e.message} for e in errors]}


def _finding(finding: Finding) -> Json:
    return {
        "rule": finding.rule,
        "path": shown_path(finding.path),
        "line": finding.line,
        "column": finding.column,
        "message": finding.message,
        "fix": finding.fix,
    }
