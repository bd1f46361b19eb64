"""What only the tokens of a text tell: its comments, and the brackets that each line continues."""

import io
import re
import tokenize
from collections import Counter
from collections.abc import Iterator

from torchmod.sources.lexing import COMMENT, STRING

_COMMENTS = re.compile(rf"({COMMENT}) | {STRING}", re.VERBOSE | re.DOTALL)


def tokens(text: str) -> Iterator[tokenize.TokenInfo]:
    """The tokens of a text, or of as much of a fragment as makes sense. Columns count characters."""
    try:
        yield from tokenize.generate_tokens(io.StringIO(re.sub(r"\r\n?", "\n", text)).readline)
    except (tokenize.TokenError, SyntaxError):
        return


def comments(text: str) -> list[str]:
    if "#" not in text:
        return []
    return [token.string.rstrip() for token in tokens(text) if token.type == tokenize.COMMENT]


def loses_comments(old: str, new: str) -> bool:
    """A rough scan clears nearly every file, at a tenth of the cost of its tokens."""
    if _rough_comments(old) <= _rough_comments(new):
        return False
    return bool(Counter(comments(old)) - Counter(comments(new)))


def _rough_comments(text: str) -> Counter[str]:
    return Counter(filter(None, _COMMENTS.findall(text)))


def depth_after(text: str) -> int:
    """How many brackets are still open at the end of a fragment."""
    operators = [token.string for token in tokens(text) if token.type == tokenize.OP]
    return sum(operator in "([{" for operator in operators) - sum(operator in ")]}" for operator in operators)


def continuations(text: str) -> dict[int, list[int]]:
    """For each line that begins inside brackets, the columns just after those brackets, innermost last.

    A bracket that ends its line has a hanging indent, with which nothing is aligned: it counts as -1.
    """
    found: dict[int, list[int]] = {}
    opened: list[tuple[int, int]] = []
    previous = None
    for token in tokens(text):
        if previous and previous.type == tokenize.NL and opened and token.type != tokenize.NL:
            found[token.start[0]] = [column for _, column in opened]
        ends_line = token.type in (tokenize.NL, tokenize.COMMENT)
        if ends_line and opened and previous and previous.end == opened[-1]:
            opened[-1] = (token.start[0], -1)
        if token.type == tokenize.OP and token.string in "([{":
            opened.append(token.end)
        elif token.type == tokenize.OP and token.string in ")]}" and opened:
            opened.pop()
        previous = token
    return found
