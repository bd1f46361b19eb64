"""What holds a fix back although its rule has proved it: a notebook's cells, and ignore comments."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import groupby

from torchmod.analysis.devices.definitions import Definition
from torchmod.analysis.program.scopes import File, end, start
from torchmod.fixes import Available, Edit, Enclose, Gpu, Rebind, Remove, Torch, Unguard
from torchmod.sources.notebooks.notebook import Notebook
from torchmod.sources.suppressions import Suppression
from .diagnostic import Diagnostic

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")


def within_cells(faults: list[Diagnostic]) -> list[Diagnostic]:
    """Holds back the fixes that are right for a script, and wrong for a notebook."""
    faults = [_split(each) for each in faults]
    faults = _held(faults, _tears_magic, "that would part a magic from the code that it runs")
    return _held(faults, _outlives_reset, "a magic such as `%reset` deletes the names that the fix needs")


def _held(
    faults: list[Diagnostic], is_barred: Callable[[Edit, Diagnostic], bool], why: str
) -> list[Diagnostic]:
    """One barred edit leaves its whole group without a fix, even an unsafe one."""
    held = {
        each.group
        for each in faults
        if each.fault.fix and any(is_barred(edit, each) for edit in each.fault.fix.edits)
    }
    return [each.unfixed(why) if each.fault.fix and each.group in held else each for each in faults]


def _tears_magic(edit: Edit, spotted: Diagnostic) -> bool:
    file = spotted.file
    timed = file.source.timed_lines if isinstance(file.source, Notebook) else ()
    if isinstance(edit, Enclose):
        return edit.node.lineno in timed or edit.last.lineno in timed
    # In a function, `%time` assigns to a copy of the variables.
    is_lost = isinstance(edit, Rebind) and file.scope_of[edit.node].is_function
    return (is_lost or isinstance(edit, Remove)) and edit.node.lineno in timed


def _outlives_reset(edit: Edit, spotted: Diagnostic) -> bool:
    """Whether the edit is below a reset, and writes a name that may be bound only above it."""
    file, line = spotted.file, edit.node.lineno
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


def _split(spotted: Diagnostic) -> Diagnostic:
    """In a notebook no block reaches into the next cell, and the value that ends a cell is displayed."""
    fix, file = spotted.fault.fix, spotted.file
    if not fix:
        return spotted
    edits = tuple(part for edit in fix.edits for part in _by_cell(edit, file))
    spotted = replace(spotted, fault=replace(spotted.fault, fix=replace(fix, edits=edits)))
    ends = (e.last if isinstance(e, Enclose) else e.node for e in edits if isinstance(e, Enclose | Rebind))
    if any(map(file.source.shows, ends)):
        return spotted.unsafe("with the fix, a cell would no longer display its last value")
    return spotted


def _by_cell(edit: Edit, file: File) -> Iterator[Edit]:
    if not isinstance(edit, Enclose):
        yield edit
        return
    block = file.block(edit.node)
    run = block[block.index(edit.node) : block.index(edit.last) + 1]
    for _, statements in groupby(run, key=lambda each: file.source.locate(each.lineno)[0]):
        inside = list(statements)
        yield replace(edit, node=inside[0], last=inside[-1])


def sparing_ignored(
    faults: list[Diagnostic], suppressions: Mapping[File, Sequence[Suppression]]
) -> list[Diagnostic]:
    """No fix deletes an ignored statement, or the guard that lets it run, or parts it from its comment."""
    faults = _held(
        faults,
        lambda edit, each: any(_undoes(edit, each.rule.name, one) for one in suppressions[each.file]),
        "that would delete or unguard a statement with an ignore comment",
    )
    return _held(
        faults,
        lambda edit, each: any(_splits(edit, each.file, one.lines) for one in suppressions[each.file]),
        "that would split a line with an ignore comment",
    )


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
