"""From files to findings."""

from operator import attrgetter

from torchmod.analysis.program.import_components import Part
from torchmod.analysis.program.module_paths import Layout
from torchmod.findings import Report
from torchmod.progress import Progress, silent
from torchmod.selection import Selection
from torchmod.sources.settings_files import FORMATS
from .cpp_bridge import check_cpp
from .gc_and_stack import deep_stack_without_gc
from .parts import Parts, merged_findings
from .python.run_rules import run_rules


@deep_stack_without_gc()
def check(selection: Selection, *, jobs: int = 1, progress: Progress = silent) -> Report:
    """The report does not depend on `jobs`, the most processes that may share the work."""
    python = Parts(selection).each(_check_part, jobs, progress)
    cpp = check_cpp(selection) if selection.cpp_files else Report((), (), 0)
    findings = merged_findings(finding for report in (*python, cpp) for finding in report.findings)
    errors = sorted((error for report in python for error in report.errors), key=attrgetter("path"))
    notes = sorted((note for report in python for note in report.notes), key=attrgetter("path"))
    file_count = sum(report.file_count for report in (*python, cpp))
    file_count += len({finding.path for finding in findings if finding.path.suffix in FORMATS})
    return Report(
        findings,
        (*selection.errors, *errors, *cpp.errors),
        file_count,
        (*selection.notes, *notes, *cpp.notes),
    )


def _check_part(selection: Selection, layout: Layout, part: Part, progress: Progress) -> Report:
    return run_rules(selection, layout, part, {}, progress)[0].report()
