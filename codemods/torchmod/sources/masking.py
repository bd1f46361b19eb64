"""Makes code from before Python 3.7 parse, without moving a single character.

`async` was an ordinary name then, and `x.cuda(async=True)` was the way to copy without blocking.
"""

import re
from collections.abc import Iterable

from .lexing import COMMENT, STRING

MASKED_ASYNC = "asyn_"

_TOKEN = re.compile(
    rf"{COMMENT} | {STRING} | (?P<open>[(\[{{]) | (?P<close>[)\]}}]) | (?P<word>\basync\b)",
    re.VERBOSE | re.DOTALL,
)
_ASYNC_STATEMENT = re.compile(r"(?:[ \t\f]|\\(?:\r\n?|\n))++(?:def|for|with)\b")
_ASYNC_COMPREHENSION = re.compile(r"(?:[\s\\]|#[^\r\n]*+)++for\b")


def mask(text: str) -> str:
    """The text with `async` spelled `MASKED_ASYNC` wherever it is a name and not the keyword.

    That covers keyword arguments and parameters, and the uses of such a parameter.
    """
    if "async" not in text:
        return text
    masks = []
    brackets = 0
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "open":
            brackets += 1
        elif token.lastgroup == "close":
            brackets = max(brackets - 1, 0)
        elif token.lastgroup == "word":
            keyword = _ASYNC_COMPREHENSION if brackets else _ASYNC_STATEMENT
            if not keyword.match(text, token.end()):
                masks.append((token.start(), MASKED_ASYNC))
    return overwrite(text, masks)


def overwrite(text: str, masks: Iterable[tuple[int, str]]) -> str:
    """The text with each of these strings written over it from its offset. Of two that overlap, the first."""
    pieces = []
    copied = 0
    for offset, new in sorted(masks):
        if offset >= copied:
            pieces += [text[copied:offset], new]
            copied = offset + len(new)
    return "".join([*pieces, text[copied:]])


def blank(text: str) -> str:
    """Spaces in place of all but the line ends."""
    return re.sub(r"[^\r\n]", " ", text)
