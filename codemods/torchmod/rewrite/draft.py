"""A text under revision, which keeps track of where marked ranges end up."""

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from torchmod.sources.reading import parse
from torchmod.sources.source import LINE_END, Lines, Span

Range = tuple[int, int]


class EditError(Exception):
    """A fix cannot be written into the text; `node` is the expression at fault, if there is one."""

    def __init__(self, reason: str, node: ast.AST | None = None) -> None:
        super().__init__(reason)
        self.node = node


@dataclass(frozen=True)
class Splice:
    start: int
    end: int
    text: str = ""
    marks: Mapping[Hashable, Range] = field(default_factory=dict)
    """Where marks that were inside the old text are in the new."""


@dataclass(frozen=True)
class Draft:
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

    def newline(self, line: int) -> str:
        """The line end to use next to this line."""
        found = LINE_END.search(self.lines.line(line)) or LINE_END.search(self.text)
        return found.group() if found else "\n"

    def before(self, offset: int) -> str:
        """The text from the start of the offset's line."""
        return self.text[self.lines.start(self.lines.position(offset)[0]) : offset]

    def splice(self, splices: Iterable[Splice]) -> "Draft":
        """Insertions at one place keep their order."""
        ordered = sorted(splices, key=lambda each: (each.start, each.end))
        if not ordered:
            return self
        pieces, done = [], 0
        for each in ordered:
            if each.start < done:
                raise EditError("two fixes overlap")
            pieces += [self.text[done : each.start], each.text]
            done = each.end
        shifts = [0, *accumulate(len(each.text) - (each.end - each.start) for each in ordered)]
        starts, ends = [each.start for each in ordered], [each.end for each in ordered]
        marks: dict[Hashable, Range] = {}
        for key, (start, end) in self.marks.items():
            first, last = bisect_right(ends, start), bisect_left(starts, end)
            if not (first < len(ordered) and starts[first] <= start and end <= ends[first]):
                marks[key] = (start + shifts[first], end + shifts[last])
        for each, shift in zip(ordered, shifts, strict=False):
            marks |= {
                key: (each.start + shift + a, each.start + shift + b) for key, (a, b) in each.marks.items()
            }
        return Draft("".join([*pieces, self.text[done:]]), marks)
