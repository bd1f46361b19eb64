"""Keeps continuation lines aligned with their bracket when an edit has shifted that bracket."""

from torchmod.sources.source import LINE_END
from .tokens import continuations


def realign(old: str, new: str) -> list[tuple[int, int, str]]:
    """The indents to replace in `new`, as offsets and text. Both texts are one statement's whole lines."""
    old_lines, new_lines = LINE_END.split(old), LINE_END.split(new)
    if len(old_lines) == 1 or len(old_lines) != len(new_lines) or "\t" in old:
        return []
    before, after = continuations(old), continuations(new)
    starts = [0, *(match.end() for match in LINE_END.finditer(new))]
    changes: list[tuple[int, int, str]] = []
    for number, brackets in before.items():
        old_line, line = old_lines[number - 1], new_lines[number - 1]
        indent = len(line) - len(line.lstrip(" "))
        if indent != brackets[-1] or indent != len(old_line) - len(old_line.lstrip(" ")):
            continue
        # A line may hold the bracket for the next, so each is measured after those above have moved.
        column = (continuations("\n".join(new_lines)) if changes else after).get(number, [-1])[-1]
        if column not in (-1, indent):
            new_lines[number - 1] = " " * column + line[indent:]
            changes.append((starts[number - 1], starts[number - 1] + indent, " " * column))
    return changes
