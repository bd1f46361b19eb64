"""What the user's code, and an error in it, tell about the data that it expects."""

import ast
import contextlib
import functools
import linecache
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ...recording.user_frames import Places
from ...script import entries

PICTURE = r"\.?(png|jpe?g|JPE?G|PNG|bmp|ppm|pgm|tiff?|gif|webp)$"
_NEARBY_LINES, _MOST_LISTED = 40, 5000
_PLAIN = (ast.Name, ast.Attribute, ast.Constant, ast.Subscript, ast.Tuple, ast.Slice, ast.UnaryOp)
_TOO_FEW = (
    r"num_samples|empty|[Ff]ound 0|\b[Nn]o (\w+ )?(images|files|data)|by zero|StopIteration|at least one"
    r"|than population|low >= high|list index out of|out of bounds for \w+ 0|size 0|\b0 (elem|sample)"
    r"|UnboundLocal|NameError|negative dimension|must be (greater|non-neg)"
)


@dataclass(frozen=True)
class Line:
    """A running line of the user's code."""

    frame: FrameType
    number: int

    @property
    def module(self) -> ast.Module:
        return parsed(self.frame.f_code.co_filename)

    @functools.cached_property
    def around(self) -> list[Any]:
        """The statements that hold it, outermost first, after the module."""
        statements = (node for node in ast.walk(self.module) if isinstance(node, ast.stmt))
        return [self.module, *(node for node in statements if self._is_in([node]))]

    @property
    def statement(self) -> list[ast.AST]:
        """Its nodes; of an `if` or a `for`, only those of the head."""
        heads = (node for node in ast.iter_child_nodes(self.around[-1]) if not isinstance(node, ast.stmt))
        return [self.around[-1], *(node for head in heads for node in ast.walk(head))]

    @property
    def nearby(self) -> list[ast.AST]:
        """The nodes from here on in its function, and those of the module's functions that they call."""
        scope = next((node for node in self.around[::-1] if isinstance(node, ast.FunctionDef)), self.module)
        first = getattr(self.around[-1], "lineno", self.number)
        nodes = [node for node in ast.walk(scope) if 0 <= getattr(node, "lineno", -1) - first < _NEARBY_LINES]
        nodes.sort(key=lambda node: vars(node)["lineno"])
        called = set(map(callee, nodes))
        functions = (node for node in ast.walk(self.module) if isinstance(node, ast.FunctionDef))
        return nodes + [node for each in functions if each.name in called for node in ast.walk(each)]

    def value(self, node: ast.AST) -> Any:
        """Of an expression that calls nothing, such as `self.sizes[0]`; otherwise None."""
        if all(isinstance(part, _PLAIN) for part in ast.walk(node) if isinstance(part, ast.expr)):
            with contextlib.suppress(Exception):
                return eval(ast.unparse(node), self.frame.f_globals, dict(self.frame.f_locals))
        return None

    def values(self) -> list[Any]:
        return [self.value(node) for node in self.statement if isinstance(node, ast.expr)]

    def _is_in(self, block: list[ast.stmt]) -> bool:
        return block[0].lineno <= self.number <= (block[-1].end_lineno or 0)


