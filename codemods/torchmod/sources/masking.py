"""Makes code from before Python 3.7 parse, without moving a single character.

`async` was an ordinary name then, and `x.cuda(async=True)` was the way to copy without blocking.
"""

import re

MASKED_ASYNC = "asyn_"

# `tokenize` would refuse fragments, and differs between Python versions on broken code.
_TOKEN = re.compile(
    r"""
      \#[^\r\n]*
    | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"
    | '''(?:[^'\\]++|\\.|'(?!''))*+'''
    | "(?:[^"\\\r\n]++|\\\r\n|\\.)*+"
    | '(?:[^'\\\r\n]++|\\\r\n|\\.)*+'
    | (?P<open>[(\[{])
    | (?P<close>[)\]}])
    | (?P<word>\basync\b)
    """,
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
    pieces = []
    copied = brackets = 0
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "open":
            brackets += 1
        elif token.lastgroup == "close":
            brackets = max(brackets - 1, 0)
        elif token.lastgroup == "word":
            keyword = _ASYNC_COMPREHENSION if brackets else _ASYNC_STATEMENT
            if not keyword.match(text, token.end()):
                pieces += [text[copied : token.start()], MASKED_ASYNC]
                copied = token.end()
    return "".join([*pieces, text[copied:]])
