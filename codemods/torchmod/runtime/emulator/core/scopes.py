"""Marks who is running, torch or the user, since a tensor made from nothing means something else in each."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from . import internals
from .state import process, thread


def run_at(home: int, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run torch's own code, whose temporaries belong on `home`."""
    outer = thread.home, thread.in_engine
    thread.home, thread.in_engine = home, False
    try:
        return function(*args, **kwargs)
    finally:
        thread.home, thread.in_engine = outer


@contextlib.contextmanager
def gpu_visible(engine_home: int | None = None) -> Iterator[None]:
    """Turn the function mode back on, for user code that torch calls while that mode handles a call."""
    absent = process.function_mode not in internals.function_modes()
    outer = thread.home, thread.in_engine
    thread.home, thread.in_engine = engine_home, engine_home is not None
    if absent:
        internals.push_function_mode(process.function_mode)
    try:
        yield
    finally:
        if absent:
            internals.pop_function_mode()
        thread.home, thread.in_engine = outer


@contextlib.contextmanager
def paused() -> Iterator[None]:
    outer, thread.paused = thread.paused, True
    try:
        with internals.no_function_modes():
            yield
    finally:
        thread.paused = outer
