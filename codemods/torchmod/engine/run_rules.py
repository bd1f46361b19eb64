"""Runs the rules over a project, and decides which of their fixes stand together and are safe."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from torchmod.analysis.domain.observed import Observed
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.import_components import Part
from torchmod.analysis.program.module_paths import Layout
from torchmod.analysis.program.project import Project
from torchmod.analysis.program.scopes import File, end, start
from torchmod.errors import FileError
from torchmod.excerpts import notes_on
from torchmod.findings import Note
from torchmod.fixes import EditCall, Fault, Replace
from torchmod.progress import Progress, stage
from torchmod.rules.registry import all_rules
from torchmod.selection import Selection
from torchmod.sources.suppressions import find_suppressions
from .diagnostic import Diagnostic
from .fix_blockers import sparing_ignored, within_cells


@dataclass(frozen=True)
class Survey:
    faults: list[Diagnostic]
    errors: list[FileError]
    notes: list[Note]
    files: list[File]
    """The given ones that could be read."""
    programs: list[Facts]


_READING, _INTERPRETING = 0.15, 0.85
"""Their shares of the time: of the whole, and of one program's."""


def survey(
    selection: Selection, layout: Layout, part: Part, observed: Observed, progress: Progress
) -> Survey:
    project = Project(part.given, layout, part.importers, stage(progress, 0, _READING))
    suppressions = {file: list(find_suppressions(file.source.text)) for file in project.given}
    notes = [note for file, found in suppressions.items() for note in notes_on(file.source, found)]
    rules = cache(selection.rules)

    def is_wanted(each: Diagnostic) -> bool:
        silenced = (one.silences(each.rule.name, each.fault.node.lineno) for one in suppressions[each.file])
        return each.rule in rules(each.file.path) and not any(silenced)

    errors, faults, programs = list(project.errors), [], []
    done = _READING
    for files in project.programs():
        share = (1 - _READING) * len(files) / len(project.files)
        interpreting = stage(progress, done, share * _INTERPRETING)
        progress(done)
        done += share
        if not any(_mentions_torch(file) for file in files):
            continue
        given = [file for file in files if file in suppressions]
        try:
            programs.append(
                facts := Facts(project, files, selection.target(given[0].path), progress=interpreting)
            )
            spotted = list(_faults(facts))
            if informed := facts.informed(observed):
                spotted = _with_evidence(spotted, informed)
            faults += sparing_ignored(_selected(within_cells(spotted), is_wanted), suppressions)
        except Exception as error:  # One program that defeats the analysis must not stop the others.
            reason = (
                "there is not enough memory to analyse it with the files that it imports"
                if isinstance(error, MemoryError)
                else f"torchmod failed to analyse it, which is a bug ({type(error).__name__}: {error})"
            )
            errors += [FileError(file.path, reason) for file in given]
    progress(1)
    faults.sort(
        key=lambda each: (each.file.path, start(each.fault.node), each.rule.name, end(each.fault.node))
    )
    return Survey(faults, errors, notes, project.given, programs)


def _mentions_torch(file: File) -> bool:
    return "torch" in file.source.text or ".cuda" in file.source.text


def _faults(facts: Facts) -> Iterator[Diagnostic]:
    """Those of every rule: whether a fix is safe alone depends on the ones that were not selected."""
    for rule in all_rules():
        yield from (Diagnostic(rule, file, fault, facts) for file, fault in rule.faults(facts))


def _with_evidence(proven: list[Diagnostic], informed: Facts) -> list[Diagnostic]:
    """Adds, as unsafe, the fixes that follow only once a run has answered what the source leaves open."""
    fixed = {(each.rule, each.fault.node) for each in proven if each.fault.fix}
    added = [
        replace(each.unsafe("a run showed this"), is_observed=True)
        for each in _faults(informed)
        if each.fault.fix and (each.rule, each.fault.node) not in fixed
    ]
    replaced = {(each.rule, each.fault.node) for each in added}
    kept = [replace(each, facts=informed) for each in proven if (each.rule, each.fault.node) not in replaced]
    return kept + added


def _selected(faults: list[Diagnostic], is_wanted: Callable[[Diagnostic], bool]) -> list[Diagnostic]:
    chosen = {each: None for each in faults if is_wanted(each)}
    covers = {node: each for each in chosen if (fix := each.fault.fix) and fix.safe for node in fix.covers}
    covered: defaultdict[Diagnostic, list[Diagnostic]] = defaultdict(list)
    standing = []
    for each in faults:
        if cover := next((covers[node] for node in _coverable(each.fault) if node in covers), None):
            covered[cover] += [each] * (each in chosen)
        else:
            standing.append(each)
    incomplete = {
        each.group for each in standing if each not in chosen or not (each.fault.fix and each.fault.fix.safe)
    }
    return [
        replace(_doubted(each) if each.group in incomplete else each, covered=tuple(covered[each]))
        for each in standing
        if each in chosen
    ]


def _coverable(fault: Fault) -> list[ast.AST]:
    """The nodes by which another fix can make this fault go."""
    edits, own = (fault.fix.edits, fault.fix.covers) if fault.fix else ((), ())
    # What only adds to an expression, as `.bool()` does, is needed whatever that expression becomes.
    match edits:
        case [Replace(node, (first, str(suffix), *_))] if node is first is fault.node and suffix[:1] == ".":
            return []
    calls = [edit.node for edit in edits if isinstance(edit, EditCall)]
    return [node for node in (fault.node, *calls) if node not in own]


def _doubted(spotted: Diagnostic) -> Diagnostic:
    if not spotted.fault.fix or not spotted.fault.fix.safe:
        return spotted
    return spotted.unsafe("its fix depends on another that is unsafe, missing, ignored or not selected")
