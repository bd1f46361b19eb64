"""Runs the C++ rules, and turns their faults into findings and a patch."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Literal

from torchmod.errors import FileError
from torchmod.excerpts import column_of, notes_on
from torchmod.findings import Excerpt, Finding
from torchmod.rewrite.draft import Draft
from torchmod.rewrite.patch import FilePatch, Patch, Rewrite, render_files
from torchmod.selection import Selection
from .comments import find_suppressions, suppressing
from .facts import Facts
from .faults import Fault
from .parsing.declarations import declared_name
from .parsing.project import Project
from .parsing.syntax import CLASSES, File, Node
from .rules.cuda_literal import cuda_literal
from .rules.discarded_move import discarded_move
from .rules.unregistered_modules import unregistered_modules

_RULES = {
    "cuda-literal": cuda_literal,
    "discarded-move": discarded_move,
    "unregistered-modules": unregistered_modules,
}
_SHOWN_LINES = 4
_DEPENDS = "its fix depends on another that is unsafe, missing, ignored or not selected"


def plan(selection: Selection, *, unsafe_fixes: bool) -> Patch:
    project = Project(selection.cpp_files, selection.contents)
    read = [project.read(path) for path in selection.cpp_files if project.uses_torch(path)]
    files = [each for each in read if isinstance(each, File)]
    errors = [each for each in read if isinstance(each, FileError)]
    rules = _survey(Facts(project, selection.target), files, errors)
    suppressions = cache(lambda file: list(find_suppressions(file)))
    selected = {file: {rule.name for rule in selection.rules(file.path)} for file in files}

    def is_wanted(fault: Fault) -> bool:
        places = filter(None, (fault.node, fault.declaration))
        return rules[fault] in selected.get(fault.node.file, ()) and not any(
            each.silences(rules[fault], _line(node)) for node in places for each in suppressions(node.file)
        )

    wanted = dict.fromkeys(filter(is_wanted, rules))
    lacking = (each for each in rules if not (each in wanted and each.edits and each.is_safe))
    incomplete = {each.group for each in lacking if each.group}
    found: dict[Fault, Finding] = {}
    for fault in sorted(wanted, key=lambda each: (each.node.file.path, each.node.start, rules[each])):
        settled = fault.doubted(_DEPENDS if fault.group in incomplete else None)
        found[settled] = _finding(rules[fault], settled)
    notes = (note for file in files for note in notes_on(file.source, suppressions(file)))
    planner = _Planner(found, unsafe_fixes)
    return Patch(
        tuple(planner.faults),
        planner.render(frozenset(planner.faults)),
        tuple(found.values()),
        tuple(errors),
        planner.render,
        paths=tuple(file.path for file in files),
        notes=tuple(replace(each, message=each.message.replace("`# ", "`// ")) for each in notes),
    )


def _survey(facts: Facts, files: Sequence[File], errors: list[FileError]) -> dict[Fault, str]:
    """Each fault with its rule. The class of a given constructor may be in a header that is not given."""
    found: dict[Fault, str] = {}
    for file in dict.fromkeys(each for given in files for each in facts.project.visible(given)):
        try:
            found |= {fault: name for name, rule in _RULES.items() for fault in rule(file, facts)}
        except RecursionError:
            errors.append(FileError(file.path, "the code is nested too deeply to analyse"))
        except Exception as error:  # One file that defeats the analysis must not stop the others.
            reason = f"torchmod failed to analyse it, which is a bug ({type(error).__name__}: {error})"
            errors.append(FileError(file.path, reason))
    return found


def _line(node: Node) -> int:
    return node.file.source.lines.position(node.start)[0]


def _finding(rule: str, fault: Fault) -> Finding:
    node, source = fault.node, fault.node.file.source
    first, last = _line(node), source.lines.position(node.end)[0]
    around = range(max(first - 1, 1), min(last + 1, first + _SHOWN_LINES) + 1)
    lines = [(number, source.lines.line(number).rstrip("\r\n")) for number in around]
    scopes = [each for each in node.outward() if each.kind in (*CLASSES, "function_definition")]
    names = [each.field("name") or declared_name(each.field("declarator")) for each in reversed(scopes)]
    excerpt = Excerpt(
        tuple((number, text) for number, text in lines if first <= number <= last or text.strip()),
        last,
        column_of(source, node.end),
        re.sub(r"\s+", " ", node.statement.code),
        "::".join(name.code for name in names if name),
        first,
    )
    fix: Literal["safe", "unsafe"] | None = ("safe" if fault.is_safe else "unsafe") if fault.edits else None
    return Finding(rule, source.path, first, column_of(source, node.start), fault.message, fix, None, excerpt)


class _Planner:
    def __init__(self, found: Mapping[Fault, Finding], unsafe_fixes: bool) -> None:
        self._found = found
        self.faults: dict[Rewrite, Fault] = {}
        self._by_file: defaultdict[File, list[Rewrite]] = defaultdict(list)
        groups: dict[Hashable, int] = {}
        for fault, finding in found.items():
            if fault.edits and (fault.is_safe or unsafe_fixes):
                # Python's groups count up from 0.
                group = groups.setdefault(fault.group or fault, -1 - len(groups))
                span = fault.node.file.source.lines.span(fault.node.start, fault.node.end)
                rewrite = Rewrite(finding, group, span, effect=fault.effect)
                self.faults[rewrite] = fault
                self._by_file[fault.node.file].append(rewrite)
        self.render = partial(render_files, self._by_file, cache(self._render_file))

    def _render_file(self, file: File, chosen: frozenset[Rewrite], silenced: frozenset[Rewrite]) -> FilePatch:
        planned = {rewrite: self.faults[rewrite] for rewrite in self._by_file[file]}
        made = [fault for rewrite, fault in planned.items() if rewrite in chosen]
        includes = {fault.include.text: fault.include for fault in made if fault.include}
        quiet = [(planned[each].node, each.finding.rule) for each in planned if each in silenced]
        marks: dict[Hashable, tuple[int, int]] = {
            fault: (fault.node.start, fault.node.end) for fault in self._found if fault.node.file is file
        }
        edits = [*includes.values(), *(edit for fault in made for edit in fault.edits), *suppressing(quiet)]
        draft = Draft(file.source.text, marks).splice(edits)
        spans = {fault: draft.lines.span(*mark) for fault, mark in draft.marks.items()}
        comments = list(find_suppressions(File(file.path, file.source.encode(draft.text)))) if quiet else []
        quieted = [
            finding
            for fault, finding in self._found.items()
            if fault in spans and fault not in made
            if any(each.silences(finding.rule, spans[fault].line) for each in comments)
        ]
        rewritten = {rewrite: spans.get(fault) for rewrite, fault in planned.items()}
        return FilePatch(file.source, draft.text, rewritten, tuple(quieted))
