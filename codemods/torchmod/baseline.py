"""A file of known findings, so that a check fails only on new ones."""

import ast
import codecs
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, fields, replace
from functools import lru_cache
from pathlib import Path

from .errors import TorchmodError
from .findings import Finding, Report
from .selection import Selection
from .sources.cpp_files import has_cpp_parser
from .sources.gitignore import repository_root
from .sources.lexing import code_tokens, logical_lines
from .sources.parsing import parse_code
from .sources.writing import replace_file

_VERSION = 1
_OPENING = f'{{"tool": "torchmod", "version": {_VERSION}, "findings": [\n'
_OURS = re.compile(rb'(?:<{7} .*?^)?\s*\{\s*"tool": "torchmod"', re.DOTALL | re.MULTILINE)


@dataclass(frozen=True, order=True)
class Entry:
    """A finding without its line or its message, neither of which lasts."""

    path: str
    scope: str
    code: str
    rule: str


@dataclass(frozen=True)
class Compared:
    report: Report
    """With only the new findings."""
    known: int
    gone: int
    """Entries that this check would have found, were they still true."""


def compare_with_baseline(report: Report, selection: Selection, file: Path) -> Compared:
    """An entry excuses one finding. Raises `TorchmodError` if the file is not a baseline."""
    root, unused = _root(file, selection), _entries(_content(file), file)
    new = [(finding, _entry(finding, root)) for finding in report.findings]
    # A statement may move to another function, but of two alike, the one where it was is the known one.
    keys: list[Callable[[Entry], Hashable]] = [
        lambda entry: (entry.path, entry.rule, _unformatted(entry.code), entry.scope),
        lambda entry: (entry.path, entry.rule, _unformatted(entry.code)),
    ]
    for key in keys:
        shared = Counter(map(key, unused)) & Counter(key(entry) for _, entry in new)
        ours, theirs = shared.copy(), shared.copy()
        new = [pair for pair in new if not _take(ours, key(pair[1]))]
        unused = [entry for entry in unused if not _take(theirs, key(entry))]
    gone = sum(map(_was_checked(report, selection, root), unused))
    findings = tuple(finding for finding, _ in new)
    return Compared(replace(report, findings=findings), len(report.findings) - len(findings), gone)


def write_baseline(report: Report, selection: Selection, file: Path) -> None:
    """Records the findings. Entries for files and rules that this check left out are kept."""
    root, old = _root(file, selection), []
    if os.path.isfile(file) and (data := _content(file)).strip():
        try:
            old = _entries(data, file)
        except _Damaged:
            # Writing it anew is the way out of a merge conflict, but no other file is ours to replace.
            if not _OURS.match(data.removeprefix(codecs.BOM_UTF8)):
                raise TorchmodError(f"{file} is not a baseline, so it is not replaced") from None
    was_checked = _was_checked(report, selection, root)
    entries = [entry for entry in old if not was_checked(entry)]
    entries += [_entry(finding, root) for finding in report.findings]
    lines = ",\n".join(json.dumps(asdict(entry)) for entry in sorted(entries))
    closing = "\n]}\n" if entries else "]}\n"
    try:
        replace_file(file, (_OPENING + lines + closing).encode())
    except OSError as error:
        raise TorchmodError(f"cannot write the baseline {file}: {error.strerror}") from None


def fingerprint(finding: Finding) -> str:
    """It outlasts what an entry outlasts within its function: a move of the statement, or a formatter."""
    entry = _entry(finding, finding.path.parent)
    identity = json.dumps([entry.rule, entry.scope, _unformatted(entry.code)])
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _take(stock: Counter[Hashable], key: Hashable) -> bool:
    stock[key] -= 1
    return stock[key] >= 0


def _root(file: Path, selection: Selection) -> Path:
    """Paths start from the baseline's folder; from the top of the repository if it is kept outside that."""
    folder = Path(os.path.realpath(file.parent))
    files = selection.files or selection.cpp_files
    repository = repository_root(files[0].parent) if files else None
    return repository if repository and not repository_root(folder) else folder


def _was_checked(report: Report, selection: Selection, root: Path) -> Callable[[Entry], bool]:
    cpp = selection.cpp_files if selection.cpp_files and has_cpp_parser() else ()
    read = {*selection.files, *cpp} - {error.path for error in report.errors}

    def was_checked(entry: Entry) -> bool:
        path = Path(os.path.normpath(root / entry.path))
        if path in read:
            return not selection.leaves_out(entry.rule, path)
        return not os.path.lexists(path)

    return was_checked


def _entry(finding: Finding, root: Path) -> Entry:
    path = Path(os.path.relpath(finding.path, root)).as_posix()
    code, end = "", 0
    for word, start in _words(finding.excerpt.statement):
        code += f" {word}" if start > end else word
        end = start + len(word)
    return Entry(path, finding.excerpt.scope, re.sub(r"\r\n?", "\n", code), finding.rule)


def _words(code: str) -> Iterable[tuple[str, int]]:
    return ((token[0], token.start()) for _, line in logical_lines(code) for token in code_tokens(line))


@lru_cache(maxsize=4096)
def _unformatted(code: str) -> str:
    """What a formatter leaves of a statement: it changes spaces, quotes, brackets and trailing commas."""
    # The header of a compound statement parses once it has a body, and an `elif` as an `if`.
    for whole in (code, re.sub(r"^elif\b", "if", code) + " pass"):
        with suppress(SyntaxError, ValueError, RecursionError):
            code = ast.unparse(parse_code(whole).tree)
            break
    return re.sub(r",(?=[)\]}])", "", re.sub(r"\s", "", code)).replace("'", '"')


class _Damaged(TorchmodError):
    pass


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        raise TorchmodError(f"no such baseline: {file}; make it with --write-baseline") from None
    except OSError as error:
        raise TorchmodError(f"cannot read the baseline {file}: {error.strerror}") from None


def _entries(data: bytes, file: Path) -> list[Entry]:
    try:
        document = json.loads(data)
        if (version := document["version"]) > _VERSION and document["tool"] == "torchmod":
            raise TorchmodError(f"{file} is a baseline of version {version}; upgrade torchmod to read it")
        entries = [Entry(*(row[key.name] for key in fields(Entry))) for row in document["findings"]]
        if document["tool"] == "torchmod" and all(isinstance(v, str) for e in entries for v in astuple(e)):
            return entries
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    problem = "has a merge conflict" if b"\n<<<<<<< " in b"\n" + data else "is not a baseline"
    raise _Damaged(f"{file} {problem}; make it anew with --write-baseline")
