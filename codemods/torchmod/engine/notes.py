"""What to tell the user about a file besides its findings."""

from collections.abc import Iterator, Sequence

from torchmod.errors import unknown
from torchmod.findings import Note
from torchmod.rules.registry import all_rules
from torchmod.sources.notebooks.exports import Export, mask_commands
from torchmod.sources.notebooks.magics import hides_pytorch
from torchmod.sources.notebooks.notebook import Notebook
from torchmod.sources.source import Source
from torchmod.sources.suppressions import Suppression

_UNREAD = "PyTorch code after a `%` magic or `>>>` is not checked; move it to a plain cell or a .py file"
_UNREAD_LINE = "PyTorch code after a `%` magic is not checked; move it to a line of its own"
_BROKEN = "this cell is not valid Python, so it is not checked"
_MALFORMED = (
    "this comment silences nothing; write `{sign} torchmod: ignore[rule]` on or directly above a statement, "
    "or `{sign} torchmod: ignore-file` on a line of its own"
)


def notes_on(source: Source, suppressions: Sequence[Suppression], *, comment_sign: str) -> Iterator[Note]:
    """A file that is ignored as a whole gets none."""
    if any(comment.lines is None and comment.rules is None for comment in suppressions):
        return
    if isinstance(source, Notebook):
        yield from (Note(source.path, _UNREAD, 1, cell) for cell in source.unread)
        for error in source.broken:
            yield Note(source.path, f"{_BROKEN} ({error.message})", error.line, error.cell)
    if isinstance(source, Export):
        for start, end in mask_commands(source.text).commands:
            if hides_pytorch(source.text[start:end]):
                yield Note(source.path, _UNREAD_LINE, source.lines.line_at(start))
    names = [rule.name for rule in all_rules()]
    for comment in suppressions:
        cell, line = source.locate(comment.line)
        if comment.rules == ():
            yield Note(source.path, _MALFORMED.format(sign=comment_sign), line, cell)
        for name in comment.rules or ():
            if name not in names:
                yield Note(source.path, unknown("rule", name, names), line, cell)
