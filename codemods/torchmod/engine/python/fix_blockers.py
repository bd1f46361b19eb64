"""What holds a fix back although its rule has proved it: a notebook's cells, and ignore comments."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import groupby

from torchmod.analysis.devices.definitions import Definition
from torchmod.analysis.program.scopes import File, end, start
from torchmod.engine.groups import withhold_groups
from torchmod.fixes import Available, Edit, Enclose, Gpu, Rebind, Remove, Torch, Unguard
from torchmod.sources.notebooks.notebook import Notebook
from torchmod.sources.suppressions import Suppression
from .diagnostic import PythonDiagnostic

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")


def respect_cells(diagnostics: list[PythonDiagnostic]) -> list[PythonDiagnostic]:
    """Holds back the fixes that are right for a script, and wrong for a notebook."""
    diagnostics = [_split_by_cell(diagnostic) for diagnostic in diagnostics]
    diagnostics = _withhold(diagnostics, _tears_magic, "that would part a magic from the code that it runs")
    return _withhold(
        diagnostics, _outlives_reset, "a magic such as `%reset` deletes the names that the fix needs"
    )


def _withhold(
    diagnostics: list[PythonDiagnostic], is_blocked: Callable[[Edit, PythonDiagnostic], bool], why: str
) -> list[PythonDiagnostic]:
    return withhold_groups(
        diagnostics, lambda found: any(is_blocked(edit, found) for edit in found.edits), why
    )


def _tears_magic(edit: Edit, diagnostic: PythonDiagnostic) -> bool:
    file = diagnostic.file
    timed = file.source.timed_lines if isinstance(file.source, Notebook) else ()
    if isinstance(edit, Enclose):
        return edit.node.lineno in timed or edit.last.lineno in timed
    # In a function, `%time` assigns to a copy of the variables.
    is_lost = isinstance(edit, Rebind) and file.scope_of[edit.node].is_function
    return (is_lost or isinstance(edit, Remove)) and edit.node.lineno in timed


def _outlives_reset(edit: Edit, diagnostic: PythonDiagnostic) -> bool:
    """Whether the edit is below a reset, and writes a name that may be bound only above it."""
    file, line = diagnostic.file, edit.node.lineno
    resets = file.source.resets if isinstance(file.source, Notebook) else ()
    if not (reset := max((each for each in resets if each < line), default=0)):
        return False
    for part in _parts(tuple(getattr(edit, each.name) for each in fields(edit))):
        if isinstance(part, Definition | Torch | Available | Gpu):
            return True
        for name in _NAME.findall(part) if isinstance(part, str) else ():
            bound = [start(each)[0] for each in file.scope.bindings.get(name, ())]
            if bound and min(bound) < reset and not any(reset < each < line for each in bound):
                return True
    return False


def _parts(value: object) -> Iterator[object]:
    if isinstance(value, tuple):
        for each in value:
            yield from _parts(each)
    else:
        yield value


def _split_by_cell(diagnostic: PythonDiagnostic) -> PythonDiagnostic:
    """In a notebook no block reaches into the next cell, and the value that ends a cell is displayed."""
    edits = tuple(part for edit in diagnostic.edits for part in _by_cell(edit, diagnostic.file))
    diagnostic = replace(diagnostic, edits=edits)
    hidden = [edit.last for edit in edits if isinstance(edit, Enclose)]
    hidden += [edit.node for edit in edits if isinstance(edit, Rebind)]
    if any(map(diagnostic.file.source.shows, hidden)):
        return diagnostic.unsafe("with the fix, a cell would no longer display its last value")
    return diagnostic


def _by_cell(edit: Edit, file: File) -> Iterator[Edit]:
    if not isinstance(edit, Enclose):
        yield edit
        return
    block = file.block(edit.node)
    run = block[block.index(edit.node) : block.index(edit.last) + 1]
    for _, statements in groupby(run, key=lambda each: file.source.locate(each.lineno)[0]):
        inside = list(statements)
        yield replace(edit, node=inside[0], last=inside[-1])


def respect_ignore_comments(
    diagnostics: list[PythonDiagnostic], comments: Mapping[File, Sequence[Suppression]]
) -> list[PythonDiagnostic]:
    """No fix deletes an ignored statement, or the guard that lets it run, or parts it from its comment."""

    def undoes(edit: Edit, diagnostic: PythonDiagnostic) -> bool:
        return any(_undoes(edit, diagnostic.finding.rule, comment) for comment in comments[diagnostic.file])

    def splits(edit: Edit, diagnostic: PythonDiagnostic) -> bool:
        return any(_splits(edit, diagnostic.file, comment.lines) for comment in comments[diagnostic.file])

    diagnostics = _withhold(
        diagnostics, undoes, "that would delete or unguard a statement with an ignore comment"
    )
    return _withhold(diagnostics, splits, "that would split a line with an ignore comment")


def _undoes(edit: Edit, rule: str, suppression: Suppression) -> bool:
    if not isinstance(edit, Remove | Unguard) or not suppression.lines:
        return False
    # Whatever its rules, a comment that is left behind would cover the next statement.
    return (isinstance(edit.node, ast.stmt) and edit.node.lineno in suppression.lines) or any(
        suppression.silences(rule, line) for line in range(edit.node.lineno, end(edit.node)[0] + 1)
    )


def _splits(edit: Edit, file: File, covered: range | None) -> bool:
    """Whether a new block takes only a part of these lines."""
    if not isinstance(edit, Enclose) or not covered:
        return False
    lines, block = file.source.lines, file.block(edit.last)
    before = lines.text[lines.start(covered.start) : lines.range(edit.node)[0]]
    return (edit.node.lineno in covered and bool(before.strip())) or (
        end(edit.last)[0] in covered
        and any(each.lineno in covered for each in block[block.index(edit.last) + 1 :])
    )
