"""What the engine needs of C++: running its rules, and writing their fixes. This loads the parser."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache

from torchmod.cpp.comments import find_suppressions, ignore_comments
from torchmod.cpp.facts import Facts
from torchmod.cpp.faults import Fault
from torchmod.cpp.parsing.declarations import scope_name
from torchmod.cpp.parsing.project import Project
from torchmod.cpp.parsing.syntax import File
from torchmod.cpp.rules import RULES
from torchmod.errors import FileError
from torchmod.rewrite.draft import Draft
from torchmod.rewrite.patch import Rewrite
from torchmod.selection import Selection
from .diagnostic import Diagnostic, RuleResults, analysis_failed, source_order
from .excerpts import finding_at
from .groups import settle_groups
from .notes import notes_on
from .planner import FileRequest, WrittenFile


@dataclass(frozen=True, eq=False, kw_only=True)
class CppDiagnostic(Diagnostic):
    fault: Fault

    def rewrite(self, group_number: int) -> Rewrite:
        return Rewrite(self.finding, group_number, self.fault.node.span, effect=self.fault.effect)


def run_rules(selection: Selection) -> RuleResults[CppDiagnostic]:
    project = Project(selection.cpp_files, selection.contents)
    read = [project.read(path) for path in selection.cpp_files if project.uses_torch(path)]
    files = [file for file in read if isinstance(file, File)]
    errors = [error for error in read if isinstance(error, FileError)]
    facts = Facts(project, selection.target)
    found: list[CppDiagnostic] = []
    # The class of a given constructor may be in a header that is not given.
    for file in dict.fromkeys(visible for given in files for visible in project.visible(given)):
        try:
            found += [_diagnose(name, fault) for name, rule in RULES.items() for fault in rule(file, facts)]
        except RecursionError:
            errors.append(FileError(file.path, "the code is nested too deeply to analyse"))
        except Exception as error:  # One file that defeats the analysis must not stop the others.
            errors.append(analysis_failed(file.path, error))
    suppressions = cache(lambda file: list(find_suppressions(file)))
    selected = {file: {rule.name for rule in selection.rules(file.path)} for file in files}

    def is_wanted(diagnostic: CppDiagnostic) -> bool:
        rule, fault = diagnostic.finding.rule, diagnostic.fault
        places = filter(None, (fault.node, fault.declaration))
        return rule in selected.get(fault.node.file, ()) and not any(
            comment.silences(rule, node.span.line) for node in places for comment in suppressions(node.file)
        )

    notes = [note for file in files for note in notes_on(file.source, suppressions(file), comment_sign="//")]
    diagnostics = sorted(settle_groups(found, is_wanted), key=source_order)
    return RuleResults(diagnostics, errors, notes, [file.path for file in files])


def _diagnose(rule: str, fault: Fault) -> CppDiagnostic:
    finding = finding_at(
        fault.node.file.source,
        fault.node.span,
        rule=rule,
        message=fault.message,
        fix=fault.safety,
        statement=re.sub(r"\s+", " ", fault.node.statement.code),
        scope=scope_name(fault.node),
    )
    return CppDiagnostic(finding=finding, group=fault.group or fault, fault=fault)


def write_file(request: FileRequest[CppDiagnostic]) -> WrittenFile[CppDiagnostic]:
    file = request.planned[0].fault.node.file
    faults = [diagnostic.fault for diagnostic in request.to_fix]
    includes = {fault.include.text: fault.include for fault in faults if fault.include}
    edits = [*includes.values(), *(edit for fault in faults for edit in fault.edits)]
    edits += ignore_comments((silent.fault.node, silent.finding.rule) for silent in request.to_silence)
    nodes = {diagnostic: diagnostic.fault.node for diagnostic in (*request.planned, *request.unfixed)}
    marks: dict[Hashable, tuple[int, int]] = {node: (node.start, node.end) for node in nodes.values()}
    draft = Draft(file.source.text, marks).splice(edits)
    spans = {diagnostic: span for diagnostic, node in nodes.items() if (span := draft.span_of(node))}
    lines = {diagnostic: spans[diagnostic].line for diagnostic in request.unfixed if diagnostic in spans}
    comments = list(find_suppressions(File(file.path, file.source.encode(draft.text)))) if lines else []
    return WrittenFile(file.source, draft.text, spans, lines, comments)
