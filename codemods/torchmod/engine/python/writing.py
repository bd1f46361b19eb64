"""Writes the fixes and ignore comments that the planner asks for into a Python file or a notebook."""

import ast
from collections.abc import Sequence
from functools import cache

from torchmod.analysis.devices.definitions import Definition
from torchmod.analysis.devices.naming import Names, name_definitions
from torchmod.analysis.program.scopes import Scope
from torchmod.engine.gc_and_stack import deep_stack_without_gc
from torchmod.engine.planner import FileRequest, WrittenFile
from torchmod.fixes import parts_of
from torchmod.sources.source import FILE_START, Located, Span
from torchmod.sources.suppressions import add_suppressions, find_suppressions
from .diagnostic import PythonDiagnostic


def write_file(request: FileRequest[PythonDiagnostic]) -> WrittenFile[PythonDiagnostic]:
    from torchmod.rewrite.files import rewrite_file  # This loads libcst, which `check` does without.

    file, facts = request.planned[0].file, request.planned[0].facts
    names = _device_names(request.planned)
    edits = [edit for diagnostic in request.to_fix for edit in diagnostic.edits]
    watched = [diagnostic.witness for diagnostic in request.planned]
    watched += [diagnostic.fault.node for diagnostic in (*request.to_silence, *request.unfixed)]
    target = "accelerator" if any(fixed.target != "cuda" for fixed in request.to_fix) else "cuda"
    draft = rewrite_file(file, edits, watched, facts, names, target)
    spans = {planned: span for planned in request.planned if (span := draft.span_of(planned.witness))}
    spans |= {planned: FILE_START for planned in request.planned if planned.is_conversion}
    lines = {left: span.line for left in request.unfixed if (span := draft.span_of(left.fault.node))}
    comments = [
        (span.line, diagnostic.finding.rule)
        for diagnostic in request.to_silence
        if (span := draft.span_of(diagnostic.fault.node))
    ]
    # A comment goes at the end of a line, so it moves nothing.
    text = add_suppressions(draft.text, comments) if comments else draft.text

    @cache
    @deep_stack_without_gc()
    def moved() -> dict[Span, Span]:
        # A bare call has the span of its statement, and comes after it here.
        nodes = [node for node in ast.walk(file.source.tree) if isinstance(node, Located)]
        marked = rewrite_file(file, edits, nodes, facts, names, target)
        return {Span.of(node): span for node in nodes if (span := marked.span_of(node))}

    suppressions = list(find_suppressions(text)) if lines else []
    return WrittenFile(file.source, text, spans, lines, suppressions, moved)


def _device_names(planned: Sequence[PythonDiagnostic]) -> Names:
    """They come from all the fixes of a file, so that every subset of those agrees on them."""
    users: dict[Definition, set[Scope]] = {}
    for diagnostic in planned:
        for edit in diagnostic.edits:
            for part in parts_of(edit):
                if isinstance(part, Definition):
                    users.setdefault(part, set()).add(diagnostic.file.scope_of[edit.node])
    return name_definitions(users, planned[0].facts.devices.definitions)
