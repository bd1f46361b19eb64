"""`# torchmod: ignore[rule]` and `# torchmod: ignore-file`: reading them, and adding one."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .lexing import Token, code_tokens, logical_lines
from .notebooks.cells import has_cells, runnable_cells
from .notebooks.exports import mask_commands
from .source import Lines

# After a quote it is prose about such a comment.
_OPENING = r"""(?<![`'"])#\s*torchmod\s*:\s*"""
_DIRECTIVE = re.compile(rf"{_OPENING}(?P<rest>[^#]*)")
# Without brackets only a reason after a dash may follow: `ignore variable` must not silence every rule.
_IGNORE = re.compile(r"ignore(?P<file>-file)?\s*(?:\[(?P<rules>[^\]]*)\].*|-+\s.*|)")


@dataclass(frozen=True)
class Suppression:
    line: int
    """That of the comment."""
    lines: range | None
    """What it covers: a statement, or with None the file."""
    rules: tuple[str, ...] | None
    """None is every rule. A comment that cannot be understood has no rule."""

    def silences(self, rule: str, line: int) -> bool:
        return (self.lines is None or line in self.lines) and (self.rules is None or rule in self.rules)


def find_suppressions(text: str) -> Iterator[Suppression]:
    """A comment covers the statement that it is in, or the one below the run of comments that it is in."""
    if not re.search(r"torchmod\s*:", text):
        return
    lines = Lines(_as_python(text))
    pending: list[Token] = []
    for start, tokens in logical_lines(lines.text):
        comments = [token for token in tokens if token.lastgroup == "comment"]
        pending += comments
        if code_tokens(tokens) or not comments or tokens[-1].end() == len(lines.text):
            covered = range(lines.line_at(start), lines.line_at(tokens[-1].start()) + 1)
            for comment in pending:
                yield from _in_comment(comment, covered, lines)
            pending = []


def first_suppression(text: str, line: int) -> int | None:
    """The line of the first ignore comment that covers the statement on this line."""
    return next((found.line for found in find_suppressions(text) if line in (found.lines or ())), None)


def _in_comment(comment: Token, covered: range, lines: Lines) -> Iterator[Suppression]:
    line = lines.line_at(comment.start())
    # On a line of its own, anything before the directive is prose or code that is commented out.
    if not lines.text[lines.start(line) : comment.start()].strip() and not _DIRECTIVE.match(comment[0]):
        return
    ends_body = line < covered.start and _depth(lines.line(line)) > _depth(lines.line(covered.start))
    for directive in _DIRECTIVE.finditer(comment[0]):
        found = read_directive(directive["rest"].strip(), line, covered)
        is_misplaced = directive.start() > 0 if found.lines is None else ends_body
        yield Suppression(line, range(0), ()) if is_misplaced else found


def _depth(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs())


def read_directive(directive: str, line: int, covered: range) -> Suppression:
    if not (ignore := _IGNORE.fullmatch(directive)):
        return Suppression(line, covered, ())
    rules = None if ignore["rules"] is None else tuple(ignore["rules"].replace(",", " ").split())
    return Suppression(line, None if ignore["file"] else covered, rules)


def add_suppressions(text: str, wanted: Iterable[tuple[int, str]]) -> str:
    """The text with a comment that silences each rule, at the end of the statement on its line."""
    python, lines = Lines(_as_python(text)), Lines(text)
    logical = list(logical_lines(python.text))
    rules: defaultdict[int, set[str]] = defaultdict(set)
    for line, rule in wanted:
        rules[bisect_right(logical, python.start(line), key=lambda pair: pair[0]) - 1].add(rule)
    for index in sorted(rules, reverse=True):
        *_, last, end = logical[index][1]
        number = python.line_at(end.start())
        old = lines.line(number).rstrip("\r\n")
        own = re.search(rf"{_OPENING}ignore\s*\[([^\]]*)\]", last[0])
        if own and last.lastgroup == "comment":
            names = sorted({*own[1].replace(",", " ").split(), *rules[index]})
            new = f"# torchmod: ignore[{', '.join(names)}]".join(old.rsplit(own[0], 1))
        else:
            new = f"{old.rstrip()}  # torchmod: ignore[{', '.join(sorted(rules[index]))}]"
        text = text[: lines.start(number)] + new + text[lines.start(number) + len(old) :]
    return text


def _as_python(text: str) -> str:
    """A quote or a bracket in a shell command opens nothing."""
    return runnable_cells(text) if has_cells(text) else mask_commands(text).text
