"""Splits text into logical lines of tokens, whatever dialect of Python it is in.

`tokenize` would refuse fragments and Python 2, and differs between Python versions on broken code.
"""

import re
from collections.abc import Iterator
from itertools import islice

Token = re.Match[str]
"""Its `lastgroup` is its kind: comment, string, word, open, close, end or other."""

COMMENT = r"\#[^\r\n]*"
# A string that is never closed takes the rest of its line or file, which is then not scanned again.
STRING = r"""
      \"\"\"(?:[^"\\]++|\\.|"(?!""))*+(?:\"\"\")?
    | '''(?:[^'\\]++|\\.|'(?!''))*+(?:''')?
    | "(?:[^"\\\r\n]++|\\\r\n|\\.)*+"?
    | '(?:[^'\\\r\n]++|\\\r\n|\\.)*+'?
"""
_TOKEN = re.compile(
    rf"""
      (?P<comment>{COMMENT})
    | (?P<string>[bBfFrRtTuU]{{0,2}}(?:{STRING}))
    | (?P<word>(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?\w*+|\w++)
    | (?P<open>[(\[{{])
    | (?P<close>[)\]}}])
    | (?P<joint>\\(?:\r\n?|\n))
    | (?P<end>\r\n?|\n|\Z)
    | (?P<other><>|>>|\S)
    """,
    re.VERBOSE | re.DOTALL,
)


def logical_line(text: str, start: int) -> list[Token]:
    """The tokens from here to the end of the statement's last line. The last one is that line end."""
    tokens = []
    depth = 0
    for token in _TOKEN.finditer(text, start):
        kind = token.lastgroup
        depth += (kind == "open") - (kind == "close")
        if kind == "end" and (depth <= 0 or not token[0]):
            break
        if kind not in ("end", "joint"):
            tokens.append(token)
    return [*tokens, token]


def logical_lines(text: str) -> Iterator[tuple[int, list[Token]]]:
    """Where each logical line starts, and its tokens. A blank line or a lone comment is one too."""
    start = 0
    while start < len(text):
        tokens = logical_line(text, start)
        yield start, tokens
        start = tokens[-1].end()


def has_more_tokens(text: str, limit: int) -> bool:
    return len(text) > limit and next(islice(_TOKEN.finditer(text), limit, None), None) is not None


def code_tokens(tokens: list[Token]) -> list[Token]:
    return [token for token in tokens if token.lastgroup not in ("comment", "end")]


def nesting(tokens: list[Token]) -> Iterator[tuple[Token, int]]:
    """Each token with the number of brackets around it. A bracket is not inside itself."""
    depth = 0
    for token in tokens:
        depth -= token.lastgroup == "close"
        yield token, depth
        depth += token.lastgroup == "open"
