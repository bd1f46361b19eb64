"""Makes one rewrite of a patch wrong, in the ways in which a migration goes wrong."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from torchmod import Finding, Patch, Rewrite
from torchmod.rewrite.patch import FilePatch
from torchmod.sources.source import Lines, Source, Span
from torchmod.verify.execution.probe_sites import code_of

Change = Callable[[str], str]

_DEVICE = r"[\w.()]*device\b"
KINDS = {
    "device": [
        (rf"\.to\({_DEVICE}", '.to("cpu"'),
        (rf"device={_DEVICE}", 'device="cpu"'),
        (rf"\.to\({_DEVICE}", '.to("cuda:1"'),
        (r"^(torch\.\w+\((?!.*device).*\))$", r"\1.cuda()"),
    ],
    "dtype": [
        (r"^(.*[)\w])$", r"\1.double()"),
        (r"^(.*[)\w])$", r"\1.long()"),
        (r"dtype=torch\.float32", "dtype=torch.float16"),
        (r"dtype=torch\.(long|int64)", "dtype=torch.float32"),
    ],
    "size for data": [
        (r"torch\.(as_)?tensor\(", "torch.zeros("),
        (r"torch\.(as_)?tensor\(((?:[^(),]|\([^()]*\)|\[[^]]*\])*)", r"torch.zeros(len(\2)"),
        (
            r"torch\.(?:empty|zeros|ones)\(((?:[\w.()\[\]]+, )*[\w.()\[\]]+)(?=, \w+=|\)$)",
            r"torch.tensor([\1]",
        ),
    ],
    "lost detach": [(r"\.detach\(\)", "")],
    "added detach": [(r"^(.*[)\w])$", r"\1.detach()")],
    "lost registration": [
        (r"(torch\.)?nn\.(Module|Parameter)List\(", "list("),
        (r"(torch\.)?nn\.(Module|Parameter)Dict\(", "dict("),
        (r"(torch\.)?nn\.Parameter\(", "("),
        (r"self\.register_buffer\((.*?)(, persistent=False)?\)$", r"setattr(self, \1)"),
    ],
}


def changes(patch: Patch, rewrite: Rewrite) -> Iterator[tuple[str, Change]]:
    """Each wrong form of the rewrite's new code, with its kind.

    The fault must be there with its group alone too: what a nested rewrite wrote is not this one's to spoil.
    """
    forms = code_of(rewrite, patch)[1], code_of(rewrite, patch.only([rewrite]))[1]
    for kind, substitutions in KINDS.items():
        for pattern, wrong in substitutions:

            def change(text: str, pattern: str = pattern, wrong: str = wrong) -> str:
                return re.sub(pattern, wrong, text, count=1)

            if all(change(code) != code for code in forms):
                yield kind, change


def tampered(patch: Patch, victim: Rewrite, change: Change) -> Patch:
    def render(chosen: frozenset[Rewrite]) -> tuple[FilePatch, ...]:
        return tuple(
            _changed(file, victim, change) if victim in chosen and file.spans.get(victim) else file
            for file in patch.render(chosen)
        )

    return replace(patch, files=render(frozenset(patch.rewrites)), render=render, replan=None)


def idle_patch(source: Source) -> Patch:
    """Rewrites that change nothing, one for each call that is a whole statement or an assigned value.

    What a migration has registered can be lost only by a later rewrite, and these stand for such.
    """
    calls = [node.value for node in ast.walk(source.tree) if isinstance(node, ast.Assign | ast.Expr)]
    rewrites = tuple(
        Rewrite(
            Finding("idle", source.path, call.lineno, call.col_offset + 1, "", "safe"), group, Span.of(call)
        )
        for group, call in enumerate(calls)
        if isinstance(call, ast.Call)
    )
    files = (FilePatch(source, source.text, {rewrite: rewrite.span for rewrite in rewrites}),)
    return Patch(rewrites, files, tuple(rewrite.finding for rewrite in rewrites), (), lambda _: files)


def _changed(file: FilePatch, victim: Rewrite, change: Change) -> FilePatch:
    lines = Lines(file.text)

    def offsets(span: Span) -> tuple[int, int]:
        return lines.offset(span.line, span.column), lines.offset(span.end_line, span.end_column)

    start, end = offsets(file.spans[victim])
    old, new = file.text[start:end], change(file.text[start:end])
    text = file.text[:start] + new + file.text[end:]
    same = next((index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(old))
    kept, growth = start + same, len(new) - len(old)

    def moved(span: Span) -> Span:
        first, last = offsets(span)
        if first <= start and end <= last:
            return Lines(text).span(first, last + growth)
        return Lines(text).span(first + growth * (first >= kept), last + growth * (last > kept))

    return replace(file, text=text, spans={r: span and moved(span) for r, span in file.spans.items()})
