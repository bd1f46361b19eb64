"""A text under revision, which keeps track of where marked ranges end up."""

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from torchmod.sources.reading import parse
from torchmod.sources.source import Lines, Range, Span


class EditError(Exception):
    """A fix cannot be written into the text; `node` is the expression at fault, if there is one."""

    def __init__(self, reason: str, node: ast.AST | None = None) -> None:
        super().__init__(reason)
        self.node = node


@dataclass(frozen=True)
class Splice:
    """Puts `text` in place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str = ""
    marks: Mapping[Hashable, Range] = field(default_factory=dict)
    """Where marks that were inside the old text are in the new."""


def insert(offset: int, text: str) -> Splice:
    return Splice(offset, offset, text)


@dataclass(frozen=True)
class Draft:
    """A text, and marks: ranges in it that follow their code through every splice.

    That is how a rewrite is found again in the new text, for an ignore comment or a probe of verification:

        draft = Draft("y = x.cuda()", {"call": (4, 12)})
        draft = draft.splice([Splice(0, 1, "out"), Splice(6, 12, "to(device)")])
        # draft.text is "out = x.to(device)", and draft.marks["call"] is (6, 18).

    A draft never changes; `splice` gives a new one.
    """

    text: str
    marks: Mapping[Hashable, Range]
    """A mark whose text is deleted is dropped."""

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.text)

    @cached_property
    def tree(self) -> ast.Module:
        try:
            return parse(self.text)
        except SyntaxError as error:
            raise EditError(f"the result would not parse ({error.msg}, line {error.lineno})") from None

    def span_of(self, key: Hashable) -> Span | None:
        """Where a mark is now; None if its text was deleted."""
        return self.lines.span(*self.marks[key]) if key in self.marks else None

    def before(self, offset: int) -> str:
        """The text from the start of the offset's line."""
        return self.text[self.lines.start(self.lines.line_at(offset)) : offset]

    def splice(self, splices: Iterable[Splice]) -> "Draft":
        """Insertions at one place keep their order."""
        ordered = sorted(splices, key=lambda splice: (splice.start, splice.end))
        if not ordered:
            return self
        pieces, done = [], 0
        for splice in ordered:
            if splice.start < done:
                raise EditError("two fixes overlap")
            pieces += [self.text[done : splice.start], splice.text]
            done = splice.end
        shifts = [0, *accumulate(len(splice.text) - (splice.end - splice.start) for splice in ordered)]
        starts, ends = [splice.start for splice in ordered], [splice.end for splice in ordered]
        marks: dict[Hashable, Range] = {}
        for key, (start, end) in self.marks.items():
            first, last = bisect_right(ends, start), bisect_left(starts, end)
            if not (first < len(ordered) and starts[first] <= start and end <= ends[first]):
                marks[key] = (start + shifts[first], end + shifts[last])
        for splice, shift in zip(ordered, shifts, strict=False):
            for key, (start, end) in splice.marks.items():
                marks[key] = (splice.start + shift + start, splice.start + shift + end)
        return Draft("".join([*pieces, self.text[done:]]), marks)
