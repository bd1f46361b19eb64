"""A bar for an analysis that takes a while."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from torchmod.progress import Progress, silent
from .console import console

if TYPE_CHECKING:
    import rich.progress

_DELAY = 1.0
_INTERVAL = 0.2


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Only a terminal gets it, only after a second, and it leaves no trace."""
    if not sys.stderr.isatty():
        yield silent
        return
    bar, due = None, time.monotonic() + _DELAY

    def show(done: float) -> None:
        nonlocal bar, due
        if time.monotonic() >= due:
            bar = bar or stack.enter_context(_bar(title))
            bar.update(bar.task_ids[0], completed=done, refresh=True)
            due = time.monotonic() + _INTERVAL

    with ExitStack() as stack:
        yield show


def _bar(title: str) -> "rich.progress.Progress":
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    # With no thread to refresh it, workers can be forked safely.
    bar = Progress(
        title,
        BarColumn(20),
        TaskProgressColumn(),
        console=console(sys.stderr),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(title, total=1)
    return bar
