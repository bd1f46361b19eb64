"""`// torchmod: ignore[rule]` and `// torchmod: ignore-file`: reading them, and adding one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from torchmod.rewrite.draft import Splice, insert
from torchmod.sources.suppressions import Suppression, read_directive
from .parsing.syntax import File, Node

_DIRECTIVE = re.compile(r"(?://|/\*)\s*torchmod\s*:\s*(.*?)\s*(?:\*/|(?=//)|$)", re.DOTALL)
_SIMPLE = ("declaration", "field_initializer", "expression_statement", "return_statement")


def find_suppressions(file: File) -> Iterator[Suppression]:
    """A comment covers the statement that it is in or after; on a line of its own, the one below."""
    text, lines = file.source.text, file.source.lines
    for start, end in file.masked.comments:
        line = lines.line_at(start)
        before = file.code[lines.start(line) : start]
        for directive in _DIRECTIVE.finditer(text[start:end]):
            if before.strip():
                at = start - len(before.lstrip())
            elif directive.start() == 0:
                at = len(file.code) - len(file.code[end:].lstrip())
            else:
                continue
            found = read_directive(directive[1], line, _covered(file, at))
            yield Suppression(line, range(0), ()) if found.lines is None and before.strip() else found


def ignore_comments(wanted: Iterable[tuple[Node, str]]) -> Iterator[Splice]:
    """A comment that silences each rule, at the end of the line on which its node starts."""
    rules: defaultdict[tuple[File, int], set[str]] = defaultdict(set)
    for node, rule in wanted:
        rules[node.file, node.span.line].add(rule)
    for (file, line), names in rules.items():
        lines = file.source.lines
        end = lines.start(line) + len(lines.line(line).rstrip().removesuffix("\\").rstrip())
        comment = f"torchmod: ignore[{', '.join(sorted(names))}]"
        # A comment that goes on in the next line would swallow the new one, and a backslash extend it.
        opened = next((a for a, b in file.masked.comments if a < end and b > lines.start(line + 1)), None)
        if opened is None and not lines.line(line).rstrip().endswith("\\"):
            yield insert(end, f"  // {comment}")
        else:
            yield insert(end if opened is None else opened, f" /* {comment} */ ")


def _covered(file: File, offset: int) -> range:
    """The lines of a simple statement or of an entry in an initialiser list; of a larger one, that line."""
    node, lines = file.at(offset, offset + 1), file.source.lines
    whole = node.inside("field_initializer") or node.statement
    if not whole.kind.endswith(_SIMPLE) or any(whole.find("compound_statement", "field_declaration_list")):
        return range(lines.line_at(offset), lines.line_at(offset) + 1)
    return range(lines.line_at(whole.start), lines.line_at(whole.end - 1) + 1)
