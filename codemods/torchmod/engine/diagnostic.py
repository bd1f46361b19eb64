"""What a rule found, in terms that are the same for Python and C++."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from torchmod.errors import FileError
from torchmod.findings import Finding, Note, Report
from torchmod.rewrite.patch import Rewrite


@dataclass(frozen=True, eq=False, kw_only=True)
class Diagnostic(ABC):
    """A finding, and how its fix depends on others. Each language's subclass adds the edits.

    `finding.fix` says whether the fix is safe, unsafe or not to be made. It starts as the rule's own view,
    and the engine can only lower it.
    """

    finding: Finding
    group: Hashable
    """Fixes with the same group are made together or not at all."""
    covered: tuple[Any, ...] = ()
    """Diagnostics of its own class that are not reported, because this one's fix does their work too."""

    @abstractmethod
    def rewrite(self, group_number: int) -> Rewrite:
        """Its fix, as a patch lists it."""

    def edits_node(self, node: object) -> bool:
        """Whether its fix changes this node, which an `EditError` has named."""
        return False

    def unsafe(self, why: str) -> Self:
        message = f"{self.finding.message}; {why}"
        return replace(self, finding=replace(self.finding, message=message, fix="unsafe"))

    def unfixed_if(self, why: str | None) -> Self:
        if not (why and self.finding.fix):
            return self
        message = f"{self.finding.message}; not fixed, because {why}"
        return replace(self, finding=replace(self.finding, message=message, fix=None))


D = TypeVar("D", bound=Diagnostic)


@dataclass(frozen=True)
class RuleResults(Generic[D]):
    """What running one language's rules gave."""

    diagnostics: list[D]
    errors: list[FileError]
    notes: list[Note]
    paths: list[Path]
    """The given files that could be read."""

    def report(self) -> Report:
        findings = tuple(diagnostic.finding for diagnostic in self.diagnostics)
        return Report(findings, tuple(self.errors), len(self.paths), tuple(self.notes))


def source_order(diagnostic: Diagnostic) -> tuple[Path, int, int, int, str, int, int]:
    finding, excerpt = diagnostic.finding, diagnostic.finding.excerpt
    start = (finding.cell or 0, finding.line, finding.column)
    return finding.path, *start, finding.rule, excerpt.end_line, excerpt.end_column


def analysis_failed(path: Path, error: Exception) -> FileError:
    if isinstance(error, MemoryError):
        return FileError(path, "there is not enough memory to analyse it with the files that it imports")
    cause = f"{type(error).__name__}: {error}"
    return FileError(path, f"torchmod failed to analyse it, which is a bug ({cause}); please report it")
