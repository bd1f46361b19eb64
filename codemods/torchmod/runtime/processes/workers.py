"""A thread or a child process that dies leaves the exit code at 0, but it is a crash all the same."""

import functools
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.pool import ApplyResult
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

from ..protocol import Crash, Ending, Place, ending_by_exit_code
from ..recording.recorder import Recorder
from ..recording.work import Work

_GRACE = 5.0
"""The seconds that each other worker has to reach `--steps` too, once one has."""


def watch_workers(recorder: Recorder, work: Work) -> None:
    _watch_threads(recorder)
    _watch_errors(recorder, work)
    _watch_exit_codes(recorder)
    _watch_pools(recorder)
    _stop_with_workers(recorder)
    _watch_sudden_exit(recorder)


def _watch_threads(recorder: Recorder) -> None:
    """Only errors that pass through the user's code count: a library may expect its own."""

    def thread_failed(failure: threading.ExceptHookArgs) -> None:
        error = failure.exc_value
        if isinstance(error, Exception) and (crash := recorder.places.crash(error)).place:
            recorder.end("crashed", crash)

    threading.excepthook = thread_failed


def _watch_errors(recorder: Recorder, work: Work) -> None:
    bootstrap: Callable[..., int] = BaseProcess._bootstrap  # type: ignore[attr-defined]

    @functools.wraps(bootstrap)
    def watched_bootstrap(process: BaseProcess, *args: Any, **kwargs: Any) -> int:
        run = process.run

        def watched_run() -> None:
            try:
                run()
            except (Exception, SystemExit) as raised:
                if (error := _error_behind(raised)) is None:
                    raise
                # A worker may fail only because the run was stopped, and a daemon because its parent hung up.
                if recorder.is_over() or (process.daemon and isinstance(error, EOFError | ConnectionError)):
                    return
                crash = recorder.places.crash(error)
                if recorder.settle:
                    recorder.end("crashed", crash)
                if crash.place:
                    recorder.write(Ending("crashed", crash))
                raise
            if caught := work.caught_crash("finished", in_worker=True):
                recorder.write(Ending("crashed", caught))

        process.run = watched_run  # type: ignore[method-assign]
        code = bootstrap(process, *args, **kwargs)
        if recorder.settle:  # A rank is a program of its own, and so has an ending.
            recorder.exited, recorder.exit_code = bool(code), code
            recorder.end("crashed" if code else "finished", ending_by_exit_code(code).crash)
        return code

    BaseProcess._bootstrap = watched_bootstrap  # type: ignore[attr-defined]


def _error_behind(raised: BaseException) -> BaseException | None:
    """`torch.multiprocessing.spawn` catches its worker's error, and leaves by `sys.exit(1)`."""
    if not isinstance(raised, SystemExit):
        return raised
    *_, (frame, _) = traceback.walk_tb(raised.__traceback__)
    return raised.__context__ if frame.f_globals.get("__name__") == "torch.multiprocessing.spawn" else None


def _watch_exit_codes(recorder: Recorder) -> None:
    """A worker that segfaults or calls `os._exit` records nothing. One that its parent stops is not lost."""
    start, kill = BaseProcess.start, os.kill
    started: dict[int, tuple[Any, Place]] = {}
    lost: list[Crash] = []

    def first_lost() -> Crash | None:
        for pid, (child, place) in list(started.items()):
            if (code := child.poll()) is not None:
                started.pop(pid, None)
            if code:
                how = f"exited with code {code}" if code > 0 else f"was killed: {signal.strsignal(-code)}"
                lost.append(Crash(f"a worker that was started here {how}", place))
        return next(iter(lost), None)

    @functools.wraps(start)
    def watched_start(process: Any) -> None:
        first_lost()  # This lets go of those that have ended, and of their pipes.
        start(process)
        if place := recorder.places.here():
            started[process.pid] = process._popen, place

    def watched_kill(pid: int, number: int, /) -> None:
        if number:
            started.pop(pid, None)
        kill(pid, number)

    BaseProcess.start = watched_start  # type: ignore[assignment,method-assign]
    os.kill = watched_kill
    os.register_at_fork(after_in_child=started.clear)
    recorder.hidden_crashes.append(lambda _: first_lost())


def _watch_pools(recorder: Recorder) -> None:
    """A pool keeps the error of a task for whoever asks for its result, and often nobody does."""
    unread: dict[object, Crash] = {}

    def failed(result: object, error: BaseException) -> None:
        crash = recorder.places.crash(error)
        # From another process, the traceback arrives as the text of the error's cause.
        if crash.place or recorder.places.tree in str(error.__cause__):
            unread[result] = crash._replace(error=f"a task of a pool raised {crash.error}")

    def watched_set_exception(future: Future[Any], exception: BaseException) -> None:
        failed(future, exception)
        set_exception(future, exception)

    def watched_set(result: Any, number: int, outcome: tuple[bool, Any]) -> None:
        if not outcome[0] and result._error_callback is None:
            failed(result, outcome[1])
        set_outcome(result, number, outcome)

    def reading(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def read(result: object, *args: Any, **kwargs: Any) -> Any:
            try:
                return method(result, *args, **kwargs)
            finally:
                unread.pop(result, None)

        return read

    set_exception, set_outcome = Future.set_exception, vars(ApplyResult)["_set"]
    Future.set_exception = watched_set_exception  # type: ignore[assignment,method-assign]
    ApplyResult._set = watched_set  # type: ignore[attr-defined]
    for owner, names in (Future, ("result", "exception")), (ApplyResult, ("get", "successful")):
        for name in names:
            setattr(owner, name, reading(getattr(owner, name)))
    recorder.hidden_crashes.append(lambda _: next(iter(list(unread.values())), None))


def _stop_with_workers(recorder: Recorder) -> None:
    """Whoever joins a worker that `--steps` has stopped would go on without its results, so it stops too."""
    join = BaseProcess.join

    @functools.wraps(join)
    def watched_join(process: BaseProcess, timeout: float | None = None) -> None:
        join(process, timeout)
        if recorder.was_stopped(process.pid):
            for other in multiprocessing.active_children():
                join(other, 0 if other.daemon else _GRACE)
            recorder.end("steps")

    BaseProcess.join = watched_join  # type: ignore[assignment,method-assign]


def _watch_sudden_exit(recorder: Recorder) -> None:
    """Scripts end with `os._exit(0)` to be rid of their threads. What they lost before it still counts."""
    leave = os._exit

    def watched_exit(status: int) -> NoReturn:
        if status == 0 and recorder.is_first and recorder.places.owns(sys._getframe(1)):
            recorder.end("finished")
        leave(status)

    os._exit = watched_exit
