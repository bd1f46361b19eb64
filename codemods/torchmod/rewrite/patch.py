"""A patch: the new text of each file, and where each rewrite stands in it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchmod.analysis.domain.observed import Observed, Place
from torchmod.errors import FileError
from torchmod.findings import Finding, Note
from torchmod.fixes import Change
from torchmod.sources.source import FILE_START, Source, Span


@dataclass(frozen=True, eq=False)
class Rewrite:
    """The fix of one finding."""

    finding: Finding
    group: int
    """Rewrites that share a group depend on each other: they are applied together or not at all."""
    span: Span
    """The expression or statement that it changes, in the original text."""
    on_device: bool = False
    repairs: bool = False
    effect: str | None = None
    may_change: Change = Change.NOTHING
    """These last four are those of its `Fix`."""
    is_choice: bool = False
    """The old code runs, and the source does not prove that the `effect` is wanted. Nor can a run."""


@dataclass(frozen=True)
class FilePatch:
    """One file with some of its rewrites applied; with none, `text` is the original."""

    source: Source
    text: str = field(repr=False)
    spans: Mapping[Rewrite, Span | None]
    """Where the expression or statement of every planned rewrite, applied or not, stands in `text`.

    None when no code is left of it: a deletion.
    """
    now_ignored: tuple[Finding, ...] = ()
    """The findings that its new ignore comments cover: each holds for its rule in a whole statement."""
    moved: Callable[[], Mapping[Span, Span]] = field(default=dict, repr=False, compare=False)
    """Where each statement, expression and imported name of the original is in `text`, unless deleted."""
    moot: frozenset[Rewrite] = frozenset()
    """Rewrites that were chosen and are not made, since they follow from others that were not chosen."""

    def follow(self, span: Span) -> Span | None:
        """Where a node of the original is now."""
        return span if self.text == self.source.text or span == FILE_START else self.moved().get(span)


@dataclass(frozen=True)
class Patch:
    """The rewrites chosen for a project. Nothing is on disk until it is written."""

    rewrites: tuple[Rewrite, ...]
    files: tuple[FilePatch, ...]
    """Every file that has a planned rewrite, changed by this patch or not."""
    findings: tuple[Finding, ...]
    """Every finding, fixed by this patch or not."""
    errors: tuple[FileError, ...]
    render: Callable[..., tuple[FilePatch, ...]] = field(repr=False, compare=False)
    """Takes the set of rewrites to make and, if there are any, the set to silence."""
    paths: tuple[Path, ...] = ()
    """The files that it was planned for and that could be read, with a finding or not."""
    notes: tuple[Note, ...] = ()
    silenced: tuple[Rewrite, ...] = ()
    """Rewrites that are not made, and whose findings get an ignore comment."""
    cured: tuple[Finding, ...] = ()
    """Findings with no rewrite of their own that are gone once all the rewrites are made."""
    questions: Callable[[], Collection[Place]] = field(default=tuple, repr=False, compare=False)
    """The expressions whose values a run could tell."""
    replan: Callable[[Observed], "Patch"] | None = field(default=None, repr=False, compare=False)
    """The same plan, with unsafe fixes, given what a run saw. None for a patch that was not planned."""
    halves: tuple["Patch", "Patch"] | None = field(default=None, repr=False, compare=False)
    """Where there are C++ files: the patches for Python and for C++ that this one was joined from."""
    target: str = "cuda"
    """It is "accelerator" if any file is to run on other GPUs too."""

    @property
    def changed(self) -> tuple[FilePatch, ...]:
        return tuple(file for file in self.files if file.text != file.source.text)

    @property
    def now_ignored(self) -> tuple[Finding, ...]:
        """The findings that this patch's ignore comments silence, asked for or not."""
        return tuple(finding for file in self.files for finding in file.now_ignored)

    @property
    def left(self) -> tuple[Finding, ...]:
        """The findings that this patch neither fixes nor silences."""
        fixed = (*(rewrite.finding for rewrite in self.rewrites), *self.now_ignored, *self.cured)
        gone = set(map(id, fixed))
        return tuple(finding for finding in self.findings if id(finding) not in gone)

    def only(self, rewrites: Iterable[Rewrite]) -> "Patch":
        """The patch that holds just the groups of these rewrites."""
        groups = {rewrite.group for rewrite in rewrites}
        kept = tuple(rewrite for rewrite in self.rewrites if rewrite.group in groups)
        files = self.render(frozenset(kept))
        moot = {rewrite for file in files for rewrite in file.moot}
        kept = tuple(rewrite for rewrite in kept if rewrite not in moot)
        cured = self.cured if kept == self.rewrites else ()
        return replace(self, rewrites=kept, files=files, silenced=(), cured=cured)

    def joined(self, cpp: "Patch") -> "Patch":
        """This patch and one for C++ files, whose groups have other numbers."""
        return Patch(
            tuple(sorted(self.rewrites + cpp.rewrites, key=lambda rewrite: rewrite.finding.path)),
            self.files + cpp.files,
            tuple(sorted(self.findings + cpp.findings, key=lambda finding: finding.path)),
            self.errors + cpp.errors,
            lambda *chosen: self.render(*chosen) + cpp.render(*chosen),
            self.paths + cpp.paths,
            self.notes + cpp.notes,
            cured=self.cured,
            halves=(self, cpp),
            target=self.target,
        )

    def silencing(self, rewrites: Iterable[Rewrite]) -> "Patch":
        """This patch, and ignore comments for these rewrites, which it does not hold."""
        if not (silenced := tuple(rewrites)):
            return self
        files = self.render(frozenset(self.rewrites), frozenset(silenced))
        return replace(self, files=files, silenced=silenced)
