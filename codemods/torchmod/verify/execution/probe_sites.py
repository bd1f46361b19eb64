"""Where the probes go, so that the same value is read before and after a rewrite."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from torchmod.rewrite.patch import FilePatch, Patch, Rewrite
from torchmod.runtime.protocol import Place, Range
from torchmod.runtime.recording.instrument import contains
from torchmod.sources.source import LINE_END, Lines, Span


def probe_spans(file: FilePatch, rewritten: FilePatch) -> Iterator[tuple[Rewrite, Span]]:
    """The span of each rewrite in `file`, to be compared with its span in `rewritten`.

    Nested rewrites can merge into one expression, as in `Variable(torch.ones(2).cuda(), requires_grad=True)`.
    That expression stands for the outermost of them, so the inner ones are probed there too.
    """
    merged: dict[Span | None, list[Span]] = defaultdict(list)
    for rewrite, span in file.spans.items():
        if span and (new := rewritten.spans.get(rewrite)):
            merged[new].append(span)
    for rewrite, span in file.spans.items():
        if span:
            for other in merged[rewritten.spans.get(rewrite)]:
                if contains(extent(other), extent(span)):
                    span = other
            yield rewrite, span


def extent(span: Span) -> Range:
    return span.line, span.column, span.end_line, span.end_column


def file_of(patch: Patch, path: str | Path) -> FilePatch | None:
    return next((file for file in patch.files if file.source.path.resolve() == Path(path).resolve()), None)


def code_at(text: str, span: Range) -> str:
    lines = Lines(text)
    return text[lines.offset(*span[:2]) : lines.offset(*span[2:])]


def code_of(rewrite: Rewrite, patch: Patch) -> tuple[str, str]:
    """The text of a rewrite, before and after."""
    file = next(file for file in patch.files if rewrite in file.spans)
    new = file.spans[rewrite]
    return code_at(file.source.text, extent(rewrite.span)), code_at(file.text, extent(new)) if new else ""


def original_lines(place: Place, patch: Patch) -> list[Place]:
    """The line on disk that a line of the patched text came from; several, likeliest first, if unsure."""
    file = file_of(patch, place.path)
    if file is None or file.text == file.source.text:
        return [place]
    # Blank lines are left out: those around an added line would pair up with unrelated ones.
    before, after = (
        [(number, line.strip()) for number, line in enumerate(LINE_END.split(text), 1) if line.strip()]
        for text in (file.source.text, file.text)
    )
    index = bisect_left(after, (place.line, ""))
    matcher = SequenceMatcher(None, [line for _, line in before], [line for _, line in after], False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        if new_start <= index < new_end:
            if end - start == new_end - new_start:
                return [Place(place.path, before[start + index - new_start][0])]
            # An added line is told as the one that follows it.
            lines = before[start:end] or before[start : start + 1] or before[-1:]
            lines.sort(key=lambda line: -SequenceMatcher(None, line[1], after[index][1]).ratio())
            return [Place(place.path, number) for number, _ in lines]
    return [place]
