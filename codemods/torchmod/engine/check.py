"""From files to findings: one part of the project after another, or several at once."""

from collections.abc import Sequence
from operator import attrgetter

from torchmod.analysis.program.import_components import Part, batches, split
from torchmod.analysis.program.module_paths import Layout
from torchmod.findings import Report
from torchmod.progress import Progress, silent, stage
from torchmod.selection import Selection
from torchmod.sources.settings_files import FORMATS
from .cpp_bridge import check_cpp
from .gc_and_stack import deep_stack_without_gc, free_analysed_programs
from .python.run_rules import run_rules

_BATCH = 100_000
"""Bytes of source that are worth handing to a worker at once."""
_WORTH_SHARING = 250_000
"""Workers start only if there are so many bytes besides the largest batch, which is under a second's work."""
_KEPT = 4_000_000
"""So many bytes, over all the workers, are analysed before their memory is freed. Each takes about 100."""


@deep_stack_without_gc()
def check(selection: Selection, *, jobs: int = 1, progress: Progress = silent) -> Report:
    """The report does not depend on `jobs`, the most processes that may share the work."""
    layout = Layout(selection.contents)
    # The last part need not be freed, so that had best be the largest.
    work = sorted(batches(split(selection.files, layout), _BATCH), key=attrgetter("size"))
    sizes = [part.size for part in work]
    reports = None
    if (jobs := min(jobs, len(work))) > 1 and sum(sizes) - max(sizes) >= _WORTH_SHARING:
        from .parallel import share  # This loads multiprocessing.

        reports = share(_Checker(selection, None, _KEPT // jobs), work, sizes, jobs, progress)
    if reports is None:
        checker, reports, done, total = _Checker(selection, layout, _KEPT), [], 0, sum(sizes) or 1
        for part in work:
            reports.append(checker(part, stage(progress, done / total, part.size / total)))
            done += part.size
    return _merged(selection, reports)


class _Checker:
    """Checks one part at a time, and frees the earlier ones before they add up to `kept` bytes of source."""

    def __init__(self, selection: Selection, layout: Layout | None, kept: int) -> None:
        self._selection, self._layout, self._kept = selection, layout, kept
        self._unfreed = 0

    def __call__(self, part: Part, progress: Progress) -> Report:
        if self._unfreed and self._unfreed + part.size > self._kept:
            free_analysed_programs()
            self._unfreed = 0
        self._unfreed += part.size
        self._layout = self._layout or Layout(self._selection.contents)
        results, _ = run_rules(self._selection, self._layout, part, {}, progress)
        return results.report()


def _merged(selection: Selection, python: Sequence[Report]) -> Report:
    cpp = check_cpp(selection) if selection.cpp_files else Report((), (), 0)
    by_path = attrgetter("path")
    findings = sorted((finding for report in (*python, cpp) for finding in report.findings), key=by_path)
    # Programs that are checked apart may load the same file of settings.
    once = {finding if finding.path.suffix in FORMATS else id(finding): finding for finding in findings}
    errors = sorted((error for report in python for error in report.errors), key=by_path)
    notes = sorted((note for report in python for note in report.notes), key=by_path)
    file_count = sum(report.file_count for report in (*python, cpp))
    file_count += len({finding.path for finding in findings if finding.path.suffix in FORMATS})
    return Report(
        tuple(once.values()),
        (*selection.errors, *errors, *cpp.errors),
        file_count,
        (*selection.notes, *notes, *cpp.notes),
    )
