"""Finds the user's frame among those of torch, the standard library and the runtime.

It lies here because the emulator loads on its own. The rest of the runtime uses it too.
"""

import functools
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Literal, NamedTuple

import torch

_RUNTIME = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class Line(NamedTuple):
    file: str
    number: int


def innermost_frame(is_wanted: Callable[[str], object]) -> FrameType | None:
    """The innermost running frame whose file name passes the test."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_wanted(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def user_line() -> Line | None:
    """The innermost line of the user's code, or failing that of an installed library that calls torch."""
    frame = innermost_frame(lambda file: owner_of(file) == "user")
    frame = frame or innermost_frame(lambda file: owner_of(file) == "library")
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame else None


@functools.cache
def owner_of(file: str) -> Literal["user", "library", "machinery"]:
    """A library is an installed package. Machinery is torch, the standard library and this runtime."""
    if file.startswith((_RUNTIME, _TORCH, "<frozen ")):
        return "machinery"
    if {"site-packages", "dist-packages"} & set(file.split(os.sep)):
        return "library"
    return "machinery" if file.startswith(_STANDARD_LIBRARY) else "user"
