"""From files to a patch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchmod.analysis.domain.observed import Observed
from torchmod.analysis.program.import_components import Part
from torchmod.analysis.program.module_paths import Layout
from torchmod.progress import Progress, silent, stage
from torchmod.rewrite.patch import FilePatch, Patch
from torchmod.selection import Selection
from .cpp_bridge import plan_cpp
from .gc_and_stack import deep_stack_without_gc
from .planner import make_patch
from .python.run_rules import run_rules
from .python.writing import write_file
from .rounds import with_follow_ups

_WRITING = 0.1
"""The share of a round's time that goes to writing the fixes."""
_MOST_ROUNDS = 6
"""Only fixes that undo each other would need more."""


@deep_stack_without_gc()
def plan(selection: Selection, *, unsafe_fixes: bool, progress: Progress = silent) -> Patch:
    if not selection.cpp_files:
        return _plan_python(selection, unsafe_fixes, 0, {}, progress)
    # C++ takes the first group numbers, because verification may plan Python again and find more groups.
    cpp = plan_cpp(selection, unsafe_fixes=unsafe_fixes)
    cpp_groups = len({rewrite.group for rewrite in cpp.rewrites})
    return _plan_python(selection, unsafe_fixes, cpp_groups, {}, progress).joined(cpp)


def _plan_python(
    selection: Selection, unsafe_fixes: bool, first_group: int, observed: Observed, progress: Progress
) -> Patch:
    @deep_stack_without_gc()
    def plan_round(
        given: Sequence[Path], contents: Mapping[Path, bytes], number: int, progress: Progress
    ) -> Patch:
        layout, is_first = Layout(contents), number == 1
        whole = Part(list(given), layout.likely_importers(given))
        analysing, writing = stage(progress, 0, 1 - _WRITING), stage(progress, 1 - _WRITING, _WRITING)
        results, programs = run_rules(selection, layout, whole, observed if is_first else {}, analysing)
        patch = make_patch(
            results, write_file, unsafe_fixes=unsafe_fixes, first_group=first_group, progress=writing
        )
        editable = [{file.path for file in facts.editable} for facts in programs]

        def plan_on(files: Sequence[FilePatch]) -> Patch:
            written = {file.source.path: file.source.encode(file.text) for file in files}
            again = {path for paths in editable if not paths.isdisjoint(written) for path in paths}
            return plan_round(
                sorted(again), {**contents, **written}, number + 1, next(later_progress, silent)
            )

        patch = replace(patch, questions=lambda: [place for facts in programs for place in facts.questions])
        return with_follow_ups(patch, plan_on) if number < _MOST_ROUNDS else patch

    # The second round is as much work as the first, and most often the last.
    later_progress = iter([stage(progress, 0.5, 0.5)])
    patch = plan_round(selection.files, selection.contents, 1, stage(progress, 0, 0.5))
    progress(1)
    is_for_any_gpu = any(selection.target(path) != "cuda" for path in selection.files)
    return replace(
        patch,
        errors=selection.errors + patch.errors,
        notes=selection.notes + patch.notes,
        target="accelerator" if is_for_any_gpu else "cuda",
        replan=lambda seen: _plan_python(selection, True, first_group, seen, silent),
    )