class Failure:
    """How a fitting run ended. With no error, it ended without having trained."""

    def __init__(self, error: BaseException | None, places: Places) -> None:
        self.error, self.message = error, ""
        self.frames: list[FrameType] = []
        self.lines: list[Line] = []
        """Both are innermost first, and begin with those of the error that this one was raised for."""
        for each in filter(None, (error and error.__context__, error)):
            self.message += f"{type(each).__name__}: {each} ".replace(places.tree, "")
            for entry in reversed(entries(each.__traceback__)):
                self.frames.append(entry.tb_frame)
                self.lines += [Line(entry.tb_frame, entry.tb_lineno)] if places.owns(entry.tb_frame) else []

    def says(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.message)

    @property
    def is_complaint(self) -> bool:
        """The script checked something, and gave up."""
        checks = self.lines and isinstance(self.lines[0].around[-1], ast.Raise | ast.Assert)
        return self.error is None or isinstance(self.error, SystemExit) or bool(checks)

    @property
    def demands_equality(self) -> bool:
        nodes = self.cause.statement if self.is_complaint and self.cause else []
        return any(isinstance(node, ast.Eq | ast.NotEq) for node in nodes)

    @property
    def lacks_items(self) -> bool:
        return (self.is_complaint and self.mentions("len")) or bool(self.says(_TOO_FEW))

    def mentions(self, *names: str) -> bool:
        """Whether the failing line calls one of these, or has it as an attribute."""
        nodes = self.cause.statement if self.cause else []
        return any(getattr(node, "attr", callee(node)) in names for node in nodes)

    @functools.cached_property
    def cause(self) -> Line | None:
        """The failing line; for a `raise`, the test that led to it."""
        for line in self.lines[:1]:
            is_tested = isinstance(line.around[-1], ast.Raise) and isinstance(line.around[-2], ast.If)
            return Line(line.frame, line.around[-2].lineno) if is_tested else line
        return None

    @functools.cached_property
    def sizes(self) -> list[int]:
        """The numbers in its message that disagree: 5 and 3 for "expected [128, 5] but got [128, 3]"."""
        message = re.sub(r"(dimension|dim|index|axis|number|groups)[ =]\d+|(?<=\d)x", " ", self.message)
        found = [int(number) for number in re.findall(r"(?<![\w.])\d+(?!\w|\.\d)", message)]
        return [number for number in found if number > 0 and found.count(number) == 1]

    @functools.cached_property
    def numbers(self) -> list[int]:
        """Those, and the values in the failing line."""
        values = self.cause.values() if self.cause else []
        return list(dict.fromkeys(self.sizes + [each for each in values if type(each) is int and each > 0]))

    def passes_through(self, lines: list[Line]) -> bool:
        """Whether it arose in or below a call that was running at these lines."""
        return any(line.frame is other.frame for line in self.lines for other in lines)

    def known_words(self) -> list[str]:
        """After `classes[name]` or `classes.index(name)` failed: the names that `classes` has."""
        for line in self.lines[:1] if self.says("KeyError: '|not in (list|tuple)") else ():
            for node in line.statement:
                if isinstance(node, ast.Subscript) or getattr(node, "attr", "") == "index":
                    known = line.value(vars(node)["value"])
                    is_looked_up = not isinstance(getattr(node, "slice", None), ast.Constant)
                    if is_looked_up and isinstance(known, dict | list | tuple):
                        return [word for word in known if isinstance(word, str)][:10]
        return []

    def unknown_word(self) -> str:
        """After `ids["<pad>"]` failed, in a dict or a list of made-up words: that word."""
        lacking = self.says(r"KeyError: '([^\d'][^']*)'|'([^\d'][^']*)' is not in list")
        for known in self.lines[0].values() if lacking and self.lines else ():
            if lacking and isinstance(known, dict | list) and any(str(word).isdigit() for word in known):
                return lacking[1] or lacking[2]
        return ""

    def listed_pictures(self) -> dict[str, str]:
        """The pictures that the failing function knows by name, each with its class if a dict gives one."""
        for known in self.lines[0].frame.f_locals.values() if self.lines else ():
            names = list(known)[: _MOST_LISTED + 1] if type(known) in (dict, list, set, tuple) else []
            if 0 < len(names) <= _MOST_LISTED and all(_is_picture_name(name) for name in names):
                return {name: str(known[name]) if type(known) is dict else "" for name in sorted(names)}
        return {}


def _is_picture_name(name: object) -> bool:
    return isinstance(name, str) and re.search(rf"^[^/]+\.{PICTURE}", name) is not None


@functools.cache
def parsed(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return ast.Module([], [])


def stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def callee(node: ast.AST) -> str:
    """The last name of what a call calls: "split" for `line.strip().split()`."""
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", getattr(function, "id", "")))


def strings(nodes: list[ast.AST]) -> list[str]:
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
