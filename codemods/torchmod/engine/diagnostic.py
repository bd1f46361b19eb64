"""A fault on its way from a rule to a finding."""

from dataclasses import dataclass, replace

from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import File
from torchmod.excerpts import column_of, excerpt
from torchmod.findings import Finding
from torchmod.fixes import Fault
from torchmod.rules.registry import Rule


@dataclass(frozen=True, eq=False)
class Diagnostic:
    """A fault, with the rule that found it and the file that has it."""

    rule: Rule
    file: File
    fault: Fault
    facts: Facts
    is_observed: bool = False
    """Only a run showed it, and it stands apart from the groups that the source alone gives."""
    covered: tuple["Diagnostic", ...] = ()
    """The faults that are not reported, because the fix of this one does away with them."""

    @property
    def group(self) -> object:
        fault = self.fault
        return (self.is_observed, (fault.fix.group if fault.fix else fault.group) or self)

    def finding(self) -> Finding:
        node, fix, source = self.fault.node, self.fault.fix, self.file.source
        cell, line = source.locate(node.lineno)
        return Finding(
            self.rule.name,
            self.file.path,
            line,
            column_of(source, source.lines.range(node)[0]),
            self.fault.message,
            None if fix is None else "safe" if fix.safe else "unsafe",
            cell,
            excerpt(self.file, node),
        )

    def unsafe(self, why: str) -> "Diagnostic":
        fix = self.fault.fix and replace(self.fault.fix, safe=False)
        return replace(self, fault=replace(self.fault, message=f"{self.fault.message}; {why}", fix=fix))

    def unfixed(self, why: object) -> "Diagnostic":
        message = f"{self.fault.message}; not fixed, because {why}"
        return replace(self, fault=replace(self.fault, message=message, fix=None))
