"""From files to a patch."""

from dataclasses import replace

from torchmod.analysis.domain.observed import Observed
from torchmod.analysis.program.import_components import Part
from torchmod.analysis.program.module_paths import Layout
from torchmod.progress import Progress, silent, stage
from torchmod.rewrite.patch import Patch
from torchmod.selection import Selection
from .cpp_bridge import plan_cpp
from .gc_and_stack import deep_stack_without_gc
from .planner import make_patch
from .python.run_rules import run_rules
from .python.writing import file_writer

_WRITING = 0.1
"""The share of the time that goes to writing the fixes."""


@deep_stack_without_gc()
def plan(selection: Selection, *, unsafe_fixes: bool, progress: Progress = silent) -> Patch:
    if not selection.cpp_files:
        return _plan_python(selection, unsafe_fixes, 0, {}, progress)
    # C++ takes the first group numbers, because verification may plan Python again and find more groups.
    cpp = plan_cpp(selection, unsafe_fixes=unsafe_fixes)
    cpp_groups = len({rewrite.group for rewrite in cpp.rewrites})
    return _plan_python(selection, unsafe_fixes, cpp_groups, {}, progress).joined(cpp)


@deep_stack_without_gc()
def _plan_python(
    selection: Selection, unsafe_fixes: bool, first_group: int, observed: Observed, progress: Progress
) -> Patch:
    layout = Layout(selection.contents)
    whole = Part(list(selection.files), layout.likely_importers(selection.files))
    results, programs = run_rules(selection, layout, whole, observed, stage(progress, 0, 1 - _WRITING))
    writing = stage(progress, 1 - _WRITING, _WRITING)
    patch = make_patch(
        results, file_writer(), unsafe_fixes=unsafe_fixes, first_group=first_group, progress=writing
    )
    return replace(
        patch,
        errors=selection.errors + patch.errors,
        questions=lambda: [place for facts in programs for place in facts.questions],
        replan=lambda seen: _plan_python(selection, True, first_group, seen, silent),
    )
