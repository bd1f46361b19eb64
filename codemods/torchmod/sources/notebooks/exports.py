"""A notebook that was saved as a script, as Colab does it: the `!pip install` lines are still there."""

import re
from dataclasses import dataclass

from torchmod.sources.parsing import Parsed, parse_code
from torchmod.sources.source import Source
from .magics import MaskedCell, mask_lines, reveal_commands

_COMMAND_LINE = re.compile(r"(?:^|\r)[ \t]*(?:\w+ *= *)?(?:! *[\w./~$]|%[a-z])", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Export(Source):
    """Only IPython can run it as it is."""

    def runnable(self, text: str) -> str:
        return mask_commands(text).text


def mask_commands(text: str) -> MaskedCell:
    """Plain Python comes back as it is."""
    return mask_lines(text, timers=False) if _COMMAND_LINE.search(text) else MaskedCell(text, [])


def parse_script(text: str, *, python2: bool = True) -> Parsed:
    """Raises `SyntaxError`."""
    try:
        return parse_code(text, python2=python2)
    except SyntaxError:
        if not (masked := mask_commands(text)).commands:
            raise
    parsed = parse_code(masked.text, python2=python2)
    reveal_commands(parsed.tree, text, masked.commands)
    return Parsed(parsed.tree, parsed.is_python2, has_commands=True)
