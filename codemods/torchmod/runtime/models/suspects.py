"""Which of a guess's values an error may be about: those whose names flow into the line that failed."""

import ast
import functools
import linecache
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from .attempts import Line
from .terms import KeyPath

FAR = 99


@dataclass(frozen=True)
class _Flow:
    statements: Mapping[int, ast.AST]
    """The innermost statement or condition at each line."""
    sources: Mapping[str, set[str]]
    """For each name that is assigned anywhere in the file, the names that it is made from."""
    compared: Mapping[str, list[str]]
    """For each name, the code of the constants that it is compared with."""


class Suspects:
    def __init__(self, frames: Sequence[Line]) -> None:
        self._flows = [_flow(file) for file in dict.fromkeys(file for file, _ in frames)]
        self._distances: dict[str, int] = {}
        for depth, (file, line) in enumerate(frames):
            statement = _flow(file).statements.get(line)
            self._spread(set(_names(statement)) if statement else set(), depth)

    def distance(self, keys: KeyPath) -> int:
        """In assignments and calls. Arguments that have no name are never far."""
        named = [key for key in keys[1:] if not key.startswith("*")]
        return self._distances.get(named[-1], FAR) if named else 1

    def constants(self, keys: KeyPath) -> list[str]:
        return [constant for flow in self._flows for constant in flow.compared.get(keys[-1], ())]

    def _spread(self, names: set[str], distance: int) -> None:
        while names := {name for name in names if distance < self._distances.get(name, FAR)}:
            self._distances |= dict.fromkeys(names, distance)
            names = {made for flow in self._flows for name in names for made in flow.sources.get(name, ())}
            distance += 1


def _names(node: ast.AST) -> Iterator[str]:
    """Variables, attributes and string keys, all by their spelling: a wrong suspect only costs a try."""
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and part.id != "self":
            yield part.id
        elif isinstance(part, ast.Attribute):
            yield part.attr
        elif isinstance(part, ast.Constant) and isinstance(part.value, str):
            yield part.value


@functools.cache
def _flow(file: str) -> _Flow:
    statements: dict[int, ast.AST] = {}
    sources: dict[str, set[str]] = defaultdict(set)
    compared: dict[str, list[str]] = defaultdict(list)
    text = "".join(linecache.getlines(file))
    try:
        tree = ast.parse(re.sub(r"\basync(?=\s*=)", "asyn_", text))
    except SyntaxError:
        return _Flow({}, {}, {})
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt):
            head = getattr(node, "test", None) or getattr(node, "iter", None) or node
            statements |= dict.fromkeys(range(head.lineno, (head.end_lineno or 0) + 1), head)
        if isinstance(node, ast.If):
            # What makes a check raise is its condition.
            for raising in (inner for inner in (*node.body, *node.orelse) if isinstance(inner, ast.Raise)):
                raising.cause = node.test
        targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
        if value := getattr(node, "value", None) or getattr(node, "iter", None):
            for name in (name for target in targets if target for name in _names(target)):
                sources[name].update(_names(value))
        if isinstance(node, ast.Compare):
            constants = [repr(part.value) for part in ast.walk(node) if isinstance(part, ast.Constant)]
            for name in _names(node):
                compared[name] += constants
    return _Flow(statements, sources, compared)
