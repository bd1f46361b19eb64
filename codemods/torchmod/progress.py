"""Telling how far a long piece of work has come."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Takes the share of the work that is done, from 0 to 1."""


def silent(done: float) -> None:
    pass


def stage(progress: Progress, start: float, length: float) -> Progress:
    """The progress of one stretch of the work."""
    return silent if progress is silent else lambda done: progress(start + length * done)
