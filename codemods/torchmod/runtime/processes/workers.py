"""An error in a thread or a child process leaves the exit code at 0, but it is a crash all the same."""

import functools
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

from ..protocol import Ending
from ..recording.recorder import Recorder


def watch_workers(recorder: Recorder) -> None:
    """Only errors that pass through the user's code count: a library may expect its own."""
    bootstrap: Callable[..., int] = BaseProcess._bootstrap  # type: ignore[attr-defined]

    def thread_failed(failure: threading.ExceptHookArgs) -> None:
        error = failure.exc_value
        if isinstance(error, Exception) and (crash := recorder.places.crash(error)).place:
            recorder.end("crashed", crash)

    @functools.wraps(bootstrap)
    def watched_bootstrap(process: BaseProcess, *args: Any, **kwargs: Any) -> int:
        run = process.run

        def watched_run() -> None:
            try:
                run()
            except Exception as error:
                if (crash := recorder.places.crash(error)).place:
                    recorder.write(Ending("crashed", crash))
                raise

        # A daemon may outlive the first process by a moment, and fail for that alone.
        if not process.daemon:
            process.run = watched_run  # type: ignore[method-assign]
        return bootstrap(process, *args, **kwargs)

    threading.excepthook = thread_failed
    BaseProcess._bootstrap = watched_bootstrap  # type: ignore[attr-defined]
