"""Breadth-first search."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def reached_from(starts: Iterable[N], following: Callable[[N], Iterable[N]]) -> list[N]:
    """The starts, and then all that they lead to, each once."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for other in following(node):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found
