"""Shares tasks among processes, which never outlive the one that started them."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from torchmod.errors import TorchmodError
from torchmod.progress import Progress
from .gc_and_stack import deep_stack_without_gc

T = TypeVar("T")
R = TypeVar("R")

_POLL_SECONDS = 0.1
_worker_state: dict[str, Any] = {}
"""What a worker was started with."""


def share(
    run: Callable[[T, Progress], R], tasks: Sequence[T], sizes: Sequence[int], jobs: int, progress: Progress
) -> list[R] | None:
    """The results in the order of the tasks, or None on a system that gives no processes or locks."""
    others = set(multiprocessing.active_children())
    try:
        try:
            done = multiprocessing.RawArray("d", len(tasks))
            pool = ProcessPoolExecutor(jobs, initializer=_start, initargs=(run, done))
            largest_first = sorted(range(len(tasks)), key=lambda index: -sizes[index])
            futures = {index: pool.submit(_work, index, tasks[index]) for index in largest_first}
        except (OSError, NotImplementedError, ImportError):
            return None
        while wait(futures.values(), _POLL_SECONDS).not_done:
            progress(sum(part * size for part, size in zip(done[:], sizes, strict=True)) / sum(sizes))
        results = [futures[index].result() for index in range(len(tasks))]
        pool.shutdown()
        return results
    except BrokenProcessPool:
        raise TorchmodError("a worker was killed, perhaps for lack of memory; try --jobs 1") from None
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()


def _start(run: object, done: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _worker_state.update(run=run, done=done, limits=deep_stack_without_gc())
    _worker_state["limits"].__enter__()  # It lasts as long as the worker.


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(index: int, task: object) -> Any:
    return _worker_state["run"](task, lambda share: _worker_state["done"].__setitem__(index, share))
