"""Patches without their analysis, which another process can hand over and which take little memory.

An *outline* has each file's text with all its rewrites made. That is all that most runs of `apply` need. The
text for only some of them, as after a file turned out to be read-only, takes planning that part again. If
its code has changed in the meantime, none of that part's rewrites is made.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from operator import attrgetter
from pathlib import Path

from torchmod.rewrite.patch import FilePatch, Patch, Rewrite
from .parts import merged_findings

PlanAgain = Callable[[int, Mapping[Path, bytes]], Patch]
"""The whole patch of the part with this index, as if its files had these contents."""


def outline(patch: Patch) -> Patch:
    files = tuple(
        replace(file, source=replace(file.source, tree=ast.Module([], [])), moved=dict)
        for file in patch.files
    )
    return replace(patch, files=files, render=tuple, questions=tuple, replan=None)


def joined(outlines: Sequence[Patch], first_group: int, plan_again: PlanAgain) -> Patch:
    """One patch for all the parts, whose groups are numbered from `first_group`."""
    numbers = count(first_group)
    parts = [_Outlined(patch, index, numbers.__next__, plan_again) for index, patch in enumerate(outlines)]
    by_path = attrgetter("path")

    def render(
        chosen: frozenset[Rewrite], silenced: frozenset[Rewrite] = frozenset()
    ) -> tuple[FilePatch, ...]:
        files = (file for part in parts for file in part.render(chosen, silenced))
        return tuple(sorted(files, key=attrgetter("source.path")))

    rewrites = sorted((own for part in parts for own in part.rewrites), key=attrgetter("finding.path"))
    return Patch(
        tuple(rewrites),
        render(frozenset(rewrites)),
        merged_findings(finding for patch in outlines for finding in patch.findings),
        tuple(sorted((error for patch in outlines for error in patch.errors), key=by_path)),
        render,
        paths=tuple(sorted(path for patch in outlines for path in patch.paths)),
        notes=tuple(sorted((note for patch in outlines for note in patch.notes), key=by_path)),
        cured=tuple(finding for patch in outlines for finding in patch.cured),
    )


def _gist(patch: Patch) -> object:
    return patch.findings, len(patch.rewrites), {file.source.path: file.text for file in patch.files}


class _Outlined:
    def __init__(self, patch: Patch, index: int, new_group: Callable[[], int], plan_again: PlanAgain) -> None:
        self._patch = patch
        number = cache(lambda group: new_group())
        self.rewrites = [replace(rewrite, group=number(rewrite.group)) for rewrite in patch.rewrites]
        # A file that has changed since is planned as it was, so that it is still refused.
        contents = {file.source.path: file.source.data for file in patch.files}
        self._whole = cache(lambda: plan_again(index, contents))

    def render(self, chosen: frozenset[Rewrite], silenced: frozenset[Rewrite]) -> list[FilePatch]:
        is_all, own_chosen = chosen.issuperset(self.rewrites), chosen.intersection(self.rewrites)
        patch = self._patch if is_all else self._whole() if own_chosen else None
        if not patch or _gist(patch) != _gist(self._patch):
            return [self._unchanged(file, own_chosen) for file in self._patch.files]
        ours = dict(zip(patch.rewrites, self.rewrites, strict=True))
        wanted = (frozenset(key for key, own in ours.items() if own in given) for given in (chosen, silenced))
        return [
            replace(
                file,
                spans={ours[rewrite]: span for rewrite, span in file.spans.items()},
                moot=frozenset(ours[rewrite] for rewrite in file.moot),
            )
            for file in (patch.files if is_all else patch.render(*wanted))
        ]

    def _unchanged(self, file: FilePatch, chosen: frozenset[Rewrite]) -> FilePatch:
        spans = {own: own.span for own in self.rewrites if own.finding.path == file.source.path}
        return FilePatch(file.source, file.source.text, spans, moot=chosen.intersection(spans))
