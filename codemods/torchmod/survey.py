"""Runs the rules over a project, and decides which of their fixes stand together and are safe."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .analysis.facts import Facts
from .analysis.project import Project
from .analysis.scopes import File, start
from .errors import FileError
from .findings import Finding
from .fixes import EditCall, Fault
from .rules.registry import Rule, all_rules


@dataclass(frozen=True, eq=False)
class Spotted:
    """A fault, with the rule that found it and the file that has it."""

    rule: Rule
    file: File
    fault: Fault
    facts: Facts

    @property
    def group(self) -> object:
        fault = self.fault
        return (fault.fix.group if fault.fix else fault.group) or self

    def finding(self) -> Finding:
        node, fix, lines = self.fault.node, self.fault.fix, self.file.source.lines
        column = lines.range(node)[0] - lines.start(node.lineno) + 1
        return Finding(
            self.rule.name,
            self.file.path,
            node.lineno,
            column,
            self.fault.message,
            None if fix is None else "safe" if fix.safe else "unsafe",
        )


@dataclass(frozen=True)
class Survey:
    faults: list[Spotted]
    errors: list[FileError]
    file_count: int


def survey(paths: Sequence[Path], rules: Sequence[Rule], target: str) -> Survey:
    project = Project(paths)
    errors, faults = list(project.errors), []
    for files in project.programs():
        if not any(_mentions_torch(file) for file in files):
            continue
        try:
            faults += _selected(list(_faults(Facts(project, files, target))), rules)
        except Exception as error:  # One program that defeats the analysis must not stop the others.
            reason = f"torchmod failed to analyse it, which is a bug ({type(error).__name__}: {error})"
            errors += [FileError(file.path, reason) for file in files if file in project.given]
    faults.sort(key=lambda each: (each.file.path, start(each.fault.node), each.rule.name))
    return Survey(faults, errors, len(project.given))


def _mentions_torch(file: File) -> bool:
    return "torch" in file.source.text or ".cuda" in file.source.text


def _faults(facts: Facts) -> Iterator[Spotted]:
    """Those of every rule: whether a fix is safe alone depends on the ones that were not selected."""
    for file in sorted(facts.editable, key=lambda file: file.path):
        for rule in all_rules():
            nodes: list[ast.AST] = [
                n for kind, found in file.nodes.items() if issubclass(kind, rule.node_types) for n in found
            ]
            yield from (
                Spotted(rule, file, fault, facts) for node in nodes for fault in rule.check(node, facts)
            )


def _selected(faults: list[Spotted], rules: Sequence[Rule]) -> list[Spotted]:
    chosen = [each for each in faults if each.rule in rules]
    covered = {node for each in chosen if each.fault.fix for node in each.fault.fix.covers}
    incomplete = {
        each.group
        for each in faults
        if each.rule not in rules or not (each.fault.fix and each.fault.fix.safe)
    }
    kept = [each for each in chosen if not _is_covered(each.fault, covered)]
    return [_doubted(each) if each.group in incomplete else each for each in kept]


def _is_covered(fault: Fault, covered: set[ast.AST]) -> bool:
    edits = fault.fix.edits if fault.fix else ()
    return any(isinstance(edit, EditCall) and edit.node in covered for edit in edits)


def _doubted(spotted: Spotted) -> Spotted:
    fault = spotted.fault
    if not fault.fix or not fault.fix.safe:
        return spotted
    message = f"{fault.message}; its fix depends on another that is unsafe, missing or not selected"
    return replace(spotted, fault=replace(fault, message=message, fix=replace(fault.fix, safe=False)))
