"""A patch: the new text of each file, and where each rewrite stands in it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from ..errors import FileError
from ..findings import Finding
from ..sources.source import Source, Span


@dataclass(frozen=True, eq=False)
class Rewrite:
    """The fix of one finding."""

    finding: Finding
    group: int
    """Rewrites that share a group depend on each other: they are applied together or not at all."""
    span: Span
    """The expression or statement that it changes, in the original text."""
    on_device: bool = False
    """It is about placement, so a run shows nothing about it unless it handled a CUDA value."""
    repairs: bool = False
    """The original may crash here whatever the device, so a reference run may need this fix."""
    effect: str | None = None
    """How it changes results or checkpoints on purpose, as a sentence for the user."""


@dataclass(frozen=True)
class FilePatch:
    """One file with some of its rewrites applied; with none, `text` is the original."""

    source: Source
    text: str = field(repr=False)
    spans: Mapping[Rewrite, Span | None]
    """Where the expression or statement of every planned rewrite, applied or not, stands in `text`.

    None when no code is left of it: a deletion.
    """


@dataclass(frozen=True)
class Patch:
    """The rewrites chosen for a project. Nothing is on disk until it is written."""

    rewrites: tuple[Rewrite, ...]
    files: tuple[FilePatch, ...]
    """Every file that has a planned rewrite, changed by this patch or not."""
    findings: tuple[Finding, ...]
    """Every finding, fixed by this patch or not."""
    errors: tuple[FileError, ...]
    render: Callable[[frozenset[Rewrite]], tuple[FilePatch, ...]] = field(repr=False, compare=False)

    @property
    def changed(self) -> tuple[FilePatch, ...]:
        return tuple(file for file in self.files if file.text != file.source.text)

    @property
    def left(self) -> tuple[Finding, ...]:
        """The findings that this patch does not fix."""
        fixed = {id(rewrite.finding) for rewrite in self.rewrites}
        return tuple(finding for finding in self.findings if id(finding) not in fixed)

    def only(self, rewrites: Iterable[Rewrite]) -> "Patch":
        """The patch that holds just the groups of these rewrites."""
        groups = {rewrite.group for rewrite in rewrites}
        kept = tuple(rewrite for rewrite in self.rewrites if rewrite.group in groups)
        return replace(self, rewrites=kept, files=self.render(frozenset(kept)))
