"""What holds a fix back although its rule has proved it: a notebook's cells, and ignore comments."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, product

from torchmod.analysis.devices.definitions import Definition
from torchmod.analysis.program.scopes import File, end, start
from torchmod.engine.groups import withhold_groups
from torchmod.fixes import (
    Available,
    ByTarget,
    Edit,
    Enclose,
    Gpu,
    Imported,
    Rebind,
    Remove,
    Torch,
    Unguard,
    parts_of,
)
from torchmod.sources.notebooks.notebook import Notebook
from torchmod.sources.suppressions import Suppression
from .diagnostic import PythonDiagnostic

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")


def respect_cells(diagnostics: list[PythonDiagnostic]) -> list[PythonDiagnostic]:
    """Holds back the fixes that are right for a script, and wrong for a notebook."""
    return withhold_groups([_split_by_cell(diagnostic) for diagnostic in diagnostics], _obstacle_in_cells)


def _obstacle_in_cells(diagnostic: PythonDiagnostic) -> str | None:
    if not isinstance(notebook := diagnostic.file.source, Notebook):
        return None
    if any(_tears_magic(edit, diagnostic.file, notebook.timed_lines) for edit in diagnostic.edits):
        return "the fix would separate a magic such as `%time` from the code that it runs"
    if any(_outlives_reset(edit, diagnostic.file, notebook.resets) for edit in diagnostic.edits):
        return "a magic such as `%reset` deletes the names that the fix needs"
    return None


def _tears_magic(edit: Edit, file: File, timed: set[int]) -> bool:
    if isinstance(edit, Enclose):
        return edit.node.lineno in timed or edit.last.lineno in timed
    # In a function, `%time` assigns to a copy of the variables.
    is_lost = isinstance(edit, Rebind) and file.scope_of[edit.node].is_function
    return (is_lost or isinstance(edit, Remove)) and edit.node.lineno in timed


def _outlives_reset(edit: Edit, file: File, resets: list[int]) -> bool:
    """Whether the edit is below a reset, and writes a name that may be bound only above it."""
    line = edit.node.lineno
    if not (reset := max((at for at in resets if at < line), default=0)):
        return False
    for part in parts_of(edit):
        if isinstance(part, Definition | Torch | Imported | Available | Gpu | ByTarget):
            return True
        names = _NAME.findall(part) if isinstance(part, str) else []
        for name in names:
            bound = [start(binding)[0] for binding in file.scope.bindings.get(name, ())]
            if bound and min(bound) < reset and not any(reset < at < line for at in bound):
                return True
    return False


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
    for _, statements in groupby(run, key=lambda statement: file.source.locate(statement.lineno)[0]):
        inside = list(statements)
        yield replace(edit, node=inside[0], last=inside[-1])


def respect_ignore_comments(
    diagnostics: list[PythonDiagnostic], comments: Mapping[File, Sequence[Suppression]]
) -> list[PythonDiagnostic]:
    """No fix deletes an ignored statement, or the guard that lets it run, or parts it from its comment."""

    def obstacle_to(diagnostic: PythonDiagnostic) -> str | None:
        pairs = list(product(diagnostic.edits, comments[diagnostic.file]))
        if any(_undoes(edit, diagnostic.finding.rule, comment) for edit, comment in pairs):
            return "the fix would delete a statement that has an ignore comment, or the `if` around it"
        if any(_splits(edit, diagnostic.file, comment.lines) for edit, comment in pairs):
            return "the fix would split a line that has an ignore comment"
        return None

    return withhold_groups(diagnostics, obstacle_to)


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
        and any(later.lineno in covered for later in block[block.index(edit.last) + 1 :])
    )
