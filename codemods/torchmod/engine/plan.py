"""From files to a patch."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from torchmod.analysis.devices.naming import name_definitions
from torchmod.analysis.domain.observed import Observed
from torchmod.analysis.program.import_components import Part
from torchmod.analysis.program.module_paths import Layout
from torchmod.analysis.program.scopes import File
from torchmod.errors import FileError
from torchmod.findings import Finding
from torchmod.progress import Progress, silent, stage
from torchmod.rewrite.draft import Draft, EditError
from torchmod.rewrite.patch import FilePatch, Patch, Rewrite, render_files
from torchmod.selection import Selection
from torchmod.sources.notebooks.cells import indented_cells, sealed_cells
from torchmod.sources.source import Located, Span
from torchmod.sources.suppressions import add_suppressions, find_suppressions
from .cpp_bridge import patch_with_cpp
from .diagnostic import Diagnostic
from .gc_and_stack import room_to_work
from .run_rules import survey

_RENDERING = 0.1
"""The share of the time that goes to writing the fixes."""


@room_to_work()
def plan(selection: Selection, *, unsafe_fixes: bool, progress: Progress = silent) -> Patch:
    python = _plan_python(selection, unsafe_fixes, {}, progress)
    return patch_with_cpp(python, selection, unsafe_fixes=unsafe_fixes)


@room_to_work()
def _plan_python(selection: Selection, unsafe_fixes: bool, observed: Observed, progress: Progress) -> Patch:
    layout = Layout(selection.contents)
    whole = Part(list(selection.files), layout.likely_importers(selection.files))
    found = survey(selection, layout, whole, observed, stage(progress, 0, 1 - _RENDERING))
    faults, errors = found.faults, [*selection.errors, *found.errors]
    while True:
        planner = _Planner(faults, unsafe_fixes)
        rewrites = tuple(planner.rewrites)
        if not (failures := dict(planner.failures(stage(progress, 1 - _RENDERING, _RENDERING)))):
            return Patch(
                rewrites,
                planner.render(frozenset(rewrites)),
                planner.findings,
                tuple(errors),
                planner.render,
                paths=tuple(file.path for file in found.files),
                notes=tuple(found.notes),
                questions=lambda: [place for facts in found.programs for place in facts.questions],
                replan=lambda seen: _plan_python(selection, True, seen, silent),
            )
        errors += [
            FileError(file.path, f"left unchanged, because {error}")
            for file, error in failures.items()
            if not error.node
        ]
        groups = {
            each.group: error
            for each in faults
            if (error := failures.get(each.file)) and _is_hit(each, error)
        }
        faults = [each.unfixed(groups[each.group]) if each.group in groups else each for each in faults]


def _is_hit(spotted: Diagnostic, error: EditError) -> bool:
    edited = [edit.node for edit in spotted.fault.fix.edits] if spotted.fault.fix else []
    return bool(edited) and (error.node is None or error.node in edited)


def _witness(spotted: Diagnostic) -> Located:
    return spotted.fault.witness or spotted.fault.node


class _Planner:
    def __init__(self, faults: list[Diagnostic], unsafe_fixes: bool) -> None:
        self.findings = tuple(each.finding() for each in faults)
        self._found = dict(zip(faults, self.findings, strict=True))
        self.rewrites: dict[Rewrite, Diagnostic] = {}
        self._by_file: defaultdict[File, list[Rewrite]] = defaultdict(list)
        groups: dict[object, int] = {}
        for spotted, finding in zip(faults, self.findings, strict=True):
            if (fix := spotted.fault.fix) and (fix.safe or unsafe_fixes):
                group = groups.setdefault(spotted.group, len(groups))
                span = Span.of(_witness(spotted))
                rewrite = Rewrite(
                    finding, group, span, fix.on_device, fix.repairs, fix.effect, fix.may_change
                )
                self.rewrites[rewrite] = spotted
                self._by_file[spotted.file].append(rewrite)
        self._names = {
            facts: name_definitions(facts.devices.users) for facts in {each.facts for each in faults}
        }
        self._file_patch = cache(self._render_file)

    def failures(self, progress: Progress) -> Iterator[tuple[File, EditError]]:
        for done, (file, rewrites) in enumerate(self._by_file.items()):
            progress(done / len(self._by_file))
            try:
                self._file_patch(file, frozenset(rewrites), frozenset())
            except EditError as error:
                yield file, error

    @room_to_work()
    def render(
        self, chosen: frozenset[Rewrite], silenced: frozenset[Rewrite] = frozenset()
    ) -> tuple[FilePatch, ...]:
        return render_files(self._by_file, self._file_patch, chosen, silenced)

    def _render_file(self, file: File, chosen: frozenset[Rewrite], silenced: frozenset[Rewrite]) -> FilePatch:
        from torchmod.rewrite.files import rewrite_file  # This loads libcst, which `check` does without.

        planned = {rewrite: self.rewrites[rewrite] for rewrite in self._by_file[file]}
        facts = next(iter(planned.values())).facts
        fixes = [each.fault.fix for rewrite, each in planned.items() if rewrite in chosen]
        edits = [edit for fix in fixes if fix for edit in fix.edits]
        # Without its cover a fault would be reported, so it is silenced too.
        quiet = [one for r in silenced for one in (planned[r], *planned[r].covered) if one.file is file]
        made = {planned[rewrite] for rewrite in chosen}
        unfixed = [each for each in self._found if each.file is file and each not in made] if quiet else []
        watched = [*map(_witness, planned.values()), *(each.fault.node for each in (*quiet, *unfixed))]
        draft = rewrite_file(file, edits, watched, facts, self._names[facts])
        # Such a cell would still parse, but outside the block that it was meant for.
        if indented_cells(draft.text) - indented_cells(file.source.text):
            raise EditError("a block would span several cells")
        if sealed_cells(draft.text) != sealed_cells(file.source.text):
            raise EditError("code would be written into a cell that is not read")
        marks = {rewrite: draft.marks.get(_witness(each)) for rewrite, each in planned.items()}
        comments = [
            (draft.lines.position(mark[0])[0], each.rule.name)
            for each in quiet
            if (mark := draft.marks.get(each.fault.node))
        ]
        text = add_suppressions(draft.text, comments) if comments else draft.text
        return FilePatch(
            file.source,
            text,
            {rewrite: mark and draft.lines.span(*mark) for rewrite, mark in marks.items()},
            tuple(self._quieted(unfixed, draft, text)),
        )

    def _quieted(self, faults: list[Diagnostic], draft: Draft, text: str) -> Iterator[Finding]:
        """`text` is that of the draft, with comments added to its lines."""
        suppressions = list(find_suppressions(text)) if faults else []
        for each in faults:
            if mark := draft.marks.get(each.fault.node):
                line = draft.lines.position(mark[0])[0]
                if any(one.silences(each.rule.name, line) for one in suppressions):
                    yield self._found[each]
