"""Adds a statement to the body of a constructor."""

import re

from torchmod.cpp.faults import insert
from torchmod.cpp.parsing.syntax import Node
from torchmod.rewrite.draft import Draft, Splice

_STEP = re.compile(r"^([ \t]*)\S.*\{\s*\n\1([ \t]+)(?!public|private|protected)\S", re.MULTILINE)


def first_in(body: Node, statement: str) -> Splice:
    """Puts the statement after the registrations that open a body, in the body's own layout."""
    file, lines = body.file, body.file.source.lines
    at = body.start + 1
    for each in body.children:
        if not re.match(r"(?:this\s*->\s*)?register_module\b", each.code) or each.branches != body.branches:
            break
        at = each.end
    line = lines.position(at)[0]
    end = lines.start(line) + len(lines.line(line).rstrip("\r\n"))
    if file.code[at:end].strip() or any(start < end < stop for start, stop in file.masked.comments):
        return insert(at, f" {statement}")
    first = body.children[0].start if body.children else body.end - 1
    indent = re.split(r"[^ \t]", lines.line(lines.position(first)[0]))[0]
    if not body.children:
        step = _STEP.search(file.code)
        indent += step[2] if step else "  "
    return insert(end, Draft(lines.text, {}).newline(line) + indent + statement)
