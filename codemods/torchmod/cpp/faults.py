"""What a C++ rule reports."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from torchmod.findings import FixSafety
from torchmod.rewrite.draft import Splice, insert
from .parsing.syntax import Node

GARBLED = "the code around it cannot be parsed, perhaps due to a macro; change it by hand"


@dataclass(frozen=True, eq=False)
class Fault:
    node: Node
    message: str
    edits: tuple[Splice, ...] = ()
    """In the file of `node`. There are none if it has no fix."""
    is_safe: bool = True
    group: Hashable = None
    """Fixes that share one are made together or not at all."""
    effect: str | None = None
    include: Splice | None = None
    """An `#include` that the fix needs, which is added once however many need it."""
    declaration: Node | None = None
    """Another place at which an ignore comment silences it."""

    @property
    def safety(self) -> FixSafety | None:
        if not self.edits:
            return None
        return "safe" if self.is_safe else "unsafe"

    def unsafe_if(self, doubt: str | None) -> "Fault":
        """Given a reason to doubt a safe fix, makes it unsafe and says why."""
        if not doubt or self.safety != "safe":
            return self
        return replace(self, message=f"{self.message}; {doubt}", is_safe=False)

    def unfixed_if(self, obstacle: str | None) -> "Fault":
        """Given an obstacle, drops the fix and says why."""
        if not obstacle:
            return self
        return replace(self, message=f"{self.message}; not fixed, because {obstacle}", edits=(), include=None)


def wrap(start: int, end: int, before: str, after: str) -> tuple[Splice, ...]:
    return insert(start, before), insert(end, after)
