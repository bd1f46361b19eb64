"""A script may log its own source. That copy changes with every patch, and is no result."""

from itertools import islice

from torchmod.rewrite.patch import Patch
from torchmod.runtime.protocol import Leaf
from torchmod.verify.execution.traces import Events

_SHORTEST_START = 200
"""A text that a value holds is recorded only in part. One this long that begins a source is a copy of it."""


def without_copies(events: Events, patch: Patch) -> Events:
    """Blanks each whole copy of a rewritten file, be it one message or one for each line."""
    messages = [_lines(event.leaves[0].text) for _, event in events]
    whole = text = "\n".join(line for lines in messages for line in lines)
    for file in patch.files:
        if source := "\n".join(_lines(file.text)):
            text = text.replace(source, "\n" * source.count("\n"))
    if text == whole:
        return events
    left = iter(text.split("\n"))
    kept = (Leaf("", "text", text="\n".join(islice(left, len(lines)))) for lines in messages)
    return [(at, event._replace(leaves=(leaf,))) for (at, event), leaf in zip(events, kept, strict=True)]


def without_held_copies(leaves: tuple[Leaf, ...], patch: Patch) -> tuple[Leaf, ...]:
    """Blanks each part of a value, such as a checkpoint, that is the text of a rewritten file."""

    def is_copy(text: str) -> bool:
        sources = (file.text.replace("\r\n", "\n") for file in patch.files)
        return any(text == s or (len(text) >= _SHORTEST_START and s.startswith(text)) for s in sources)

    return tuple(leaf._replace(text="") if leaf.text and is_copy(leaf.text) else leaf for leaf in leaves)


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]
