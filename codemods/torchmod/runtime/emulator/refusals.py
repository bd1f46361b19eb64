"""The one place where a broken rule becomes an error (strict) or a record (tolerant)."""

from __future__ import annotations

from .origins import Line, user_line
from .state import Mismatch, device_name, process, thread
from .tags import Tag


def refuse(message: str, stray: Tag | None = None, error: type[Exception] = RuntimeError) -> None:
    """Raise what CUDA would raise. In a tolerant run this returns, and the caller carries on."""
    origin = stray.origin if stray else None
    if process.strict:
        if stray and origin:
            message += f"\nThe {device_name(stray.device)} tensor comes from {origin.file}:{origin.number}."
        raise error(message)
    if not _is_knock_on(origin):
        process.mismatches[Mismatch(message, *(user_line() or (None, None)), *(origin or (None, None)))] = (
            None
        )


def _is_knock_on(origin: Line | None) -> bool:
    # A mixed forward operation is mixed again in backward, which tells the user nothing new.
    return (
        thread.in_engine
        and origin is not None
        and any((known.origin_file, known.origin_line) == origin for known in list(process.mismatches))
    )


def mixed_devices(one: int, other: int) -> str:
    return (
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"{device_name(one)} and {device_name(other)}!"
    )
