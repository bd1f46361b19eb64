"""From files to a patch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchmod.analysis.domain.observed import Observed
from torchmod.analysis.program.import_components import Part
from torchmod.analysis.program.module_paths import Layout
from torchmod.progress import Progress, silent, stage
from torchmod.rewrite.patch import FilePatch, Patch
from torchmod.selection import Selection
from .cpp_bridge import plan_cpp
from .gc_and_stack import deep_stack_without_gc
from .outlines import joined, outline
from .parts import Parts
from .planner import make_patch
from .python.run_rules import run_rules
from .python.writing import write_file
from .rounds import with_follow_ups

_WRITING = 0.1
"""The share of a round's time that goes to writing the fixes."""
_MOST_ROUNDS = 6
"""Only fixes that undo each other would need more."""


@deep_stack_without_gc()
def plan(
    selection: Selection, *, unsafe_fixes: bool, jobs: int | None = None, progress: Progress = silent
) -> Patch:
    """With `jobs`, so many processes may share the work, and the analysis is not kept.

    Such a patch can be printed and written. Verification and the review need the analysis.
    """
    # C++ takes the first group numbers, because verification may plan Python again and find more groups.
    cpp = plan_cpp(selection, unsafe_fixes=unsafe_fixes) if selection.cpp_files else None
    first_group = len({rewrite.group for rewrite in cpp.rewrites}) if cpp else 0
    if jobs:
        python = _in_parts(selection, unsafe_fixes, first_group, jobs, progress)
    else:
        python = _as_a_whole(selection, unsafe_fixes, first_group, {}, progress)
    progress(1)
    return python.joined(cpp) if cpp else python


def _as_a_whole(
    selection: Selection, unsafe_fixes: bool, first_group: int, observed: Observed, progress: Progress
) -> Patch:
    layout = Layout(selection.contents)
    whole = Part(list(selection.files), layout.likely_importers(selection.files))
    patch = _plan_part(selection, layout, whole, progress, unsafe_fixes, first_group, observed)
    return replace(
        _completed(patch, selection),
        replan=lambda seen: _as_a_whole(selection, True, first_group, seen, silent),
    )


def _in_parts(
    selection: Selection, unsafe_fixes: bool, first_group: int, jobs: int, progress: Progress
) -> Patch:
    parts = Parts(selection)
    if len(parts.all) == 1:  # Nothing is gained by dropping its analysis.
        whole = _plan_part(selection, parts.layout, parts.all[0], progress, unsafe_fixes, 0, {})
        return _completed(joined([whole], first_group, lambda *_: whole), selection)

    def plan_again(index: int, contents: Mapping[Path, bytes]) -> Patch:
        layout = Layout({**selection.contents, **contents})
        return _plan_part(selection, layout, parts.all[index], silent, unsafe_fixes, 0, {})

    outlines = parts.each(partial(_outline_part, unsafe_fixes), jobs, progress)
    return _completed(joined(outlines, first_group, plan_again), selection)


def _outline_part(
    unsafe_fixes: bool, selection: Selection, layout: Layout, part: Part, progress: Progress
) -> Patch:
    return outline(_plan_part(selection, layout, part, progress, unsafe_fixes, 0, {}))


def _completed(patch: Patch, selection: Selection) -> Patch:
    is_for_any_gpu = any(selection.target(path) != "cuda" for path in selection.files)
    return replace(
        patch,
        errors=selection.errors + patch.errors,
        notes=selection.notes + patch.notes,
        target="accelerator" if is_for_any_gpu else "cuda",
    )


def _plan_part(
    selection: Selection,
    layout: Layout,
    part: Part,
    progress: Progress,
    unsafe_fixes: bool,
    first_group: int,
    observed: Observed,
) -> Patch:
    @deep_stack_without_gc()
    def plan_round(given: list[Path], layout: Layout, number: int, progress: Progress) -> Patch:
        analysing, writing = stage(progress, 0, 1 - _WRITING), stage(progress, 1 - _WRITING, _WRITING)
        seen = observed if number == 1 else {}
        results, programs = run_rules(selection, layout, Part(given, part.importers), seen, analysing)
        patch = make_patch(
            results, write_file, unsafe_fixes=unsafe_fixes, first_group=first_group, progress=writing
        )
        editable = [{file.path for file in facts.editable} for facts in programs]

        def plan_on(files: Sequence[FilePatch]) -> Patch:
            written = {file.source.path: file.source.encode(file.text) for file in files}
            again = {path for paths in editable if not paths.isdisjoint(written) for path in paths}
            patched = Layout({**layout.contents, **written})
            return plan_round(sorted(again), patched, number + 1, next(later_progress, silent))

        patch = replace(patch, questions=lambda: [place for facts in programs for place in facts.questions])
        return with_follow_ups(patch, plan_on) if number < _MOST_ROUNDS else patch

    # The second round is as much work as the first, and most often the last.
    later_progress = iter([stage(progress, 0.5, 0.5)])
    return plan_round(part.given, layout, 1, stage(progress, 0, 0.5))
