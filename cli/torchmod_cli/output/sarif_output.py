"""Findings and their fixes as SARIF 2.1.0, for code scanning."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

from torchmod import FileError, Finding, Note, Patch, Report, Rewrite
from torchmod.baseline import fingerprint
from torchmod.rewrite.draft import EditError
from torchmod.rewrite.patch import FilePatch
from torchmod.rules.registry import Rule, all_rules
from torchmod.sources.source import Lines
from torchmod_cli.terminal.console import printable, repository_path
from .findings_text import FIX_TAGS, place
from .json_output import Json, print_document

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LONGEST_DESCRIPTION = 1000


def print_sarif(report: Report, patch: Patch) -> None:
    """`patch` holds the fixes of the report's findings."""
    rewrites = {rewrite.finding: rewrite for rewrite in patch.rewrites}
    rules = [
        {
            "id": rule.name,
            "shortDescription": _message(rule.summary),
            "fullDescription": _message(_description(rule)),
            "help": {"text": _braces(rule.doc), "markdown": _braces(rule.doc)},
        }
        for rule in all_rules()
    ]
    results = []
    seen: Counter[tuple[Path, str]] = Counter()
    for finding in report.findings:
        mark = fingerprint(finding)
        seen[finding.path, mark] += 1
        # GitHub reads no other key. The number tells equal statements apart.
        fingerprints = {"primaryLocationLineHash": f"{mark}:{seen[finding.path, mark]}"}
        results.append(_result(finding, rewrites.get(finding), patch) | {"partialFingerprints": fingerprints})
    notifications = [_notification("error", error) for error in report.errors]
    notifications += [_notification("note", note) for note in report.notes]
    invocation = {"executionSuccessful": not report.errors, "toolExecutionNotifications": notifications}
    run = {
        "tool": {"driver": {"name": "torchmod", "version": version("torchmod"), "rules": rules}},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": results,
    }
    print_document({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _description(rule: Rule) -> str:
    """The summary and the first paragraph of prose, if GitHub has room for that."""
    paragraphs = re.sub(r"(?s)```.*?```", "", rule.doc).split("\n\n")
    prose = (" ".join(text.split()) for text in paragraphs if not text.lstrip().startswith(("|", "#", "- ")))
    first = next((text for text in prose if text.endswith(".") and text != rule.summary), "")
    both = f"{rule.summary} {first}".strip()
    return both if len(_braces(both)) <= _LONGEST_DESCRIPTION else rule.summary


def _result(finding: Finding, rewrite: Rewrite | None, patch: Patch) -> Json:
    excerpt = finding.excerpt
    places = excerpt.stored_region or (finding.line, finding.column, excerpt.end_line, excerpt.end_column)
    region = dict(zip(("startLine", "startColumn", "endLine", "endColumn"), places, strict=True))
    cell = f"cell {finding.cell}, line {finding.line}: " if finding.cell else ""
    result: Json = {
        "ruleId": finding.rule,
        "level": "error",
        "message": _message(cell + finding.message),
        "locations": [{"physicalLocation": {"artifactLocation": _artifact(finding.path), "region": region}}],
        "properties": {"fix": finding.fix},
    }
    # Each fix stands alone: it brings its group, its imports and its device with it.
    with suppress(EditError):
        if rewrite and (files := patch.only([rewrite]).changed):
            description = f"{finding.rule}{FIX_TAGS[finding.fix][0]} {rewrite.effect or ''}".rstrip()
            changes = [
                {"artifactLocation": _artifact(file.source.path), "replacements": list(_replacements(file))}
                for file in files
            ]
            result["fixes"] = [{"description": _message(description), "artifactChanges": changes}]
    return result


def _replacements(file: FilePatch) -> Iterator[Json]:
    source = file.source
    old = _lines(source.data.decode(source.encoding))
    new = _lines(source.encode(file.text).decode(source.encoding))

    def position(index: int) -> tuple[int, int]:
        return (index + 1, 1) if index < len(old) else (index, len(old[-1]) + 1)

    for tag, first, last, start, end in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            (line, column), (end_line, end_column) = position(first), position(last)
            region = {"startLine": line, "startColumn": column, "endLine": end_line, "endColumn": end_column}
            yield {"deletedRegion": region, "insertedContent": {"text": "".join(new[start:end])}}


def _lines(text: str) -> list[str]:
    return [text[start:end] for start, end in pairwise([*Lines(text).starts, len(text)])]


def _notification(level: str, remark: FileError | Note) -> Json:
    return {
        "level": level,
        "message": _message(f"{place(remark)}: {remark.message}"),
        "locations": [{"physicalLocation": {"artifactLocation": _artifact(remark.path)}}],
    }


def _artifact(path: Path) -> Json:
    name = repository_path(path)
    return {"uri": path.as_uri() if os.path.isabs(name) else quote(os.fsencode(name))}


def _message(text: str) -> Json:
    """Even in plain text SARIF reads `[a](b)` as a link."""
    return {"text": _braces(printable(text)).replace("](", "] (")}


def _braces(text: str) -> str:
    """A single brace opens a placeholder."""
    return text.replace("{", "{{").replace("}", "}}")
