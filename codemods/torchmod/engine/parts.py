"""Takes a project in parts that no import connects: one after another, or several at once."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Generic, TypeVar

from torchmod.analysis.program.import_components import Part, batches, split
from torchmod.analysis.program.module_paths import Layout
from torchmod.findings import Finding
from torchmod.progress import Progress, stage
from torchmod.selection import Selection
from torchmod.sources.settings_files import FORMATS
from .gc_and_stack import free_analysed_programs

R = TypeVar("R")
Work = Callable[[Selection, Layout, Part, Progress], R]
"""It and its result may be pickled, and the result holds no tree."""

_BATCH = 100_000
"""Bytes of source that are worth handing to a worker at once."""
_WORTH_SHARING = 250_000
"""Workers start only if there are so many bytes besides the largest batch, which is under a second's work."""
_KEPT = 4_000_000
"""So many bytes, over all the workers, are analysed before their memory is freed. Each takes about 100."""


class Parts:
    def __init__(self, selection: Selection) -> None:
        self._selection, self.layout = selection, Layout(selection.contents)
        # The last part need not be freed, so that had best be the largest.
        self.all = sorted(batches(split(selection.files, self.layout), _BATCH), key=attrgetter("size"))

    def each(self, work: Work[R], jobs: int, progress: Progress) -> list[R]:
        """The results for `all`. They do not depend on `jobs`, the most processes that may share the work."""
        sizes = [part.size for part in self.all]
        if (jobs := min(jobs, len(sizes))) > 1 and sum(sizes) - max(sizes) >= _WORTH_SHARING:
            from .parallel import share  # This loads multiprocessing.

            worker = _Worker(work, self._selection, None, _KEPT // jobs)
            if (shared := share(worker, self.all, sizes, jobs, progress)) is not None:
                return shared
        worker, results, done, total = (
            _Worker(work, self._selection, self.layout, _KEPT),
            [],
            0,
            sum(sizes) or 1,
        )
        for part in self.all:
            results.append(worker(part, stage(progress, done / total, part.size / total)))
            done += part.size
        return results


class _Worker(Generic[R]):
    """Takes one part at a time, and frees the earlier ones before they add up to `kept` bytes of source."""

    def __init__(self, work: Work[R], selection: Selection, layout: Layout | None, kept: int) -> None:
        self._work, self._selection, self._layout, self._kept = work, selection, layout, kept
        self._unfreed = 0

    def __call__(self, part: Part, progress: Progress) -> R:
        if self._unfreed and self._unfreed + part.size > self._kept:
            free_analysed_programs()
            self._unfreed = 0
        self._unfreed += part.size
        self._layout = self._layout or Layout(self._selection.contents)
        return self._work(self._selection, self._layout, part, progress)


def merged_findings(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """In the order of their files. Parts may load the same file of settings, whose findings count once."""
    ordered = sorted(findings, key=lambda found: (found.path, found.path.suffix in FORMATS and found.line))
    return tuple({found if found.path.suffix in FORMATS else id(found): found for found in ordered}.values())
