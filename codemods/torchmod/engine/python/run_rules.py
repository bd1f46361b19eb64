"""Runs the Python rules over a project, and decides which of their fixes may be made."""

import ast
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from torchmod.analysis.domain.observed import Observed
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.import_components import Part
from torchmod.analysis.program.module_paths import Layout
from torchmod.analysis.program.project import Project
from torchmod.analysis.program.scopes import File
from torchmod.engine.diagnostic import RuleResults, analysis_failed, source_order
from torchmod.engine.groups import settle_groups
from torchmod.engine.notes import notes_on
from torchmod.findings import Note
from torchmod.fixes import EditCall, Replace
from torchmod.progress import Progress, stage
from torchmod.rules.registry import all_rules
from torchmod.selection import Selection
from torchmod.sources.suppressions import find_suppressions
from .cuda_scripts import keep_to_cuda
from .diagnostic import PythonDiagnostic, diagnose
from .fix_blockers import respect_cells, respect_ignore_comments
from .widening import join_widening

_READING, _INTERPRETING = 0.15, 0.85
"""Their shares of the time: of the whole, and of one program's."""


def run_rules(
    selection: Selection, layout: Layout, part: Part, observed: Observed, progress: Progress
) -> tuple[RuleResults[PythonDiagnostic], list[Facts]]:
    """Also gives the facts of each program. `observed` is what verification has seen in runs, if anything."""
    project = Project(part.given, layout, part.importers, stage(progress, 0, _READING))
    suppressions = {file: list(find_suppressions(file.source.text)) for file in project.given}
    notes: list[Note] = []
    for file, comments in suppressions.items():
        notes += notes_on(file.source, comments, comment_sign="#")
    selected = cache(lambda path: {rule.name for rule in selection.rules(path)})

    def is_selected(rule: str, file: File) -> bool:
        return rule in selected(file.path)

    def is_wanted(diagnostic: PythonDiagnostic) -> bool:
        rule, file, line = diagnostic.finding.rule, diagnostic.file, diagnostic.fault.node.lineno
        is_ignored = any(comment.silences(rule, line) for comment in suppressions[file])
        if setting := diagnostic.fault.setting:
            is_ignored |= setting.is_ignored(rule) or not selection.covers(rule, setting.source.path)
        return is_selected(rule, file) and not is_ignored

    errors, diagnostics, programs = list(project.errors), [], []
    done = _READING
    for files in project.programs():
        share = (1 - _READING) * len(files) / len(project.files)
        interpreting = stage(progress, done, share * _INTERPRETING)
        progress(done)
        done += share
        given = [file for file in files if file in suppressions]
        try:
            target = selection.target(given[0].path)
            facts = Facts(project, files, target, progress=interpreting, is_selected=is_selected)
            programs.append(facts)
            found = _diagnose_all(facts)
            if informed := facts.informed(observed):
                found = _with_observed(found, informed)
            found = _fold_covered(respect_cells(found), is_wanted)
            found = join_widening(keep_to_cuda(found, facts), facts, is_wanted)
            diagnostics += respect_ignore_comments(settle_groups(found, is_wanted), suppressions)
        except Exception as error:  # One program that defeats the analysis must not stop the others.
            errors += [analysis_failed(file.path, error) for file in given]
    progress(1)
    diagnostics = list({_place(found): found for found in diagnostics}.values())
    diagnostics.sort(key=source_order)
    return RuleResults(diagnostics, errors, notes, [file.path for file in project.given]), programs


def _place(diagnostic: PythonDiagnostic) -> object:
    """A setting that several calls load is one finding."""
    return diagnostic.finding if diagnostic.fault.setting else diagnostic


def _mentions_torch(file: File) -> bool:
    return "torch" in file.source.text or ".cuda" in file.source.text


def _diagnose_all(facts: Facts) -> list[PythonDiagnostic]:
    """A default rule runs even if it is not selected, since whether another's fix is safe depends on it."""
    has_torch = any(map(_mentions_torch, facts.files))
    rules = [rule for rule in all_rules() if has_torch or rule.any_program]
    return [diagnose(rule.name, file, fault, facts) for rule in rules for file, fault in rule.faults(facts)]


def _with_observed(proven: list[PythonDiagnostic], informed: Facts) -> list[PythonDiagnostic]:
    """Adds the fixes that follow once a run has answered what the source leaves open.

    They are unsafe, and get groups of their own so that they make no proven fix unsafe.
    """
    fixed = {_identity(old) for old in proven if old.finding.fix}
    found = _diagnose_all(informed)
    added = [
        replace(new.unsafe("only a run showed this, not the source"), group=("observed", new.group))
        for new in found
        if new.finding.fix and _identity(new) not in fixed
    ]
    # The conversion of a Python 2 file is one fix, which now rounds down where the run divided integers.
    added += [new for new in found if new.is_conversion]
    replaced = set(map(_identity, added))
    return [replace(old, facts=informed) for old in proven if _identity(old) not in replaced] + added


def _identity(diagnostic: PythonDiagnostic) -> tuple[str, ast.AST]:
    return diagnostic.finding.rule, diagnostic.fault.node


def _fold_covered(
    diagnostics: list[PythonDiagnostic], is_wanted: Callable[[PythonDiagnostic], bool]
) -> list[PythonDiagnostic]:
    """Moves each diagnostic whose work a safe and wanted fix does too into the `covered` of that fix.

    The fix that turns `Variable(x, requires_grad=True).cuda()` into a leaf on the GPU covers the
    `Variable`, which is then neither listed nor fixed on its own.
    """
    covers = {}
    for diagnostic in filter(is_wanted, diagnostics):
        if diagnostic.fault.fix and diagnostic.finding.fix == "safe":
            covers.update(dict.fromkeys(diagnostic.fault.fix.covers, diagnostic))
    covered = defaultdict(list)
    standing = []
    for diagnostic in diagnostics:
        cover = next((covers[node] for node in _coverable(diagnostic) if node in covers), None)
        if cover is None:
            standing.append(diagnostic)
        elif is_wanted(diagnostic):
            covered[cover].append(diagnostic)
    return [replace(diagnostic, covered=tuple(covered[diagnostic])) for diagnostic in standing]


def _coverable(diagnostic: PythonDiagnostic) -> list[ast.AST]:
    """The nodes by which another fix can cover it."""
    fault = diagnostic.fault
    if not (fault.fix and diagnostic.finding.fix):
        return [fault.node]
    # What only adds to an expression, as `.bool()` does, is needed whatever that expression becomes.
    match diagnostic.edits:
        case [Replace(node, (first, str(suffix), *_))] if node is first is fault.node and suffix[:1] == ".":
            return []
    calls = [edit.node for edit in diagnostic.edits if isinstance(edit, EditCall)]
    return [node for node in (fault.node, *calls) if node not in fault.fix.covers]
