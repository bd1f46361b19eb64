"""A Python rule's `Fault` as a diagnostic."""

import ast
from dataclasses import dataclass

from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import File
from torchmod.engine.diagnostic import Diagnostic
from torchmod.engine.excerpts import finding_at
from torchmod.findings import FixSafety
from torchmod.fixes import Convert, Edit, Fault
from torchmod.rewrite.patch import Rewrite
from torchmod.sources.source import FILE_START, Located, Source, Span


@dataclass(frozen=True, eq=False, kw_only=True)
class PythonDiagnostic(Diagnostic):
    file: File
    fault: Fault
    facts: Facts
    edits: tuple[Edit, ...]
    """Those of the fault's fix, which in a notebook are split by cell."""
    target: str
    """The GPU that its new code is for."""

    @property
    def witness(self) -> Located:
        """The code that a run has to reach to say anything about the fix."""
        return self.fault.witness or self.fault.node

    @property
    def is_conversion(self) -> bool:
        return any(isinstance(edit, Convert) for edit in self.edits)

    def rewrite(self, group_number: int) -> Rewrite:
        fix, span = self.fault.fix, FILE_START if self.is_conversion else Span.of(self.witness)
        assert fix
        is_choice = bool(fix.effect) and not (fix.safe or fix.repairs)
        return Rewrite(
            self.finding,
            group_number,
            span,
            fix.on_device,
            fix.repairs,
            fix.effect,
            fix.may_change,
            is_choice,
        )

    def edits_node(self, node: object) -> bool:
        return any(edit.node is node for edit in self.edits)


def diagnose(rule: str, file: File, fault: Fault, facts: Facts) -> PythonDiagnostic:
    safety: FixSafety | None = None
    if fault.fix:
        safety = "safe" if fault.fix.safe else "unsafe"
    group = (fault.fix.group if fault.fix else fault.group) or object()
    edits = fault.fix.edits if fault.fix else ()
    scopes = [scope.name for scope in file.scope_of[fault.node].outward() if scope.name]
    finding = finding_at(
        file.source,
        Span.of(fault.node),
        rule=rule,
        message=fault.message,
        fix=safety,
        statement=_without_body(file.source, file.statement(fault.node)),
        scope=".".join(reversed(scopes)),
    )
    if setting := fault.setting:
        line = setting.source.lines.line(setting.span.line).strip()
        finding = finding_at(
            setting.source, setting.span, rule=rule, message=fault.message, fix=None, statement=line, scope=""
        )
    return PythonDiagnostic(
        finding=finding, group=group, file=file, fault=fault, facts=facts, edits=edits, target=facts.target
    )


def _without_body(source: Source, statement: ast.stmt) -> str:
    start, end = source.lines.range(statement)
    if body := getattr(statement, "body", None):
        decorators = getattr(body[0], "decorator_list", ())
        end = source.lines.range(decorators[0] if decorators else body[0])[0]
    return source.text[start:end]
