"""What holds a fix back although its rule has proved it: a notebook's cells, and ignore comments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from .analysis.scopes import File
from .fixes import Edit, Enclose, Rebind, Remove, Unguard
from .sources.suppressions import Suppression
from .spotted import Spotted


def within_cells(spotted: Spotted) -> Spotted:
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
    faults: list[Spotted], suppressions: Mapping[File, Sequence[Suppression]]
) -> list[Spotted]:
    """No fix deletes an ignored statement, or the guard that lets it run, not even as an unsafe one."""
    held = {each.group for each in faults if _undoes_ignored(each, suppressions[each.file])}
    why = "that would delete or unguard a statement with an ignore comment"
    return [each.unfixed(why) if each.fault.fix and each.group in held else each for each in faults]


def _undoes_ignored(spotted: Spotted, suppressions: Sequence[Suppression]) -> bool:
    edits = spotted.fault.fix.edits if spotted.fault.fix else ()
    return any(
        each.lines and each.silences(spotted.rule.name, line)
        for edit in edits
        if isinstance(edit, Remove | Unguard)
        for line in range(edit.node.lineno, (edit.node.end_lineno or 0) + 1)
        for each in suppressions
    )
