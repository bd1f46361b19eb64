"""Finds the user's line among the frames of torch, the standard library and the emulator."""

from __future__ import annotations

import functools
import os
import sys
from types import FrameType
from typing import NamedTuple

import torch

_RUNTIME = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class Line(NamedTuple):
    file: str
    number: int


def user_line() -> Line | None:
    """The innermost line of the user's code, or failing that of an installed library that calls torch."""
    library = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        owner = _owner(frame.f_code.co_filename)
        if owner == "user":
            return Line(frame.f_code.co_filename, frame.f_lineno)
        if owner == "library" and library is None:
            library = Line(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return library


@functools.cache
def _owner(file: str) -> str:
    if file.startswith((_RUNTIME, _TORCH, "<frozen ")):
        return "machinery"
    if {"site-packages", "dist-packages"} & set(file.split(os.sep)):
        return "library"
    return "machinery" if file.startswith(_STANDARD_LIBRARY) else "user"
