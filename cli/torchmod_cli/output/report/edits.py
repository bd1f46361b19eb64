"""A file's diff, cut into edits, each with the rewrites that made it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from pathlib import Path

from torchmod import Rewrite
from torchmod.rewrite.patch import FilePatch
from torchmod_cli.output.change_text import cell_lines, line_pairs
from torchmod_cli.output.explanations import explanations
from .content import Content, Item

_CONTEXT = 2


@dataclass(frozen=True)
class Line:
    sign: str
    number: int | None
    """In the file as it was; an added line has none."""
    text: str
    twin: str | None = None
    """The line that it became, or came from."""


@dataclass
class Edit:
    cell: int
    """0 outside a notebook."""
    changed: range
    """The old lines, from 1. For an insertion it is empty, and starts at the line that follows."""
    opens_hunk: bool
    lines: list[Line]
    items: list[Item] = field(default_factory=list)
    """None for what comes with other edits, such as an import."""

    @property
    def explanations(self) -> list[str]:
        rules = {item.finding.rule for item in self.items}
        old, new = ("\n".join(line.text for line in self.lines if line.sign == sign) for sign in "-+")
        return explanations(rules.pop() if len(rules) == 1 else "", old, new)


def edits_by_file(content: Content) -> dict[Path, list[Edit]]:
    rewrites: dict[Path, list[Rewrite]] = {}
    for rewrite in content.patch.rewrites:
        rewrites.setdefault(rewrite.finding.path, []).append(rewrite)
    found = {}
    for file in sorted(content.patch.changed, key=lambda file: file.source.path):
        if not (edits := list(_edits(file))):
            continue
        by_line = {(edit.cell, line): edit for edit in edits for line in edit.changed}
        for rewrite in rewrites.get(file.source.path, ()):
            finding, cell = rewrite.finding, rewrite.finding.cell or 0
            own = (by_line.get((cell, line)) for line in range(finding.line, finding.excerpt.end_line + 1))
            edit = next(filter(None, own), None) or _nearest(edits, cell, finding.line)
            edit.items.append(content.item(rewrite))
        found[file.source.path] = edits
    return found


def _nearest(edits: Sequence[Edit], cell: int, line: int) -> Edit:
    """A fix may change another line than that of its finding."""

    def distance(edit: Edit) -> tuple[int, float]:
        first, last = edit.changed.start - 0.5, edit.changed.stop - 0.5
        return abs(edit.cell - cell), min(abs(first - line), abs(last - line))

    return min(edits, key=distance)


def _edits(file: FilePatch) -> Iterator[Edit]:
    before, after = cell_lines(file.source, file.source.text), cell_lines(file.source, file.text)
    for cell, old in before.items():
        new = after[cell]
        for hunk in SequenceMatcher(None, old, new, False).get_grouped_opcodes(_CONTEXT):
            edits: list[Edit] = []
            context: list[Line] = []
            for tag, first, last, start, end in hunk:
                if tag == "equal":
                    context = [Line(" ", index + 1, old[index]) for index in range(first, last)]
                    continue
                for were, are, has_twin in _blocks(old, range(first, last), new, range(start, end)):
                    removed = [Line("-", index + 1, old[index]) for index in were]
                    added = [Line("+", None, new[index]) for index in are]
                    if has_twin:
                        removed[0], added[0] = (
                            replace(removed[0], twin=added[0].text),
                            replace(added[0], twin=removed[0].text),
                        )
                    changed = range(were.start + 1, were.stop + 1)
                    edits.append(Edit(cell, changed, not edits, [*context, *removed, *added]))
                    context = []
            edits[-1].lines += context
            yield from edits


def _blocks(old: list[str], were: range, new: list[str], are: range) -> Iterator[tuple[range, range, bool]]:
    """Each line that has a twin is an edit of its own, so that its reason can stand beside it."""
    first, start = were.start, are.start
    for was, now in [*sorted(line_pairs(old, were, new, are)), (were.stop, are.stop)]:
        if first < was or start < now:
            yield range(first, was), range(start, now), False
        if was < were.stop:
            yield range(was, was + 1), range(now, now + 1), True
        first, start = was + 1, now + 1
