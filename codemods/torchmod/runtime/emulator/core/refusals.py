"""The one place where a broken rule is recorded, and on a strict device becomes an error."""

import re
import weakref

import torch

from .naming import describe
from .state import Mismatch, device_name, process, thread
from .tags import Tag, tag_of
from .user_line import user_line

# The line that `refuse` adds to torch's message.
ORIGIN = re.compile(r"^The (?P<tensor>\S+ tensor.*?) comes from (?P<file>.+):(?P<line>\d+)\.$", re.MULTILINE)

_reported: weakref.WeakSet[Tag] = weakref.WeakSet()


def refuse(message: str, tensor: torch.Tensor | None = None, error: type[Exception] = RuntimeError) -> None:
    """Raise what the GPU would raise about a tensor. A tolerant run returns from here, and carries on."""
    stray = None if tensor is None else tag_of(tensor)
    origin = stray.origin if stray else None
    if stray and not process.strict:
        # A mixed forward operation is mixed again in backward, which tells the user nothing new.
        if thread.in_engine and stray in _reported:
            return
        _reported.add(stray)
    file, line = user_line() or (None, None)
    origin_file, origin_line = origin or (None, None)
    mismatch = Mismatch(message, file, line, origin_file, origin_line)
    process.mismatches[mismatch] = None
    for listener in process.listeners:
        listener(mismatch, stray)
    if process.strict:
        if tensor is not None and stray and origin:
            subject = f"The {device_name(stray.device)} tensor{describe(tensor)}"
            message += f"\n{subject} comes from {origin.file}:{origin.number}."
        raise error(message)


def mixed_devices(one: int, other: int) -> str:
    return (
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"{device_name(one)} and {device_name(other)}!"
    )
