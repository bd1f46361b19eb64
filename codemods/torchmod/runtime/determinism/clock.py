"""Gives every run the same clock.

Printed timings, seeds taken from the time, folders named after it and loops that run for a while then
agree between a fast run and a slow one. Libraries keep the real clock, which their timeouts need.
"""

import ctypes
import datetime
import functools
import gc
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

from ..recording.user_frames import Places

TICK = 0.0125
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")


def fix_clock(places: Places, start: float) -> None:
    """For the user's code, time passes only when it is read or slept."""
    clock = _Clock(places, start)
    for name in _CLOCKS:
        _replace(name, clock.read, 1)
        _replace(f"{name}_ns", clock.read, 10**9)
    for name in ("localtime", "gmtime", "ctime"):
        _replace(name, clock.from_seconds)
    _replace("asctime", clock.from_fields, 0)
    _replace("strftime", clock.from_fields, 1)
    _replace("sleep", clock.sleep)
    timeit.default_timer = time.perf_counter
    _fix_datetime(clock)


class _Clock:
    """Each public method stands in for the function `real` of `time`."""

    def __init__(self, places: Places, start: float) -> None:
        self._places, self._start, self._elapsed = places, start, 0.0

    def now(self) -> float | None:
        """The time for whoever called the caller; None if that is a library."""
        if not self._places.owns(sys._getframe(2)):
            return None
        self._elapsed += TICK
        return self._start + self._elapsed

    def read(self, real: Callable[[], float], unit: int) -> float:
        now = self.now()
        if now is None:
            return real()
        return now if unit == 1 else int(now * unit)

    def from_seconds(self, real: Callable[[float | None], Any], seconds: float | None = None) -> Any:
        return real(self.now() if seconds is None else seconds)

    def from_fields(self, real: Callable[..., str], position: int, *args: Any) -> str:
        now = self.now() if len(args) == position else None
        return real(*args) if now is None else real(*args, time.localtime(now))

    def sleep(self, real: Callable[[float], None], seconds: float) -> None:
        if self._places.owns(sys._getframe(1)):
            self._elapsed += seconds
        real(seconds)


def _replace(name: str, stand_in: Callable[..., Any], *args: int) -> None:
    # Like the built-in that it replaces, a static method stays unbound when a class holds it.
    setattr(time, name, staticmethod(functools.partial(stand_in, getattr(time, name), *args)))


def _fix_datetime(clock: _Clock) -> None:
    """Changes the class itself: a subclass would break `isinstance`, pickles and pandas' C extensions."""
    (members,) = gc.get_referents(vars(datetime.datetime))
    real_now, real_utcnow = members["now"], members["utcnow"]

    def now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> Any:
        seconds = clock.now()
        return real_now(cls, tz) if seconds is None else cls.fromtimestamp(seconds, tz)

    def utcnow(cls: type[datetime.datetime]) -> Any:
        seconds = clock.now()
        return real_utcnow(cls) if seconds is None else cls.utcfromtimestamp(seconds)

    members.update(now=classmethod(now), utcnow=classmethod(utcnow))
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime.datetime))
