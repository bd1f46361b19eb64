"""Keeps what the user typed into a file while the fixes that are made in it change."""

import ast
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise, product

from torchmod.sources.source import Lines
from .draft import Draft, EditError, Splice
from .patch import Rewrite


@dataclass(frozen=True)
class HandEdit:
    """The user made `text` of `base`, which is the file with the fixes that were accepted at the time."""

    base: str
    text: str
    rewrites: frozenset[Rewrite]
    """The fixes that were edited."""

    def merged(self, rendered: str, *, is_python: bool) -> str:
        """A three-way merge, by lines, with the file as other fixes leave it. Raises `EditError`."""
        if rendered == self.base:
            return self.text
        ours, theirs = _changes(self.base, self.text), _changes(self.base, rendered)
        theirs = [change for change in theirs if change not in ours]
        for one, other in product(ours, theirs):
            is_same_place = (one.start, one.end) == (other.start, other.end)
            if is_same_place or (one.start < other.end and other.start < one.end):
                raise EditError("it changes a line that you have edited; make it by hand with e, or skip it")
        draft = Draft(self.base, {}).splice([*ours, *theirs])
        # The rules never saw the user's code, so a fix may delete an import that this code needs.
        if is_python and (
            lost := _unbound(draft) - _unbound(Draft(self.text, {})) - _unbound(Draft(rendered, {}))
        ):
            raise EditError(f"with your edit, `{min(lost)}` would not be defined; use e, or skip it")
        return draft.text


def _changes(old: str, new: str) -> list[Splice]:
    old_starts, new_starts = ([*Lines(text).starts, len(text)] for text in (old, new))
    old_lines = [old[start:end] for start, end in pairwise(old_starts)]
    new_lines = [new[start:end] for start, end in pairwise(new_starts)]
    return [
        Splice(old_starts[first], old_starts[last], "".join(new_lines[start:end]))
        for tag, first, last, start, end in SequenceMatcher(None, old_lines, new_lines, False).get_opcodes()
        if tag != "equal"
    ]


def _unbound(draft: Draft) -> set[str]:
    """The names that are read, and that no import or assignment in the file binds."""
    read, bound = set[str](), set[str]()
    for node in ast.walk(draft.tree):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            bound.add(node.name)
    return read - bound
