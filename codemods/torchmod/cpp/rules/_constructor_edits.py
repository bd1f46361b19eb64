"""Adds a statement to the body of a constructor."""

import re

from torchmod.cpp.parsing.syntax import Node
from torchmod.rewrite.draft import Splice, insert

_STEP = re.compile(r"^([ \t]*)\S.*\{\s*\n\1([ \t]+)(?!public|private|protected)\S", re.MULTILINE)


def first_in(body: Node, statement: str) -> Splice:
    """Puts the statement after the registrations that open a body, in the body's own layout."""
    file, lines = body.file, body.file.source.lines
    at = body.start + 1
    for child in body.children:
        if not re.match(r"(?:this\s*->\s*)?register_module\b", child.code) or child.branches != body.branches:
            break
        at = child.end
    line = lines.line_at(at)
    end = lines.start(line) + len(lines.line(line).rstrip("\r\n"))
    if file.code[at:end].strip() or any(start < end < stop for start, stop in file.masked.comments):
        return insert(at, f" {statement}")
    first = body.children[0].start if body.children else body.end - 1
    indent = re.split(r"[^ \t]", lines.line(lines.line_at(first)))[0]
    if not body.children:
        step = _STEP.search(file.code)
        indent += step[2] if step else "  "
    return insert(end, lines.newline(line) + indent + statement)
